"""The native loops. They hold no lock: threads run them side by side, on separate blocks or partitions.

A state is `len(width)` words. For the common widths `width` is a tuple, which makes its length a constant of the
compiled code. Arrays are indexed through raw pointers, so callers must size them. Their rows:

    group   first term, end of terms (-1 if it counts nothing), mask, bits that each count one
    term    weight, mask, pattern
    edge    node with count (zero if the row is empty), child, masked state
    change  bits to keep, bits to flip
"""

from typing import Any

import numpy as np

from polygraph.machines.lowering.trees import FIRST_CHANGE, MISSING, QUIET, STOPPED
from polygraph.machines.tables.native import inline, kernel, popcount, prefetch, raw

#: Added to a state's tally for each STOPPED leaf, where an accepted move adds one.
STOPPED_WEIGHT = 1 << 32
#: Columns of a block's summary. The number of its successors in each partition follows them.
PENDING, SUCCESSORS, MISSES, SUMMARY = 0, 1, 2, 3
#: Columns of a miss.
MISS_STATE, MISS_TREE, MISS_NODE, MISS_KEY, MISS = 0, 1, 2, 3, 4
#: A successor's origin is its tree, shifted by this, and its parent's place in the block.
ORIGIN_SHIFT = 10
_AHEAD = 24
_RECENT = 256
_A, _B, _C = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93), np.uint64(0xC2B2AE3D27D4EB4E)
_HALF = np.uint64(32)


@inline
def _spread(word: Any, position: Any) -> Any:
    """Zero for a zero word, so that widening states keeps their hashes."""
    return np.uint64(word) * (_A + np.uint64(2 * position) * _C)


@inline
def _state_hash(words: Any, at: Any, size: Any) -> Any:
    total = np.uint64(0)
    for w in range(size):
        mixed = _spread(words[at + w], w)
        total += mixed ^ (mixed >> _HALF)
    return total * _B


@inline
def _edge_key(node: Any, states: Any, at: Any, size: Any, groups: Any, group: Any, terms: Any) -> Any:
    tag = np.int64(node)
    if groups[group + 1] >= 0:
        count = 0
        for w in range(size):
            count += popcount(states[at + w] & groups[group + 2 + size + w])
        term = groups[group] * (1 + 2 * size)
        while term < groups[group + 1] * (1 + 2 * size):
            difference = 0
            for w in range(size):
                difference |= (states[at + w] & terms[term + 1 + w]) ^ terms[term + 1 + size + w]
            count += terms[term] * (difference == 0)
            term += 1 + 2 * size
        tag |= count << 32
    key = np.uint64(tag) * _B
    for w in range(size):
        key += _spread(states[at + w] & groups[group + 2 + w], w)
    return tag, key


@inline
def _edge_row(
    tag: Any, key: Any, states: Any, at: Any, size: Any, groups: Any, group: Any, edges: Any, shift: Any
) -> Any:
    """The row that holds the edge, or else the empty row where it belongs."""
    row = np.int64(key >> shift) * (2 + size)
    while True:
        difference = edges[row] ^ tag
        for w in range(size):
            difference |= edges[row + 2 + w] ^ (states[at + w] & groups[group + 2 + w])
        if difference == 0 or edges[row] == 0:
            return row
        row += 2 + size


@kernel
def link(width: Any, tables: Any, edge_shift: Any, added: Any) -> bool:
    """Add edges, each given as node, child and a state that takes it. False if the table's end was reached."""
    size, shift, new = len(width), np.uint64(edge_shift), raw(added)
    nodes, groups, terms, edges = raw(tables[0]), raw(tables[1]), raw(tables[2]), raw(tables[3])
    for number in range(len(added) // (2 + size)):
        at = number * (2 + size) + 2
        group = nodes[new[at - 2]] * (2 + 2 * size)
        tag, key = _edge_key(new[at - 2], new, at, size, groups, group, terms)
        row = _edge_row(tag, key, new, at, size, groups, group, edges, shift)
        if row + 2 * (2 + size) > len(tables[3]):  # the last row stays empty, to end every probe
            return False
        edges[row], edges[row + 1] = tag, new[at - 1]
        for w in range(size):
            edges[row + 2 + w] = new[at + w] & groups[group + 2 + w]
    return True


@kernel
def expand(
    width: Any, tables: Any, edge_shift: Any, roots: Any, source: Any, batch: Any, scratch: Any, shape: Any
) -> None:
    """Walk every tree for the states of each pending block. A block with no miss gets its successors, in order."""
    size, shift, states, root = len(width), np.uint64(edge_shift), raw(source), raw(roots)
    nodes, groups, terms, edges, changes = (
        raw(tables[0]),
        raw(tables[1]),
        raw(tables[2]),
        raw(tables[3]),
        raw(tables[4]),
    )
    summary, tallies, misses = raw(batch[0]), raw(batch[1]), raw(batch[2])
    successors, origins, picks = raw(batch[3]), raw(batch[4]), raw(batch[5])
    walking, hits, starts, recent = raw(scratch[0]), raw(scratch[1]), raw(scratch[2]), raw(scratch[3])
    number, step, block, room, most_misses, partitions = shape
    total = len(source) // size

    while number * block < total:
        first, about, out = number * block, number * (SUMMARY + partitions), number * room
        count, hit_count, miss_count = min(block, total - first), 0, 0
        for tree in range(len(roots) if summary[about + PENDING] else 0):
            # One tree at a time, one depth at a time, and with no branch on what a state holds.
            live = count
            for i in range(count):
                walking[i] = root[tree] << ORIGIN_SHIFT | i
            while live:
                still = 0
                for j in range(live):
                    i, node = walking[j] & ((1 << ORIGIN_SHIFT) - 1), walking[j] >> ORIGIN_SHIFT
                    at, group = (first + i) * size, nodes[node] * (2 + 2 * size)
                    tag, key = _edge_key(node, states, at, size, groups, group, terms)
                    child = edges[_edge_row(tag, key, states, at, size, groups, group, edges, shift) + 1]
                    walking[still] = child << ORIGIN_SHIFT | i
                    still += child > 0
                    hits[hit_count] = child << 32 | tree << ORIGIN_SHIFT | i
                    hit_count += child < QUIET
                    if child == MISSING:
                        for slot in range(0 if miss_count else _RECENT):
                            recent[slot] = 0
                        slot = np.int64(key >> np.uint64(56))
                        if recent[slot] != np.int64(key) and miss_count < most_misses:
                            miss = (number * most_misses + miss_count) * MISS
                            misses[miss + MISS_STATE], misses[miss + MISS_TREE] = first + i, tree
                            misses[miss + MISS_NODE] = node
                            misses[miss + MISS_KEY] = recent[slot] = np.int64(key)
                            miss_count += 1
                live = still

        summary[about + MISSES] = miss_count
        if summary[about + PENDING] and not miss_count:
            for i in range(count):
                tallies[first + i] = starts[i] = 0
            moved = 0
            for h in range(hit_count):
                i, leaf = hits[h] & ((1 << ORIGIN_SHIFT) - 1), hits[h] >> 32
                change, difference = max(FIRST_CHANGE - leaf, -1) * 2 * size + 2 * size, 0
                for w in range(size):
                    word = states[(first + i) * size + w]
                    difference |= (word & changes[change + w]) ^ changes[change + size + w] ^ word
                tallies[first + i] += STOPPED_WEIGHT if leaf == STOPPED else 1
                hits[moved] = hits[h]
                moved += difference != 0
                starts[i] += difference != 0
            offset = 0
            for i in range(count):
                starts[i], offset = offset, offset + starts[i]
            for h in range(moved):
                i, change = hits[h] & ((1 << ORIGIN_SHIFT) - 1), (FIRST_CHANGE + 1 - (hits[h] >> 32)) * 2 * size
                place = out + starts[i]
                starts[i] += 1
                origins[place] = hits[h] & 0xFFFFFFFF
                for w in range(size):
                    word = states[(first + i) * size + w]
                    successors[place * size + w] = (word & changes[change + w]) ^ changes[change + size + w]
            for partition in range(partitions):
                summary[about + SUMMARY + partition] = 0
            for place in range(out, out + moved):
                bits = np.int64(_state_hash(successors, place * size, size) >> np.uint64(12)) & 0xFFFF
                partition = bits * partitions >> 16
                picks[out * partitions + partition * room + summary[about + SUMMARY + partition]] = place
                summary[about + SUMMARY + partition] += 1
            summary[about + SUCCESSORS], summary[about + PENDING] = moved, 0
        number += step


@inline
def _store(words: Any, at: Any, size: Any, table: Any, shift: Any, last: Any) -> Any:
    """Put a state into an open-addressed table. True if it was not there."""
    row = np.int64(_state_hash(words, at, size) >> shift)
    while True:
        difference = 0
        for w in range(size):
            difference |= table[row * size + w] ^ words[at + w]
        if difference == 0:
            return False
        if table[row * size] == 0:
            for w in range(size):
                table[row * size + w] = words[at + w]
            return True
        row = (row + 1) & last


@kernel
def insert(width: Any, seen: Any, table_shift: Any, batch: Any, new_flags: Any, shape: Any) -> int:
    """Store one partition's successors in order, and flag each that is new. Gives how many were."""
    size, shift, table, flags = len(width), np.uint64(table_shift), raw(seen), raw(new_flags)
    summary, successors, picks = raw(batch[0]), raw(batch[3]), raw(batch[5])
    partition, partitions, blocks, room = shape
    added, last = 0, len(seen) // size - 1
    for number in range(blocks):
        first = (number * partitions + partition) * room
        count = summary[number * (SUMMARY + partitions) + SUMMARY + partition]
        for j in range(count + _AHEAD):
            if j < count:
                row = np.int64(_state_hash(successors, picks[first + j] * size, size) >> shift)
                prefetch(table, row * size)
            if j >= _AHEAD:
                place = picks[first + j - _AHEAD]
                if _store(successors, place * size, size, table, shift, last):
                    flags[place] = 1
                    added += 1
    return added


@kernel
def rehash(width: Any, old: Any, new: Any, table_shift: Any) -> None:
    size, shift, source, table = len(width), np.uint64(table_shift), raw(old), raw(new)
    for row in range(len(old) // size):
        if source[row * size]:
            _store(source, row * size, size, table, shift, len(new) // size - 1)


@kernel
def gather(width: Any, batch: Any, new_flags: Any, into: Any, parent_numbers: Any, shape: Any) -> None:
    """Append the flagged successors in order, with their parents, and clear the flags. Needs one spare row."""
    size, flags, states, parents = len(width), raw(new_flags), raw(into), raw(parent_numbers)
    summary, successors, origins = raw(batch[0]), raw(batch[3]), raw(batch[4])
    stored, first, blocks, block, room, partitions = shape
    for number in range(blocks):
        for place in range(number * room, number * room + summary[number * (SUMMARY + partitions) + SUCCESSORS]):
            for w in range(size):
                states[stored * size + w] = successors[place * size + w]
            parents[stored] = first + number * block + (origins[place] & ((1 << ORIGIN_SHIFT) - 1))
            stored += flags[place]
            flags[place] = 0
