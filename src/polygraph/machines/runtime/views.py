"""What a program can read of a database. Values are in the codec's JSON form, so no machine's code is needed."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from polygraph.core.errors import suggest
from polygraph.core.values import canonical, encode
from polygraph.machines.runtime.database import Database, marks
from polygraph.machines.runtime.errors import BadPayload, UnknownInstance, UnknownMachine
from polygraph.machines.runtime.rows import (
    EntryRow,
    InstanceRow,
    Origin,
    Outcome,
    Status,
    TaskRow,
    TombstoneRow,
    columns,
)
from polygraph.machines.service.replay_equality import agrees

LARGEST_PAGE = 10_000


@dataclass(frozen=True)
class Instance:
    id: str
    machine: str
    status: Status
    state: dict[str, Any]
    seq: int
    parent: str | None
    #: Why it is quarantined.
    cause: str
    version: str
    #: Seconds since 1970.
    created: float
    updated: float
    #: 1, and one more for each migration that it has taken.
    state_version: int = 1


def instance_of(r: InstanceRow) -> Instance:
    state = _parsed(r.state)
    return Instance(
        r.id, r.machine, r.status, state, r.seq, r.parent, r.cause, r.version, r.created, r.updated,
        r.state_version,
    )  # fmt: skip


@dataclass(frozen=True)
class Entry:
    instance: str
    seq: int
    origin: Origin
    action: str
    args: dict[str, Any]
    outcome: Outcome
    reason: str
    #: After the step. None if it is as before.
    state: dict[str, Any] | None
    effects: list[dict[str, Any]]
    request_id: str | None
    version: str
    at: float
    state_version: int = 1


def entry_of(r: EntryRow) -> Entry:
    args, state, effects = _parsed(r.args), None if r.state is None else _parsed(r.state), json.loads(r.effects)
    request_id = r.request_id if r.request_id and r.request_id.isprintable() else None
    return Entry(
        r.instance, r.seq, r.origin, r.action, args, r.outcome, r.reason, state, effects, request_id,
        r.version, r.at, r.state_version,
    )  # fmt: skip


@dataclass(frozen=True)
class Task:
    """An effect, timer or message that is yet to happen, or that failed."""

    id: str
    instance: str
    type: str
    #: The effect's kind, or the reaction.
    name: str
    data: dict[str, Any]
    #: "waiting", "escalated" or "dead".
    status: str
    due: float
    attempts: int
    error: str
    can_retry: bool


def task_of(r: TaskRow) -> Task:
    status, data = "dead" if r.status == "told" else r.status, _parsed(r.data)
    return Task(r.id, r.instance, r.type, r.name, data, status, r.due, r.attempts, r.error, r.status == "dead")


def instance_row(database: Database, id: str) -> InstanceRow:
    if not (rows := database.select(InstanceRow, "instances", "WHERE id = ?", [id])):
        raise UnknownInstance(id, is_archived=bool(tombstone(database, id)))
    return rows[0]


def tombstone(database: Database, id: str, request_id: str = "") -> TombstoneRow | None:
    rows = database.select(TombstoneRow, "tombstones", "WHERE instance = ? AND request_id = ?", [id, request_id])
    return rows[0] if rows else None


def instances(
    database: Database, machine: str | None, status: str | None, where: Mapping[str, Any], after: str, limit: int
) -> list[Instance]:
    """By id. The database narrows by the fields' text, and the comparison is made here."""
    if status not in (None, "active", "terminal", "quarantined"):
        raise BadPayload(f"{str(status)[:60]!r} is no status.", "Give active, terminal or quarantined.")
    if not isinstance(where, Mapping) or len(where) > 100:
        raise BadPayload("`where` is not an object of at most 100 fields.", "Give values by field, in a dict.")
    wanted = {str(name): encode(value) for name, value in where.items()}
    texts = [f"%{_literal(canonical(name)[:1000])}%{_literal(_sure_text(value))}%" for name, value in wanted.items()]
    given = {"machine = ?": machine, "status = ?": status}
    tests = ["id > ?", *(test for test, value in given.items() if value), *["state LIKE ? ESCAPE '!'"] * len(texts)]
    rest, found = f"WHERE {' AND '.join(tests)} ORDER BY id LIMIT {_page(limit)}", []
    while True:
        rows = database.select(InstanceRow, "instances", rest, [after, *filter(None, given.values()), *texts])
        for each in map(instance_of, rows):
            if all(name in each.state and agrees(each.state[name], v) for name, v in wanted.items()):
                found.append(each)
        if len(found) >= limit or len(rows) < limit:
            return found[:limit]
        after = rows[-1].id


def _sure_text(wanted: Any) -> str:
    """What the text of each value that agrees with it holds. `Status.PAID` is stored in two parts."""
    if type(wanted) in (int, bool):
        return canonical(wanted)
    if type(wanted) is str and wanted[:1] not in "+-.0123456789":  # a decimal or a date has several spellings
        return canonical(wanted.rpartition(".")[2])[1:-1][:1000]
    return ""


def require_names(database: Database, machine: str | None, fields: Iterable[str], served: Collection[str]) -> None:
    """A misspelt name must not pass for an empty result. A machine's newest instance shows its fields."""
    stored = [name for (name,) in database.run("SELECT DISTINCT machine FROM polygraph_instances")]
    if machine and (known := {*stored, *served}) and machine not in known:
        raise UnknownMachine(f"There is no machine {machine[:80]!r}.", suggest(machine[:80], known))
    sql = "SELECT state FROM polygraph_instances WHERE machine = ? ORDER BY updated DESC LIMIT 1"
    chosen = [name for name in stored if fields and machine in (None, name)]
    held = {field for name in chosen for (text,) in database.run(sql, [name]) for field in _parsed(text)}
    for field in (str(field)[:80] for field in fields if held and field not in held):
        raise BadPayload(f"No instance has a field {field!r}.", suggest(field, held))


def journal(database: Database, id: str, after: int, limit: int) -> list[Entry]:
    instance_row(database, id)
    rest = f"WHERE instance = ? AND seq > ? ORDER BY seq LIMIT {_page(limit)}"
    return list(map(entry_of, database.select(EntryRow, "journal", rest, [id, _number(after)])))


def feed(database: Database, cursor: int, end: int, limit: int) -> tuple[list[Entry], int]:
    sql = f"SELECT position, {', '.join(columns(EntryRow))} FROM polygraph_journal WHERE position > ? AND position <= ?"
    rows = database.run(f"{sql} ORDER BY position LIMIT {_page(limit)}", [_number(cursor), end])
    return [entry_of(EntryRow(*row[1:])) for row in rows], rows[-1][0] if rows else cursor


def tasks(database: Database, status: str | None, instance: str | None, limit: int) -> list[Task]:
    statuses = {"waiting": ["waiting"], "escalated": ["escalated"], "dead": ["dead", "told"]}
    if status not in (None, *statuses):
        raise BadPayload(f"{str(status)[:60]!r} is no status of a task.", "Give waiting, escalated or dead.")
    chosen = statuses[status] if status else [each for group in statuses.values() for each in group]
    held = " AND status <> 'waiting'" * ("waiting" not in chosen)  # in the words of an index
    rest = f"WHERE status IN ({marks(chosen)}){held}{' AND instance = ?' * bool(instance)} ORDER BY position"
    rows = database.select(TaskRow, "tasks", f"{rest} LIMIT {_page(limit)}", [*chosen, *[instance] * bool(instance)])
    return list(map(task_of, rows))


def _parsed(text: str) -> dict[str, Any]:
    """A damaged snapshot can still be listed."""
    try:
        found = json.loads(text)
    except ValueError:
        found = None
    return found if isinstance(found, dict) else {"$": "opaque", "text": text[:200]}


def _literal(text: str) -> str:
    return text.replace("!", "!!").replace("%", "!%").replace("_", "!_")


def _number(value: int) -> int:
    if type(value) is not int or not -1 <= value < 2**63:
        raise BadPayload(f"{str(value)[:60]!r} is no place in a journal.", "Give a whole number.")
    return value


def _page(limit: int) -> int:
    if type(limit) is not int or not 1 <= limit <= LARGEST_PAGE:
        raise BadPayload(f"The limit cannot be {str(limit)[:60]}.", f"Give a number from 1 to {LARGEST_PAGE:,}.")
    return limit
