"""Which worker decides whether a state is new, and the exact set by which it does."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polygraph.machines.tables.native import kernel, prefetch, raw
from polygraph.machines.tables.words import Words, zeros

_LOAD, _LEAST_ROWS, _AHEAD = 0.75, 1 << 10, 16
_A, _B, _C = np.uint64(0xA0761D6478BD642F), np.uint64(0xE7037ED1A0B428DB), np.uint64(0x8EBC6AF09C88C6E3)
_HALF = np.uint64(32)


def _hash(words: Any, at: Any, size: Any) -> Any:
    """A word of zeros adds nothing, so a state keeps its owner and its row when states are widened."""
    total = np.uint64(0)
    for w in range(size):
        mixed = np.uint64(words[at + w]) * (_A + np.uint64(2 * w) * _C)
        total += mixed ^ (mixed >> _HALF)
    total *= _B
    return total ^ (total >> _HALF)


@kernel
def _choose_owners(source: Any, size: int, workers: int, owners: Any) -> None:
    """The hash is mixed once more, or else each owner's states would crowd into one part of its table."""
    for row in range(len(owners)):
        owners[row] = ((_hash(raw(source), row * size, size) * _C) >> _HALF) * np.uint64(workers) >> _HALF


@kernel
def _insert(source: Any, size: int, into: Any, is_new: Any) -> None:
    """No state's first word is zero, so that marks an empty row, in `source` too. `is_new` may be empty."""
    states, table, count, last = raw(source), raw(into), len(source) // size, len(into) // size - 1
    for state in range(count):
        if state + _AHEAD < count:
            prefetch(table, (np.int64(_hash(states, (state + _AHEAD) * size, size)) & last) * size)
        row = np.int64(_hash(states, state * size, size)) & last
        while states[state * size]:
            difference = 0
            for w in range(size):
                difference |= table[row * size + w] ^ states[state * size + w]
            if difference == 0:
                break
            if table[row * size] == 0:
                for w in range(size):
                    table[row * size + w] = states[state * size + w]
                if len(is_new):
                    is_new[state] = True
                break
            row = (row + 1) & last


def owners_of(states: Words, workers: int) -> NDArray[np.uint16]:
    owners = np.empty(len(states), np.uint16)
    _choose_owners(states.ravel(), states.shape[1], workers, owners)
    return owners


def widened(states: Words, size: int) -> Words:
    if states.shape[1] == size:
        return states
    wider = zeros(len(states) * size, dense=True).reshape(-1, size)
    wider[:, : states.shape[1]] = states
    return wider


class Seen:
    def __init__(self, size: int) -> None:
        self.count = 0
        self.table: Words = zeros(_LEAST_ROWS * size).reshape(-1, size)

    def _rows_for(self, arriving: int) -> int:
        return max(len(self.table), 1 << int((self.count + arriving) / _LOAD).bit_length())

    def bytes_needed(self, arriving: int) -> int:
        rows = self._rows_for(arriving)
        return rows * self.table[0].nbytes if rows > len(self.table) else 0

    def add(self, states: Words) -> NDArray[np.bool_]:
        """Which of them are new. Of two that are equal, only the first can be."""
        size = self.table.shape[1]
        if (rows := self._rows_for(len(states))) > len(self.table):
            larger = zeros(rows * size, dense=True)
            _insert(self.table.ravel(), size, larger, np.zeros(0, np.bool_))
            self.table = larger.reshape(-1, size)
        is_new = np.zeros(len(states), np.bool_)
        _insert(np.require(states, requirements=("A", "W")).ravel(), size, self.table.ravel(), is_new)
        self.count += int(np.count_nonzero(is_new))
        return is_new
