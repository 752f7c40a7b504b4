"""Compares what a function did before a patch with what it does after."""

import math
from dataclasses import dataclass
from typing import Any

from polygraph.core.values import canonical
from polygraph.functions.languages.contract import Type
from polygraph.functions.probe.outcome import Call
from polygraph.functions.service.results import observable

_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Change:
    before: Call
    after: Call
    #: Whether only the last digits of floats differ.
    is_slight: bool


def _close(a: Any, b: Any) -> bool:
    if isinstance(a, float) or isinstance(b, float):
        return (
            type(a) in (int, float)
            and type(b) in (int, float)
            and math.isclose(a, b, rel_tol=_TOLERANCE, abs_tol=1e-12)
        )
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_close, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_close(a[key], b[key]) for key in a)
    return type(a) is type(b) and a == b


def change(before: Call, after: Call) -> Change | None:
    """For an input on which the old code returned, or refused on purpose."""
    if before.status not in "rx" or after.status == "-":
        return None
    if before.status != after.status:
        return Change(before, after, False)
    if before.status == "x" or before.varies or after.varies:
        return None
    old, new = [before.result, before.effects], [after.result, after.effects]
    if canonical(old) == canonical(new):
        return None
    old, new = observable(old, 16), observable(new, 16)
    if not _close(old, new):
        return Change(before, after, False)
    return None if old == new else Change(before, after, True)


def is_constant(pairs: list[tuple[Call, Call]]) -> bool:
    """Whether results that used to vary no longer do."""
    returned = [(before, after) for before, after in pairs if before.status == after.status == "r"]
    old, new = ({canonical(pair[side].result) for pair in returned} for side in (0, 1))
    return len(old) > 1 and len(new) == 1


def only_echoes(pairs: list[tuple[Call, Call]]) -> str | None:
    """The parameter whose value is now always the result, and was not."""
    returned = [(before, after) for before, after in pairs if before.status == after.status == "r"]
    for name in returned[0][0].arguments if len(returned) > 20 else ():
        old, new = (all(pair[side].result == pair[side].arguments.get(name) for pair in returned) for side in (0, 1))
        if new and not old:
            return name
    return None


def is_outside(result: Any, declared: Type) -> bool:
    """Whether a result plainly breaks a declared type: nothing for something, or a plain value for an object."""
    kind = declared["type"]
    if kind == "union":
        return all(is_outside(result, each) for each in declared["of"])
    if kind in ("any", "unknown", "unbuildable", "ref"):
        return False
    if result is None or result == {"$": "undefined"}:
        return bool(kind != "const")
    return kind in ("record", "made", "list", "dict", "date", "datetime") and not isinstance(result, list | dict)
