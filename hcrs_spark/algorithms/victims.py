"""The kernels of the greedy methods: choose an item of a secret in each row, and delete it."""

from typing import NamedTuple

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Mask, Ragged
from hcrs_spark.algorithms.inlining import narrow, wide
from hcrs_spark.algorithms.jit import inner_kernel, kernel
from hcrs_spark.algorithms.order import walking
from hcrs_spark.algorithms.order.breaking import Cutter, Secrets, cut_cheapest, holds, weigh_evenly
from hcrs_spark.algorithms.order.cuts import OTHER_TERM
from hcrs_spark.algorithms.order.walking import Cells, Walker
from hcrs_spark.algorithms.order.walking import walk as walk_visit
from hcrs_spark.algorithms.trie import Trie, walk


class Strategy(NamedTuple):
    """Which transactions go first, and which item is the victim."""

    by_ratio: bool  # TCR and ICR; otherwise counts of sensitive itemsets rank transactions
    most_sensitive_first: bool
    by_conflicts: bool  # the victim's sensitive itemsets count before its support does
    highest_support: bool


class Index(NamedTuple):
    """All that the kernels know of the problem; executors get a copy."""

    trie: Trie
    is_full: Mask  # by node
    is_sensitive_node: Mask  # by secret: it is frequent, and no decoy
    offsets: Counts
    items: Codes
    members: Mask  # by group and code
    reluctance: Counts  # by code: among equal victims, the lowest goes
    strategy: Strategy


class State(NamedTuple):
    offsets: Counts
    values: Codes
    movable: Mask
    deleted: Mask
    held_offsets: Counts
    held: Codes  # the `held_count` sensitive itemsets that a row still contains, then -1s
    held_count: Counts


class Scratch(NamedTuple):
    row: Codes
    place: Codes
    found: Codes
    children: Codes  # beside `found`
    below: Codes  # by node, zero between uses
    conflicts: Counts  # by code: sensitive itemsets in the row that contain the item
    losses: Counts  # by code: the same for non-sensitive itemsets
    movable: Mask  # by code, in this row


def scratch_for(index: Index) -> Scratch:
    codes, nodes = len(index.reluctance), index.trie.size + 1
    return Scratch(
        row=np.zeros(codes, np.int32),
        place=np.zeros(codes, np.int32),
        found=np.zeros(nodes, np.int32),
        children=np.zeros(nodes, np.int32),
        below=np.zeros(nodes, np.int32),
        conflicts=np.zeros(codes, np.int64),
        losses=np.zeros(codes, np.int64),
        movable=np.zeros(codes, np.bool_),
    )


def count_held(index: Index, rows: Ragged) -> Counts:
    """By row: the frequent patterns that it holds."""
    if rows.order is not None:
        return walking.count_held(index.trie, rows)
    return _count_held(index, scratch_for(index), rows.offsets, rows.values)


@inner_kernel
def _walk(index: Index, scratch: Scratch, row: Codes) -> int:
    for place, item in enumerate(row):
        scratch.place[item] = place + 1
    return walk(index.trie, index.is_full, row, scratch.place, scratch.found, scratch.children)


@inner_kernel
def _clear(scratch: Scratch, row: Codes) -> None:
    for item in row:
        scratch.place[item] = 0


@kernel
def _count_held(index: Index, scratch: Scratch, offsets: Counts, values: Codes) -> Counts:
    counts = np.zeros(len(offsets) - 1, np.int64)
    for number in range(len(counts)):
        row = values[offsets[number] : offsets[number + 1]]
        for entry in range(1, _walk(index, scratch, row)):
            counts[number] += 1 << scratch.children[entry]
        _clear(scratch, row)
    return counts


@inner_kernel
def _holds(state: State, row: int, number: int) -> bool:
    found = False
    for entry in range(state.held_offsets[row], state.held_offsets[row] + state.held_count[row]):
        found |= state.held[entry] == number
    return found


@kernel
def still_holding(state: State, rows: Codes, number: int) -> Codes:
    holding, size = np.empty(len(rows) + 1, np.int32), 0
    for row in rows:
        holding[size] = row
        size += _holds(state, row, narrow(number))
    return holding[:size]


@inner_kernel
def _tally_losses(index: Index, scratch: Scratch, row: Codes, found: Codes) -> None:
    """An item is in the itemsets at and below each contained node that adds it."""
    trie, below, losses = index.trie, scratch.below, scratch.losses
    for entry in range(len(found) - 1, 0, -1):
        node = np.uint32(found[entry])
        total = below[node] + (1 << scratch.children[entry])
        if scratch.children[entry]:
            for child in range(
                np.uint32(trie.first_child[node]), np.uint32(trie.first_child[node + 1])
            ):
                item = np.uint32(trie.item[child])
                losses[item] += (total >> 1) * (scratch.place[item] != 0)
        below[node] = 0
        below[np.uint32(trie.parent[node])] += total
        losses[np.uint32(trie.item[node])] += total
    below[0] = 0
    for group in row:
        if group < len(index.members):
            for item in row:
                losses[group] += losses[item] * index.members[group, item]


@inner_kernel
def _tally_conflicts(index: Index, scratch: Scratch, held: Codes) -> None:
    for other in held:
        for cell in range(index.offsets[other], index.offsets[other + 1]):
            scratch.conflicts[index.items[cell]] += 1
            scratch.losses[index.items[cell]] -= index.is_sensitive_node[other]


@inner_kernel
def _pick_victim(index: Index, scratch: Scratch, number: int) -> int:
    victim, best = -1, -1.0
    for cell in range(index.offsets[number], index.offsets[number + 1]):
        item = index.items[cell]
        score = float(scratch.conflicts[item]) if index.strategy.by_conflicts else 0.0
        if index.strategy.by_ratio:
            score = score / scratch.losses[item] if scratch.losses[item] else np.inf
        if scratch.movable[item] and (
            score > best or (score == best and index.reluctance[item] < index.reluctance[victim])
        ):
            victim, best = item, score
    return victim


@kernel
def break_itemset(
    index: Index, state: State, scratch: Scratch, rows: Codes, numbers: Codes
) -> None:
    _break_itemset(index, state, scratch, rows, numbers)


@inner_kernel
def _break_itemset(
    index: Index, state: State, scratch: Scratch, rows: Codes, numbers: Codes
) -> None:
    """For each row and secret in turn: if the row still holds it, delete one of its items."""
    for row, number in zip(rows, numbers):
        if not _holds(state, row, number):
            continue
        size = wide(0)
        for cell in range(state.offsets[row], state.offsets[row + 1]):
            if not state.deleted[cell]:
                item = scratch.row[size] = state.values[cell]
                scratch.conflicts[item] = scratch.losses[item] = 0
                scratch.movable[item] = state.movable[cell]
                size += 1
        start = state.held_offsets[row]
        stop = start + state.held_count[row]
        _tally_conflicts(index, scratch, state.held[start:stop])
        if index.strategy.by_ratio:
            count = _walk(index, scratch, scratch.row[:size])
            _tally_losses(index, scratch, scratch.row[:size], scratch.found[:count])
            _clear(scratch, scratch.row[:size])
        victim = _pick_victim(index, scratch, number)
        for cell in range(state.offsets[row], state.offsets[row + 1]):
            state.deleted[cell] |= state.values[cell] == victim
        kept = start
        for entry in range(start, stop):
            other, intact = state.held[entry], True
            for cell in range(index.offsets[other], index.offsets[other + 1]):
                intact &= index.items[cell] != victim
            state.held[entry] = -1
            state.held[kept] = other if intact else -1
            kept += intact
        state.held_count[row] = kept - start


@kernel
def break_in_visits(
    index: Index,
    state: State,
    scratch: Scratch,
    visits: tuple[Cells, Secrets, Walker, Cutter],
    rows: Codes,
    numbers: Codes,
) -> None:
    """The same for visits, which lose the fewest of that item's events."""
    cells, secrets, walker, cutter = visits
    for own, number in zip(rows, numbers):
        if not _holds(state, own, number):
            continue
        row = wide(own)
        for cell in range(state.offsets[row], state.offsets[row + 1]):
            item = state.values[cell]
            scratch.conflicts[item] = scratch.losses[item] = 0
            scratch.movable[item] = True
        held = state.held[state.held_offsets[row] :][: state.held_count[row]]
        _tally_conflicts(index, scratch, held)
        if index.strategy.by_ratio:
            count, distinct = walk_visit(index.trie, cells, row, walker)
            _tally_losses(index, scratch, walker.items[:distinct], walker.found[:count])
        victim = _pick_victim(index, scratch, number)
        weigh_evenly(cells, row, state.movable, cutter)
        for place, term in enumerate(
            index.items[index.offsets[number] : index.offsets[number + 1]]
        ):
            cutter.factor[place] = 1 if term == victim else OTHER_TERM
        cut_cheapest(cells, row, secrets, number, cutter)
        # From here on, a code is movable if none of its cells has gone.
        for cell in range(state.offsets[row], state.offsets[row + 1]):
            scratch.movable[state.values[cell]] &= not cells.gone[cell]
        kept = 0
        for entry, other in enumerate(held):
            intact = True
            for cell in range(index.offsets[other], index.offsets[other + 1]):
                intact &= scratch.movable[index.items[cell]]
            held[entry] = -1
            if intact or holds(cells, row, secrets, other):
                held[kept], kept = other, kept + 1
        state.held_count[row] = kept
