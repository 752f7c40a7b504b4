"""A value as a caller can see it: its type, its order, and what its public attributes and special methods give."""

from __future__ import annotations

import inspect
import json
from collections import abc, deque
from collections.abc import Callable
from enum import Enum
from functools import cached_property
from itertools import islice
from typing import Any

from polygraph.core.values import attributes, encode, scrub

MOST_ITEMS = 300
_MOST_VALUES, _DEEPEST, _DEEPEST_PROPERTY, _LONGEST_TEXT = 3000, 12, 2, 20_000
_SPECIAL: dict[str, Callable[[Any], Any]] = {"str": str, "repr": repr, "len": len, "bool": bool}
_SCALAR_MODULES = ("datetime", "decimal", "fractions", "uuid")
_PLAIN = (bool, float, bytes, bytearray, complex, range, type(None))


class Viewer:
    def __init__(self, owns: Callable[[type], bool], clean: Callable[[str], str]) -> None:
        """`clean` takes out of text what only says where the code lies."""
        self._owns, self._clean = owns, clean
        self._properties: dict[type, list[str]] = {}
        self._open: list[int] = []
        self._left = self._asking = 0

    def view(self, value: Any) -> Any:
        self._open, self._left, self._asking = [], _MOST_VALUES, 0
        return self._value(value)

    def raised(self, error: BaseException) -> dict[str, Any]:
        return {"$": "raises", "class": type(error).__name__}

    def _value(self, value: Any) -> Any:
        cls = type(value)
        self._left -= 1
        if cls is str:
            return encode(self._clean(value[:_LONGEST_TEXT]))
        if cls is int or cls in _PLAIN or (cls.__module__ in _SCALAR_MODULES and not issubclass(cls, Enum)):
            return encode(value)
        if id(value) in self._open or len(self._open) > _DEEPEST or self._left < 0:
            return {"$": "unread"}
        self._open.append(id(value))
        try:
            return self._content(value) if cls in (list, tuple, dict, set, frozenset, deque) else self._other(value)
        finally:
            self._open.pop()

    def _items(self, items: Any) -> list[Any]:
        taken = list(islice(items, MOST_ITEMS + 1))
        found = list(map(self._value, taken[:MOST_ITEMS]))
        if len(taken) > MOST_ITEMS and type(items) in (list, tuple):  # so that a difference far along still shows
            found += [len(items), *map(self._value, items[-20:])]
        return found

    def _content(self, value: Any) -> Any:
        if isinstance(value, abc.Mapping):
            return {"$": "dict", "items": [self._items(pair) for pair in islice(value.items(), MOST_ITEMS)]}
        if isinstance(value, abc.Set) and not isinstance(value, abc.MappingView):
            items = sorted(self._items(value), key=json.dumps) if len(value) <= MOST_ITEMS else [len(value)]
            return {"$": "frozenset" if isinstance(value, frozenset) else "set", "items": items}
        if isinstance(value, (tuple, deque)):
            return {"$": "tuple" if isinstance(value, tuple) else "deque", "items": self._items(value)}
        return self._items(value)

    def _other(self, value: Any) -> Any:
        cls = type(value)
        if isinstance(value, Enum):
            return {"$": "enum", "class": cls.__name__, "name": value.name, "value": self._value(value.value)}
        if isinstance(value, type) or inspect.ismodule(value):
            return {"$": "opaque", "text": f"<{value.__name__}>"}
        if inspect.isroutine(value) or cls.__name__ == "partial":
            return {"$": "opaque", "text": "<function>"}
        if isinstance(value, abc.Iterator) and not hasattr(value, "read"):
            return self._drained(value) if not self._owns(cls) or len(self._open) == 1 else {"$": "unread"}
        is_own = self._owns(cls)
        fields = self._fields(value) if is_own or hasattr(cls, "__dataclass_fields__") else {}
        for name, ask in _SPECIAL.items():
            method = getattr(cls, f"__{name}__", None)
            is_written = "<" not in getattr(getattr(method, "__code__", None), "co_filename", "<")
            has_no_other_face = name == "repr" and not is_own and not isinstance(value, abc.Collection)
            if (
                (is_own and (is_written or name == "bool"))
                or has_no_other_face
                or (name == "repr" and cls.__module__ == "numpy")
            ):
                fields[f"{name}()"] = self._asked(lambda ask=ask: _unaddressed(ask(value)))
        if is_own and cls.__hash__ is None:
            fields["hashable()"] = False
        found = {"$": "object", "class": cls.__name__, "fields": fields}
        if isinstance(value, (str, int, float)):
            return found | {"content": encode(value).get("content")}
        if isinstance(value, abc.Collection) or (is_own and isinstance(value, abc.Iterable)):
            return found | {"content": self._asked(lambda: value, self._content)}
        return found

    def _drained(self, items: Any) -> Any:
        found = []
        try:
            for item in islice(items, MOST_ITEMS):
                found.append(self._value(item))
        except Exception as error:
            found.append(self.raised(error))
        return {"$": "lazy", "items": found}

    def _fields(self, value: Any) -> dict[str, Any]:
        cls = type(value)
        found = {name: self._value(item) for name, item in attributes(value).items() if not name.startswith("_")}
        if cls not in self._properties:
            members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
            kinds = (property, cached_property)
            self._properties[cls] = [n for n, m in members.items() if isinstance(m, kinds) and not n.startswith("_")]
        for name in self._properties[cls] if self._asking < _DEEPEST_PROPERTY else ():
            found[name] = self._asked(lambda name=name: getattr(value, name))
        return found

    def _asked(self, ask: Callable[..., Any], view: Callable[[Any], Any] | None = None) -> Any:
        self._asking += 1
        try:
            return (view or self._value)(ask())
        except Exception as error:
            return self.raised(error)
        finally:
            self._asking -= 1


def _unaddressed(answer: Any) -> Any:
    return scrub(answer) if type(answer) is str else answer
