"""Whether postconditions would notice a wrong result, and a stronger one if they would not."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from polygraph.core.values import Foreign, canonical, decode
from polygraph.functions.languages.contract import Arguments

#: Whether the postconditions hold of each input with each result.
Judge = Callable[[list[Arguments], list[Any]], list[bool]]
Test = Callable[[dict[str, Any], Any], Any]
_WEAK_SHARE, _FEWEST = 0.9, 10
#: In Python, in JavaScript, and as a test of a parameter's value and the result.
_TEMPLATES: tuple[tuple[str, str, Callable[[Any, Any], Any]], ...] = (
    ("result == len({p})", "result === {p}.length", lambda p, r: r == len(p)),
    ("result == sorted({p})", "", lambda p, r: r == sorted(p)),
    ("result == sum({p})", "result === {p}.reduce((a, b) => a + b, 0)", lambda p, r: r == sum(p)),
    ("result == abs({p})", "result === Math.abs({p})", lambda p, r: r == abs(p)),
    ("sorted(result) == sorted({p})", "", lambda p, r: sorted(r) == sorted(p)),
    ("set(result) == set({p})", "{p}.every((x) => result.includes(x))", lambda p, r: set(r) == set(p)),
    ("result in {p}", "{p}.includes(result)", lambda p, r: r in p),
    ("len(result) == len({p})", "result.length === {p}.length", lambda p, r: len(r) == len(p)),
    ("all(x in {p} for x in result)", "[...result].every((x) => {p}.includes(x))", lambda p, r: all(x in p for x in r)),
    ("min({p}) <= result <= max({p})", "Math.min(...{p}) <= result && result <= Math.max(...{p})",
     lambda p, r: min(p) <= r <= max(p)),
    ("len(result) <= len({p})", "result.length <= {p}.length", lambda p, r: len(r) <= len(p)),
    ("len(result) >= len({p})", "result.length >= {p}.length", lambda p, r: len(r) >= len(p)),
    ("result <= len({p})", "result <= {p}.length", lambda p, r: r <= len(p)),
    ("result <= {p}", "result <= {p}", lambda p, r: r <= p + 0),
    ("result >= {p}", "result >= {p}", lambda p, r: r >= p + 0),
)  # fmt: skip
_OF_TWO: tuple[tuple[str, Callable[[Any, Any], Any]], ...] = (
    ("{a} + {b}", lambda a, b: a + b),
    ("{a} - {b}", lambda a, b: a - b),
    ("{a} * {b}", lambda a, b: a * b),
    ("{math}abs({a} - {b})", lambda a, b: abs(a - b)),
    ("{math}min({a}, {b})", min),
    ("{math}max({a}, {b})", max),
)


@dataclass(frozen=True)
class Weakness:
    """`wrong` passes for `arguments`, whose result is `right`. `stronger` held on every call, and rejects `wrong`."""

    arguments: Arguments
    right: Any
    wrong: Any
    stronger: str | None


def weakness(calls: list[tuple[Arguments, Any]], judge: Judge, *, javascript: bool) -> Weakness | None:
    """Give each input the result of another. Postconditions that hardly ever mind say little."""
    keys = [canonical(result) for _, result in calls]
    swapped = []
    for at, (arguments, right) in enumerate(calls[:120]):
        others = (other % len(calls) for other in range(7 * at + 1, 7 * at + 1 + len(calls)))
        if (other := next((each for each in others if keys[each] != keys[at]), None)) is not None:
            swapped.append((arguments, right, calls[other][1]))
    if len(swapped) < _FEWEST:
        return None
    passing = [
        case
        for case, holds in zip(swapped, judge([s[0] for s in swapped], [s[2] for s in swapped]), strict=True)
        if holds
    ]
    if len(passing) < _WEAK_SHARE * len(swapped):
        return None
    passing.sort(key=lambda case: len(canonical(list(case))))
    true = [(_decoded(arguments), decode(result)) for arguments, result in calls]
    false = [(_decoded(arguments), decode(wrong)) for arguments, _, wrong in passing]
    best: tuple[str | None, list[int]] = None, []
    for text, test in _candidates(list(calls[0][0]), javascript):
        if text and all(_holds(test, *call) for call in true):
            rejected = [at for at, call in enumerate(false) if not _holds(test, *call)]
            best = (text, rejected) if len(rejected) > len(best[1]) else best
    return Weakness(*passing[best[1][0] if best[1] else 0], best[0])


def _decoded(arguments: Arguments) -> dict[str, Any]:
    return {name: value for name, item in arguments.items() if not isinstance(value := decode(item), Foreign)}


def _holds(test: Test, arguments: dict[str, Any], result: Any) -> bool:
    try:
        return bool(test(arguments, result))
    except (TypeError, ValueError, KeyError, ArithmeticError, MemoryError):
        return False


def _candidates(names: list[str], javascript: bool) -> Iterator[tuple[str, Test]]:
    def of_two(combine: Callable[[Any, Any], Any], a: str, b: str) -> Test:
        return lambda given, result: result == combine(given[a] + 0, given[b] + 0)

    def of_one(test: Callable[[Any, Any], Any], name: str) -> Test:
        return lambda given, result: test(given[name], result)

    for a, b in combinations(names[:5], 2):
        for text, combine in _OF_TWO:
            written = text.format(a=a, b=b, math="Math." * javascript)
            yield f"result =={'=' * javascript} {written}", of_two(combine, a, b)
    for name in names:
        for python, script, test in _TEMPLATES:
            yield (script if javascript else python).format(p=name), of_one(test, name)


def one_case(given: dict[str, str], result: str, *, javascript: bool) -> str:
    """A postcondition that fixes the result for one input. Values are source text."""
    if not javascript:
        return " or ".join([*(f"{name} != {value}" for name, value in given.items()), f"result == {result}"])
    differs = [f"JSON.stringify({name}) !== JSON.stringify({value})" for name, value in given.items()]
    return " || ".join([*differs, f"JSON.stringify(result) === JSON.stringify({result})"])
