"""Which Clock answers when a machine's code reads the real one.

A machine's clock is the one at the place where its first state keeps it. It is looked up at each read, so each copy of
a state has its own, and code that reads no time pays nothing.
"""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from itertools import islice
from types import FrameType, FunctionType, ModuleType
from typing import Any

from polygraph.core.errors import Refusal
from polygraph.core.values import attributes
from polygraph.execution.entropy import entropy
from polygraph.machines.model.api import Machine
from polygraph.machines.model.clock import Building, Clock, Entered, running
from polygraph.machines.model.source import locate_class, refusal

#: Whether it is an attribute, and its name, key or index.
Link = tuple[bool, Any]
_MOST_OBJECTS = 20_000
_SCALARS = frozenset((str, bytes, int, float, bool, type(None)))


@dataclass(frozen=True)
class _Home:
    """Where machines of one class keep their only clock."""

    path: tuple[Link, ...]
    #: Its place among the clocks that `__init__` makes.
    ordinal: int | None
    first: Clock


class Timekeeper:
    def __init__(self) -> None:
        #: Told each object on the way to a clock, and the link taken from it; or None where all of it matters.
        self.observe: Callable[[Any, Link | None], object] = lambda owner, link: None
        #: How often any clock has been asked for.
        self.reads = 0
        self._homes: dict[type, _Home | None] = {}

    def build(self, cls: type) -> Any:
        """`cls()`, with its own clock answering from the first line of `__init__`."""
        if cls not in self._homes:
            machine, made = self._make(cls, Building(None, 0))
            if not self._learn(cls, machine, made):
                return machine
        home = self._homes[cls]
        if home is None:
            return self._make(cls, Building(None, None))[0]
        machine = self._make(cls, Building(Clock(start=home.first.start), home.ordinal))[0]
        if self._follow(machine) is home.first:
            raise _shared(cls)
        return machine

    def _make(self, cls: type, building: Building) -> tuple[Any, list[Clock]]:
        outer, running.scope = running.scope, building
        try:
            return cls(), building.made
        finally:
            running.scope = outer

    def _learn(self, cls: type, machine: Any, made: list[Clock]) -> bool:
        """Whether clocks are involved, so that the machine must be made again with what is now known."""
        parts = _walk(machine) if running.has_clocks else ()
        found = [(path, part) for path, part in parts if issubclass(type(part), Clock)]
        if not found and any(issubclass(type(member), Clock) for base in cls.__mro__ for member in vars(base).values()):
            raise _shared(cls)
        self._homes[cls] = None
        if len(found) == 1:
            ((path, clock),) = found
            self._homes[cls] = _Home(path, next((at for at, each in enumerate(made) if each is clock), None), clock)
        if found and hasattr(time, "tzset"):
            # Not only `now()` depends on the zone: so do `fromtimestamp`, `timestamp` and `mktime`.
            os.environ["TZ"] = "UTC0"
            time.tzset()
        return bool(found or made)

    def current(self) -> Clock | None:
        """The clock that answers now. None for the real one."""
        self.reads += 1
        scope = running.scope
        if type(scope) is Entered or type(scope) is Building:
            return scope.clock
        if type(scope) is not tuple:
            return self._follow(scope)
        if len(scope) > 1 and isinstance(scope[1], Machine) and self._homes.get(type(scope[0])):
            return self._follow(_owner_of_caller(scope[0], scope[1]))
        return self._follow(scope[0])

    def _follow(self, machine: Any) -> Clock | None:
        if (home := self._homes.get(type(machine))) is None:
            return None
        owner = machine
        for link in home.path:
            parts = attributes(owner) if link[0] else _items(owner)
            if link[1] not in parts:
                self.observe(owner, None)
                return None
            self.observe(owner, link)
            owner = parts[link[1]]
        self.observe(owner, None)
        return owner if issubclass(type(owner), Clock) else None


def _shared(cls: type) -> Refusal:
    message = f"Every `{cls.__name__}` has the same Clock, so its time is no part of the state."
    remedy = "Make it in `__init__`, or in a dataclass with `field(default_factory=Clock)`."
    return refusal("shared-clock", message, remedy, locate_class(cls))


def _items(owner: Any) -> dict[Any, Any]:
    cls = type(owner)
    if issubclass(cls, dict):
        return dict(dict.items(owner))
    base: Any = next((base for base in (list, tuple, deque) if issubclass(cls, base)), None)
    return dict(enumerate(base.__iter__(owner))) if base else {}


def _walk(machine: Any) -> Iterator[tuple[tuple[Link, ...], Any]]:
    """The objects of a state, nearest first, each with the way to it. None of their code is run."""
    queue: list[tuple[tuple[Link, ...], Any]] = [((), machine)]
    seen = {id(machine)}
    for path, owner in islice(queue, _MOST_OBJECTS):
        yield path, owner
        for is_attribute, parts in ((True, attributes(owner)), (False, _items(owner))):
            for name, part in parts.items():
                cls = type(part)
                if cls in _SCALARS or id(part) in seen or cls.__module__ == "logging":
                    continue
                if not issubclass(cls, type | ModuleType | FunctionType | Enum):
                    seen.add(id(part))
                    queue.append(((*path, (is_attribute, name)), part))


def _own_objects(machine: Any) -> set[int]:
    """Immutable values are left out: whether two states share one is an accident of how they were made."""
    return {id(part) for _, part in _walk(machine) if _is_mutable(type(part))}


def _is_mutable(cls: type) -> bool:
    if issubclass(cls, tuple | frozenset | str | bytes | int | float):
        return False
    frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    return not frozen and (cls.__hash__ in (None, object.__hash__) or bool(cls.__dictoffset__))


def _owner_of_caller(after: Any, before: Any) -> Any:
    """In a step rule, `before.cache.get(key)` must see the time as it was. The nearest method's `self` tells."""
    earlier, later = _own_objects(before), _own_objects(after)
    frame: FrameType | None = sys._getframe(2)
    while frame:
        code = frame.f_code
        if code.co_argcount and not frame.f_globals.get("__name__", "").startswith("polygraph."):
            first = id(frame.f_locals.get(code.co_varnames[0]))
            if (first in earlier) != (first in later):
                return before if first in earlier else after
        frame = frame.f_back
    return after


timekeeper = Timekeeper()
entropy.stand_in = timekeeper.current
