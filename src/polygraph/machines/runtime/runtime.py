"""The runtime's synchronous face."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Self

from polygraph.core.errors import describe
from polygraph.machines.model.api import Machine
from polygraph.machines.runtime import interventions, steps, views
from polygraph.machines.runtime.batch import Changes
from polygraph.machines.runtime.core import Core, require_id
from polygraph.machines.runtime.database import Database
from polygraph.machines.runtime.errors import BadPayload, NotAdmitted, UnknownMachine
from polygraph.machines.runtime.migration_rules import current_state
from polygraph.machines.runtime.rows import EntryRow, InstanceRow
from polygraph.machines.runtime.steps import Result
from polygraph.machines.runtime.views import Entry, Instance, Task, entry_of, instance_of

#: The ids of children are made of their parents' and their keys, so one that is looked up may be longer.
_LONGEST_LOOKUP = 1500


class Runtime:
    """Runs `machines` on the database at `url`. Threads may share it, and processes may share the database.

    `require_admission` is a file of trusted keys. One of them must have signed a certificate of each machine's code.
    """

    def __init__(
        self, url: str, machines: Iterable[type[Machine]], *, require_admission: str | PathLike[str] | None = None
    ) -> None:
        self._core = Core(url, machines, require_admission=require_admission)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._core.close()

    def create(
        self,
        machine: str | type[Machine],
        id: str,
        fields: Mapping[str, Any] | None = None,
        *,
        action: str | None = None,
        payload: Mapping[str, Any] | None = None,
    ) -> Result:
        """Store `machine(**fields)` and take its first `action`, together. Repeating this is harmless."""
        core, served = self._core, self._core.catalog[machine]
        require_id(id, "An instance's id")
        if served.name in core.only_children:
            raise NotAdmitted(f"`{served.name}` is admitted only as a child.", "Run `polygraph admit` on it too.")
        return core.committer.submit(
            lambda batch: steps.create(core.catalog, batch, served, id, fields, action, payload), (id, None)
        )

    def dispatch(
        self, id: str, action: str, payload: Mapping[str, Any] | None = None, *, request_id: str | None = None
    ) -> Result:
        """Take one step, and return once it is durable. A `request_id` that comes again gets its first answer."""
        core = self._core
        _require_ids(id)
        if request_id is not None:
            require_id(request_id, "A request id")
        return core.committer.submit(
            lambda batch: steps.dispatch(core.catalog, batch, id, action, payload, request_id), (id, request_id)
        )

    def state(self, id: str, *, seq: int | None = None) -> Any:
        """A copy of the machine: as it is, or as it was after the journal entry `seq`."""
        _require_ids(id)

        def read(database: Database) -> InstanceRow:
            row = views.instance_row(database, id)
            if seq is None:
                return row
            if type(seq) is not int or not 0 <= seq <= row.seq:
                raise BadPayload(f"{id!r} has no entry {seq!r}.", f"Give a number from 0 to {row.seq}.")
            rest = "WHERE instance = ? AND seq <= ? AND state IS NOT NULL ORDER BY seq DESC LIMIT 1"
            entry = database.select(EntryRow, "journal", rest, [id, seq])[0]
            return replace(row, state=entry.state or "", version=entry.version, state_version=entry.state_version)

        row = self._core.read(read)
        text = current_state(served := self._core.catalog[row.machine], row)
        try:
            return served.codec.load(text)
        except Exception as error:
            message = f"The snapshot of {id!r} does not fit this `{row.machine}`: {describe(error)}."
            raise UnknownMachine(message, "Use the code that wrote it, or repair it.") from None

    def instance(self, id: str) -> Instance:
        _require_ids(id)
        return instance_of(self._core.read(lambda database: views.instance_row(database, id)))

    def instances(
        self,
        machine: str | type[Machine] | None = None,
        *,
        status: str | None = None,
        where: Mapping[str, Any] | None = None,
        after: str | None = None,
        limit: int = 100,
    ) -> list[Instance]:
        """In the order of their ids, beyond `after`. `where` gives values that their fields must have."""
        name = machine.__name__ if isinstance(machine, type) else machine
        _require_ids(*filter(None, [name, after]))

        def read(database: Database) -> list[Instance]:
            found = views.instances(database, name, status, where or {}, after or "", limit)
            if not found and (name or where):
                views.require_names(database, name, where or {}, self._core.catalog.names)
            return found

        return self._core.read(read)

    def journal(self, id: str, *, after: int = -1, limit: int = 1000) -> list[Entry]:
        _require_ids(id)
        return self._core.read(lambda database: views.journal(database, id, after, limit))

    def feed(self, cursor: int = 0, *, limit: int = 1000) -> tuple[list[Entry], int]:
        """The entries of all instances beyond `cursor`, and the next cursor. None is ever skipped."""
        end = self._core.read(lambda database: database.settled_position())
        return self._core.read(lambda database: views.feed(database, cursor, end, limit))

    def subscribe(self, listener: Callable[[Entry], object]) -> Callable[[], None]:
        """Call `listener` with each entry that this object commits, once it is durable. Gives what ends that."""

        def tell(changes: Changes) -> None:
            for row in changes.entries:
                try:
                    listener(entry_of(row))
                except Exception:
                    logging.getLogger("polygraph.runtime").exception("A listener raised.")

        return self._core.committer.listen(tell)

    def tasks(self, *, status: str | None = None, instance: str | None = None, limit: int = 1000) -> list[Task]:
        """Effects, timers and messages that are "waiting", "escalated" to a person, or "dead"."""
        _require_ids(*filter(None, [instance]))
        return self._core.read(lambda database: views.tasks(database, status, instance, limit))

    def retry(self, task: Task | str, *, by: str) -> None:
        """Give a dead letter all its attempts again."""
        _require_ids(id := task.id if isinstance(task, Task) else task, by=by)
        self._core.committer.submit(lambda batch: interventions.retry(self._core.catalog, batch, id, by))

    def discard(self, task: Task | str, *, by: str) -> None:
        """Drop a dead letter, or a task of a quarantined instance."""
        _require_ids(id := task.id if isinstance(task, Task) else task, by=by)
        self._core.committer.submit(lambda batch: interventions.discard(self._core.catalog, batch, id, by))

    def approve(self, task: Task | str, *, by: str) -> None:
        """Let an escalated effect go ahead."""
        _require_ids(id := task.id if isinstance(task, Task) else task, by=by)
        self._core.committer.submit(lambda b: interventions.rule(self._core.catalog, b, id, by, approved=True))

    def reject(self, task: Task | str, *, by: str) -> None:
        """Deny an escalated effect."""
        _require_ids(id := task.id if isinstance(task, Task) else task, by=by)
        self._core.committer.submit(lambda b: interventions.rule(self._core.catalog, b, id, by, approved=False))

    def repair(self, id: str, fields: Mapping[str, Any], *, by: str) -> Result:
        """Set fields of a quarantined instance. It must then keep its rules, and stays quarantined."""
        _require_ids(id, by=by)
        return self._core.committer.submit(
            lambda b: interventions.repair(self._core.catalog, b, id, fields, by), (id, None)
        )

    def resume(self, id: str, *, by: str) -> Result:
        """End a quarantine. What waited for the instance is then delivered."""
        _require_ids(id, by=by)
        return self._core.committer.submit(
            lambda batch: interventions.resume(self._core.catalog, batch, id, by), (id, None)
        )


def _require_ids(*ids: object, **names: object) -> None:
    for id in ids:
        require_id(id, "An id", _LONGEST_LOOKUP)
    for name, value in names.items():
        require_id(value, f"`{name}`")
