"""The requests that change an instance. Each runs within a batch, which takes all of its changes or none."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from polygraph.core.errors import describe
from polygraph.machines.model.api import Rejected
from polygraph.machines.runtime.batch import Batch
from polygraph.machines.runtime.catalog import Catalog, Served
from polygraph.machines.runtime.cells import Cell, Poison
from polygraph.machines.runtime.errors import BadPayload, Conflict, UnknownInstance
from polygraph.machines.runtime.move import Blocked, Move, as_text, digest_of
from polygraph.machines.runtime.rows import EntryRow, Origin, Outcome, TombstoneRow
from polygraph.machines.runtime.snapshots import Unstorable
from polygraph.machines.runtime.views import tombstone

#: The request id of an instance's first entry. No caller's can begin so.
_CREATION = "\x01create"


@dataclass(frozen=True)
class Result:
    instance: str
    #: The step's place in the instance's journal.
    seq: int
    outcome: Outcome
    #: Why it was not accepted. None if it was.
    reason: str | None
    #: Whether this request id was answered before, so that nothing happened now.
    duplicate: bool = False

    @property
    def accepted(self) -> bool:
        return self.outcome == "accepted"


def result_of(entry: EntryRow | TombstoneRow, *, duplicate: bool = False) -> Result:
    reason = None if entry.outcome == "accepted" else entry.reason
    return Result(entry.instance, entry.seq, entry.outcome, reason, duplicate)


def create(
    catalog: Catalog, batch: Batch, served: Served, id: str, given: object, action: str | None, payload: object
) -> Result:
    fields = served.fields(given)
    if action is not None:
        served.require_input(action)
    args = served.arguments(action, payload) if action else {}
    digest = digest_of(served.name, _content(served, fields), action or "", _content(served, args))
    if batch.instance(id) or tombstone(batch.database, id):
        if (earlier := _earlier(batch, id, _CREATION)) and earlier.digest == digest:
            return result_of(earlier, duplicate=True)
        standing = "exists" if batch.instance(id) else "is archived"
        raise Conflict(f"The instance {id!r} {standing}, and was created otherwise.", "Choose another id.")
    move = Move(catalog, batch)
    try:
        machine = served.cls(**served.codec.read(served.codec.write(fields)))
    except (Exception, Rejected) as error:
        raise BadPayload(f"`{served.name}(...)` raised {describe(error)}.", "Give each field that it needs.") from None
    try:
        cell = move.create(served, id, machine, fields, None, "")
        entry = move.take(cell, "input", action, args) if action else move.changes.entries[0]
        entry.request_id, entry.digest = _CREATION, digest
        batch.take(move.conclude())
    except (Poison, Blocked) as problem:
        raise BadPayload(f"The instance would be faulty from the start: {problem}.", "Nothing was created.") from None
    return result_of(entry)


def dispatch(catalog: Catalog, batch: Batch, id: str, action: str, payload: object, request_id: str | None) -> Result:
    if not (row := batch.instance(id) or tombstone(batch.database, id)):
        raise UnknownInstance(id)
    served = catalog[row.machine]
    served.require_input(action)
    args = served.arguments(action, payload)
    digest = digest_of(action, _content(served, args))
    if request_id and (earlier := _earlier(batch, id, request_id)):
        if earlier.digest != digest:
            message = f"The request id {request_id!r} was used on {id!r} with another action or payload."
            raise Conflict(message, "Give each request an id of its own.")
        return result_of(earlier, duplicate=True)
    if isinstance(row, TombstoneRow):
        raise UnknownInstance(id, is_archived=True)
    move, entry, _ = attempt(catalog, batch, id, "input", action, args)
    entry.request_id, entry.digest = request_id, digest
    batch.take(move.changes)
    return result_of(entry)


def _earlier(batch: Batch, id: str, request_id: str) -> EntryRow | TombstoneRow | None:
    return batch.earlier(id, request_id) if batch.instance(id) else tombstone(batch.database, id, request_id)


def attempt(
    catalog: Catalog,
    batch: Batch,
    id: str,
    origin: Origin,
    action: str,
    args: Mapping[str, Any],
    prepare: Callable[[Move], None] = lambda move: None,
) -> tuple[Move, EntryRow, bool]:
    """A move for the batch to take, the step's entry, and whether it ran. If not, the move only records why.

    With no `action`, it is a result that no reaction takes, and which only a rule about history can see.
    """
    move = Move(catalog, batch)
    try:
        prepare(move)
        cell = move.cell(id)
        entry = move.take(cell, origin, action, args) if action else _unheard(move, cell)
        move.conclude()
        return move, entry, True
    except Blocked as blocked:
        faulty, cause = None, str(blocked)
    except Poison as poison:
        faulty, cause = id if poison.cell.is_new else poison.cell.row.id, str(poison)
        if (row := batch.instance(faulty)) and row.status == "quarantined":  # an ancestor, whose first cause is kept
            faulty, cause = None, f"{faulty} is quarantined: {row.cause}"
    move = Move(catalog, batch)
    cell = move.cell(id)
    text = payload_text(cell.served, args)
    if faulty:
        culprit = move.cell(faulty)
        culprit.row.status, culprit.row.cause = "quarantined", as_text(cause)
        if faulty == id:
            return move, move.journal(cell, origin, action, text, "quarantined", cause), False
        move.journal(culprit, "signal", "", "{}", "quarantined", f"{cause}, after {action} on {id}")
        cause = f"{faulty} is quarantined: {cause}"
    return move, move.journal(cell, origin, action, text, "rejected", cause), False


def _unheard(move: Move, cell: Cell) -> EntryRow:
    if cell.row.status == "quarantined":
        raise Blocked(f"{cell.row.id} is quarantined: {cell.row.cause}")
    return move.journal(cell, "ruling", "done", "{}", "accepted")


def _content(served: Served, data: Mapping[str, Any]) -> str:
    """A client that sends an object again may put its keys in another order."""
    text = payload_text(served, data)
    return json.dumps(json.loads(text), sort_keys=True) if text.count("{") > 1 else text


def payload_text(served: Served, data: Mapping[str, Any]) -> str:
    try:
        return served.codec.write(data)
    except Unstorable as problem:
        raise BadPayload(f"The payload cannot be stored: {problem}.", "Give plain data, and less than 1 MiB.") from None
