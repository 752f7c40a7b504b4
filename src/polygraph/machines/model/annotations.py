"""Annotations as checks on a field's value. A form that cannot be checked accepts anything."""

import operator
import re
import sys
import types
import typing
from collections import abc, deque
from collections.abc import Callable, Iterator
from dataclasses import InitVar, is_dataclass
from typing import Any, get_args, get_origin

from polygraph.core.annotations import alias_in, annotations_of, expanded
from polygraph.machines.model.source import file_of, is_users

Check = Callable[[Any], bool]
_STORED = (list, tuple, set, frozenset, deque, dict)
_PROMOTED: dict[Any, tuple[type, ...]] = {
    float: (float, int),
    complex: (complex, float, int),
    bytes: (bytes, bytearray, memoryview),
}
# The attributes that the annotated-types package and pydantic give their constraints.
_BOUNDS: dict[str, Callable[[Any, Any], Any]] = {
    "ge": operator.ge,
    "gt": operator.gt,
    "le": operator.le,
    "lt": operator.lt,
    "multiple_of": lambda value, step: value % step == 0,
    "min_length": lambda value, length: len(value) >= length,
    "max_length": lambda value, length: len(value) <= length,
    "func": lambda value, predicate: predicate(value),
}


def resolve(annotation: Any, namespace: dict[str, Any], local_names: dict[str, Any] | None = None) -> Any:
    """Evaluate an annotation that is written as a string. Raises whatever evaluating it raises."""
    holder = type("Holder", (), {"__annotations__": {"it": annotation}})
    return typing.get_type_hints(holder, namespace, local_names or {}, include_extras=True)["it"]


def field_hints(cls: type) -> tuple[dict[str, Any], list[str]]:
    """The class's annotated fields, and the names of those whose annotation cannot be evaluated."""
    hints, unresolved = {}, []
    for base in reversed(cls.__mro__):
        namespace = getattr(sys.modules.get(base.__module__), "__dict__", {})
        nested = {name: value for name, value in vars(base).items() if isinstance(value, type)}
        if issubclass(base, typing.Generic):
            nested |= {each.__name__: each for each in vars(base).get("__type_params__", ())}
        for name, annotation in annotations_of(base).items():
            try:
                hint = resolve(annotation, namespace, {base.__name__: base, **nested})
            except Exception:
                unresolved.append(name)
                continue
            if typing.ClassVar not in (hint, get_origin(hint)) and not isinstance(hint, InitVar):
                hints[name] = hint
    return hints, unresolved


def unwrap(hint: Any) -> Any:
    """Look through aliases, `NewType` and qualifiers."""
    while True:
        if alias_in(hint):
            hint = expanded(hint)
        elif isinstance(hint, typing.NewType):
            hint = hint.__supertype__
        elif get_origin(hint) in (typing.Final, typing.Required, typing.NotRequired):
            hint = get_args(hint)[0]
        else:
            return hint


def _spelled(hint: Any, within: tuple[Any, ...] = ()) -> str:
    """With each alias written out, since its name stays the same when what it stands for changes."""
    if (alias := alias_in(hint)) and alias not in within:
        return _spelled(expanded(hint), (*within, alias))
    text = hint.__name__ if isinstance(hint, type) else str(hint).replace("typing.", "")
    parts = list(get_args(hint))
    for part in parts:
        if alias_in(part):
            name = re.escape(str(part).replace("typing.", ""))
            text = _spelled(part, within).join(re.split(rf"(?<![\w.'\"]){name}(?![\w['\"])", text))
        else:
            parts += get_args(part)
    return text


def is_union(hint: Any) -> bool:
    return get_origin(hint) in (typing.Union, types.UnionType)


def _constraints(metadata: Any) -> Iterator[tuple[Callable[[Any, Any], Any], Any]]:
    for item in metadata:
        if type(item).__module__.partition(".")[0] in ("annotated_types", "pydantic"):
            yield from _constraints(getattr(item, "metadata", ()))
            yield from ((test, bound) for n, test in _BOUNDS.items() if (bound := getattr(item, n, None)) is not None)


def _meets(value: Any, test: Callable[[Any, Any], Any], bound: Any) -> bool:
    try:
        return value is None or bool(test(value, bound))
    except Exception:
        return False


class FieldType:
    """`elementwise` is False when changing one member can break the annotation, depending on the other members."""

    def __init__(self, hint: Any) -> None:
        self.text = _spelled(hint)
        self.elementwise = True
        self._made: dict[int, tuple[Any, list[Check]]] = {}
        self._visiting: set[tuple[int, int]] = set()
        self.admits = self._check(hint)

    def _check(self, hint: Any) -> Check:
        hint = unwrap(hint)
        if id(hint) not in self._made:
            self._made[id(hint)] = hint, (cell := [])
            cell.append(self._build(hint))
        cell = self._made[id(hint)][1]
        return cell[0] if cell else lambda value: self._recursive(cell[0], value)

    def _recursive(self, check: Check, value: Any) -> bool:
        visit = id(check), id(value)
        if visit in self._visiting or len(self._visiting) > 100:  # a cycle, or a chain too long for the stack
            return True
        self._visiting.add(visit)
        try:
            return check(value)
        finally:
            self._visiting.discard(visit)

    def _build(self, hint: Any) -> Check:
        origin, args = get_origin(hint), get_args(hint)
        if hint is None:
            return lambda value: value is None
        if origin is typing.Literal:
            classes, literals = set(map(type, args)), {(type(arg), arg) for arg in args}
            return lambda value: type(value) in classes and (type(value), value) in literals
        if origin is typing.Annotated:
            inner, constraints = self._check(args[0]), list(_constraints(args[1:]))
            self.elementwise &= not constraints or args[0] in (int, float, str, bytes)
            return lambda value: inner(value) and all(_meets(value, *constraint) for constraint in constraints)
        if is_union(hint):
            options = [self._check(arg) for arg in args]
            shaped = [
                a for a in map(unwrap, args) if get_origin(a) not in (None, typing.Literal) or typing.is_typeddict(a)
            ]
            self.elementwise &= len(shaped) < 2
            return lambda value: any(option(value) for option in options)
        if typing.is_typeddict(hint):
            keys = self._fields(hint)
            return lambda value: (
                isinstance(value, dict)
                and hint.__required_keys__ <= value.keys()
                and all(check(value[key]) for key, check in keys if key in value)
            )
        cls = origin or hint
        if not isinstance(cls, type) or cls is Any or getattr(cls, "_is_protocol", False) or cls.__module__ == "typing":
            return lambda value: True
        accepted, members = _PROMOTED.get(cls, cls), self._members(cls, args)
        if members is None:
            return lambda value: isinstance(value, accepted)
        return lambda value: isinstance(value, accepted) and members(value)

    def _fields(self, cls: type) -> list[tuple[str, Check]]:
        return [(name, self._check(hint)) for name, hint in field_hints(cls)[0].items()]

    def _members(self, cls: type, args: tuple[Any, ...]) -> Check | None:
        if (is_dataclass(cls) or hasattr(cls, "_fields")) and is_users(file_of(cls)):
            fields = self._fields(cls)
            return lambda value: all(check(getattr(value, name)) for name, check in fields if hasattr(value, name))
        if not args or cls.__module__ not in ("builtins", "collections", "collections.abc"):
            return None
        if cls is tuple and args[-1] is not ...:
            checks = [self._check(arg) for arg in args]
            return lambda value: len(value) == len(checks) and all(c(v) for c, v in zip(checks, value, strict=True))
        if not issubclass(cls, abc.Iterable) or issubclass(cls, abc.Iterator):
            return None
        first = self._check(args[0])
        if issubclass(cls, abc.Mapping) and len(args) == 2:
            second = self._check(args[1])
            return lambda v: not isinstance(v, dict) or (all(map(first, v)) and all(map(second, v.values())))
        # Iterating anything else might consume it.
        return lambda value: not isinstance(value, _STORED) or all(map(first, value))
