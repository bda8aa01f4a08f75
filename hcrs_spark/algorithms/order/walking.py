"""Find the sequences of a trie that a visit holds.

Each item takes the earliest event that it can. Events of one step can be taken in any order.
A visit that fits in a word is walked by bit masks, with hardly a branch; a longer one by an index.
"""

from typing import Any, NamedTuple

import numpy as np

from hcrs_spark.algorithms.arrays import STEP, Codes, Counts, Hashes, Mask, Ragged, grown
from hcrs_spark.algorithms.inlining import inlined, wide
from hcrs_spark.algorithms.jit import inner_kernel, kernel, popcount
from hcrs_spark.algorithms.trie import Trie, child, width_of

AS_BEFORE, MOVED, LOST = range(3)
WORD, ONE = 64, np.uint64(1)


class Cells(NamedTuple):
    """Visits as kernels take them."""

    offsets: Counts
    values: Codes
    order: Codes
    gone: Mask

    @staticmethod
    def of(rows: Ragged, gone: Mask | None = None) -> Cells:
        assert rows.order is not None
        gone = np.zeros(len(rows.values), np.bool_) if gone is None else gone
        return Cells(rows.offsets, rows.values, rows.order, gone)


class Walker(NamedTuple):
    """Scratch. After a walk, `found` has the nodes: the root first, and each after its parent."""

    last: Codes  # by code: its last step in the visit, or -1
    start: Codes  # by code, into `steps`
    stop: Codes
    items: Codes  # the visit's distinct codes
    steps: Codes
    cells: Codes  # beside `steps`
    found: Codes
    above: Codes  # by entry of `found`: its parent's entry
    taken: Codes  # and the place in `steps` of its event
    # For a short visit, as masks of its cells:
    cells_of: Hashes  # by code
    onward: Hashes  # by cell: those of its step and of later ones
    free: Hashes  # by entry: those that a longer sequence may take

    @staticmethod
    def of(trie: Trie, rows: Ragged) -> Walker:
        width, longest = width_of(trie, rows), int(rows.lengths.max(initial=0))
        sizes = [width + 1] * 3 + [longest + 1] * 2 + [trie.size + 1] * 3
        masks = (np.zeros(n, np.uint64) for n in (width, WORD + 1, trie.size + 1))
        return Walker._make(
            [np.full(width, -1, np.int32), *(np.zeros(n, np.int32) for n in sizes), *masks]
        )


@inner_kernel
def _index(cells: Cells, row: int, walker: Walker) -> int:
    """Returns the number of distinct codes."""
    distinct, size = 0, 1
    for cell in range(cells.offsets[row], cells.offsets[row + 1]):
        if not cells.gone[cell]:
            item = np.uint32(cells.values[cell])
            if walker.last[item] < 0:
                walker.items[distinct], walker.stop[item] = item, 0
                distinct += 1
            walker.last[item] = cells.order[cell, STEP]
            walker.stop[item] += 1
    for item in walker.items[:distinct]:
        walker.start[item] = size
        size, walker.stop[item] = size + walker.stop[item], size
    for cell in range(cells.offsets[row], cells.offsets[row + 1]):
        if not cells.gone[cell]:
            item = np.uint32(cells.values[cell])
            walker.steps[np.uint32(walker.stop[item])] = cells.order[cell, STEP]
            walker.cells[np.uint32(walker.stop[item])] = cell
            walker.stop[item] += 1
    return distinct


@inlined
def _next_event(trie: Trie, walker: Walker, entry: int, item: int, step: int) -> int:
    """The first place in `steps`, from `step` on, that the entry's sequence has left for `item`."""
    while entry and walker.steps[np.uint32(walker.taken[np.uint32(entry)])] == step:
        if trie.item[np.uint32(walker.found[np.uint32(entry)])] == item:
            return wide(walker.taken[np.uint32(entry)] + 1)
        entry = walker.above[np.uint32(entry)]
    low = wide(walker.start[np.uint32(item)])
    size = walker.stop[np.uint32(item)] - low
    while size > 1:
        half = size >> 1
        low += half * (walker.steps[np.uint32(low + half - 1)] < step)
        size -= half
    return low


@inlined
def _after(walker: Walker, free: Any, fitting: Any) -> Any:
    """What is free once the first of the `fitting` cells is taken."""
    earlier = (fitting - ONE) & ~fitting
    return free & ~(earlier + ONE) & walker.onward[np.uint64(popcount(earlier))]


@inner_kernel
def _mask(cells: Cells, row: int, walker: Walker) -> int:
    """Returns the number of distinct codes."""
    start, distinct, onward = cells.offsets[row], 0, ~np.uint64(0)
    walker.free[0] = 0
    for cell in range(start, cells.offsets[row + 1]):
        item, place = np.uint32(cells.values[cell]), np.uint64(cell - start)
        if place and cells.order[cell, STEP] != cells.order[cell - 1, STEP]:
            onward = ~np.uint64(0) << place
        walker.onward[place] = onward
        if not cells.gone[cell]:
            walker.items[np.uint32(distinct)] = item
            distinct += walker.cells_of[item] == 0
            walker.cells_of[item] |= ONE << place
            walker.free[0] |= ONE << place
    return distinct


@inner_kernel
def _walk_short(trie: Trie, cells: Cells, row: int, walker: Walker) -> tuple[int, int]:
    distinct, size = _mask(cells, row, walker), ONE
    # Only the entries that can grow are queued. `taken` is free for that in a short visit.
    queue, done, queued = walker.taken, np.uint64(0), ONE
    while done < queued:
        entry, done = np.uint32(queue[done]), done + ONE
        node, free = np.uint32(walker.found[entry]), walker.free[entry]
        first, stop = np.uint32(trie.first_child[node]), np.uint32(trie.first_child[node + 1])
        begun = size
        if stop - first <= 6 * min(popcount(free), distinct):
            for below in range(first, stop):
                fitting = walker.cells_of[np.uint32(trie.item[below])] & free
                walker.found[size], walker.free[size] = below, fitting
                size += np.uint64(fitting != 0)
        else:
            unseen = free
            while unseen:
                item = cells.values[cells.offsets[row] + popcount((unseen - ONE) & ~unseen)]
                own = walker.cells_of[np.uint32(item)]
                walker.found[size], walker.free[size] = child(trie, wide(node), item), own & free
                size, unseen = size + np.uint64(walker.found[size] >= 0), unseen & ~own
        for new in range(begun, size):
            left, grown_to = _after(walker, free, walker.free[new]), np.uint32(walker.found[new])
            walker.free[new], walker.above[new], queue[queued] = left, entry, new
            has_children = trie.first_child[grown_to] < trie.first_child[grown_to + 1]
            queued += np.uint64(has_children & (left != 0))
    for item in walker.items[:distinct]:
        walker.cells_of[np.uint32(item)] = 0
    return wide(size), distinct


@inner_kernel
def walk(trie: Trie, cells: Cells, row: int, walker: Walker) -> tuple[int, int]:
    """Returns how many entries of `found`, and how many of `items`, it has filled."""
    if cells.offsets[row + 1] - cells.offsets[row] <= WORD:
        return _walk_short(trie, cells, row, walker)
    distinct, size, entry = _index(cells, row, walker), 1, wide(0)
    while entry < size:
        node = np.uint32(walker.found[np.uint32(entry)])
        first, stop = wide(trie.first_child[node]), wide(trie.first_child[node + 1])
        step = wide(walker.steps[np.uint32(walker.taken[np.uint32(entry)])])
        by_children = stop - first <= 8 * distinct
        for index in range(stop - first if by_children else distinct):
            item = trie.item[np.uint32(first + index)] if by_children else walker.items[index]
            if walker.last[np.uint32(item)] < step:
                continue
            below = first + index if by_children else child(trie, wide(node), item)
            if below >= 0:
                taken = _next_event(trie, walker, entry, wide(item), step)
                place = np.uint32(size)
                walker.found[place], walker.above[place], walker.taken[place] = below, entry, taken
                size += taken < walker.stop[np.uint32(item)]
        entry += 1
    for item in walker.items[:distinct]:
        walker.last[item] = -1
    return size, distinct


@inner_kernel
def walk_again(
    trie: Trie, cells: Cells, row: int, walker: Walker, size: int, first: Codes, state: Codes
) -> None:
    """The `state` of a walk's entries with more cells gone. `first` is that walk's `taken`."""
    if cells.offsets[row + 1] - cells.offsets[row] <= WORD:
        distinct = _mask(cells, row, walker)
        for place in range(np.uint64(1), np.uint64(size)):
            free = walker.free[np.uint32(walker.above[place])]
            fitting = walker.cells_of[np.uint32(trie.item[np.uint32(walker.found[place])])] & free
            walker.free[place], state[place] = _after(walker, free, fitting), LOST * (fitting == 0)
        for code in walker.items[:distinct]:
            walker.cells_of[np.uint32(code)] = 0
        return
    for entry in range(1, size):
        above, taken = np.uint32(walker.above[entry]), wide(first[entry])
        state[entry] = state[above]
        if state[above] == MOVED or (
            state[above] == AS_BEFORE and cells.gone[np.uint32(walker.cells[taken])]
        ):
            item = wide(trie.item[np.uint32(walker.found[entry])])
            step = wide(walker.steps[np.uint32(walker.taken[above])])
            taken = _next_event(trie, walker, wide(above), item, step)
            while taken < walker.stop[item] and (
                walker.steps[taken] < step or cells.gone[walker.cells[taken]]
            ):
                taken += 1
            state[entry] = MOVED if taken < walker.stop[item] else LOST
        walker.taken[entry] = taken


def count_sequences(trie: Trie, rows: Ragged) -> Counts:
    return _count(trie, Cells.of(rows), Walker.of(trie, rows))


def sequences_in(trie: Trie, rows: Ragged) -> Ragged:
    return Ragged(*_listed(trie, Cells.of(rows), Walker.of(trie, rows)))


def count_held(trie: Trie, rows: Ragged) -> Counts:
    """By row."""
    return _held(trie, Cells.of(rows), Walker.of(trie, rows))


@kernel
def _count(trie: Trie, cells: Cells, walker: Walker) -> Counts:
    supports = np.zeros(len(trie.item), np.int64)
    for row in range(len(cells.offsets) - 1):
        for node in walker.found[: walk(trie, cells, row, walker)[0]]:
            supports[np.uint32(node)] += 1
    return supports


@kernel
def _held(trie: Trie, cells: Cells, walker: Walker) -> Counts:
    counts = np.zeros(len(cells.offsets) - 1, np.int64)
    for row in range(len(counts)):
        counts[row] = walk(trie, cells, row, walker)[0] - 1
    return counts


@kernel
def _listed(trie: Trie, cells: Cells, walker: Walker) -> tuple[Counts, Codes]:
    starts, nodes = np.zeros(len(cells.offsets), np.int64), np.empty(0, np.int32)
    for row in range(len(starts) - 1):
        size = walk(trie, cells, row, walker)[0] - 1
        starts[row + 1] = starts[row] + size
        nodes = grown(nodes, starts[row + 1])
        for index in range(size):
            nodes[starts[row] + index] = walker.found[index + 1]
    return starts, nodes[: starts[-1]]


def frequent_successions(rows: Ragged, min_count: int) -> Counts:
    """The frequent sequences of two items, each as `first << 32 | second`."""
    holders = rows.transpose(int(rows.values.max(initial=0)) + 1)
    return _successions(Cells.of(rows), holders.offsets, holders.values, min_count)


@kernel
def _successions(cells: Cells, holder_offsets: Counts, holders: Codes, min_count: int) -> Counts:
    width = len(holder_offsets) - 1
    tally, seen = np.zeros(width, np.int32), np.empty(width + 1, np.int32)
    counted_at = np.full(width, -1, np.int64)
    pairs, size = np.empty(0, np.int64), 0
    for item in range(width):
        begin, distinct = holder_offsets[item], 0
        if holder_offsets[item + 1] - begin < min_count:
            continue
        for holder in range(begin, holder_offsets[item + 1]):
            if holder > begin and holders[holder] == holders[holder - 1]:
                continue
            start = own = cells.offsets[holders[holder]]
            while cells.values[own] != item:
                own += 1
            cell = cells.offsets[holders[holder] + 1] - 1
            while cell >= start and cells.order[cell, STEP] >= cells.order[own, STEP]:
                other = np.uint32(cells.values[cell])
                if cell != own and counted_at[other] != holder:
                    counted_at[other], seen[distinct] = holder, other
                    distinct += tally[other] == 0
                    tally[other] += 1
                cell -= 1
        pairs = grown(pairs, size + distinct)
        for other in seen[:distinct]:
            pairs[size] = item << 32 | other
            size += tally[other] >= min_count
            tally[other] = 0
    return pairs[:size]
