"""A table search that knows a place from which another could carry on, and can itself carry on from one."""

from collections.abc import Callable
from typing import Any, Protocol

from numpy.typing import NDArray

from polygraph.machines.lowering.tabulator import Miss
from polygraph.machines.search.horizon import Horizon
from polygraph.machines.search.mark import Mark
from polygraph.machines.tables.search import Oracle, TableSearch
from polygraph.machines.tables.store import Store
from polygraph.machines.tables.words import Words


class Keeper(Oracle, Protocol):
    def carry_on(self, search: "ResumableSearch") -> bool:
        """Put a new search where an earlier one was, if there was one."""

    def passed(self, mark: Mark) -> None:
        """Told before each batch. States are only ever appended, so the mark stays good as the search goes on."""


class ResumableSearch(TableSearch):
    oracle: Keeper

    def __init__(self, oracle: Keeper, horizon: Horizon, plan: dict[str, Any], threads: int) -> None:
        super().__init__(oracle, horizon, plan, threads)
        self._has_begun = self._has_overflowed = False

    def _fill(self, level: int, misses: list[Miss]) -> None:
        is_first, self._has_begun = not self._has_begun, True
        if not (is_first and self.oracle.carry_on(self)):
            super()._fill(level, misses)

    def _expand(self, level: int, first: int, count: int, level_end: int) -> bool:
        self.tally.states = self.store.count
        if not self._has_overflowed:  # a mark does not say that states were left out
            counts = (self.store.count, first, self.tally.transitions)
            self.oracle.passed(Mark(level, level_end, *counts, self._deadlocked, self.horizon.stop_at))
        overflowed = super()._expand(level, first, count, level_end)
        self._has_overflowed |= overflowed
        return overflowed

    def arrays(self, mark: Mark) -> tuple[Words, NDArray[Any]]:
        return self.store.states[: mark.states], self.store.parents[: mark.states]

    def load(self, mark: Mark, size: int, read: Callable[[NDArray[Any]], None]) -> None:
        """Take in the saved states, of `size` words each. The trees are still to be filled."""
        self.store = Store(self._first, size, self._threads)
        self.store.restore(mark.states, read, self._on_every_thread)

    def _on_every_thread(self, work: Callable[[int], object], count: int) -> None:
        others = self._pool.map(work, range(1, count))
        work(0)
        list(others)

    def go_to(self, mark: Mark, levels: list[int]) -> None:
        """`run` takes the tally's states for the end of the level in hand."""
        self.levels, self.expanded, self._deadlocked = levels, mark.expanded, mark.deadlocked
        self.tally.states, self.tally.transitions, self.tally.depth = mark.level_end, mark.transitions, mark.level
        self.horizon.stop_at = mark.stop_at
