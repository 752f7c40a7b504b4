"""Grows decision trees from executions, and lists the additions for the kernel.

A node tests a group of reads, and an edge leads from the node and the values found to another node or a leaf. A leaf
is only ever put below nodes that, together, test everything its execution read. So how reads are grouped and ordered
affects speed alone.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from polygraph.machines.lowering.layout import Layout
from polygraph.machines.lowering.reads import Count, Read, Term

#: Leaves. QUIET: refused, or nothing to report. STOPPED: no transition, but no refusal either; or a true terminal.
MISSING, QUIET, STOPPED, SELF_LOOP, FIRST_CHANGE = 0, -1, -2, -3, -4


@dataclass(eq=False)
class Group:
    number: int
    reads: tuple[Read, ...]
    mask: int = 0
    terms: list[Term] = field(default_factory=list)

    def refresh(self) -> bool:
        """Whether it changed."""
        mask, terms = 0, list[Term]()
        for read in self.reads:
            mask |= read.mask
            if isinstance(read, Count):
                terms = read.terms()
        changed = (mask, terms) != (self.mask, self.terms)
        self.mask, self.terms = mask, terms
        return changed


class Trees:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._version = layout.version
        self._groups: dict[tuple[Read, ...], Group] = {}
        #: For each node: its group, and its parent. Node zero stands above every root.
        self._nodes: list[tuple[Group, int]] = [(self.group(()), 0)]
        self._changes: dict[tuple[int, int], int] = {}
        self._sent_groups = self._sent_nodes = self._sent_changes = 0
        self._edges: list[tuple[int, int, int]] = []
        self._roots: list[tuple[int, int]] = []

    def group(self, reads: tuple[Read, ...]) -> Group:
        if (group := self._groups.get(reads)) is None:
            group = self._groups[reads] = Group(len(self._groups), reads)
        return group

    def change(self, written: Iterable[Read], bits: int, successor: int) -> int:
        """The leaf that clears what was written, and then flips bits to make the successor."""
        cleared = self.group(tuple(written))
        kept = bits
        for read in cleared.reads:
            kept &= ~read.mask
        if not cleared.reads and successor == bits:
            return SELF_LOOP
        return FIRST_CHANGE - self._changes.setdefault((cleared.number, kept ^ successor), len(self._changes))

    def plant(self, tree: int) -> None:
        """Give a tree a root that tests nothing, without running it."""
        self._roots.append((tree, self._node((), 0)))

    def grow(self, tree: int, node: int, bits: int, reads: dict[Read, bool], leaf: int) -> None:
        """Extend a tree below the `node` where the state `bits` found no edge. In `reads`, True marks a mere shape."""
        above = node
        while above:
            group, above = self._nodes[above]
            for read in group.reads:
                reads.pop(read, None)
        for batch in _batches(reads) or ([] if node else [()]):
            below = self._node(batch, node)
            self._edges.append((node, bits, below)) if node else self._roots.append((tree, below))
            node = below
        self._edges.append((node, bits, leaf))

    def _node(self, reads: tuple[Read, ...], parent: int) -> int:
        self._nodes.append((self.group(reads), parent))
        return len(self._nodes) - 1

    def additions(self) -> dict[str, Any]:
        """All that is new since the last call. An edge carries a state that takes it; the kernel works out its key."""
        groups = list(self._groups.values())
        stale = groups[: self._sent_groups] if self._version != self._layout.version else []
        fresh = groups[self._sent_groups :]
        for group in fresh:
            group.refresh()
        additions = {
            "width": self._layout.width,
            "groups": [(g.number, g.mask, g.terms) for g in (*filter(Group.refresh, stale), *fresh)],
            "nodes": [group.number for group, _ in self._nodes[self._sent_nodes :]],
            "changes": list(self._changes)[self._sent_changes :] if len(self._changes) > self._sent_changes else [],
            "edges": self._edges,
            "roots": self._roots,
        }
        self._version, self._edges, self._roots = self._layout.version, [], []
        self._sent_groups, self._sent_nodes, self._sent_changes = len(groups), len(self._nodes), len(self._changes)
        return additions


def _batches(reads: dict[Read, bool]) -> list[tuple[Read, ...]]:
    """A node for each read that tells states apart. Shapes, and reads that have never varied, join the next."""
    batches: list[tuple[Read, ...]] = []
    waiting: list[Read] = []
    for read, is_shape in reads.items():
        waiting.append(read)
        if isinstance(read, Count) or (read.mask and not is_shape):
            batches.append(tuple(waiting))
            waiting = []
    if waiting and batches and not any(read.mask for read in waiting):
        batches[-1] += tuple(waiting)
    elif waiting:
        batches.append(tuple(waiting))
    return batches
