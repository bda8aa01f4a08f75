"""The counting kernel behind mining, verification and the report: projected bitsets.

For each first item, only the rows that hold it get a bit. Codes ascend with support, so an
itemset's first item is its rarest and the bitsets are as short as they can be.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Hashes, Mask, Ragged, grown, tally
from hcrs_spark.algorithms.bitsets import (
    LANES,
    ROW_WORDS,
    as_bits,
    intersect,
    overlap,
    project,
    project_narrow,
)
from hcrs_spark.algorithms.jit import inner_kernel, kernel, popcount
from hcrs_spark.algorithms.order.breaking import still_held
from hcrs_spark.algorithms.order.walking import count_sequences, sequences_in
from hcrs_spark.algorithms.sets import as_sets
from hcrs_spark.algorithms.trie import Trie, from_itemsets, width_of

# Rows are revisited once for each of their items, so a tile of them should stay in cache.
TILE_CELLS = 1_000_000
BITSET_WORDS = 1 << 17


def count(trie: Trie, rows: Ragged) -> Counts:
    """The support of every node; the root's is the number of rows."""
    if rows.order is not None:
        return count_sequences(trie, rows)
    support = np.zeros(trie.size, np.int64)
    support[0] = len(rows)
    for _ in _tiles(trie, rows, np.zeros(trie.size, np.bool_), support):
        pass
    return support


def nodes_in(trie: Trie, rows: Ragged, wanted: Mask | None = None) -> Ragged:
    """For each row, the `wanted` nodes that it holds; by default all but the root."""
    wanted = np.arange(trie.size) > 0 if wanted is None else wanted
    if rows.order is not None:
        found = sequences_in(trie, rows)
        return found.keep(wanted[found.values])
    return Ragged.concat(list(_tiles(trie, rows, wanted, np.zeros(trie.size, np.int64))))


def _tiles(trie: Trie, rows: Ragged, listed: Mask, support: Counts) -> Iterator[Ragged]:
    """Add to `support`, and give the `listed` nodes of each row."""
    width, height = width_of(trie, rows), len(trie.levels())
    tiles = len(rows.values) // TILE_CELLS + 1
    for start, stop in pairwise(np.linspace(0, len(rows), tiles + 1).astype(np.int64)):
        offsets = rows.offsets[start : stop + 1]
        tile = Ragged(offsets - offsets[0], rows.values[offsets[0] : offsets[-1]])
        holders = tile.transpose(width)
        found = _count(
            trie,
            tile.offsets,
            tile.values,
            holders.offsets,
            holders.values,
            height,
            listed,
            support,
        )
        yield Ragged(*_by_row(found, len(tile)))


@kernel
def _by_row(pairs: Codes, rows: int) -> tuple[Counts, Codes]:
    """Of a row and a node, one pair after another."""
    starts, nodes = np.zeros(rows + 2, np.int64), np.empty(len(pairs) // 2, np.int32)
    for index in range(0, len(pairs), 2):
        starts[np.uint32(pairs[index] + 2)] += 1
    for row in range(rows if len(pairs) else 0):
        starts[row + 2] += starts[row + 1]
    for index in range(0, len(pairs), 2):
        own = np.uint32(pairs[index] + 1)
        nodes[np.uint64(starts[own])] = pairs[index + 1]
        starts[own] += 1
    return starts[:-1], nodes


def held_in(secrets: Ragged, rows: Ragged) -> Ragged:
    """For each row, the numbers of the secrets that it holds, in no set order."""
    is_ordered = rows.order is not None
    trie, nodes = from_itemsets(as_sets(secrets) if is_ordered else secrets)
    numbers = Ragged(np.arange(len(nodes) + 1), nodes).transpose(trie.size)
    found = nodes_in(trie, as_sets(rows) if is_ordered else rows, numbers.lengths > 0)
    if numbers.lengths.max() == 1:
        held = Ragged(found.offsets, numbers.values[numbers.offsets[found.values]])
    else:
        numbers = numbers.take(found.values)
        held = Ragged(numbers.offsets[found.offsets], numbers.values)
    return held.keep(still_held(secrets, rows, held)) if is_ordered else held


def supports(secrets: Ragged, rows: Ragged) -> Counts:
    if rows.order is not None:
        return np.bincount(held_in(secrets, rows).values, minlength=len(secrets))
    trie, nodes = from_itemsets(secrets)
    return count(trie, rows)[nodes]


def item_supports(rows: Ragged, codes: int) -> Counts:
    values = (rows if rows.order is None else as_sets(rows)).values
    return tally(values, max(codes, int(values.max(initial=-1)) + 1))


@inner_kernel
def _list(bits: Hashes, words: int, rows: Codes, node: int, pairs: Codes) -> None:
    size = np.uint64(0)
    for word in range(words):
        left = bits[word]
        while left:
            lower = left - np.uint64(1)
            pairs[size] = rows[np.uint64(64 * word + popcount(lower & ~left))]
            pairs[size + np.uint64(1)], size, left = node, size + np.uint64(2), left & lower


@kernel
def _count(
    trie: Trie,
    offsets: Counts,
    values: Codes,
    holder_offsets: Counts,
    holders: Codes,
    height: int,
    listed: Mask,
    totals: Counts,
) -> Codes:
    pairs, size = np.empty(0, np.int32), 0
    width = len(holder_offsets) - 1
    slot, slotted = np.zeros(width, np.int32), np.empty(width + 1, np.int32)
    bits = np.empty(BITSET_WORDS + 8 * (width + height + 2), np.uint64)
    path, is_narrow = np.empty(height + 2, np.int32), width <= 64 * ROW_WORDS
    row_bits = np.zeros(is_narrow * ROW_WORDS * len(offsets), np.uint64)
    square = np.empty(64 * LANES, np.uint64)
    if is_narrow:
        as_bits(offsets, values, row_bits)
    for top in range(trie.first_child[0], trie.first_child[1]):
        item = trie.item[top]
        first, last = holder_offsets[item], holder_offsets[item + 1]
        totals[top] += last - first
        if listed[top]:
            pairs = grown(pairs, size + 2 * (last - first))
            for row in holders[first:last]:
                pairs[size], pairs[size + 1], size = row, top, size + 2
        if first == last or trie.first_child[top] == trie.first_child[top + 1]:
            continue
        slots, low, high = 1, trie.first_child[top], trie.first_child[top + 1]
        while low < high:
            for node in range(low, high):
                if slot[trie.item[node]] == 0:
                    slot[trie.item[node]], slotted[slots] = slots, trie.item[node]
                    slots += 1
            low, high = trie.first_child[low], trie.first_child[high]
        step = 64 * max(8, BITSET_WORDS // (slots + height + 1))
        for start in range(first, last, step):
            some = holders[start : min(start + step, last)]
            words = (len(some) + 63) >> 6
            if is_narrow:
                project_narrow(row_bits, some, slotted[:slots], square, bits, words)
            else:
                bits[: slots * words] = 0
                project(offsets, values, some, item, slot, bits, words)
            # The bitset of the path's node at each depth follows the items' own.
            bits[slots * words : (slots + 1) * words] = ~np.uint64(0)
            depth, parent = 0, top
            path[0] = trie.first_child[top]
            while depth >= 0:
                node = path[depth]
                if node == trie.first_child[parent + 1]:
                    depth, parent = depth - 1, trie.parent[parent]
                    continue
                path[depth] += 1
                above, own = (slots + depth) * words, slot[trie.item[node]] * words
                is_leaf = trie.first_child[node] == trie.first_child[node + 1]
                if is_leaf and not listed[node]:
                    totals[node] += overlap(bits, above, own, words)
                    continue
                support = intersect(bits, above, own, above + words, words)
                totals[node] += support
                if support and listed[node]:
                    if size + 2 * support > len(pairs):
                        pairs = grown(pairs, size + 2 * support)
                    _list(bits[above + words :], words, some, node, pairs[size:])
                    size += 2 * support
                if support and not is_leaf:
                    depth, parent = depth + 1, node
                    path[depth] = trie.first_child[node]
        for index in range(1, slots):
            slot[slotted[index]] = 0
    return pairs[:size]
