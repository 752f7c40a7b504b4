"""Hypothesis strategies from types, narrowed by the simple facts in preconditions."""

import ast
import math
import re
from collections import defaultdict
from dataclasses import dataclass, is_dataclass
from datetime import date, datetime
from decimal import Decimal
from itertools import pairwise
from typing import Any, get_args, get_origin, get_type_hints

from hypothesis import strategies as st

from peers.subject import Subject


@dataclass
class Limits:
    """Inclusive. A strict bound on a float is left to the precondition."""

    low: Any = None
    high: Any = None
    low_is_strict: bool = False
    high_is_strict: bool = False

    def whole(self) -> tuple[int | None, int | None]:
        return (
            None if self.low is None else self.low + self.low_is_strict,
            None if self.high is None else self.high - self.high_is_strict,
        )


def _constant(node: ast.expr) -> Any:
    if any(isinstance(part, ast.Name) for part in ast.walk(node)):
        return None
    return eval(ast.unparse(node))


class Facts:
    """What preconditions say of paths such as `loan.balance`, `len(prices)` or, for any item, `prices[0]`."""

    def __init__(self, conditions: list[str]) -> None:
        self.conditions = conditions
        self.limits: dict[str, Limits] = defaultdict(Limits)
        for condition in conditions:
            if each := re.fullmatch(r"all\((.+) for (\w+) in (\w+)\)", condition):
                condition = re.sub(rf"\b{each[2]}\b", f"{each[3]}[0]", each[1])
            if isinstance(node := ast.parse(condition, mode="eval").body, ast.Compare):
                for sign, (left, right) in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True):
                    if isinstance(sign, ast.Lt | ast.LtE):
                        self._order(left, right, isinstance(sign, ast.Lt))
                    elif isinstance(sign, ast.Gt | ast.GtE):
                        self._order(right, left, isinstance(sign, ast.Gt))

    def _order(self, smaller: ast.expr, larger: ast.expr, strict: bool) -> None:
        if (low := _constant(smaller)) is not None:
            limits = self.limits[ast.unparse(larger)]
            limits.low, limits.low_is_strict = low, strict
        elif (high := _constant(larger)) is not None:
            limits = self.limits[ast.unparse(smaller)]
            limits.high, limits.high_is_strict = high, strict

    def sizes(self, path: str) -> dict[str, Any]:
        low, high = self.limits[f"len({path})"].whole()
        return {"min_size": low or 0, "max_size": high}

    def says(self, condition: str) -> bool:
        return condition in self.conditions


def _strategy(hint: Any, path: str, facts: Facts) -> st.SearchStrategy[Any]:
    limits, in_cents = facts.limits[path], facts.says(f"{path} == round({path}, 2)")
    if hint is int:
        return st.integers(*limits.whole())
    if hint is float:
        floats = st.floats(limits.low, limits.high)
        return floats.filter(math.isfinite).map(lambda value: round(value, 2)) if in_cents else floats
    if hint is Decimal:
        return st.decimals(limits.low, limits.high, places=2 if in_cents else None)
    if hint is bytes:
        return st.binary(**facts.sizes(path))
    if hint is str:
        if facts.says(f"{path}.isprintable()"):
            return st.text(st.characters(exclude_categories=["C", "Z"], include_characters=" "), **facts.sizes(path))
        codec = "ascii" if facts.says(f"{path}.isascii()") else "utf-8"
        return st.text(st.characters(codec=codec), **facts.sizes(path))
    if hint in (date, datetime):
        first, last = facts.limits[f"{path}.year"].whole()
        span = hint.min.replace(year=first or hint.min.year), hint.max.replace(year=last or hint.max.year)
        return st.dates(*span) if hint is date else st.datetimes(*span)
    if get_origin(hint) is list:
        lists = st.lists(_strategy(get_args(hint)[0], f"{path}[0]", facts), **facts.sizes(path))
        is_descending = facts.says(f"{path} == sorted({path}, reverse=True)")
        return lists.map(lambda items: sorted(items, reverse=True)) if is_descending else lists
    if is_dataclass(hint) or hasattr(hint, "_fields"):
        return _record(hint, path, facts)
    return st.from_type(hint)


def _record(hint: Any, path: str, facts: Facts) -> st.SearchStrategy[Any]:
    fields = get_type_hints(hint)
    for name, field in fields.items():
        if hint in get_args(field):  # a tree, whose leaves have the field's default
            return st.recursive(
                st.builds(hint),
                lambda tree, name=name, field=field: st.builds(hint, **{name: st.lists(tree).map(get_origin(field))}),
                max_leaves=20,
            )
    return st.builds(hint, **{name: _strategy(field, f"{path}.{name}", facts) for name, field in fields.items()})


def inputs_of(subject: Subject) -> st.SearchStrategy[dict[str, Any]]:
    facts = Facts(subject.pre)
    values = st.tuples(*(_strategy(hint, name, facts) for name, hint in subject.types.items()))
    indexes = re.findall(r"^0 <= (\w+) < len\((\w+)\)$", "\n".join(subject.pre), re.MULTILINE)

    def named(drawn: tuple[Any, ...]) -> dict[str, Any]:
        inputs = dict(zip(subject.types, drawn, strict=True))
        return inputs | {index: inputs[index] % max(1, len(inputs[items])) for index, items in indexes}

    return values.map(named)
