"""The decision trees, as the flat arrays that the kernel walks."""

from typing import Any

import numpy as np

from polygraph.machines.tables import kernel
from polygraph.machines.tables.words import Words, to_words, width_of, zeros

#: Rows for each edge. A sparse table keeps nearly every probe to one row, and so its branch predictable.
_ROWS_PER_EDGE, _ROWS_PER_EDGE_WHEN_LARGE = 16, 4
_SPARE_ROWS = 256


class Forest:
    def __init__(self, trees: int) -> None:
        self.size = 1
        self.width = width_of(1)
        self.roots = np.zeros(trees, np.int64)
        self.edge_shift = 64
        self._nodes = np.zeros((0, 3), np.int64)
        self._groups: dict[int, tuple[int, list[list[int]]]] = {}
        self._changes: list[list[int]] = []
        #: Rows of node, child and state, kept so that the table can be built again.
        self._edges = [np.zeros((0, 3), np.int64)]
        self._edge_count = 0
        self._group_rows = self._term_rows = self._edge_rows = self._change_rows = np.zeros(0, np.int64)

    @property
    def tables(self) -> tuple[Words, ...]:
        return self._nodes.ravel(), self._group_rows, self._term_rows, self._edge_rows, self._change_rows

    def add(self, additions: dict[str, Any]) -> None:
        size = -(-additions["width"] // 64)
        widened = size > self.size
        if widened:
            self._edges = [np.pad(np.concatenate(self._edges), ((0, 0), (0, size - self.size)))]
            self.size, self.width = size, width_of(size)
        for tree, node in additions["roots"]:
            self.roots[tree] = node
        if additions["nodes"]:
            self._nodes = np.concatenate(
                [self._nodes, np.array([(group, 0, 0) for group in additions["nodes"]], np.int64)]
            )

        known = len(self._groups)
        self._groups.update({number: (mask, terms) for number, mask, terms in additions["groups"]})
        afresh = widened or not known or any(number < known for number, _, _ in additions["groups"])
        self._changes += additions["changes"]
        if afresh or additions["groups"]:
            self._lay_out_groups(0 if afresh else known)
        if afresh or additions["changes"]:
            self._lay_out_changes(self._changes if afresh else additions["changes"], afresh)
        self._link(additions["edges"], widened)

    def _lay_out_groups(self, first: int) -> None:
        size = self.size
        stride = 1 + 2 * size
        spans, masks, terms = list[tuple[int, int]](), list[int](), list[list[int]]()
        offset = len(self._term_rows) // stride if first else 0
        for number in range(first, len(self._groups)):
            mask, counted = self._groups[number]
            start, ones = offset + len(terms), 0
            for term in counted:
                if term[0] == term[1] and term[0].bit_count() == 1 == term[2]:
                    ones |= term[0]
                else:
                    terms.append(term)
            spans.append((start, offset + len(terms) if counted else -1))
            masks += (mask, ones)
        groups = np.hstack([np.array(spans, np.int64), to_words(masks, size).reshape(-1, 2 * size)])
        weights = np.array([term[2] for term in terms], np.int64).reshape(-1, 1)
        patterns = to_words((part for term in terms for part in term[:2]), size).reshape(-1, 2 * size)
        self._group_rows = np.append(self._group_rows[: None if first else 0], groups)
        self._term_rows = np.append(self._term_rows[: None if first else 0], np.hstack([weights, patterns]))

    def _lay_out_changes(self, changes: list[list[int]], afresh: bool) -> None:
        size = self.size
        everything = (1 << 64 * size) - 1
        numbers = [everything, 0] if afresh else []  # the first row changes nothing
        for group, flips in changes:
            numbers += (everything ^ self._groups[group][0], flips)
        self._change_rows = np.append(self._change_rows[: 0 if afresh else None], to_words(numbers, size))

    def _link(self, edges: list[list[int]], afresh: bool) -> None:
        ends = np.array([(node, child) for node, _, child in edges], np.int64).reshape(-1, 2)
        added = np.hstack([ends, to_words((state for _, state, _ in edges), self.size)])
        self._edges.append(added)
        self._edge_count += len(added)
        wanted = max(min(self._edge_count * _ROWS_PER_EDGE, 2**18), self._edge_count * _ROWS_PER_EDGE_WHEN_LARGE, 2**10)
        afresh = afresh or wanted > 2 ** (64 - self.edge_shift)
        while afresh or not kernel.link(self.width, self.tables, self.edge_shift, added.ravel()):
            self.edge_shift = min(self.edge_shift - (not afresh), 64 - (wanted - 1).bit_length())
            self._edge_rows = zeros((2 ** (64 - self.edge_shift) + _SPARE_ROWS) * (3 + self.size), dense=True)
            self._nodes[:, 1:] = 0
            self._edges = [added := np.concatenate(self._edges)]
            afresh = False
