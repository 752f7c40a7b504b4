import json
import os
import sys
from pathlib import Path
from typing import Annotated

from polygraph.commands.check import Python, StepTimeout
from polygraph.commands.registry import Help, command
from polygraph.core.errors import Refusal, suggest
from polygraph.core.evidence import REPORT_FORMAT, Finding, Report
from polygraph.core.files import MAX_TEXT_BYTES, decode_text, read_text
from polygraph.core.monitor import Monitor

_REMEDY = "Give what `polygraph check --json` wrote."


@command()
def rerun(
    monitor: Monitor,
    target: Annotated[str, Help("A report in JSON, or - for standard input.")],
    *,
    finding: Annotated[str | None, Help("Run only the finding with this id.", "ID")] = None,
    step_timeout: StepTimeout = None,
    python: Python = None,
) -> Report:
    """Run the witnesses in a saved report against the code as it is now.

    TARGET is what `check --json` wrote, or - for standard input. Run it from the folder where the check ran.
    """
    from polygraph.core.settings import load_settings, overridden
    from polygraph.execution.interpreter import environment_without_keys, find_interpreter
    from polygraph.machines.check.rerun import rerun_findings
    from polygraph.machines.check.session import Target

    text = decode_text(sys.stdin.buffer.read(MAX_TEXT_BYTES + 1), target) if target == "-" else read_text(Path(target))
    report = Report("rerun")
    witnesses = _witnesses(text, target)
    for machine, constants, findings in witnesses:
        if findings := [each for each in findings if finding in (None, each.id)]:
            path, _, name = machine.rpartition("::")
            if not os.path.isfile(file := Path(path)):
                message = f"The report is about {machine}, and that file is not here."
                raise Refusal("missing-file", message, "Run this from the folder where the check ran.", target)
            settings = load_settings(file)
            interpreter = find_interpreter(file, python or settings.python)
            subject = Target(file, name, constants, interpreter, environment_without_keys(settings.secret_names), False)
            bounds = overridden(settings.check, step_timeout=step_timeout)
            report.subjects.append(rerun_findings(subject, findings, bounds, monitor))
    if not report.subjects:
        message = f"The report has no finding {finding}." if finding else "The report has no findings to run."
        ids = [each.id for *_, findings in witnesses for each in findings]
        raise Refusal("bad-report", message, suggest(finding or "", ids) or _REMEDY, target)
    return report


def _witnesses(text: str, file: str) -> list[tuple[str, dict[str, str], list[Finding]]]:
    import msgspec

    try:
        saved = json.loads(text)
        if saved["format"] > REPORT_FORMAT:
            message = f"The report is in format {saved['format']}, which is newer than this Polygraph."
            raise Refusal("newer-format", message, "Upgrade Polygraph.", file)
        rows = [(s["name"], s.get("scope", {}).get("set", {}), s["findings"]) for s in saved["subjects"]]
        return msgspec.convert(rows, list[tuple[str, dict[str, str], list[Finding]]])
    except json.JSONDecodeError as error:
        raise Refusal("bad-report", f"The file is not JSON: {error.msg}.", _REMEDY, file, error.lineno) from None
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise Refusal("bad-report", f"The file is not a Polygraph report ({error}).", _REMEDY, file) from None
