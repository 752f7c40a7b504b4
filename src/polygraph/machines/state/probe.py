"""A fast test of whether anything has been written to a group of objects."""

import gc
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from operator import is_
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

# Placed between objects, so that a member that moves from one to the next shows.
_BOUNDARY = (object(),)
_INERT = (type, ModuleType, FunctionType, BuiltinFunctionType, CodeType, FrameType, str, bytes, int, float, type(None))
_MOST_OBJECTS = 20_000


class Sensor:
    """Shows a probe something that is no reference, such as whether a lock is held."""

    def __init__(self, read: Callable[[], object]) -> None:
        self._read = read

    def __iter__(self) -> Iterator[object]:
        yield self._read()


class Probe:
    """Compares by identity what `objects` refer to and what `views` yield. It may see a write that changed nothing."""

    __slots__ = ("_first", "_spaced", "_views")

    def __init__(self, objects: list[Any], views: list[Iterable[Any]]) -> None:
        self._spaced: list[Any] = [_BOUNDARY] * (2 * len(objects))
        self._spaced[::2] = objects
        self._views = views
        self._first = gc.get_referents(*self._spaced)
        for view in views:
            self._first += view

    def untouched(self) -> bool:
        now = gc.get_referents(*self._spaced)
        for view in self._views:
            now += view
        return len(now) == len(self._first) and all(map(is_, now, self._first))


def is_service(value: object) -> bool:
    """A logger or event loop: objects keep one to hand, and its insides are not their state."""
    logging, asyncio = sys.modules.get("logging"), sys.modules.get("asyncio.events")
    return (logging is not None and issubclass(type(value), logging.Logger)) or (
        asyncio is not None and issubclass(type(value), asyncio.AbstractEventLoop)
    )


def probe_within(root: object) -> Probe:
    """A probe of all the data that `root` leads to."""
    objects, views, seen = list[Any](), list[Iterable[Any]](), set[int]()
    pending = [root]
    while pending and len(objects) < _MOST_OBJECTS:
        item: Any = pending.pop()
        cls = type(item)
        if id(item) in seen or issubclass(cls, _INERT) or is_service(item) or cls.__module__ in ("typing", "_io"):
            continue
        seen.add(id(item))
        if cls.__dictoffset__:
            # Asking for the dictionary creates it, which would otherwise look like a write later.
            pending.append(object.__getattribute__(item, "__dict__") if hasattr(item, "__dict__") else None)
        if issubclass(cls, dict):
            views.append(dict.keys(item))
        elif cls is bytearray:
            views.append(item)
        elif cls is itertools.count:
            views.append(Sensor(lambda counter=item: sys.intern(repr(counter))))  # type: ignore[misc]
        objects.append(item)
        pending += gc.get_referents(item)
    return Probe(objects, views)
