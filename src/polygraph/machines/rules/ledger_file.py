"""The ledger on disk: one event a line, only ever appended to. Anybody may have written it, so it is read as data."""

import codecs
import json
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from polygraph.core.errors import Refusal, newer_format
from polygraph.core.files import MAX_TEXT_BYTES, project_root, read_text, shown
from polygraph.core.rules import Candidate, Origin, Role
from polygraph.memory.writing import require_inside

LEDGER_FORMAT = 1
Decision = Literal["confirm", "reject", "abandon", "defer", "modify", "reopen"]
#: Git then keeps the lines of both sides. It goes beside the ledger, so that it moves with the folder.
_ATTRIBUTE = "*.rules.jsonl merge=union"
_MARKERS = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")
_WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_Count = Annotated[int, msgspec.Meta(ge=0)]


class Rule(msgspec.Struct, omit_defaults=True):
    role: Role
    name: str
    expression: str
    origin: Origin
    words: str = ""
    forbids: str = ""
    evidence: list[str] = []

    def candidate(self) -> Candidate:
        return Candidate(self.role, self.name, self.expression, self.words, self.origin, [*self.evidence], self.forbids)


class Checked(msgspec.Struct, omit_defaults=True):
    status: Literal["holds", "fails", "vacuous", "bounded", "error", "not-run"]
    detail: str = ""
    #: The shortest run that breaks the rule, a step to a line.
    run: list[str] = []
    kills: _Count | None = None


class Grade(msgspec.Struct):
    mutants: _Count
    killed: _Count
    complete: bool
    #: Digests of what was graded, and with what.
    rules: str
    operators: str
    source: str


class Event(msgspec.Struct, omit_defaults=True, kw_only=True):
    format: int
    id: str
    event: Literal[Decision, "propose", "recheck", "grade"]
    machine: str
    author: str
    time: str
    #: One more than any that its writer had seen. Events are ordered by this, since clocks and line order can lie.
    turn: _Count
    #: In full on every line, so that a line which is cherry-picked alone still means the same.
    rule: Rule | None = None
    checked: Checked | None = None
    grade: Grade | None = None
    #: The earlier decisions on the rule that its writer had seen. Two that know nothing of each other may conflict.
    overrules: list[str] = []
    #: The id of the rule that this one is a revision of.
    revises: str = ""
    assignee: str = ""
    note: str = ""
    cites: list[str] = []


def ledger_path(machine_file: Path) -> Path:
    return machine_file.with_name(f"{machine_file.stem}.rules.jsonl")


class _Held(threading.local):
    def __init__(self) -> None:
        self.folders: set[str] = set()


_held = _Held()


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """The folder is locked, since git replaces files. Where nothing can be, an append is still one write."""
    folder = os.path.realpath(file.parent)
    with ExitStack() as stack:
        if folder not in _held.folders:
            with suppress(ImportError, OSError):
                import fcntl

                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            _held.folders.add(folder)
            stack.callback(_held.folders.remove, folder)
        yield


def read_events(file: Path) -> list[Event]:
    """Oldest first, whatever the order of lines. Refuses at the first line that is no event."""
    if not os.path.lexists(file):
        return []
    require_inside(project_root(file), file, "unreadable-file")
    with locked(file):
        lines = read_text(file).split("\n")
    events: dict[str, Event] = {}
    for number, line in enumerate(lines, 1):
        if text := line.strip("\ufeff \t\x1a"):
            event = _event(text, shown(file), number)
            if events.setdefault(event.id, event) != event:
                message = f"The line has the id {event.id} of an earlier one, and says something else."
                raise Refusal("bad-ledger", message, "One of them was edited. Delete that one.", shown(file), number)
    return sorted(events.values(), key=lambda event: (event.turn, event.time, event.id))


def _event(text: str, file: str, line: int) -> Event:
    def damaged(cause: str) -> Refusal:
        return Refusal("bad-ledger", cause, "Restore the line from version control, or delete it.", file, line)

    if text.startswith(_MARKERS):
        remedy = f"Delete the markers, and keep both sides. `{_ATTRIBUTE}` in .gitattributes prevents this."
        raise Refusal("bad-ledger", "The line is a marker of an unfinished merge.", remedy, file, line)
    try:
        row = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise damaged(f"The line is not valid JSON: {getattr(error, 'msg', 'it is too large')}.") from None
    if isinstance(row, dict) and type(version := row.get("format")) is int and version > LEDGER_FORMAT:
        raise newer_format("line", version, file, line)
    try:
        event = msgspec.convert(row, Event)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise damaged(f"The line is no event of a ledger: {error}.") from None
    if getattr(event, part := "grade" if event.event == "grade" else "rule") is None:
        raise damaged(f"The line has no `{part}`.")
    if not event.author.strip():
        raise damaged("The line names no author.")
    return event


def append_events(file: Path, events: Sequence[Event]) -> None:
    """All or none, and on the disk before it returns."""
    append_records(file, events, _ATTRIBUTE)


def append_records(file: Path, records: Sequence[msgspec.Struct], attribute: str) -> None:
    """`attribute` is the line of .gitattributes that has git merge such files."""
    rows = (json.dumps(msgspec.to_builtins(record), ensure_ascii=False) for record in records)
    with locked(file):
        _append(file, "".join(f"{row}\n" for row in rows))
        attributes = file.with_name(".gitattributes")
        with suppress(Refusal):  # a merge then stops with markers, and their refusal says what to add
            if not (attributes.exists() and attribute.split()[0] in read_text(attributes).split()):
                _append(attributes, f"{attribute}\n")


def _append(file: Path, text: str) -> None:
    require_inside(project_root(file), file, "unwritable-file")
    try:
        with file.open("a+b", buffering=0) as opened:
            size = opened.seek(0, os.SEEK_END)
            opened.seek(0)
            encoding = _WIDE.get(opened.read(2), "utf-8")
            opened.seek(max(size - len(ending := "\n".encode(encoding)), 0))
            data = ending * (opened.read() not in (ending, b"")) + text.encode(encoding, "backslashreplace")
            if size + len(data) > MAX_TEXT_BYTES:
                message, remedy = "The ledger would pass 64 MiB.", "Delete its oldest `recheck` and `grade` lines."
                raise Refusal("unwritable-file", message, remedy, shown(file))
            if opened.write(data) < len(data):
                opened.truncate(size)
                raise OSError(0, "there is no room")
            os.fsync(opened.fileno())
    except OSError as error:
        message = f"The file cannot be written: {error.strerror}."
        raise Refusal("unwritable-file", message, "Check its permissions, and the free space.", shown(file)) from None
