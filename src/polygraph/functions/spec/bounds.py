"""Narrows types by what preconditions plainly say, so that inputs are drawn inside them.

This only steers. Every input is still checked against the preconditions themselves.
"""

import copy
import re
from collections.abc import Iterator
from typing import Any

from tree_sitter import Node

from polygraph.core.values import encode
from polygraph.functions.languages.contract import Function, Parameter, Type
from polygraph.functions.source import syntax
from polygraph.functions.source.definitions import parameter_nodes
from polygraph.functions.source.literals import NOT_LITERAL, literal

_KEYS = {"<": "below", "<=": "max", ">": "above", ">=": "min"}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
_FLAGS = dict.fromkeys(("isInteger", "isSafeInteger", "is_integer"), "whole")
_FLAGS |= dict.fromkeys(("isFinite", "isfinite", "is_finite"), "finite")
_LIKE = {"isdigit": r"\d+", "isdecimal": r"\d+", "isalpha": "[a-zA-Z]+", "isalnum": "[a-z0-9]+", "isupper": "[A-Z]+"}
_LIKE |= {"islower": "[a-z]+"}
Scope = dict[str, list[Type]]


def narrowed(
    function: Function, parameters: list[Parameter], pre: list[Node], constants: dict[str, Any]
) -> list[Parameter]:
    parameters = [
        Parameter(p.name, _unshared(p.type), kind=p.kind, optional=p.optional, default=p.default) for p in parameters
    ]
    scope = {p.name: [p.type] for p in parameters if p.kind not in ("rest", "keywords")}
    narrower = _Narrower(function, constants)
    for node in pre:
        narrower.apply(node, scope | {"this": scope.get("self", [])})
    return parameters


def _unshared(value: Any) -> Any:
    """A copy in which a type that is used twice can be narrowed in one place alone."""
    if isinstance(value, dict):
        return {key: _unshared(item) for key, item in value.items()}
    return list(map(_unshared, value)) if isinstance(value, list) else copy.copy(value)


class _Narrower:
    def __init__(self, function: Function, constants: dict[str, Any]) -> None:
        self._function, self._constants = function, constants

    def _value(self, node: Node) -> Any:
        return self._constants.get(syntax.text(node), literal(node))

    def _members(self, types: list[Type]) -> Iterator[Type]:
        for each in types:
            if each["type"] == "ref":
                each.update(_unshared(self._function.types[each.pop("name")]))
            yield from self._members(each["of"]) if each["type"] == "union" else [each]

    def _types(self, node: Node, scope: Scope) -> list[Type]:
        """The descriptions of what an expression reads."""
        node = syntax.bare(node)
        if node.type in syntax.NAMES:
            return list(self._members(scope.get(syntax.text(node), [])))
        owner, name = syntax.member(node) or (None, "")
        if indexed := syntax.subscript(node):
            owner, name = indexed[0], literal(indexed[1])
        found = []
        for each in self._types(owner, scope) if owner and isinstance(name, str) else ():
            if each["type"] == "made":
                listed = self._function.makers[each["class"]].constructor.parameters
                own = each.setdefault(
                    "parameters",
                    [Parameter(p.name, _unshared(p.type), kind=p.kind, optional=p.optional) for p in listed],
                )
                found += [parameter.type for parameter in own if parameter.name == name.lstrip("_")]
            elif each["type"] == "record" and name in each["fields"]:
                found.append(each["fields"][name])
            elif name == "year":
                found.append(each.setdefault("year", {"type": "int"}))
        return list(self._members(found))

    def _set(self, node: Node, scope: Scope, key: str, value: Any) -> None:
        for each in self._types(node, scope):
            if key == "like":
                each[key] = [*each.get(key, ()), value]
            elif key in each and key in ("min", "above", "min_len", "max", "below", "max_len"):
                each[key] = (max if key in ("min", "above", "min_len") else min)(each[key], value)
            else:
                each[key] = value

    def apply(self, node: Node, scope: Scope) -> None:
        node = syntax.bare(node)
        links = syntax.links(node)
        if links and links[0][1] == "and":
            self.apply(links[0][0], scope)
            self.apply(links[0][2], scope)
        elif links and {sign for _, sign, _ in links} in ({"<"}, {"<="}, {"<", "<="}):
            for at, (left, sign, _) in enumerate(links):  # in `0 <= a <= b`, zero bounds `b` too
                for later, (_, last, further) in enumerate(links[at:]):
                    self._compare(left, sign if not later else "<" if "<" in (sign, last) else "<=", further, scope)
        elif links:
            for left, sign, right in links:
                self._compare(left, sign, right, scope)
        elif called := syntax.call(node):
            self._call(*called, scope)
        else:
            self._set(node, scope, "min_len", 1)

    def _compare(self, left: Node, sign: str, right: Node, scope: Scope) -> None:
        if self._value(left) is not NOT_LITERAL and sign in _MIRRORED:
            left, sign, right = right, _MIRRORED[sign], left
        value = self._value(right)
        if sign == "==" and value is NOT_LITERAL:
            self._identity(left, right, scope)
            self._identity(right, left, scope)
        elif sign in ("is", "is not") and (field := syntax.member(left)) and field[1] == "tzinfo":
            self._set(field[0], scope, "zoned", sign != "is")
        elif sign == "in" and isinstance(value, list | tuple | set) and value:
            for each in self._types(left, scope):
                if all(type(item).__name__ == each["type"] for item in value):
                    each.update(type="const", values=list(map(encode, sorted(value))))
        elif sign == "==" and isinstance(value, str):
            self._set(left, scope, "like", re.escape(value))
        elif type(value) in (int, float) and sign in _MIRRORED:
            for each_sign in ("<=", ">=") if sign == "==" else (sign,):
                self._bound(left, each_sign, value, scope)
            for dividend, operator, divisor in syntax.links(left) if (sign, value) == ("==", 0) else ():
                if operator == "%" and type(step := self._value(divisor)) is int and step > 0:
                    self._set(dividend, scope, "multiple", step)

    def _bound(self, node: Node, sign: str, value: float, scope: Scope) -> None:
        called, field = syntax.call(node), syntax.member(node)
        name = syntax.last_name(called[0]) if called and len(called[1]) == 1 else ""
        sized = called[1][0] if called and name == "len" else None
        if field and field[1] in ("length", "size") and not self._types(node, scope):
            sized = field[0]
        if sized is not None:
            self._set(
                sized, scope, "max_len" if "<" in sign else "min_len", int(value) + {"<": -1, ">": 1}.get(sign, 0)
            )
        elif called and name == "abs" and "<" in sign:
            self._set(called[1][0], scope, _KEYS[sign], value)
            self._set(called[1][0], scope, _KEYS[_MIRRORED[sign]], -value)
        else:
            self._set(node, scope, _KEYS[sign], value)

    def _identity(self, plain: Node, derived: Node, scope: Scope) -> None:
        """Such as `xs == sorted(xs)`."""
        own, written = syntax.text(plain), syntax.text(derived).replace(" ", "")
        called = syntax.call(derived)
        if written == f"sorted({own})":
            self._set(plain, scope, "sorted", True)
        elif called and written.startswith(f"round({own},") and type(places := literal(called[1][1])) is int:
            self._set(plain, scope, "places", places)
        elif (inner := syntax.call(plain)) and inner[1] and written == f"len(set({syntax.text(inner[1][0])}))":
            self._set(inner[1][0], scope, "distinct", True)

    def _call(self, callee: Node, arguments: list[Node], scope: Scope) -> None:
        name, field = syntax.last_name(callee), syntax.member(callee)
        subject = arguments[0] if arguments else field[0] if field else callee
        first = literal(arguments[0]) if arguments else None
        if name in _FLAGS:
            self._set(subject, scope, _FLAGS[name], True)
        elif name in _LIKE:
            self._set(subject, scope, "like", _LIKE[name])
        elif name in ("match", "fullmatch", "search") and isinstance(first, str) and len(arguments) > 1:
            self._set(arguments[1], scope, "like", first)
        elif field and name == "test" and field[0].type == "regex":
            self._set(subject, scope, "like", syntax.text(field[0].child_by_field_name("pattern")))
        elif field and name.lower() in ("startswith", "endswith") and isinstance(first, str):
            ends = (re.escape(first), ".{0,6}")
            self._set(field[0], scope, "like", "".join(ends if name.lower() == "startswith" else ends[::-1]))
        elif name == "all" and subject.type == "generator_expression" and len(syntax.parts(subject)) == 2:
            body, clause = syntax.parts(subject)
            variable, *_, source = syntax.parts(clause)
            self.apply(body, scope | self._elements(variable, source, scope))
        elif field and name == "every" and subject.type == "arrow_function" and parameter_nodes(subject):
            self.apply(syntax.parts(subject)[-1], scope | self._elements(parameter_nodes(subject)[0], field[0], scope))

    def _elements(self, variable: Node, source: Node, scope: Scope) -> Scope:
        called = syntax.call(source)
        field = syntax.member(called[0]) if called else None
        if field and field[1] == "values":
            found = [each["of"] for each in self._types(field[0], scope) if "key" in each]
        else:
            found = [each.get("key") or each["of"] for each in self._types(source, scope) if "of" in each]
        if variable.type not in ("pattern_list", "tuple_pattern"):
            return {syntax.text(variable): found}
        fixed = [each["items"] for each in self._members(found) if each["type"] == "fixed"]
        names = map(syntax.text, syntax.parts(variable))
        return {name: [items[at] for items in fixed if at < len(items)] for at, name in enumerate(names)}
