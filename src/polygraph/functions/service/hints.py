"""Annotations as objects, including those that only a type checker ever evaluates."""

from __future__ import annotations

import ast
import dataclasses
import sys
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from polygraph.core.annotations import alias_in, expanded
from polygraph.functions.service.subject import Project

_LIMITS = {"ge": "min", "le": "max", "gt": "above", "lt": "below", "multiple_of": "multiple"}
_LIMITS |= {"min_length": "min_len", "max_length": "max_len", "pattern": "pattern"}
_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "func": lambda value, predicate: predicate(value),
    "ge": lambda value, limit: value >= limit,
    "le": lambda value, limit: value <= limit,
    "gt": lambda value, limit: value > limit,
    "lt": lambda value, limit: value < limit,
    "tz": lambda value, zone: value.tzinfo is not None,
}


@dataclasses.dataclass
class Unresolved:
    text: str


class _Unions(ast.NodeTransformer):
    """`a | b` needs Python 3.10, and fails there too if a side is a string."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.BitOr):
            return node
        return ast.Subscript(
            ast.Name("__union__", ast.Load()), ast.Tuple([node.left, node.right], ast.Load()), ast.Load()
        )


class Hints:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._namespaces: dict[str, dict[str, Any]] = {}
        self._parameters: dict[str, dict[str, Any]] = {}

    def enter(self, generic: Any, module: str) -> None:
        """Text in a generic function or class may name its type parameters, which the module does not hold."""
        listed = getattr(generic, "__type_params__", ())
        if isinstance(listed, tuple):
            self._parameters.setdefault(module, {}).update({each.__name__: each for each in listed})

    def evaluate(self, text: str, module: str) -> Any:
        own = vars(sys.modules[module]) if module in sys.modules else {}
        for is_second_try in (False, True):
            namespace = self._as_a_checker_sees(module, own) if is_second_try else dict(own)
            with suppress(Exception):
                tree = ast.fix_missing_locations(_Unions().visit(ast.parse(text.strip(), mode="eval")))
                nearer = {**self._parameters.get(module, {}), "__union__": typing.Union}
                return eval(compile(tree, "<annotation>", "eval"), namespace, nearer)
        return Unresolved(text)

    def _as_a_checker_sees(self, module: str, own: dict[str, Any]) -> dict[str, Any]:
        if module not in self._namespaces:
            namespace = self._namespaces[module] = {**vars(typing), **own, "__union__": typing.Union}
            for block in self._project.tree(own.get("__file__") or "").body:
                if isinstance(block, ast.If) and "TYPE_CHECKING" in ast.dump(block.test):
                    for statement in block.body:
                        if isinstance(statement, ast.AnnAssign) and statement.value:
                            statement = ast.Assign([statement.target], statement.value)
                        with suppress(Exception):
                            tree = ast.fix_missing_locations(_Unions().visit(ast.parse(_text(statement))))
                            exec(compile(tree, "<annotation>", "exec"), namespace)
        return self._namespaces[module]


def _text(statement: ast.stmt) -> str:
    return ast.unparse(ast.fix_missing_locations(statement))


def _flattened(metadata: Any) -> Iterator[Any]:
    for item in metadata:
        yield item
        if isinstance(inner := getattr(item, "metadata", None), list):  # pydantic's Field
            yield from inner


def limits(metadata: Any) -> dict[str, Any]:
    """What annotated-types, pydantic and msgspec say in `Annotated`."""
    found: dict[str, Any] = {}
    for item in _flattened(metadata):
        for attribute, key in _LIMITS.items():
            value = getattr(item, attribute, None)
            if type(value).__name__ in ("Decimal", "Fraction"):
                value = float(value)  # type: ignore[arg-type]
            if isinstance(value, (int, float, str)):
                found[key] = value
        if getattr(item, "allow_inf_nan", None) is False:
            found["finite"] = True
        if getattr(item, "tz", None) is not None:
            found["zoned"] = True
    return found


def predicate(hint: Any, depth: int = 0) -> Callable[[Any], bool] | None:
    """A test for what `Annotated` asks and no type description can say, such as a `Predicate`."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    tests: list[Callable[[Any], Any]] = []
    if depth > 4:
        return None
    if alias_in(hint):
        return predicate(expanded(hint), depth + 1)
    if origin is typing.Annotated:
        for item in _flattened(arguments[1:]):
            for attribute, test in _TESTS.items():
                if (limit := getattr(item, attribute, None)) is not None and not isinstance(limit, (int, float)):
                    tests.append(lambda value, test=test, limit=limit: value is None or test(value, limit))  # type: ignore[misc]
        tests += filter(None, [predicate(arguments[0], depth + 1)])
    elif isinstance(hint, type) and dataclasses.is_dataclass(hint):
        with suppress(Exception):
            for name, inner in typing.get_type_hints(hint, include_extras=True).items():
                if check := predicate(inner, depth + 1):
                    tests.append(lambda value, name=name, check=check: check(getattr(value, name)))  # type: ignore[misc]
    elif origin is typing.Union:
        members = [each for each in arguments if each is not type(None)]
        if len(members) == 1 and (only := predicate(members[0], depth + 1)):
            tests.append(lambda value: value is None or only(value))
    elif isinstance(origin, type) and arguments and (origin is not tuple or arguments[-1] is ...):
        is_mapping = issubclass(origin, Mapping)
        if each := predicate(arguments[-1 if is_mapping else 0], depth + 1):
            tests.append(lambda value: all(map(each, value.values() if is_mapping else value)))
    return (lambda value: all(test(value) for test in tests)) if tests else None
