"""Text that a regular expression is likely to match."""

import re
import warnings
from functools import cache
from importlib import import_module
from typing import Any

from polygraph.functions.inputs.shape import Dice

_ANY = "aaz0 9-_.A/:"
_CATEGORIES = {"DIGIT": "0011234567899", "WORD": "abzAZ09_é", "SPACE": "   \t\n"}
_CATEGORIES |= {"NOT_DIGIT": "a Z-.", "NOT_WORD": " -.,/!", "NOT_SPACE": "ab0Z-."}


@cache
def _parsed(pattern: str) -> Any:
    # JavaScript's spellings of a named group and of a Unicode class.
    pattern = re.sub(r"\\p\{\w+\}", r"\\w", re.sub(r"\(\?<(?=\w)", "(?P<", pattern))
    try:
        with warnings.catch_warnings(action="ignore"):
            return import_module("re._parser").parse(pattern)
    except (re.error, RecursionError, OverflowError):
        return []


def sample(pattern: str, dice: Dice) -> str:
    return _sequence(_parsed(pattern), dice, {})[:300]


def _sequence(items: Any, dice: Dice, groups: dict[int, str]) -> str:
    return "".join(_item(str(code), argument, dice, groups) for code, argument in items)


def _item(code: str, argument: Any, dice: Dice, groups: dict[int, str]) -> str:
    if code == "LITERAL":
        return _character(argument)
    if code in ("ANY", "NOT_LITERAL"):
        return dice.pick(_ANY)
    if code == "RANGE":
        return _character(dice.pick((*argument, argument[0] + dice.below(argument[1] - argument[0] + 1))))
    if code == "CATEGORY":
        return dice.pick(_CATEGORIES.get(str(argument).removeprefix("CATEGORY_"), _ANY))
    if code == "IN":
        chosen = ("ANY", None) if str(argument[0][0]) == "NEGATE" else dice.pick(argument)
        return _item(str(chosen[0]), chosen[1], dice, groups)
    if code == "BRANCH":
        return _sequence(dice.pick(argument[1]), dice, groups)
    if code == "SUBPATTERN":
        groups[argument[0]] = _sequence(argument[3], dice, groups)
        return groups[argument[0]]
    if code == "ATOMIC_GROUP":
        return _sequence(argument, dice, groups)
    if code.endswith("_REPEAT"):
        least, most, inner = argument
        extra = dice.pick((0, 0, 1, 1, 1, 2, 3)) if dice.roll() < 0.97 or dice.depth else 30
        dice.depth += 1
        try:
            return "".join(_sequence(inner, dice, groups) for _ in range(min(least + extra, most, 100)))
        finally:
            dice.depth -= 1
    return groups.get(argument, "") if code == "GROUPREF" else ""


def _character(point: int) -> str:
    return "\ufffd" if 0xD800 <= point <= 0xDFFF else chr(point)
