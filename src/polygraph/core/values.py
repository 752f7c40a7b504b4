"""The one value codec: a canonical, type-preserving JSON form.

Plain JSON values stay plain. Any other value becomes an object whose "$" key names its tag. A mutable object met
for the second time becomes a reference to the path where it was first met, which keeps sharing and cycles.
Decoding imports nothing and runs no constructor of the user's.
"""

from __future__ import annotations

import json
import math
import re
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from importlib import import_module
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from polygraph.core.errors import Refusal

MAX_DEPTH = 100
#: What reading a malformed value can raise. A time zone's name is looked up as a file.
MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RecursionError, OSError)
_LARGEST_PLAIN_INT = 2**53 - 1
_ADDRESS = re.compile(r"(?: at )?\b0x[0-9a-fA-F]{8,16}\b")
_SURROGATE = re.compile("[\ud800-\udfff]")

# Values that their text determines: tag, by module and class name.
_TEXTUAL = {
    ("decimal", "Decimal"): "decimal",
    ("fractions", "Fraction"): "fraction",
    ("uuid", "UUID"): "uuid",
    ("builtins", "complex"): "complex",
    ("datetime", "date"): "date",
    ("datetime", "time"): "time",
    ("datetime", "datetime"): "datetime",
}
_SEQUENCES: dict[str, Any] = {"tuple": tuple, "frozenset": frozenset, "set": set, "deque": deque, "list": list}
_NESTED = frozenset((list, dict))
#: Modules whose objects' insides say nothing: loggers, and a worker's stand-ins for functions such as `time.time`.
_SHOWN_BY_NAME = ("logging", "polygraph.execution.entropy")
_COMPACT = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


class _Undefined(Enum):
    UNDEFINED = "undefined"


#: JavaScript's `undefined`.
UNDEFINED = _Undefined.UNDEFINED


@dataclass(frozen=True)
class Foreign:
    """A decoded value whose class is not at hand. It encodes back to what it came from."""

    text: str


def scrub(text: str) -> str:
    """Remove memory addresses."""
    return _ADDRESS.sub("", text)


def canonical(encoded: Any) -> str:
    """Text that is equal exactly when two encoded values are. (`==` takes `True` for `1`.)"""
    return _COMPACT.encode(encoded)


def attributes(value: object) -> dict[str, Any]:
    """An object's slots and instance attributes, read without running its code."""
    found: dict[str, Any] = {}
    for cls in reversed(type(value).__mro__):
        if "__slots__" in vars(cls):
            for name, slot in vars(cls).items():
                if type(slot) is MemberDescriptorType:
                    try:
                        found[name] = slot.__get__(value)
                    except AttributeError:
                        continue
    try:
        return found | {str(name): item for name, item in object.__getattribute__(value, "__dict__").items()}
    except AttributeError:
        return found


def encode(value: object) -> Any:
    return _Encoder().value(value, "", 0)


def encode_fields(owner: object, hidden: Mapping[int, set[Any]] | None = None) -> dict[str, Any]:
    """An object's attributes, each encoded. `hidden` lists attributes and keys to leave out, by their owner's id."""
    encoder = _Encoder(hidden)
    encoder.paths[id(owner)] = ("self", owner)
    return encoder.fields(owner, "", 0)


def child_path(path: str, step: str | int) -> str:
    if isinstance(step, int):
        return f"{path}[{step}]"
    return (f"{path}.{step}" if path else step) if step.isidentifier() else f"{path}[{step!a}]"


def _class_name(cls: type) -> str:
    return cls.__qualname__.rpartition("<locals>.")[2]


def _scalar(value: Any) -> Any:
    """The form of a value that holds no others, or NotImplemented."""
    cls = type(value)
    if value is None or cls is bool:
        return value
    if cls is int:
        # Python refuses to print very long integers in decimal.
        text = hex if value.bit_length() > 10_000 else str
        return value if abs(value) <= _LARGEST_PLAIN_INT else {"$": "int", "value": text(value)}
    if cls is float:
        plain = math.isfinite(value) and repr(value) != "-0.0"
        return value if plain else {"$": "float", "value": repr(value)}
    if cls is str:
        return {"$": "str", "points": list(map(ord, value))} if _SURROGATE.search(value) else value
    if cls in (bytes, bytearray):
        return {"$": cls.__name__, "hex": value.hex()}
    if value is UNDEFINED:
        return {"$": "undefined"}
    if cls is Foreign:
        return json.loads(value.text)
    if cls is range:
        return {"$": "range", "items": [_scalar(n) for n in (value.start, value.stop, value.step)]}
    if (cls.__module__, cls.__name__) == ("datetime", "timedelta"):
        return {"$": "timedelta", "items": [value.days, value.seconds, value.microseconds]}
    if tag := _TEXTUAL.get((cls.__module__, cls.__name__)):
        extras = {"fold": getattr(value, "fold", 0), "zone": getattr(getattr(value, "tzinfo", None), "key", None)}
        return {"$": tag, "value": str(value)} | {name: extra for name, extra in extras.items() if extra}
    return NotImplemented


def _opaque(value: Any) -> Any:
    if isinstance(value, (ModuleType, type, FunctionType, BuiltinFunctionType, MethodType)):
        text = f"<{type(value).__name__} {getattr(value, '__qualname__', None) or getattr(value, '__name__', '')}>"
    else:
        try:
            text = scrub(repr(value))[:200]
        except Exception:
            text = f"<{_class_name(type(value))}>"
    return {"$": "opaque", "text": text.encode(errors="backslashreplace").decode()}


class _Encoder:
    def __init__(self, hidden: Mapping[int, set[Any]] | None = None) -> None:
        self.hidden = hidden or {}
        self.paths: dict[int, tuple[str, object]] = {}

    def value(self, value: Any, path: str, depth: int) -> Any:
        if (scalar := _scalar(value)) is not NotImplemented:
            return scalar
        cls = type(value)
        if depth > MAX_DEPTH:
            return {"$": "opaque", "text": "..."}
        if issubclass(cls, Enum):
            return {"$": "enum", "class": _class_name(cls), "name": value.name, "value": encode(value.value)}
        if issubclass(cls, (ModuleType, type, FunctionType, MethodType)) or cls.__module__ in _SHOWN_BY_NAME:
            return _opaque(value)
        frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
        if not (frozen or issubclass(cls, (tuple, frozenset))):
            if id(value) in self.paths:
                return {"$": "same", "as": self.paths[id(value)][0]}
            self.paths[id(value)] = (path, value)
        content = self._content(value, path, depth + 1)
        if cls in (list, dict, tuple, set, frozenset, deque):
            return content
        fields = self.fields(value, path, depth + 1)
        if issubclass(cls, tuple) and hasattr(cls, "_fields"):
            fields, content = dict(zip(cls._fields, content["items"])), None
        if content is None and not fields and not hasattr(cls, "__dataclass_fields__"):
            return _opaque(value)
        encoded = {"$": "object", "class": _class_name(cls), "fields": fields}
        return encoded if content is None else encoded | {"content": content}

    def fields(self, owner: object, path: str, depth: int) -> dict[str, Any]:
        hidden = self.hidden.get(id(owner), ())
        found = attributes(owner)
        if isinstance(owner, defaultdict):
            found["default_factory"] = owner.default_factory
        return {n: self.value(item, child_path(path, n), depth) for n, item in found.items() if n not in hidden}

    def _items(self, items: Iterable[Any], path: str, depth: int) -> list[Any]:
        return [self.value(item, child_path(path, index), depth) for index, item in enumerate(items)]

    def _content(self, value: Any, path: str, depth: int) -> Any:
        """What the value holds as a built-in container or scalar, whatever its subclass overrides."""
        cls = type(value)
        if issubclass(cls, dict):
            base: Any = OrderedDict if issubclass(cls, OrderedDict) else dict
            pairs = [pair for pair in base.items(value) if pair[0] not in self.hidden.get(id(value), ())]
            if all(type(key) is str and key != "$" and not _SURROGATE.search(key) for key, _ in pairs):
                return {key: self.value(item, child_path(path, key), depth) for key, item in pairs}
            flat = self._items((part for pair in pairs for part in pair), path, depth)
            return {"$": "dict", "items": [flat[at : at + 2] for at in range(0, len(flat), 2)]}
        for tag, base in _SEQUENCES.items():
            if issubclass(cls, base):
                items = list(base.__iter__(value))
                if base in (set, frozenset):
                    items.sort(key=self._rank)
                encoded = self._items(items, path, depth)
                limit = {"maxlen": value.maxlen} if base is deque and value.maxlen is not None else {}
                return encoded if base is list else {"$": tag, "items": encoded, **limit}
        for base, unwrap in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
            if issubclass(cls, base):
                return _scalar(unwrap(value))
        return self.value(value.args, path, depth) if issubclass(cls, BaseException) else None

    def _rank(self, member: Any) -> tuple[int, Any]:
        if type(member) is int:
            return 0, member
        trial = _Encoder(self.hidden)
        trial.paths = dict(self.paths) if _scalar(member) is NotImplemented else {}
        return 1, canonical(trial.value(member, "", MAX_DEPTH - 8))


def decode(encoded: Any, classes: Iterable[type] = ()) -> Any:
    """The value again. Enums and objects come back as one of `classes`, or else as `Foreign`."""
    try:
        return _Decoder(classes).value(encoded, "")
    except MALFORMED as error:
        remedy = "Use a value as Polygraph wrote it; docs/report.md lists the tags."
        raise Refusal("bad-value", f"A stored value is malformed ({repr(error)[:200]}).", remedy) from None


def _textual(tag: str, encoded: dict[str, Any]) -> Any:
    module, name = next(origin for origin, known in _TEXTUAL.items() if known == tag)
    cls = getattr(import_module(module), name)
    if tag == "fraction" and re.search(r"[eE][-+]?[\d_]{5}", str(encoded["value"])):  # it would be multiplied out
        raise ValueError("the exponent is too large")
    value = getattr(cls, "fromisoformat", cls)(encoded["value"])
    if "zone" in encoded:
        value = value.replace(tzinfo=import_module("zoneinfo").ZoneInfo(encoded["zone"]))
    return value.replace(fold=1) if encoded.get("fold") else value


_SCALAR_DECODERS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "int": lambda e: int(e["value"], 0),
    "float": lambda e: float(e["value"]),
    "str": lambda e: "".join(map(chr, e["points"])),
    "bytes": lambda e: bytes.fromhex(e["hex"]),
    "bytearray": lambda e: bytearray.fromhex(e["hex"]),
    "undefined": lambda e: UNDEFINED,
    "range": lambda e: range(*map(decode, e["items"])),
    "timedelta": lambda e: import_module("datetime").timedelta(*e["items"]),
    **dict.fromkeys(("opaque", "call", "function", "bigint", "map", "iterator"), lambda e: Foreign(canonical(e))),
}


def decode_tree(encoded: Any, make: Callable[[dict[str, Any]], Any]) -> Any:
    """A fast `decode` for a value that shares nothing. Every container is new, and errors pass through as they are.

    `make` builds what needs the user's code: a `call`, an `enum` or a `function`.
    """
    cls = type(encoded)
    if cls is list:
        if _NESTED.isdisjoint(map(type, encoded)):
            return encoded[:]
        return [decode_tree(item, make) for item in encoded]
    if cls is not dict:
        return encoded
    tag = encoded.get("$")
    if tag is None:
        return {key: decode_tree(item, make) if type(item) in _NESTED else item for key, item in encoded.items()}
    if tag in ("call", "enum", "function"):
        return make(encoded)
    if tag == "iterator":
        return iter(decode_tree(encoded["items"], make))
    if tag == "deque":
        return deque(decode_tree(encoded["items"], make), encoded.get("maxlen"))
    if tag == "dict":
        return dict(decode_tree(encoded["items"], make))
    if tag in _SEQUENCES:
        return _SEQUENCES[tag](decode_tree(encoded["items"], make))
    if tag in _SCALAR_DECODERS:
        return _SCALAR_DECODERS[tag](encoded)
    return _Decoder(()).value(encoded, "")


class _Decoder:
    def __init__(self, classes: Iterable[type]) -> None:
        self.classes: dict[str, Any] = {_class_name(c): c for c in (OrderedDict, *classes)}
        self.objects: dict[str, Any] = {}

    def value(self, encoded: Any, path: str) -> Any:
        if not isinstance(encoded, (list, dict)):
            return encoded
        tag = "list" if isinstance(encoded, list) else encoded.get("$", "dict")
        if tag in ("list", "dict", "set", "deque"):
            empty = deque(maxlen=encoded.get("maxlen")) if tag == "deque" else _SEQUENCES.get(tag, dict)()  # type: ignore[union-attr]
            self.objects[path] = empty
            return self._fill(empty, encoded, path)
        assert isinstance(encoded, dict)
        if tag in _SEQUENCES:
            return _SEQUENCES[tag](self._items(encoded["items"], path))
        if tag in _SCALAR_DECODERS:
            return _SCALAR_DECODERS[tag](encoded)
        if tag in _TEXTUAL.values():
            return _textual(tag, encoded)
        if tag == "same":
            return self.objects.get(encoded["as"], Foreign(canonical(encoded)))
        if tag not in ("enum", "object"):
            raise ValueError(f"unknown tag {tag!r}")
        if (cls := self.classes.get(encoded["class"])) is None:
            return self.objects.setdefault(path, Foreign(canonical(encoded)))
        if tag == "object":
            return self._object(cls, encoded, path)
        return cls.__members__.get(encoded["name"]) if encoded["name"] in cls.__members__ else cls(encoded["value"])

    def _items(self, items: Iterable[Any], path: str) -> Iterator[Any]:
        return (self.value(item, child_path(path, index)) for index, item in enumerate(items))

    def _fill(self, container: Any, encoded: Any, path: str) -> Any:
        base: Any = next(b for b in (OrderedDict, dict, list, deque, set) if isinstance(container, b))
        if isinstance(container, dict):
            if "$" in encoded:
                flat = self._items((part for key, item in encoded["items"] for part in (key, item)), path)
                pairs: Iterable[tuple[Any, Any]] = zip(flat, flat)
            else:
                pairs = ((key, self.value(item, child_path(path, key))) for key, item in encoded.items())
            for key, item in pairs:
                base.__setitem__(container, key, item)
        else:
            items = list(self._items(encoded if isinstance(encoded, list) else encoded["items"], path))
            (base.update if base is set else base.extend)(container, items)
        return container

    def _object(self, cls: Any, encoded: dict[str, Any], path: str) -> Any:
        fields = ((name, self.value(item, child_path(path, name))) for name, item in encoded["fields"].items())
        if hasattr(cls, "_fields"):
            return tuple.__new__(cls, [item for _, item in fields])
        bases = (dict, list, deque, set, tuple, frozenset, str, int, float, object)
        base: Any = next(base for base in bases if issubclass(cls, base))
        if base in (dict, list, deque, set, object):
            made = self.objects[path] = base.__new__(cls)
            if base is not object:
                self._fill(made, encoded["content"], path)
        else:
            made = self.objects[path] = base.__new__(cls, self.value(encoded["content"], path))
        for name, item in fields:
            object.__setattr__(made, name, item)
        return made
