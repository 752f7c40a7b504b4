"""One thread's share of the states seen, in an open-addressed table."""

from polygraph.machines.tables import kernel
from polygraph.machines.tables.batch import Batch
from polygraph.machines.tables.words import Words, width_of, with_room

_FIRST_ROWS = 1 << 16
#: A table grows when it is this full, or when the successors at hand could fill it past the second figure.
_LOAD, _WORST_LOAD = 0.7, 0.92
#: Rows moved at a time. It must be far more than the longest run of full rows.
_MOVED = 1 << 16


class Table:
    def __init__(self, size: int, states: int = 0) -> None:
        """With room for so many `states`, of `size` words each."""
        self.size, self.filled, self._rows = size, states, _FIRST_ROWS
        self._rows = self.rows_needed(0)
        self._memory = with_room(self._rows * size)

    @property
    def _words(self) -> Words:
        return self._memory[: self._rows * self.size]

    @property
    def _shift(self) -> int:
        return 65 - self._rows.bit_length()

    def rows_needed(self, arriving: int) -> int:
        rows = self._rows
        while self.filled > _LOAD * rows or self.filled + arriving > _WORST_LOAD * rows:
            rows *= 2
        return rows

    def bytes_needed(self, rows: int) -> int:
        words = rows * self.size
        return 8 * (words if words > len(self._memory) else words - len(self._words))

    def _grow(self, rows: int) -> None:
        """In place, since fresh memory is slow to touch. A state's row at least doubles, so the top moves first."""
        old, self._rows, step = self._words, rows, _MOVED * self.size
        if rows * self.size > len(self._memory):
            self._memory = with_room(rows * self.size)
        for start in reversed(range(0, len(old), step)):
            moving = old[start : start + step].copy()
            old[start : start + step] = 0
            kernel.rehash(width_of(self.size), moving, self._words, self._shift)

    def widen(self, size: int) -> None:
        narrow, self._memory = self._words.reshape(-1, self.size), with_room(self._rows * size)
        self.size = size
        self._words.reshape(-1, size)[:, : narrow.shape[1]] = narrow

    def fill(self, states: Words, partition: int, partitions: int) -> None:
        """Store this partition's share of the states that it was made for."""
        self.filled = kernel.refill(width_of(self.size), states, self._words, self._shift, partition, partitions)

    def insert(self, batch: Batch, partition: int, rows: int, by_block: Words) -> None:
        if rows > self._rows:
            self._grow(rows)
        shape = (partition, batch.partitions, batch.blocks, batch.room)
        kernel.insert(width_of(self.size), self._words, self._shift, batch.arrays, by_block, shape)
        self.filled += int(by_block.sum())
