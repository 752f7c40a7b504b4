"""The table engine's breadth-first search. It numbers states exactly as the reference engine does."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from polygraph.machines.lowering.tabulator import Miss
from polygraph.machines.lowering.validate import Claim
from polygraph.machines.search.graph import MET, OWED
from polygraph.machines.search.horizon import Horizon, Tally
from polygraph.machines.tables import kernel
from polygraph.machines.tables.batch import Batch
from polygraph.machines.tables.forest import Forest
from polygraph.machines.tables.store import Store
from polygraph.machines.tables.words import Words, from_words

#: Below this many states, waking threads costs more than they save.
_WORTH_THREADS = 1024


class Oracle(Protocol):
    """The search's access to the user's code."""

    #: Trees of rules that are decided.
    retired: set[int]
    found: bool
    failed_past_depth: bool

    def fill(self, level: int, misses: list[Miss]) -> dict[str, Any]:
        """Additions to the trees."""

    def stuck(self, level: int, state: int, bits: int) -> None: ...

    def checkpoint(self, search: "TableSearch", bytes_needed: int) -> None:
        """Raises to end the search."""


class TableSearch:
    def __init__(self, oracle: Oracle, horizon: Horizon, plan: dict[str, Any], threads: int) -> None:
        roles, first = plan["roles"], plan["first"]
        self.oracle = oracle
        self.horizon = horizon
        self.tally = Tally()
        self.levels = [0]
        self.expanded = 0
        self._roles = roles
        self._first = first
        self._calls = plan["calls"]
        self._threads = threads
        self._label_batch: Batch | None = None
        self._pool = ThreadPoolExecutor(max(threads - 1, 1))
        self.forest = Forest(len(roles))
        self._moves = Batch(self.forest, self._trees("action"), threads, moves=True, repeats=False)
        self._terminals = Batch(self.forest, self._trees("terminal"), threads, moves=False)
        self._rules = Batch(self.forest, [], threads, moves=False)
        self._deadlocked = False
        self.store = Store(first, -(-first.bit_length() // 64), threads)

    @property
    def in_hand(self) -> int:
        """How many states are being expanded."""
        return self._moves.count

    @property
    def move_trees(self) -> list[int]:
        return self._moves.trees

    @property
    def goals(self) -> dict[int, int]:
        """The tree of each liveness rule that has not raised, by the number of its call."""
        return {self._calls[tree][1]: tree for tree in self._trees("leads_to")}

    def close(self) -> None:
        self._pool.shutdown()

    def _trees(self, *roles: str) -> list[int]:
        return [tree for tree, role in enumerate(self._roles) if role in roles and tree not in self.oracle.retired]

    def _parallel(self, work: Callable[[int], object], count: int) -> None:
        if self._moves.count < _WORTH_THREADS:
            for number in range(count):
                work(number)
            return
        others = [self._pool.submit(work, number) for number in range(1, count)]
        try:
            work(0)
        finally:
            for other in others:
                other.result()

    def run(self) -> None:
        """Search to an end. If the oracle raises, the tally still says how far it got."""
        unplanted = [tree for tree, role in enumerate(self._roles) if role != "terminal"]
        self._fill(0, [(0, self._first, tree, 0) for tree in unplanted])
        end = ""
        while not end:
            level, last = len(self.levels) - 1, self.tally.states
            self._use_rules("invariant", "reachable", "leads_to", "step_rule", "reject_rule")
            overflowed = False
            for first, count in self._runs(self.expanded, last):
                overflowed |= self._expand(level, first, count, last)
            end = self.horizon.after_level(
                level,
                self.tally.states,
                grew=self.tally.states > last,
                overflowed=overflowed or self.oracle.failed_past_depth,
                found=self.oracle.found,
            )
        self._use_rules("invariant", "reachable", "leads_to")
        for first, count in self._runs(self.expanded, self.tally.states):
            self._judge(level + 1, first, count)
        self.tally.end = end

    def _judge(self, level: int, first: int, count: int) -> None:
        self._walk([self._rules], level, first, count)
        self.oracle.checkpoint(self, 0)

    def _use_rules(self, *roles: str) -> None:
        if (trees := self._trees(*roles)) != self._rules.trees:
            self._rules = Batch(self.forest, trees, self._threads, moves=False)

    def _runs(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        most = min(batch.capacity for batch in (self._moves, self._rules, self._terminals))
        return ((at, min(most, last - at)) for at in range(first, last, most))

    def _fill(self, level: int, misses: list[Miss]) -> None:
        self.forest.add(self.oracle.fill(level, sorted(misses)))
        if self.forest.size > self.store.size:
            self.store.widen(self.forest.size)

    def _walk(self, batches: list[Batch], level: int, first: int, count: int, chosen: Any = None) -> None:
        """Walk `count` states from `first`, or the `chosen` ones, filling the tables until nothing is missing."""
        for batch in batches:
            batch.begin(count)
        while True:
            states = self.store.states[slice(first, first + count) if chosen is None else chosen]
            for batch in batches:
                batch.prepare()
            pending = [batch for batch in batches if batch.pending]

            def walk(thread: int, pending: list[Batch] = pending, states: Words = states) -> None:
                for batch in pending:
                    batch.walk(states, thread)

            self._parallel(walk, self._threads)
            misses = [miss for batch in pending for miss in batch.misses(states, first)]
            if not misses:
                return
            self._fill(level, misses if chosen is None else [(int(chosen[m[0]]), *m[1:]) for m in misses])
            self.oracle.checkpoint(self, 0)

    def _expand(self, level: int, first: int, count: int, level_end: int) -> bool:
        store, moves, tally = self.store, self._moves, self.tally
        self._walk([moves, self._rules], level, first, count)
        self.oracle.checkpoint(self, store.bytes_needed(moves))
        overflowed = store.absorb(moves, first, self.horizon.room(level, store.count), self._parallel)
        if store.count > level_end and self.levels[-1] != level_end:
            self.levels.append(level_end)
        tally.states, tally.depth = store.count, len(self.levels) - 1
        tally.transitions += int((moves.tallies & kernel.STOPPED_WEIGHT - 1).sum())
        if not self._deadlocked and not moves.tallies.all():
            stuck = first + np.flatnonzero(moves.tallies == 0)
            self._walk([self._terminals], level, 0, len(stuck), stuck)
            for state in stuck[self._terminals.tallies == 0][:1].tolist():
                self._deadlocked = True
                self.oracle.stuck(level, state, self.bits_of([state])[0])
        self.expanded = first + count
        return overflowed

    def words_of(self, states: Sequence[int]) -> Words:
        """With `lineages` and `whole_store`, the only way to stored states, since a cluster may hold them."""
        return self.store.states[np.array(states, np.int64)]

    def lineages(self, states: Sequence[int]) -> list[list[int]]:
        return list(map(self.store.lineage, states))

    def whole_store(self, checkpoint: Callable[[int], None]) -> Store:
        """One that holds every expanded state. `checkpoint` is told the bytes that this will need."""
        return self.store

    def bits_of(self, states: Sequence[int]) -> list[int]:
        return from_words(self.words_of(states))

    def level_of(self, state: int) -> int:
        return bisect_right(self.levels, state) - 1

    def rewalk(self, batch: Batch, states: Words) -> None:
        """For states that have been expanded, where no entry is missing."""
        batch.begin(len(states))
        batch.prepare()
        batch.walk(states)

    def labels(self, states: Words) -> dict[int, Words]:
        """What each liveness rule says of no more than a batch of expanded states."""
        labels = {}
        for rule, tree in self.goals.items():
            batch = self._label_batch = self._label_batch or Batch(self.forest, [tree], 1, moves=False)
            batch.trees = [tree]
            self.rewalk(batch, states)
            labels[rule] = np.where(batch.tallies == kernel.STOPPED_WEIGHT, MET, batch.tallies * OWED)
        return labels

    def claims(self, states: Sequence[int]) -> list[Claim]:
        """What the tables say of states that have been expanded."""
        claims: list[Claim] = []
        batch = Batch(self.forest, self._moves.trees, 1, moves=True)
        for at in range(0, len(states), batch.capacity):
            chosen = states[at : at + batch.capacity]
            self.rewalk(batch, words := self.words_of(chosen))
            accepted = (batch.tallies % kernel.STOPPED_WEIGHT).tolist()
            claims += [
                (s, self.level_of(s), b, n, [], []) for s, b, n in zip(chosen, from_words(words), accepted, strict=True)
            ]
            for state, move, successor in batch.edges():
                claims[at + state][4].append((move, successor))
            for rule, labels in self.labels(words).items():
                for state, label in enumerate(labels.tolist()):
                    claims[at + state][5].append((rule, label))
        return claims

    def paths_to(self, states: list[int]) -> list[list[int]]:
        """The move from a parent to its child is not stored. It is the first that leads there."""
        lines = self.lineages(states)
        parents = {child: parent for line in lines for parent, child in pairwise(line)}
        children = sorted(parents)
        claims = self.claims([parents[child] for child in children])
        moves = {
            child: next(move for move, successor in claim[4] if successor == bits)
            for child, claim, bits in zip(children, claims, self.bits_of(children), strict=True)
        }
        return [[moves[state] for state in line[1:]] for line in lines]

    def path_to(self, state: int) -> list[int]:
        return self.paths_to([state])[0]
