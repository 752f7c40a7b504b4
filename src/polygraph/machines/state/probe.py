"""A fast test of whether anything has been written to a group of objects."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from gc import get_referents
from itertools import count
from operator import is_
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

_INERT: tuple[type, ...] = (
    type,
    ModuleType,
    FunctionType,
    BuiltinFunctionType,
    CodeType,
    FrameType,
    str,
    bytes,
    int,
    float,
    type(None),
)
# A memoised function fills its cache, and behaves the same for it.
_INERT += (type(cache(len)),)
_MOST_OBJECTS = 20_000


class Sensor:
    """Shows a probe something that is no reference, such as whether a lock is held."""

    def __init__(self, read: Callable[[], object]) -> None:
        self._read = read

    def __iter__(self) -> Iterator[object]:
        yield self._read()


class Probe:
    """Compares by identity what objects refer to and what their views yield. A view comes with its object's place."""

    __slots__ = ("_objects", "_views")

    def __init__(self, objects: list[Any], views: list[tuple[int, Iterable[Any]]]) -> None:
        self._objects = [*zip(count(), objects, map(get_referents, objects))]
        self._views = [(place, view, [*view]) for place, view in views]

    @property
    def size(self) -> int:
        return sum(len(first) for *_, first in (*self._objects, *self._views))

    def untouched(self) -> bool:
        return not self.changed()

    def changed(self) -> set[int]:
        """The places of the objects that were written to."""
        changed = set()
        for place, item, first in self._objects:
            now = get_referents(item)
            if len(now) != len(first) or not all(map(is_, now, first)):
                changed.add(place)
        for place, view, first in self._views:
            now = [*view]
            if len(now) != len(first) or not all(map(is_, now, first)):
                changed.add(place)
        return changed


def is_service_class(cls: type) -> bool:
    """A logger or event loop: objects keep one to hand, and its insides are not their state."""
    logging, asyncio = sys.modules.get("logging"), sys.modules.get("asyncio.events")
    return (logging is not None and issubclass(cls, logging.Logger)) or (
        asyncio is not None and issubclass(cls, asyncio.AbstractEventLoop)
    )


def is_data(value: object) -> bool:
    """False for what a module holds besides its variables: classes, functions and other modules."""
    return not isinstance(value, type | ModuleType | FunctionType | BuiltinFunctionType | property)


def probe_within(root: object) -> Probe:
    """A probe of all the data that `root` leads to."""
    objects, views, seen = list[Any](), list[Iterable[Any]](), set[int]()
    pending = [root]
    while pending and len(objects) < _MOST_OBJECTS:
        item: Any = pending.pop()
        cls = type(item)
        if id(item) in seen or issubclass(cls, _INERT) or is_service_class(cls) or cls.__module__ in ("typing", "_io"):
            continue
        seen.add(id(item))
        if cls.__dictoffset__:
            # Asking for the dictionary creates it, which would otherwise look like a write later.
            pending.append(object.__getattribute__(item, "__dict__") if hasattr(item, "__dict__") else None)
        if issubclass(cls, dict):
            views.append(dict.keys(item))
        elif cls is bytearray:
            views.append(item)
        elif cls is count:
            views.append(Sensor(lambda counter=item: sys.intern(repr(counter))))  # type: ignore[misc]
        objects.append(item)
        pending += get_referents(item)
    return Probe(objects, [(0, view) for view in views])
