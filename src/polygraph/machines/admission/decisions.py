"""`<stem>.approvals.jsonl`: what people have allowed, a line each. Anybody may have written it."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from polygraph.core.errors import Refusal, newer_format
from polygraph.core.files import project_root, read_text, shown
from polygraph.machines.rules.ledger_file import append_records
from polygraph.memory.writing import require_inside

DECISIONS_FORMAT = 1
_ATTRIBUTE = "*.approvals.jsonl merge=union"


class Decision(msgspec.Struct, tag_field="kind", kw_only=True):
    format: int = DECISIONS_FORMAT
    id: str
    by: str
    note: str
    time: str


class Approval(Decision, tag="weakening"):
    """That one rule may be weakened in one way."""

    rule: str


class Acceptance(Decision, tag="finding"):
    """That a machine may run despite one finding."""

    machine: str
    finding: str
    #: Digests of the sources with their constants, and of the witness.
    code: str
    witness: str
    key: str
    signature: str = ""


def approvals_file(machine_file: Path) -> Path:
    return machine_file.with_name(f"{machine_file.stem}.approvals.jsonl")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def read_decisions(machine_file: Path) -> list[Approval | Acceptance]:
    if not os.path.lexists(file := approvals_file(machine_file)):
        return []
    require_inside(project_root(file), file, "unreadable-file")
    lines = (line.strip("\ufeff \t\x1a") for line in read_text(file).split("\n"))
    return [_decision(text, shown(file), number) for number, text in enumerate(lines, 1) if text]


def record(machine_file: Path, decision: Decision) -> None:
    append_records(approvals_file(machine_file), [decision], _ATTRIBUTE)


def _decision(text: str, file: str, line: int) -> Approval | Acceptance:
    remedy = "Restore the line from version control, or delete it."
    try:
        row = json.loads(text)
        if isinstance(row, dict) and type(version := row.get("format")) is int and version > DECISIONS_FORMAT:
            raise newer_format("line", version, file, line)
        decision: Approval | Acceptance = msgspec.convert(row, Approval | Acceptance)
    except (ValueError, RecursionError) as error:
        raise Refusal("bad-ledger", f"The line is no approval: {error}.", remedy, file, line) from None
    if not decision.by.strip():
        raise Refusal("bad-ledger", "The line names no person.", remedy, file, line)
    return decision
