"""Reads `<stem>.migrations.py`, and takes a stored state from one version of a machine to another.

A machine's states are in version 1 until it has a migration, and each migration adds one. Fields cannot tell a state's
version, since a migration may change only values. So a database and an archive record it, a bare state may say it under
`VERSION_KEY`, and any other is taken to be in the version of the code that is said to have written it.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from types import ModuleType
from typing import Any

from polygraph.core.errors import Refusal, describe, newer_format, suggest
from polygraph.core.evidence import Location
from polygraph.core.files import shown
from polygraph.core.rules import migrations_file
from polygraph.execution.watchdog import guarded
from polygraph.machines.model.api import Machine, Rejected
from polygraph.machines.model.attach import DEFAULT, run_beside
from polygraph.machines.model.history import is_counter
from polygraph.machines.model.source import locate, locate_error, refusal
from polygraph.machines.model.stored import Member, Record, closed, opened

FORMAT, FIRST_VERSION, VERSION_KEY = 1, 1, "$version"
#: By name, each in the codec's form.
Fields = dict[str, Any]
_Function = Callable[[dict[str, Any]], Any]


class MigrationFailed(Exception):
    """Its text is a clause, such as "`AddCurrency.up` raised KeyError: 'total'"."""

    def __init__(self, cause: str, location: Location | None = None) -> None:
        super().__init__(cause)
        self.location = location or Location()


@dataclass(frozen=True)
class Migration:
    name: str
    #: The version that `up` gives, and `down` takes.
    version: int
    up: _Function
    down: _Function | None


@dataclass(frozen=True)
class Chain:
    """One machine's migrations, in order."""

    steps: tuple[Migration, ...] = ()
    #: The enums that the code has now, by name.
    enums: Mapping[str, type[Enum]] = field(default_factory=dict)

    @property
    def version(self) -> int:
        """That of the states which this code writes."""
        return FIRST_VERSION + len(self.steps)

    def between(self, low: int, high: int) -> tuple[Migration, ...]:
        return self.steps[low - FIRST_VERSION : high - FIRST_VERSION]

    def apply(self, state: Fields, start: int, end: int | None = None) -> Fields:
        """`state`, which is in version `start`, as it is in `end`: by default the latest. It raises MigrationFailed."""
        end = self.version if end is None else end
        for each in (each for each in (start, end) if not FIRST_VERSION <= each <= self.version):
            raise MigrationFailed(f"this code has no version {each}, and its latest is {self.version}")
        counters = {name: count for name, count in state.items() if is_counter(name)}  # the rules', and no fields
        state = {name: value for name, value in state.items() if name not in counters}
        for step in self.between(start, end):
            state = self._run(f"`{step.name}.up`", step.up, state)
        for step in reversed(self.between(end, start)):
            if not step.down:
                raise MigrationFailed(f"`{step.name}` has no `down`", locate(step.up))
            state = self._run(f"`{step.name}.down`", step.down, state)
        return state | counters

    def _run(self, name: str, function: _Function, state: Fields) -> Fields:
        try:
            given = opened(state, self.enums)
        except Exception as error:
            raise MigrationFailed(f"the state is malformed: {describe(error)}") from None
        try:
            result = _call(function, given)
        except (Exception, Rejected, SystemExit) as error:
            raise MigrationFailed(f"{name} raised {describe(error)}", locate_error(error)) from None
        if not isinstance(result, dict) or not all(type(key) is str for key in result):
            what = "None" if result is None else f"a {type(result).__name__}"
            raise MigrationFailed(f"{name} returned {what}, and not a dict of fields by name", locate(function))
        return closed(result)


@guarded
def _call(function: _Function, fields: dict[str, Any]) -> Any:
    return function(fields)


def chain_of(module: ModuleType, machine: str = DEFAULT) -> Chain:
    """From the file beside `module`, which is run. `machine` is a class's name; a reducer needs none."""
    source = Path(os.path.abspath(vars(module).get("__file__") or ""))
    if source.suffix != ".py" or not os.path.lexists(file := migrations_file(source)):
        return Chain()
    names = run_beside(file, module, source.stem, "migrations", Member=Member, Record=Record)
    if type(version := names.get("FORMAT")) is int and version > FORMAT:
        raise newer_format("file of migrations", version, shown(file))
    if version != FORMAT:
        message = f"The file does not say `FORMAT = {FORMAT}`, the format of migrations that this version reads."
        raise Refusal("bad-migrations", message, "Add that line.", shown(file), 1)
    machines = [n for n, c in vars(module).items() if isinstance(c, type) and Machine in c.__mro__[1:]] or [DEFAULT]
    classes = [each for each in names.values() if isinstance(each, type)]
    own = dict.fromkeys(each for each in classes if each.__module__ == names["__name__"])
    found = [_migration(each, machines, file) for each in own if {"up", "down", "to_version"} & vars(each).keys()]
    if not found and (stray := names.get("up") or names.get("migrate")) and stray not in vars(module).values():
        remedy = "Make it the `up` of a class that says `machine` and `to_version`, as `polygraph migrate` does."
        raise refusal("bad-migrations", "This function would never be run.", remedy, locate(stray))
    steps = sorted((step for name, step in found if name == machine), key=lambda step: step.version)
    for expected, step in enumerate(steps, FIRST_VERSION + 1):
        if step.version != expected:
            message = f"`{step.name}` leads to version {step.version}, and the next version is {expected}."
            remedy = "Number a machine's migrations 2, 3, 4 and so on, with a class name for each. Never remove one."
            raise refusal("bad-migrations", message, remedy, locate(step.up))
    return Chain(tuple(steps), {each.__name__: each for each in classes if issubclass(each, Enum)})


def _migration(cls: Any, machines: list[str], file: Path) -> tuple[str, Migration]:
    up, down, version = (getattr(cls, name, None) for name in ("up", "down", "to_version"))
    where = locate(up) if callable(up) else Location(shown(file), 1)
    if not callable(up) or not (down is None or callable(down)) or type(version) is not int:
        remedy = "Give it `to_version = N` and `def up(state)`, and perhaps `def down(state)`."
        raise refusal("bad-migrations", f"`{cls.__name__}` is not a whole migration.", remedy, where)
    if (machine := getattr(cls, "machine", DEFAULT)) not in machines:
        message = f"`{cls.__name__}` does not name a machine of the file beside it."
        raise refusal("bad-migrations", message, f'Say `machine = "Name"`. {suggest(str(machine), machines)}', where)
    return machine, Migration(cls.__name__, version, up, down)


def stated_version(state: Mapping[str, Any]) -> tuple[Fields, int | None]:
    """A bare state's fields, and its version if it says one. It raises ValueError."""
    if (version := state.get(VERSION_KEY)) is not None and (type(version) is not int or version < FIRST_VERSION):
        raise ValueError(f"its `{VERSION_KEY}` is not a whole number from {FIRST_VERSION} up")
    return {name: value for name, value in state.items() if name != VERSION_KEY}, version
