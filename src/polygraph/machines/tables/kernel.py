"""The native loops. They hold no lock: threads run them side by side, on separate blocks or partitions.

A state is `len(width)` words. For the common widths `width` is a tuple, which makes its length a constant of the
compiled code. Arrays are indexed through raw pointers, so callers must size them. Their rows:

    node    group, first edge, number of edges
    group   first term, end of terms (-1 if it counts nothing), mask, bits that each count one
    term    weight, mask, pattern
    edge    node with count (zero if the row is empty), child, the node's next edge, masked state
    change  bits to keep, bits to flip
"""

from typing import Any

import numpy as np

from polygraph.machines.lowering.trees import FIRST_CHANGE, MISSING, QUIET, STOPPED
from polygraph.machines.tables.native import ahead, kernel, lowest_bit, popcount, prefetch, raw, take_turn

#: Added to a state's tally for each STOPPED leaf, where an accepted move adds one.
STOPPED_WEIGHT = 1 << 32
#: Columns of a block's summary. The number of its successors in each partition follows them.
PENDING, SUCCESSORS, MISSES, SUMMARY = 0, 1, 2, 3
#: Columns of a miss.
MISS_STATE, MISS_TREE, MISS_NODE, MISS_KEY, MISS = 0, 1, 2, 3, 4
#: A successor's origin is its tree, shifted by this, and its parent's place in the block.
ORIGIN_SHIFT = 10
#: The most states in a block. A set of them is a bit for each, in `_SET` words.
BLOCK, _SET = 256, 4
#: A node with few edges that tests few bits is walked for a whole block at once, unless it lies very deep.
_FEW_EDGES, _FEW_BITS, STACK = 12, 16, 64
_PLACE = (1 << ORIGIN_SHIFT) - 1
_AHEAD = 24
#: The blocks that a thread takes at a time. Neighbours have many successors in common.
_TURN = 8
_A, _B, _C = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93), np.uint64(0xC2B2AE3D27D4EB4E)
_HALF = np.uint64(32)


def _spread(word: Any, position: Any) -> Any:
    """Zero for a zero word, so that widening states keeps their hashes."""
    return np.uint64(word) * (_A + np.uint64(2 * position) * _C)


def _state_hash(words: Any, at: Any, size: Any) -> Any:
    total = np.uint64(0)
    for w in range(size):
        mixed = _spread(words[at + w], w)
        total += mixed ^ (mixed >> _HALF)
    return total * _B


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


def _edge_row(tag: Any, key: Any, states: Any, at: Any, size: Any, mask: Any, edges: Any, shift: Any) -> Any:
    """The row that holds the edge, or else the empty row where it belongs."""
    row = np.int64(key >> shift) * (3 + size)
    while True:
        difference = edges[row] ^ tag
        for w in range(size):
            difference |= edges[row + 3 + w] ^ (states[at + w] & mask[w])
        if difference == 0 or edges[row] == 0:
            return row
        row += 3 + size


@kernel
def link(width: Any, tables: Any, edge_shift: Any, added: Any) -> bool:
    """Add edges, each given as node, child and a state that takes it. False if the table's end was reached."""
    size, shift, new = len(width), np.uint64(edge_shift), raw(added)
    nodes, groups, terms, edges = raw(tables[0]), raw(tables[1]), raw(tables[2]), raw(tables[3])
    for number in range(len(added) // (2 + size)):
        at = number * (2 + size) + 2
        node = new[at - 2]
        group = nodes[3 * node] * (2 + 2 * size)
        tag, key = _edge_key(node, new, at, size, groups, group, terms)
        row = _edge_row(tag, key, new, at, size, ahead(groups, group + 2), edges, shift)
        if row + 2 * (3 + size) > len(tables[3]):  # the last row stays empty, to end every probe
            return False
        if edges[row] == 0:
            edges[row], edges[row + 1], edges[row + 2] = tag, new[at - 1], nodes[3 * node + 1]
            nodes[3 * node + 1] = row
            nodes[3 * node + 2] += 1
            for w in range(size):
                edges[row + 3 + w] = new[at + w] & groups[group + 2 + w]
    return True


def _transpose(states: Any, count: Any, size: Any, planes: Any, square: Any) -> None:
    """For each bit of a state, the set of the block's states that have it."""
    for w in range(size):
        for i in range(BLOCK):
            square[(i & 63) * _SET + (i >> 6)] = states[i * size + w] if i < count else 0
        half, keep = 32, 0xFFFFFFFF
        while half:
            row = 0
            while row < 64:
                for k in range(row * _SET, (row + half) * _SET):
                    swapped = ((square[k] >> half) ^ square[k + half * _SET]) & keep
                    square[k] ^= swapped << half
                    square[k + half * _SET] ^= swapped
                row += 2 * half
            half >>= 1
            keep ^= keep << half
        for k in range(64 * _SET):
            planes[w * 64 * _SET + k] = square[k]


def _arrive(
    i: Any, leaf: Any, tree: Any, states: Any, size: Any, changes: Any, tallies: Any, hits: Any, moved: Any
) -> Any:
    """State `i` has reached a leaf other than QUIET. Gives the new number of hits: moves that change their state."""
    change, difference = max(FIRST_CHANGE + 1 - leaf, 0) * 2 * size, 0
    for w in range(size):
        difference |= (states[i * size + w] & ~changes[change + w]) ^ changes[change + size + w]
    tallies[i] += STOPPED_WEIGHT if leaf == STOPPED else 1
    hits[moved] = change << 32 | tree << ORIGIN_SHIFT | i
    return moved + (difference != 0)


def _list_members(members: Any, node: Any, walking: Any, live: Any) -> Any:
    for k in range(_SET):
        word = members[k]
        while word:
            walking[live] = node << ORIGIN_SHIFT | 64 * k + lowest_bit(word)
            live += 1
            word &= word - 1
    return live


def _is_narrow(node: Any, nodes: Any, groups: Any, size: Any) -> Any:
    group, bits = nodes[3 * node] * (2 + 2 * size), 0
    for w in range(size):
        bits += popcount(groups[group + 2 + w])
    return groups[group + 1] < 0 and bits <= _FEW_BITS and nodes[3 * node + 2] <= _FEW_EDGES


def _select(members: Any, mask: Any, pattern: Any, size: Any, planes: Any, chosen: Any) -> Any:
    """Move the members that have `pattern` under `mask` into `chosen`. True if there are any."""
    a, b, c, d = members[0], members[1], members[2], members[3]
    for w in range(size):
        bits = mask[w]
        while bits:
            bit = lowest_bit(bits)
            plane, flip = ahead(planes, (64 * w + bit) * _SET), (pattern[w] >> bit & 1) - 1
            a, b, c, d = a & (plane[0] ^ flip), b & (plane[1] ^ flip), c & (plane[2] ^ flip), d & (plane[3] ^ flip)
            bits &= bits - 1
    chosen[0], chosen[1], chosen[2], chosen[3] = a, b, c, d
    for k in range(_SET):
        members[k] ^= chosen[k]
    return (a | b | c | d) != 0


def _sort_hits(hits: Any, moved: Any, starts: Any, ordered: Any) -> None:
    """By their state. Those of one state stay in the order of their trees."""
    for i in range(BLOCK):
        starts[i] = 0
    for h in range(moved):
        starts[hits[h] & _PLACE] += 1
    offset = 0
    for i in range(BLOCK):
        starts[i], offset = offset, offset + starts[i]
    for h in range(moved):
        hit = hits[h]
        ordered[starts[hit & _PLACE]] = hit
        starts[hit & _PLACE] += 1


def _emit(states: Any, size: Any, changes: Any, hits: Any, moved: Any, met: Any, successors: Any, origins: Any) -> Any:
    """Make the successors, and give their number. Most were met a moment ago, and `met` may leave those out."""
    count, rows, recent = 0, len(met) // size, raw(met)
    for h in range(moved):
        at, change, difference = (hits[h] & _PLACE) * size, hits[h] >> 32, 0
        origins[count] = hits[h] & 0xFFFFFFFF
        for w in range(size):
            successors[count * size + w] = (states[at + w] & changes[change + w]) ^ changes[change + size + w]
        if rows:
            row = (np.int64(_state_hash(successors, count * size, size) >> _HALF) & rows - 1) * size
            for w in range(size):
                difference |= recent[row + w] ^ successors[count * size + w]
                recent[row + w] = successors[count * size + w]
        count += (difference != 0) | (rows == 0)
    return count


def _partition_of(words: Any, at: Any, size: Any, partitions: Any) -> Any:
    return (np.int64(_state_hash(words, at, size) >> np.uint64(12)) & 0xFFFF) * partitions >> 16


def _deal(successors: Any, moved: Any, size: Any, partitions: Any, room: Any, picks: Any, counts: Any) -> None:
    """List each partition's successors."""
    for partition in range(partitions):
        counts[partition] = 0
    for place in range(moved):
        partition = _partition_of(successors, place * size, size, partitions)
        picks[partition * room + counts[partition]] = place
        counts[partition] += 1


@kernel
def expand(
    width: Any, tables: Any, edge_shift: Any, roots: Any, source: Any, batch: Any, scratch: Any, shape: Any
) -> None:
    """Walk every tree for the states of each pending block. A block with no miss gets its successors, in order."""
    size, shift, root = len(width), np.uint64(edge_shift), raw(roots)
    nodes, groups, terms, edges, changes = (
        raw(tables[0]),
        raw(tables[1]),
        raw(tables[2]),
        raw(tables[3]),
        raw(tables[4]),
    )
    walking, hits, spare, recent = raw(scratch[0]), raw(scratch[1]), raw(scratch[2]), raw(scratch[3])
    planes, stack, ordered, met = raw(scratch[4]), raw(scratch[5]), raw(scratch[6]), scratch[7]
    summaries, all_states, all_tallies, misses = raw(batch[0]), raw(source), raw(batch[1]), raw(batch[2])
    all_successors, all_origins, all_picks = raw(batch[3]), raw(batch[4]), raw(batch[5])
    block, room, most_misses, partitions = shape
    total = len(source) // size

    number = -1
    for _ in range(total):
        number = number + 1 if (number + 1) % _TURN else take_turn(raw(batch[6])) * _TURN
        if number * block >= total:
            break
        summary, first = ahead(summaries, number * (SUMMARY + partitions)), number * block
        if not summary[PENDING]:
            continue
        states, tallies, count = ahead(all_states, first * size), ahead(all_tallies, first), min(block, total - first)
        _transpose(states, count, size, planes, spare)
        for i in range(count):
            tallies[i] = 0
        moved = miss_count = 0
        for tree in range(len(roots)):
            # First the narrow nodes, on sets of states. The stack holds a node, then the states that have reached it.
            stack[0], top, live = root[tree], 1, 0
            for k in range(_SET):
                stack[1 + k] = -1 if count >= 64 * (k + 1) else (1 << max(count - 64 * k, 0)) - 1
            while top:
                top -= 1
                node, members = stack[top * (1 + _SET)], spare
                for k in range(_SET):
                    members[k] = stack[top * (1 + _SET) + 1 + k]
                if top + _FEW_EDGES < STACK and _is_narrow(node, nodes, groups, size):
                    row, mask = nodes[3 * node + 1], ahead(groups, nodes[3 * node] * (2 + 2 * size) + 2)
                    for _ in range(nodes[3 * node + 2]):
                        child, chosen = edges[row + 1], ahead(stack, top * (1 + _SET) + 1)
                        if _select(members, mask, ahead(edges, row + 3), size, planes, chosen) and child != QUIET:
                            stack[top * (1 + _SET)] = child
                            top += child > 0
                            for k in range(_SET if child < 0 else 0):
                                word = chosen[k]
                                while word:
                                    i = 64 * k + lowest_bit(word)
                                    moved = _arrive(i, child, tree, states, size, changes, tallies, hits, moved)
                                    word &= word - 1
                        row = edges[row + 2]
                live = _list_members(members, node, walking, live)

            # Then the states that are left, one by one, through the table of edges.
            while live:
                still = 0
                for j in range(live):
                    i, node = walking[j] & _PLACE, walking[j] >> ORIGIN_SHIFT
                    group = nodes[3 * node] * (2 + 2 * size)
                    tag, key = _edge_key(node, states, i * size, size, groups, group, terms)
                    child = edges[
                        _edge_row(tag, key, states, i * size, size, ahead(groups, group + 2), edges, shift) + 1
                    ]
                    walking[still] = child << ORIGIN_SHIFT | i
                    still += child > 0
                    if child < QUIET:
                        moved = _arrive(i, child, tree, states, size, changes, tallies, hits, moved)
                    elif child == MISSING:
                        for slot in range(0 if miss_count else BLOCK):
                            recent[slot] = 0
                        place = np.int64(key >> np.uint64(56))
                        if recent[place] != np.int64(key) and miss_count < most_misses:
                            miss = ahead(misses, (number * most_misses + miss_count) * MISS)
                            miss[MISS_STATE], miss[MISS_TREE], miss[MISS_NODE] = first + i, tree, node
                            miss[MISS_KEY] = recent[place] = np.int64(key)
                            miss_count += 1
                live = still

        summary[MISSES] = miss_count
        if not miss_count:
            successors, picks = (
                ahead(all_successors, number * room * size),
                ahead(all_picks, number * room * partitions),
            )
            _sort_hits(hits, moved, spare, ordered)
            moved = _emit(states, size, changes, ordered, moved, met, successors, ahead(all_origins, number * room))
            _deal(successors, moved, size, partitions, room, picks, spare)
            for partition in range(partitions):  # not counted here, where another thread's summary is too near
                summary[SUMMARY + partition] = spare[partition]
            summary[SUCCESSORS], summary[PENDING] = moved, 0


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
def insert(width: Any, seen: Any, table_shift: Any, batch: Any, by_block: Any, shape: Any) -> None:
    """Store one partition's successors in order. Its picks then list those that were new, counted `by_block`."""
    size, shift, table = len(width), np.uint64(table_shift), raw(seen)
    partition, partitions, blocks, room = shape
    summary, last = raw(batch[0]), len(seen) // size - 1
    for number in range(blocks):
        successors = ahead(raw(batch[3]), number * room * size)
        picks, added = ahead(raw(batch[5]), (number * partitions + partition) * room), 0
        count = summary[number * (SUMMARY + partitions) + SUMMARY + partition]
        for j in range(count + _AHEAD):
            if j < count:
                prefetch(table, np.int64(_state_hash(successors, picks[j] * size, size) >> shift) * size)
            if j >= _AHEAD and _store(successors, picks[j - _AHEAD] * size, size, table, shift, last):
                picks[added] = picks[j - _AHEAD]
                added += 1
        by_block[number] = added


@kernel
def rehash(width: Any, old: Any, new: Any, table_shift: Any) -> None:
    """The rows in use are found 64 at a time, since a branch on each could not be predicted."""
    size, shift, source, table, rows = len(width), np.uint64(table_shift), raw(old), raw(new), len(old) // len(width)
    last = len(new) // size - 1
    for first in range(0, rows, 64):
        used = np.int64(0)
        for row in range(first, min(first + 64, rows)):
            used |= np.int64(source[row * size] != 0) << (row - first)
        while used:
            _store(source, (first + lowest_bit(used)) * size, size, table, shift, last)
            used &= used - 1


@kernel
def refill(width: Any, source: Any, seen: Any, table_shift: Any, partition: Any, partitions: Any) -> int:
    """Store those of the states that belong to one partition. Gives how many were new."""
    size, shift, states, table, added = len(width), np.uint64(table_shift), raw(source), raw(seen), 0
    for at in range(0, len(source), size):
        if _partition_of(states, at, size, partitions) == partition:
            added += _store(states, at, size, table, shift, len(seen) // size - 1)
    return added


@kernel
def gather(width: Any, batch: Any, by_block: Any, into: Any, starts: Any, scratch: Any, shape: Any) -> None:
    """Store each block's new successors in order from its start, with their parents. `scratch` stays zero."""
    size, states, parents, is_new = len(width), raw(into[0]), raw(into[1]), raw(scratch)
    first, blocks, block, room, partitions = shape
    for _ in range(blocks):
        number = take_turn(raw(batch[6]))
        if number >= blocks:
            break
        for partition in range(partitions):
            picks = ahead(raw(batch[5]), (number * partitions + partition) * room)
            for j in range(by_block[partition * blocks + number]):
                is_new[picks[j] >> 6] |= 1 << (picks[j] & 63)
        successors, origins = ahead(raw(batch[3]), number * room * size), ahead(raw(batch[4]), number * room)
        stored, at = starts[number], 0
        while stored < starts[number + 1]:
            word, is_new[at] = is_new[at], 0
            while word:
                place = 64 * at + lowest_bit(word)
                for w in range(size):
                    states[stored * size + w] = successors[place * size + w]
                parents[stored] = first + number * block + (origins[place] & _PLACE)
                stored, word = stored + 1, word & word - 1
            at += 1


@kernel
def number_states(width: Any, source: Any, into: Any, table_shift: Any) -> None:
    """Fill an open-addressed table with each state's number plus one."""
    size, shift, states, table, last = len(width), np.uint64(table_shift), raw(source), raw(into), len(into) - 1
    for state in range(len(source) // size):
        row = np.int64(_state_hash(states, state * size, size) >> shift)
        while table[row]:
            row = (row + 1) & last
        table[row] = state + 1


@kernel
def list_edges(width: Any, source: Any, numbers: Any, table_shift: Any, batch: Any, into: Any, shape: Any) -> int:
    """Append each successor's number (-1 if it has none) and tree, and count them by state. Gives the new total."""
    size, shift, states, table = len(width), np.uint64(table_shift), raw(source), raw(numbers)
    summary, successors, origins = raw(batch[0]), raw(batch[3]), raw(batch[4])
    counts, targets, trees = raw(into[0]), raw(into[1]), raw(into[2])
    first, edges, blocks, block, room, partitions = shape
    for number in range(blocks):
        end = number * room + summary[number * (SUMMARY + partitions) + SUCCESSORS]
        for place in range(number * room, end):
            if place + _AHEAD < end:
                prefetch(table, np.int64(_state_hash(successors, (place + _AHEAD) * size, size) >> shift))
            row = np.int64(_state_hash(successors, place * size, size) >> shift)
            while table[row]:
                difference = 0
                for w in range(size):
                    difference |= states[(np.int64(table[row]) - 1) * size + w] ^ successors[place * size + w]
                if difference == 0:
                    break
                row = (row + 1) & (len(numbers) - 1)
            targets[edges], trees[edges] = np.int64(table[row]) - 1, origins[place] >> ORIGIN_SHIFT
            counts[first + number * block + (origins[place] & _PLACE) + 1] += 1
            edges += 1
    return int(edges)
