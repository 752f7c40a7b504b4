"""Two versions of a machine, each loaded in a worker: their fields, and their chains of migrations."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from polygraph.core.files import read_text
from polygraph.core.monitor import Monitor
from polygraph.core.rules import migrations_file
from polygraph.core.settings import CheckSettings
from polygraph.execution.worker import Worker
from polygraph.machines.check.reducers import _source
from polygraph.machines.check.session import Session, Target
from polygraph.machines.model.migrations import FIRST_VERSION

_SERVICE = "polygraph.machines.service.migrating:MigrationService"


class Side:
    def __init__(self, session: Session, worker: Worker, script: dict[str, Any] | None) -> None:
        self.session, self._worker, self._script = session, session.ready(worker), script
        outline = self.ask("outline", script=script)
        #: By field: its first value in the codec's form; its type, or "" if nothing says; the classes that it reaches.
        self.first: dict[str, Any] = outline["first"]
        self.types: dict[str, str] = outline["types"]
        self.parts: dict[str, dict[str, dict[str, str]]] = outline["parts"]
        #: Each has `name`, `back`, `text` and `location`.
        self.steps: list[dict[str, Any]] = outline["steps"]
        self.version = FIRST_VERSION + len(self.steps)

    def ask(self, method: str, **arguments: Any) -> Any:
        return self.begin(method, **arguments)()

    def begin(self, method: str, **arguments: Any) -> Callable[[], Any]:
        """Gives what waits for the answer."""
        self._worker.send(method, self.session.limits(), **arguments)
        return self._worker.receive

    def twin(self) -> "Side":
        """In another process, under another hash seed."""
        return Side(self.session, self.session.start(2, _SERVICE), self._script)


@dataclass
class Sides:
    old: Side
    new: Side

    @property
    def added(self) -> list[str]:
        return [name for name in self.new.first if name not in self.old.first]

    @property
    def removed(self) -> list[str]:
        return [name for name in self.old.first if name not in self.new.first]

    @property
    def retyped(self) -> list[str]:
        """Those whose type reads otherwise, or reaches a class that has changed."""
        old, new = self.old, self.new
        return [
            name
            for name in new.first
            if name in old.first
            and (
                len({old.types[name], new.types[name]} - {""}) == 2
                or any(parts != new.parts[name].get(cls, parts) for cls, parts in old.parts.get(name, {}).items())
            )
        ]


@contextmanager
def both_sides(
    old: Target, new: Target, bounds: CheckSettings, monitor: Monitor, *, with_script: bool = True
) -> Iterator[Sides]:
    """If only one of them names a class, both mean that class."""
    old, new = replace(old, name=old.name or new.name), replace(new, name=new.name or old.name)
    with Session(old, bounds, monitor) as before, Session(new, bounds, monitor) as after:
        first, second = before.start(1, _SERVICE), after.start(1, _SERVICE)
        script = _source(migrations_file(new.file), new.environment) if with_script and has_script(old, new) else None
        yield Sides(Side(before, first, None), Side(after, second, script))


def has_script(old: Target, new: Target) -> bool:
    """A `migrate` module is one step. One that the old version had as it is belongs to an earlier change."""
    earlier, file = migrations_file(old.file), migrations_file(new.file)
    if new.file.suffix == ".py" or not file.is_file():
        return False
    if not earlier.is_file() or os.path.samefile(earlier, file):
        return not os.path.samefile(old.file, new.file)
    return read_text(earlier).split() != read_text(file).split()
