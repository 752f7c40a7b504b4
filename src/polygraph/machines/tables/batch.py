"""A run of states on its way through one set of trees, with room for all that the kernel makes of them."""

from collections.abc import Iterator

import numpy as np

from polygraph.machines.lowering.tabulator import Miss
from polygraph.machines.tables import kernel
from polygraph.machines.tables.forest import Forest
from polygraph.machines.tables.words import Words, from_words, zeros

#: More blocks make threads wait for each other less often, while there is little in each.
_FEWEST_BLOCKS, _MOST_BLOCKS = 128, 512
_MOST_MISSES = 256
#: Bounds the words in a block's successors, should every move be accepted.
_BLOCK_WORDS = 1 << 16
#: For the successors that a thread met last. They should stay in its core's cache.
_MET_WORDS = 1 << 14


class Batch:
    """Blocks are the same for any number of threads, so results are too."""

    def __init__(self, forest: Forest, trees: list[int], threads: int, *, moves: bool, repeats: bool = True) -> None:
        """Without `repeats`, a successor may be left out if an earlier one is equal to it."""
        self._met = 0 if repeats else _MET_WORDS
        self.forest = forest
        self.trees = trees
        self.threads = threads
        self.partitions = threads if moves else 1
        self.block = max(1, min(kernel.BLOCK, _BLOCK_WORDS // max(len(trees), 1)))
        self.room = self.block * len(trees) if moves else 0
        self._most = min(_FEWEST_BLOCKS * _BLOCK_WORDS // max(self.block * len(trees), 1), _MOST_BLOCKS)
        self.capacity = self.block * self._most
        self.summary = np.zeros((self._most, kernel.SUMMARY + self.partitions), np.int64)
        self._turn = zeros(1)
        self._tallies = np.zeros(self.capacity, np.int64)
        self._misses = zeros(self._most * _MOST_MISSES * kernel.MISS)
        self._origins = zeros(self._most * self.room, np.uint32)
        self._picks = zeros(self._most * self.room * self.partitions, np.uint32)
        self._successors = zeros(0)
        self._scratch: list[tuple[Words, ...]] = []
        self.count = self.blocks = self._size = 0

    @property
    def arrays(self) -> tuple[Words, ...]:
        lists = self._misses, self._successors, self._origins, self._picks
        return self.summary.ravel(), self._tallies, *lists, self._turn

    @property
    def tallies(self) -> Words:
        return self._tallies[: self.count]

    @property
    def pending(self) -> bool:
        return bool(self.summary[: self.blocks, kernel.PENDING].any())

    def arriving(self, partition: int) -> int:
        return int(self.summary[: self.blocks, kernel.SUMMARY + partition].sum())

    def begin(self, count: int) -> None:
        self.count, self.blocks = count, -(-count // self.block)
        self.summary[:] = 0
        self.summary[: self.blocks, kernel.PENDING] = bool(self.trees)
        self._tallies[:count] = 0

    def prepare(self) -> None:
        """Call before each round of `walk`, since the trees may have changed."""
        if self._size != self.forest.size:
            self._size, most = self.forest.size, kernel.BLOCK
            hits, spare = self.block * len(self.trees) + 1, max(most, self.partitions)
            met = (self._met >> (self._size - 1).bit_length()) * self._size
            sizes = (most + 1, hits, spare, most, most * self._size, 5 * kernel.STACK, hits, met)
            self._scratch = [tuple(map(zeros, sizes)) for _ in range(self.threads)]
            self._successors = zeros(self._most * self.room * self.forest.size)
            self.begin(self.count)
        self._roots = self.forest.roots[self.trees]
        self.rewind()

    def rewind(self) -> None:
        """Threads take blocks in turn, so that a slow one takes fewer. This makes the first block the next."""
        self._turn[0] = 0

    def walk(self, states: Words, thread: int = 0) -> None:
        forest = self.forest
        shape = (self.block, self.room, _MOST_MISSES, self.partitions)
        scratch = self._scratch[thread]
        scratch[-1][:] = 0  # what it met in another round may lie in a later block
        kernel.expand(
            forest.width, forest.tables, forest.edge_shift, self._roots, states.ravel(), self.arrays, scratch, shape
        )

    @property
    def left_misses_out(self) -> bool:
        return bool((self.summary[: self.blocks, kernel.MISSES] == _MOST_MISSES).any())

    def misses(self, states: Words, first: int) -> list[Miss]:
        """Each missing edge once, with the first state that lacks it. `first` is the number of `states[0]`."""
        return list(self.keyed_misses(states, first).values())

    def keyed_misses(self, states: Words, first: int) -> dict[int, Miss]:
        """An edge has the same key in every process that has the same trees."""
        counts = self.summary[: self.blocks, kernel.MISSES]
        if not counts.any():
            return {}
        # A full block has left some out, and a later block must not claim those as its own.
        if (full := np.flatnonzero(counts == _MOST_MISSES)).size:
            counts = counts[: full[0] + 1]
        rows = self._misses.reshape(self._most, _MOST_MISSES, kernel.MISS)[: len(counts), : counts.max()]
        found = rows[np.arange(counts.max()) < counts[:, None]]
        found = found[np.unique(found[:, kernel.MISS_KEY], return_index=True)[1]]
        return {
            key: (first + state, bits, self.trees[tree], node)
            for (state, tree, node, key), bits in zip(
                found.tolist(), from_words(states[found[:, kernel.MISS_STATE]]), strict=True
            )
        }

    def successors(self) -> tuple[Words, Words]:
        """For each move that changes its state, in order: the place of that state in the batch, and the successor."""
        rows, counts = self._successors.reshape(-1, self.forest.size), self.summary[: self.blocks, kernel.SUCCESSORS]
        spans = [slice(number * self.room, number * self.room + count) for number, count in enumerate(counts.tolist())]
        places = np.concatenate([self._origins[span] for span in spans]) % (1 << kernel.ORIGIN_SHIFT)
        return np.repeat(np.arange(self.blocks) * self.block, counts) + places, np.concatenate([rows[s] for s in spans])

    def edges(self) -> Iterator[tuple[int, int, int]]:
        """State, tree and successor, for each move that changes its state."""
        successors = self._successors.reshape(-1, self.forest.size)
        for number in range(self.blocks):
            span = slice(number * self.room, number * self.room + self.summary[number, kernel.SUCCESSORS])
            for origin, bits in zip(self._origins[span].tolist(), from_words(successors[span]), strict=True):
                tree, place = divmod(origin, 1 << kernel.ORIGIN_SHIFT)
                yield number * self.block + place, self.trees[tree], bits
