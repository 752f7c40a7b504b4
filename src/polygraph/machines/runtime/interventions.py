"""What a person does to a live instance. Each is journaled with who did it."""

from collections.abc import Collection
from dataclasses import replace

from polygraph.core.errors import PolygraphError, describe, suggest
from polygraph.core.values import attributes
from polygraph.machines.runtime.batch import Batch, lineage
from polygraph.machines.runtime.catalog import Catalog
from polygraph.machines.runtime.cells import Cell, Poison
from polygraph.machines.runtime.errors import BadPayload, Conflict, UnknownTask
from polygraph.machines.runtime.move import Move
from polygraph.machines.runtime.rows import TaskRow
from polygraph.machines.runtime.steps import Result, payload_text, result_of


def repair(catalog: Catalog, batch: Batch, id: str, given: object, by: str) -> Result:
    """A snapshot that cannot be loaded is replaced by the first state, with these fields."""
    move = Move(catalog, batch)
    served = (cell := _quarantined(move, id)).served
    try:
        try:
            machine = cell.machine
        except Poison:
            machine = cell.machine = served.cls()
        fields = served.changes(given)
        for name, value in fields.items():
            if not hasattr(machine, name) and name not in served.blueprint.hints:
                raise BadPayload(f"`{served.name}` has no field {name[:80]!r}.", suggest(name, served.blueprint.hints))
            object.__setattr__(machine, name, value)
        cell.row.state = served.codec.dump(machine)
    except PolygraphError:
        raise
    except Exception as error:
        raise BadPayload(f"The repair cannot be stored: {describe(error)}.", "Give plain data.") from None
    entry = move.journal(cell, "repair", "", payload_text(served, fields), "accepted", f"by {by}", cell.row.state)
    _require_sound(move, cell, "The repair")
    cell.row.status = "quarantined"
    batch.take(move.changes)
    return result_of(entry)


def resume(catalog: Catalog, batch: Batch, id: str, by: str) -> Result:
    move = Move(catalog, batch)
    cell = _quarantined(move, id)
    entry = move.journal(cell, "resume", "", "{}", "accepted", f"by {by}")
    _require_sound(move, cell, "Its state")
    cell.row.cause = ""
    root = next(each for each in lineage(id) if batch.instance(each))  # what a relative had put off may have needed it
    rest = """WHERE (instance = ? OR (instance > ? AND instance < ?)) AND status = 'waiting' AND type <> 'effect'
        AND attempts > 0 ORDER BY id"""
    for row in batch.database.select(
        TaskRow, "tasks", rest + batch.database.for_update, [root, f"{root}/", f"{root}0"]
    ):
        if task := batch.changes.tasks.get(row.id, row):
            move.changes.tasks[task.id] = replace(task, due=min(task.due, batch.now))
    batch.take(move.changes)
    return result_of(entry)


def rule(catalog: Catalog, batch: Batch, task_id: str, by: str, *, approved: bool) -> None:
    task = _task(batch, task_id, ["escalated"], "effect that waits for approval")
    after = replace(task, status="waiting", due=batch.now)
    if not approved:
        after.type, after.ending, after.error = "result", "denied", f"rejected by {by}"
    _record(catalog, batch, task, "approve" if approved else "reject", by, after)


def retry(catalog: Catalog, batch: Batch, task_id: str, by: str) -> None:
    task = _task(batch, task_id, ["dead", "told"], "dead letter")
    if task.status == "told":
        cause = "was denied" if task.ending == "denied" else "has ended, and its machine has moved on"
        raise Conflict(f"The effect {task_id!r} {cause}.", "Discard it. To do it again, have an action emit it.")
    after = replace(task, status="waiting", due=batch.now, attempts=0, token="", error="")
    _record(catalog, batch, task, "retry", by, replace(after, ending="") if task.type == "effect" else after)


def discard(catalog: Catalog, batch: Batch, task_id: str, by: str) -> None:
    """What waits for a quarantined instance can be dropped too, or one that it cannot take would stop it for ever."""
    task = _task(batch, task_id, ["dead", "told", "waiting"], "dead letter")
    if task.status == "waiting" and getattr(batch.instance(task.instance), "status", "") != "quarantined":
        raise Conflict(f"{task_id!r} is still to happen.", "Discard a dead letter, or a quarantined instance's task.")
    _record(catalog, batch, task, "discard", by, None)


def _task(batch: Batch, id: str, statuses: Collection[str], noun: str) -> TaskRow:
    for (instance,) in batch.database.run("SELECT instance FROM polygraph_tasks WHERE id = ?", [id]):
        batch.instance(instance)  # instances are locked before their tasks
    if not (task := batch.task(id)) or task.status not in statuses:
        instead = f" Its status is `{task.status}`." if task else ""
        remedy = "`polygraph run tasks` lists them, with their ids."
        raise UnknownTask(f"There is no {noun} with the id {id[:250]!r}.{instead}", remedy)
    return task


def _record(catalog: Catalog, batch: Batch, task: TaskRow, verb: str, by: str, after: TaskRow | None) -> None:
    move = Move(catalog, batch)
    if batch.instance(task.instance):  # a message may be to nobody
        cell = move.cell(task.instance)
        is_in_flight = task.status != "told" or task.ending == "denied"
        if after is None and is_in_flight and task.type in ("effect", "result"):
            cell.count(task.name, in_flight=-1)
        move.journal(cell, "ruling", verb, task.data, "accepted", f"{task.id}, by {by}")
    move.changes.tasks[task.id] = after
    batch.take(move.changes)


def _quarantined(move: Move, id: str) -> Cell:
    if (cell := move.cell(id)).row.status != "quarantined":
        raise Conflict(f"{id!r} is not quarantined.", "Change a working instance through its actions.")
    return cell


def _require_sound(move: Move, cell: Cell, what: str) -> None:
    try:
        for name in (name for name in cell.served.shape.names if name not in attributes(cell.machine)):
            raise Poison(cell, f"`{name}` is missing")
        move.conclude([cell])
    except Poison as problem:
        raise BadPayload(f"{what} would leave {cell.row.id!r} faulty: {problem}.", "Repair more of it.") from None
