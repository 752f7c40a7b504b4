"""Makes a failing input as simple as it can be while it still fails."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, islice
from typing import Any

from polygraph.core.values import canonical
from polygraph.functions.inputs.moments import measure
from polygraph.functions.inputs.numbers import Number, is_finite, read_number
from polygraph.functions.inputs.shape import MISFIT, Part, Shape, parts_of, replaced

#: Gives the index of the first input that fails as the original did.
FirstFailing = Callable[[list[Any]], int | None]
_PLAINEST = "a0b1A "


def complexity(value: Any) -> tuple[int, float]:
    """Fewer parts first, and then smaller ones."""
    if isinstance(value, str):
        ranks = (_PLAINEST.index(c) if c in _PLAINEST else 10 + (not c.isascii()) for c in value)
        return 1 + len(value), sum(ranks)
    if value is None or isinstance(value, bool):
        return 1, bool(value)
    if (number := measure(value)) is not None:
        if not is_finite(number) or abs(number) > 1e300:
            return 30, 0
        digits = next((places for places in range(13) if round(number, places) == number), 13)
        return 1 + digits, 2 * abs(number) + (number < 0)
    if isinstance(value, dict) and value.get("$") in ("bytes", "bytearray"):
        return 1 + len(value["hex"]) // 2, sum(bytes.fromhex(value["hex"]))
    inner = [item for key, item in value.items() if key not in ("$", "class")] if isinstance(value, dict) else value
    sizes = list(map(complexity, inner))
    return 1 + sum(size for size, _ in sizes), sum(weight for _, weight in sizes)


class Shrinker:
    def __init__(self, shape: Shape, first_failing: FirstFailing, *, calls: int, batch: int) -> None:
        self._shape, self._first_failing = shape, first_failing
        self._calls, self._batch = calls, batch
        self._tried: set[str] = set()
        self._best: Any = None

    def shrink(self, value: Any) -> Any:
        self._best, before = value, None
        self._tried.add(canonical(value))
        while self._best is not before and self._calls > 0:
            before = self._best
            while self._accept_any(self._alike_together()):
                pass
            at = 0
            while at < len(parts := list(parts_of(self._shape, self._best))) and self._calls > 0:
                path, shape, inner = parts[at]
                at += not self._accept_any(replaced(self._best, path, each) for each in shape.simpler(inner))
            if self._best is before:
                self._accept_any(self._pairs())
        return self._best

    def _accept_any(self, candidates: Iterable[Any]) -> bool:
        fresh = filter(self._is_new, candidates)
        while self._calls > 0 and (batch := list(islice(fresh, self._batch))):
            self._calls -= len(batch)
            if (found := self._first_failing(batch)) is not None:
                self._tried -= set(map(canonical, batch[found + 1 :]))
                self._best = batch[found]
                return True
        return False

    def _is_new(self, candidate: Any) -> bool:
        if (key := canonical(candidate)) in self._tried:
            return False
        self._tried.add(key)
        return True

    def _leaves(self) -> list[Part]:
        return [part for part in parts_of(self._shape, self._best) if not any(part.shape.children(part.value))]

    def _alike_together(self) -> Iterator[Any]:
        """A failure may need values to stay equal."""
        groups: dict[str, list[Part]] = {}
        for part in self._leaves():
            groups.setdefault(canonical(part.value), []).append(part)
        for group in groups.values():
            for simpler in group[0].shape.simpler(group[0].value) if len(group) > 1 else ():
                values = [part.shape.adopt(simpler) for part in group]
                if not any(value is MISFIT for value in values):
                    yield self._with(zip(group, values, strict=True))

    def _pairs(self) -> Iterator[Any]:
        """Or to keep their difference, their sum or their ratio."""
        numbers = [p for p in self._leaves() if isinstance(p.shape, Number) and is_finite(read_number(p.value))]
        size = complexity(self._best)
        for first, second in combinations(numbers[:8], 2):
            a, b = measure(first.value) or 0, measure(second.value) or 0
            for simpler in islice(first.shape.simpler(first.value), 120):
                moved = (measure(simpler) or 0) - a
                for amount in (moved, -moved, b * moved / a if a else 0):
                    if (other := second.shape.nudged(second.value, amount)) is not MISFIT:
                        candidate = self._with([(first, simpler), (second, other)])
                        if complexity(candidate) <= size:
                            yield candidate

    def _with(self, changes: Iterable[tuple[Part, Any]]) -> Any:
        value = self._best
        for part, new in changes:
            value = replaced(value, part.path, new)
        return value
