"""`polygraph hook`: one event in, at most one JSON object out, and no way to fail."""

import json
import os
import sys

from polygraph.changes.watch.places import known_tree, log_trouble, session_folder
from polygraph.changes.watch.record import record

_EVENTS = ("SessionStart", "UserPromptSubmit", "PostToolUse", "PostToolUseFailure", "Stop")
_LARGEST_EVENT = 2**25


class _BadEvent(Exception):
    """Its message is the whole story."""


def handle_standard_input() -> None:
    name, folder, child = "", "", None
    try:
        event = _read_event()
        name, session, cwd = (event.get(key) for key in ("hook_event_name", "session_id", "cwd"))  # type: ignore[assignment]
        folder = cwd = os.path.realpath(cwd if isinstance(cwd, str) and cwd else os.getcwd())
        if name not in _EVENTS:
            raise _BadEvent(f"The event {str(name)[:60]!r} is not one of {', '.join(_EVENTS)}")
        if not isinstance(session, str) or not session:
            raise _BadEvent("The event has no session_id")
        if name == "PostToolUseFailure":  # an edit that fails changes nothing, but a command that fails may
            if event.get("tool_name") != "Bash":
                return
            name = event["hook_event_name"] = "PostToolUse"
        tree = known_tree(cwd, session)
        folder = tree or cwd
        if tree and name == "PostToolUse":
            record(event, tree, cwd, session_folder(tree, session))
            return
        from polygraph.changes.watch.background import await_last_stop, fork_detached

        if tree and (mark := await_last_stop(session_folder(tree, session))) is not None:
            child = fork_detached() if name == "Stop" else None
            if child != 0:
                os.close(mark)
            if child:
                return
        from polygraph.changes.watch.events import handle

        if answer := handle(event, session, cwd, tree, is_heard=child != 0):
            print(json.dumps(answer), flush=True)
    except BaseException as error:
        try:
            from polygraph.core.errors import describe

            log_trouble(
                folder or os.getcwd(), str(name), str(error) if isinstance(error, _BadEvent) else describe(error)
            )
        except BaseException:
            return
    finally:
        if child == 0:
            os._exit(0)


def _read_event() -> dict[str, object]:
    if sys.stdin is None or sys.stdin.isatty():
        raise _BadEvent("This command reads an agent's event from standard input; see `polygraph hook --help`")
    data = sys.stdin.buffer.read(_LARGEST_EVENT + 1)
    if len(data) > _LARGEST_EVENT:
        for _ in range(32):  # so that the sender's write does not fail
            sys.stdin.buffer.read(_LARGEST_EVENT // 2)
        raise _BadEvent("The event is larger than 32 MiB")
    try:
        event = json.loads(data.decode(json.detect_encoding(data), "replace"))
    except ValueError as error:
        raise _BadEvent(f"The event on standard input is not JSON: {error}") from None
    if not isinstance(event, dict):
        raise _BadEvent("The event is not a JSON object")
    return event
