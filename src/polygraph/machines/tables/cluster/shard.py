"""One worker's part of a search. It holds tables and states, and runs no user code.

Each state is held twice. Its hash names the *owner*, which decides whether it is new. Its number names the *keeper*,
which stores it with its parent and expands it: numbers are dealt out in stripes, to each worker in turn.
"""

import json
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from polygraph.core.resources import available_memory, resident_memory
from polygraph.machines.tables import kernel
from polygraph.machines.tables.batch import Batch
from polygraph.machines.tables.cluster.seen import Seen, owners_of, widened
from polygraph.machines.tables.forest import Forest
from polygraph.machines.tables.words import Words, from_words, to_words, zeros

#: Dask pauses a worker at 80% of its limit, and its nanny kills it at 95%.
_SHARE_OF_LIMIT = 0.75
#: Memory is taken for so many stripes at once, since a system allows a process only so many mappings.
_STRIPES_AT_ONCE = 64


def packed(words: Words) -> bytes:
    return words.astype("<i8", copy=False).tobytes()


def unpacked(data: bytes, columns: int) -> Words:
    return np.frombuffer(data, "<i8").astype(np.int64).reshape(-1, columns)


def stripes_of(first: int, last: int, stripe: int) -> Iterator[tuple[int, int, int]]:
    """Each stripe that holds some of the numbers from `first` up to `last`, and which it holds."""
    for number in range(first // stripe, -(-last // stripe) if first < last else 0):
        yield number, max(first, number * stripe), min(last, (number + 1) * stripe)


class Shard:
    def __init__(
        self, place: int, workers: int, stripe: int, trees: int, limit: int, bound: int | None, neighbours: int
    ) -> None:
        """`limit` is Dask's, or zero; `bound` is the user's. `neighbours` counts the workers on this host."""
        self.place, self.workers, self.stripe = place, workers, stripe
        self.forest = Forest(trees)
        self.size = 1
        self.seen = Seen(1)
        self._limit = int(limit * _SHARE_OF_LIMIT)
        self._bound = bound or (None if limit else available_memory() // 2 // neighbours)
        #: Rows of a parent's number and then a state, by stripe.
        self._kept: dict[int, Words] = {}
        self._spare: list[Words] = []
        self._batches: dict[str, Batch] = {}
        self._wave: tuple[int, int, list[int] | None] | None = None
        self._stuck: Words | None = None
        #: The wave's successors, in order and each once, as rows to be kept; and which of them each owner is asked of.
        self._found: Words = zeros(0).reshape(0, 2)
        self._asked: list[Words] = []
        #: What each owner is asked; and this owner's answer to each worker, a bit for each state.
        self.offers = [b""] * workers
        self.rulings = [b""] * workers

    def _afford(self, more: int) -> None:
        held = self.seen.table.nbytes + len(self._kept) * self.stripe * 8 * (1 + self.size)
        if (self._bound and held + more > self._bound) or (self._limit and resident_memory() + more > self._limit):
            raise MemoryError

    def learn(self, additions: list[str]) -> None:
        for each in additions:
            self.forest.add(json.loads(each))
        if (size := self.forest.size) > self.size:
            self._afford(8 * size * len(self.seen.table) + 8 * (size - self.size) * len(self._kept) * self.stripe)
            self.seen.table, self._spare = widened(self.seen.table, size), []
            narrow, self.size = self.size, size
            for number, rows in self._kept.items():
                self._kept[number] = self._blank()
                self._kept[number][:, : 1 + narrow] = rows

    def _blank(self) -> Words:
        if not self._spare:
            shape = _STRIPES_AT_ONCE, self.stripe, 1 + self.size
            self._spare = list(zeros(prod(shape)).reshape(shape))
        return self._spare.pop()

    def plant(self, bits: int) -> None:
        state = to_words([bits], self.size)
        if owners_of(state, self.workers)[0] == self.place:
            self.seen.add(state)
        if self.place == 0:
            self.keep(0, packed(np.insert(state, 0, 0, axis=1)))

    def keep(self, first: int, data: bytes) -> None:
        """Rows of one stripe, from the number `first`."""
        (number, at), rows = divmod(first, self.stripe), unpacked(data, 1 + self.size)
        if number not in self._kept:
            self._kept[number] = self._blank()
        self._kept[number][at : at + len(rows)] = rows

    def _row(self, state: int) -> Words:
        return self._kept[state // self.stripe][state % self.stripe]  # type: ignore[no-any-return]

    def _keeps(self, state: int) -> bool:
        return state // self.stripe % self.workers == self.place

    def _share(self, first: int, last: int) -> tuple[int, Words]:
        """Its states among a wave's, which never spans two of its stripes, and the number of the first."""
        for number, low, high in stripes_of(first, last, self.stripe):
            if self._keeps(low):
                return low, np.ascontiguousarray(self._kept[number][low % self.stripe :][: high - low, 1:])
        return first, zeros(0).reshape(0, self.size)

    def _batch(self, role: str, trees: list[int]) -> Batch:
        if role not in self._batches or self._batches[role].trees != trees:
            self._batches[role] = Batch(self.forest, trees, 1, moves=role == "moves")
        return self._batches[role]

    def walk(
        self, first: int, last: int, moves: list[int] | None, rules: list[int], terminals: list[int] | None
    ) -> dict[str, Any]:
        """Carry a wave on, as far as the tables go. With no `terminals`, no deadlock is looked for."""
        start, states = self._share(first, last)
        if not len(states):
            self.offers, self._asked = [b""] * self.workers, []
            return {}
        batches = [self._batch("rules", rules), *([] if moves is None else [self._batch("moves", moves)])]
        if self._wave != (first, last, moves):
            self._wave, self._stuck, self._asked = (first, last, moves), None, []
            for batch in batches:
                batch.begin(len(states))
        if misses := _walk(batches, states, np.arange(start, start + len(states))):
            return {"first": start, "stage": "moves", **misses}
        answer: dict[str, Any] = {"first": start}
        if moves is None:
            return answer
        tallies = batches[1].tallies
        if terminals is not None and not tallies.all():
            ends = self._batch("terminals", terminals)
            if self._stuck is None:
                self._stuck = np.flatnonzero(tallies == 0)
                ends.begin(len(self._stuck))
            if misses := _walk([ends], states[self._stuck], start + self._stuck):
                return {"first": start, "stage": "terminals", **misses}
            for at in self._stuck[ends.tallies == 0][:1].tolist():
                answer["stuck"] = start + at, from_words(states[at : at + 1])[0]
        if not self._asked or self._found.shape[1] != 1 + self.size:
            self._offer(start, *batches[1].successors())
        return answer | {"transitions": int((tallies % kernel.STOPPED_WEIGHT).sum())}

    def _offer(self, start: int, places: Words, successors: Words) -> None:
        """Neighbours share many successors, and each need be sent only once."""
        firsts = np.flatnonzero(Seen(self.size).add(successors))
        successors = successors.take(firsts, axis=0)
        self._found = np.column_stack([start + places[firsts], successors])
        owners = owners_of(successors, self.workers)
        ends = np.cumsum(np.bincount(owners, minlength=self.workers))
        self._asked = np.split(np.argsort(owners, kind="stable"), ends[:-1])
        self.offers = [packed(successors.take(asked, axis=0)) for asked in self._asked]

    def rule(self, offers: list[bytes], order: list[int]) -> list[int]:
        """How many of each worker's offers are new. Taken in `order`, a state goes to its earliest parent."""
        arriving = sum(map(len, offers)) // (8 * self.size)
        self._afford(self.seen.bytes_needed(arriving) + arriving * 8 * (1 + self.size))
        counts = []
        for worker, offer in zip(order, offers, strict=True):
            is_new = self.seen.add(unpacked(offer, self.size))
            self.rulings[worker] = np.packbits(is_new).tobytes()
            counts.append(int(np.count_nonzero(is_new)))
        return counts

    def deal(self, rulings: list[bytes], first: int, last: int) -> list[tuple[int, int, bytes]]:
        """Its new states get the numbers from `first` up to `last`. Gives each stripe's keeper, number and rows."""
        is_new = np.zeros(len(self._found), np.bool_)
        for asked, ruling in zip(self._asked, rulings, strict=True):
            is_new[asked] = np.unpackbits(np.frombuffer(ruling, np.uint8), count=len(asked))
        rows = self._found.take(np.flatnonzero(is_new), axis=0)
        return [
            (number % self.workers, low, packed(rows[low - first : high - first]))
            for number, low, high in stripes_of(first, last, self.stripe)
        ]

    def bits(self, states: list[int]) -> list[tuple[int, int]]:
        return [(state, from_words(self._row(state)[None, 1:])[0]) for state in states if self._keeps(state)]

    def parents(self, states: list[int]) -> list[tuple[int, int]]:
        """Each line is followed until it leaves this worker."""
        parents: dict[int, int] = {}
        for state in states:
            while state and state not in parents and self._keeps(state):
                parents[state] = int(self._row(state)[0])
                state = parents[state]
        return list(parents.items())

    def span(self, first: int, last: int) -> bytes:
        return packed(self._share(first, last)[1])


def _walk(batches: list[Batch], states: Words, numbers: Words) -> dict[str, Any]:
    """The misses if there are any, each after its key, and whether they are all that these states have."""
    misses, whole = [], True
    for batch in batches:
        batch.prepare()
        if batch.pending:
            batch.walk(states)
            misses += [(key, int(numbers[m[0]]), *m[1:]) for key, m in batch.keyed_misses(states, 0).items()]
            whole &= not batch.left_misses_out
    return {"misses": misses, "whole": whole} if misses else {}
