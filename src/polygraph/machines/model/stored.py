"""A stored state as a migration sees it. It needs none of the classes that wrote the state, which may be gone."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Mapping
from enum import Enum
from typing import Any

from polygraph.core.values import _Decoder, _Encoder, canonical, child_path, decode, encode

_CONTAINERS = {cls.__name__: cls for cls in (Counter, OrderedDict, defaultdict)}
_FACTORIES = {f"<type {cls.__name__}>": cls for cls in (int, float, str, bool, list, dict, set, Counter)}


class Record(dict[str, Any]):
    """An object, as the dict of its fields. It is stored under its class's name again."""

    #: What it holds besides, if its class is a container or a scalar.
    content: Any = None

    def __init__(self, class_name: str, /, *fields: Any, **named: Any) -> None:
        super().__init__(*fields, **named)
        self.class_name = class_name

    def __hash__(self) -> int:  # type: ignore[override]  # it may be a member of a set, or a key
        return id(self)


class Member:
    """A member of an enum that the code no longer has. It equals its name, and its value."""

    def __init__(self, class_name: str, name: str, value: Any) -> None:
        self.class_name, self.name, self.value = class_name, name, value

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Member | Enum):
            return self.name == other.name
        return other in (self.name, self.value)

    def __hash__(self) -> int:
        return hash(self.value if isinstance(self.value, str) else self.name)

    def __repr__(self) -> str:
        return f"{self.class_name}.{self.name}"


class _Opener(_Decoder):
    def __init__(self, enums: Mapping[str, type[Enum]]) -> None:
        self.classes, self.objects, self._enums = dict(_CONTAINERS), {}, enums

    def value(self, encoded: Any, path: str) -> Any:
        tag = encoded.get("$") if type(encoded) is dict else None
        if tag == "enum":
            real = getattr(self._enums.get(encoded["class"]), "__members__", {}).get(encoded["name"])
            is_same = real is not None and encode(real) == encoded
            return real if is_same else Member(encoded["class"], encoded["name"], decode(encoded["value"]))
        if tag == "opaque" and encoded["text"] in _FACTORIES:
            return _FACTORIES[encoded["text"]]
        if tag != "object" or (encoded["class"] in _CONTAINERS and "content" in encoded):
            return super().value(encoded, path)
        record = Record(encoded["class"])
        if "content" in encoded:
            record.content = self.value(encoded["content"], path)
        self.objects[path] = record
        record.update({name: self.value(item, child_path(path, name)) for name, item in encoded["fields"].items()})
        return record


class _Closer(_Encoder):
    def value(self, value: Any, path: str, depth: int) -> Any:
        if type(value) is Member:
            return {"$": "enum", "class": value.class_name, "name": value.name, "value": encode(value.value)}
        if type(value) is not Record:
            return super().value(value, path, depth)
        if id(value) in self.paths:
            return {"$": "same", "as": self.paths[id(value)][0]}
        self.paths[id(value)] = (path, value)
        content = {} if value.content is None else {"content": self.value(value.content, path, depth + 1)}
        fields = {name: self.value(item, child_path(path, name), depth + 1) for name, item in value.items()}
        return {"$": "object", "class": value.class_name, "fields": fields} | content

    def _rank(self, member: Any) -> tuple[int, Any]:
        return (0, member) if type(member) is int else (1, canonical(_Closer().value(member, "", 0)))


def opened(state: Mapping[str, Any], enums: Mapping[str, type[Enum]]) -> dict[str, Any]:
    opener = _Opener(enums)
    return {name: opener.value(value, child_path("", name)) for name, value in state.items()}


def closed(fields: Mapping[str, Any]) -> dict[str, Any]:
    closer = _Closer()
    return {name: closer.value(value, child_path("", name), 0) for name, value in fields.items()}


def differing(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """The fields in which two stored states differ. The order of fields, here or in an object, does not count."""
    if first.keys() == second.keys() and repr([*map(first.get, second)]) == repr([*second.values()]):
        return []
    missing = {"$": "missing"}
    return [
        name
        for name in {**first, **second}
        if canonical(_in_order(first.get(name, missing))) != canonical(_in_order(second.get(name, missing)))
    ]


def _in_order(encoded: Any) -> Any:
    if type(encoded) is list:
        return list(map(_in_order, encoded))
    if type(encoded) is not dict:
        return encoded
    if encoded.get("$") == "object":
        encoded = encoded | {"fields": dict(sorted(encoded["fields"].items()))}
    return {key: _in_order(item) for key, item in encoded.items()}
