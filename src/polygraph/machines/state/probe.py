"""A fast test of whether anything has been written to a group of objects."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from gc import get_referents
from itertools import chain, compress, count, repeat
from operator import is_, is_not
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
_FENCE = object()
_FENCED: Any = (_FENCE,)


class Sensor:
    """Shows a probe something that is no reference, such as whether a lock is held."""

    def __init__(self, read: Callable[[], object]) -> None:
        self._read = read

    def __iter__(self) -> Iterator[object]:
        yield self._read()


class Probe:
    """Compares by identity what objects refer to and what their views yield. A view comes with its object's place."""

    __slots__ = ("_first", "_objects", "_places", "_views")

    def __init__(self, objects: list[Any], views: list[tuple[int, Iterable[Any]]]) -> None:
        # All is read in one go, into one list, where a fence follows what each object or view gave.
        self._objects, self._views = [_FENCED] * (2 * len(objects)), [_FENCED] * (2 * len(views))
        self._objects[::2], self._views[::2] = objects, [view for _, view in views]
        self._places = [*range(len(objects)), *[place for place, _ in views]]
        self._first = self._read()

    def _read(self) -> list[Any]:
        return [*get_referents(*self._objects), *chain.from_iterable(self._views)]

    @property
    def size(self) -> int:
        return len(self._first) - len(self._places)

    def untouched(self) -> bool:
        now = self._read()
        return len(now) == len(self._first) and all(map(is_, now, self._first))

    def changed(self) -> set[int]:
        """The places of the objects that were written to."""
        now, first, changed = self._read(), self._first, set[int]()
        here = there = fences = 0
        while (same := next(compress(count(), map(is_not, now[here:], first[there:])), None)) is not None:
            fences += sum(map(is_, first[there : there + same], repeat(_FENCE)))
            changed.add(self._places[fences])
            here, there, fences = _past_fence(now, here + same), _past_fence(first, there + same), fences + 1
        return changed


def _past_fence(parts: list[Any], at: int) -> int:
    while parts[at] is not _FENCE:
        at += 1
    return at + 1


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
