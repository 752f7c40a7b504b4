"""Every state found: exactly, in breadth-first order, with its parent, and in hash tables that threads share out."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polygraph.machines.tables import kernel
from polygraph.machines.tables.batch import Batch
from polygraph.machines.tables.table import Table
from polygraph.machines.tables.words import Words, to_words, width_of, with_room

_FIRST_ROWS = 1 << 12
#: Runs a function once for each of so many numbers, on as many threads.
Parallel = Callable[[Callable[[int], object], int], None]


class Store:
    def __init__(self, first: int, size: int, partitions: int) -> None:
        self.size = size
        self.count = 1
        self.states: Words = to_words([first], size)
        self.parents = np.zeros(1, np.uint32)
        self._reserve(_FIRST_ROWS)
        self._tables = [Table(size) for _ in range(partitions)]
        for partition, table in enumerate(self._tables):
            table.fill(self.states[0], partition, partitions)

    def widen(self, size: int) -> None:
        self._move_states(self.count + 1, size)
        for table in self._tables:
            table.widen(size)

    def _move_states(self, rows: int, size: int) -> None:
        memory = with_room(rows * size)
        moved = memory[: len(memory) - len(memory) % size].reshape(-1, size)
        moved[: self.count, : self.size] = self.states[: self.count]
        self.states, self.size = moved, size

    def bytes_needed(self, batch: Batch) -> int:
        """The most that taking in this batch can add to the memory in use, even for a moment."""
        arriving, rows = sum(map(batch.arriving, range(len(self._tables)))), self._rows_needed(batch)
        is_full = self.count + arriving >= min(len(self.states), len(self.parents))
        stored = (arriving + self.count * is_full) * (8 * self.size + 4)
        return stored + sum(table.bytes_needed(rows) for table in self._tables)

    def _rows_needed(self, batch: Batch) -> int:
        """The tables grow together, so that no thread waits for another's."""
        return max(table.rows_needed(batch.arriving(at)) for at, table in enumerate(self._tables))

    def absorb(self, batch: Batch, first: int, room: int, parallel: Parallel) -> bool:
        """Add the batch's new successors, but no more than `room`. True if some had to be left out."""
        width, threads = width_of(self.size), len(self._tables)
        by_block, rows = np.zeros((threads, batch.blocks), np.int64), self._rows_needed(batch)

        def insert(partition: int) -> None:
            self._tables[partition].insert(batch, partition, rows, by_block[partition])

        def gather(_thread: int) -> None:
            into, scratch = (self.states.ravel(), self.parents), np.zeros(batch.room // 64 + 1, np.int64)
            shape = (first, batch.blocks, batch.block, batch.room, threads)
            kernel.gather(width, batch.arrays, by_block.ravel(), into, starts, scratch, shape)

        parallel(insert, threads)
        starts = np.concatenate([[self.count], by_block.sum(axis=0)]).cumsum()
        added = int(starts[-1]) - self.count
        self._reserve(self.count + added + 1)
        batch.rewind()
        parallel(gather, threads)
        self.count += min(added, room)
        return added > room

    def _reserve(self, rows: int) -> None:
        if rows > len(self.states):
            self._move_states(rows, self.size)
        if rows > len(self.parents):
            parents, self.parents = self.parents, with_room(rows, np.uint32)
            self.parents[: self.count] = parents[: self.count]

    def restore(self, count: int, read: Callable[[NDArray[Any]], None], parallel: Parallel) -> None:
        """Become a store of `count` states. `read` fills their words, and then their parents."""
        self._reserve(count + 1)
        read(self.states[:count])
        read(self.parents[:count])
        self.count, partitions = count, len(self._tables)
        self._tables = [Table(self.size, count // partitions) for _ in range(partitions)]

        def refill(partition: int) -> None:
            self._tables[partition].fill(self.states[:count].ravel(), partition, partitions)

        parallel(refill, partitions)

    def drop_tables(self) -> None:
        """Free what only a search needs."""
        self._tables = []

    def lineage(self, state: int) -> list[int]:
        """From the first state to this one."""
        line = [state]
        while line[-1]:
            line.append(int(self.parents[line[-1]]))
        return line[::-1]
