import os
import sys
from pathlib import Path
from typing import Annotated

from polygraph.commands.check import check
from polygraph.commands.machine import Constants, MachineTarget, Python
from polygraph.commands.registry import Help, command
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Report
from polygraph.core.files import MAX_TEXT_BYTES, decode_text, read_text
from polygraph.core.monitor import Monitor

_STATES, _SECONDS = 10_000, 5.0


@command(executes=True, audience="terminal")
def glance(
    monitor: Monitor,
    target: MachineTarget,
    *,
    unsaved: Annotated[
        str | None,
        Help("A JSON object of texts by path, to use in place of those files; - reads standard input.", "FILE"),
    ] = None,
    constants: Constants = (),
    max_states: Annotated[int | None, Help("Stop at this many states.  [default: 10,000]", "N")] = None,
    timeout: Annotated[float | None, Help("Stop each search after this long.  [default: 5]", "SECONDS")] = None,
    python: Python = None,
) -> Report:
    """Check a machine for a moment, as it is in an editor, and record nothing."""
    from polygraph.core.settings import load_settings
    from polygraph.machines.check.targets import split_target

    own = load_settings(split_target(target)[0]).check
    monitor.unsaved = _texts(unsaved) if unsaved else {}
    try:
        report = check(
            monitor,
            target,
            constants=constants,
            max_states=min(own.max_states or _STATES, _STATES) if max_states is None else max_states,
            timeout=min(own.timeout, _SECONDS) if timeout is None else timeout,
            engine="reference",  # the table engine would spend most of the time on loading
            python=python,
        )
    finally:
        monitor.unsaved = {}
    report.command = "glance"
    for note in (note for subject in report.subjects for note in subject.notes if note.code == "bound-hit"):
        note.remedy = "This was only a quick check. Save the file, or run `polygraph check`, for the full one."
    return report


def _texts(source: str) -> dict[str, str]:
    import msgspec

    given = decode_text(sys.stdin.buffer.read(MAX_TEXT_BYTES + 1), "-") if source == "-" else read_text(Path(source))
    try:
        texts = msgspec.json.decode(given, type=dict[str, str])
    except msgspec.DecodeError as error:
        message = f"--unsaved is not a JSON object of texts: {error}."
        raise Refusal("bad-option", message, 'Give it as in {"order.py": "TEXT"}.') from None
    for name in texts:
        if not os.path.isfile(name):  # else a misspelt path would have the saved text checked, unnoticed
            raise Refusal("missing-file", "--unsaved names a file that is not there.", "Save it once.", name)
    return {os.path.abspath(name): decode_text(text.encode(), name) for name, text in texts.items()}
