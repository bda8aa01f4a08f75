"""Mine rows that fit in memory, depth first over projected bitsets."""

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Ragged, grown
from hcrs_spark.algorithms.bitsets import intersect, project
from hcrs_spark.algorithms.jit import inner_kernel, kernel
from hcrs_spark.algorithms.order.walking import frequent_successions
from hcrs_spark.algorithms.problem import Patterns
from hcrs_spark.algorithms.trie import from_edges

PARENT, ITEM, DEPTH, SUPPORT, FIELDS = range(5)
# Up to here a table of all pairs stays in cache, and one sweep over the rows fills it.
DENSE_PAIRS_WIDTH = 2048


def mine_rows(rows: Ragged, min_count: int, limit: int) -> Patterns | None:
    """The frequent itemsets, or None as soon as there are more than `limit`."""
    holders = rows.transpose(int(rows.values.max(initial=0)) + 1)
    nodes = _eclat(rows.offsets, rows.values, holders.offsets, holders.values, min_count, limit)
    if len(nodes := nodes.reshape(-1, FIELDS)) > limit + 1:
        return None
    trie, number = from_edges(nodes[:, PARENT], nodes[:, ITEM], nodes[:, DEPTH])
    support = np.empty(trie.size, np.int64)
    support[number] = nodes[:, SUPPORT]
    return Patterns(trie, support, min_count)


def frequent_pairs(rows: Ragged, min_count: int) -> Counts:
    """The frequent pairs, each as `lower code << 32 | higher code`, or in a visit's order."""
    if rows.order is not None:
        return frequent_successions(rows, min_count)
    width = int(rows.values.max(initial=0)) + 1
    if width <= DENSE_PAIRS_WIDTH:
        lower, higher = np.nonzero(_pair_table(rows.offsets, rows.values, width) >= min_count)
        return lower << 32 | higher
    holders = rows.transpose(width)
    return _pairs(rows.offsets, rows.values, holders.offsets, holders.values, min_count)


@kernel
def _partners(
    offsets: Counts, values: Codes, holders: Codes, item: int, min_count: int, tally: Codes
) -> tuple[Codes, Codes]:
    """The higher codes that are frequent together with `item`, and those supports."""
    seen, size = np.empty(len(tally) + 1, np.int32), 0
    for row in holders:
        cell = offsets[row + 1] - 1
        while values[np.uint64(cell)] != item:
            other = np.uint32(values[np.uint64(cell)])
            seen[np.uint32(size)] = other
            size += tally[other] == 0
            tally[other] += 1
            cell -= 1
    supports, kept = np.empty(size, np.int32), 0
    for index in range(size):
        other = seen[index]
        seen[kept], supports[kept] = other, tally[other]
        kept += tally[other] >= min_count
        tally[other] = 0
    return seen[:kept], supports[:kept]


@kernel
def _pair_table(offsets: Counts, values: Codes, width: int) -> Codes:
    table = np.zeros((width, width), np.int32)
    for row in range(len(offsets) - 1):
        stop = np.uint64(offsets[row + 1])
        for first in range(np.uint64(offsets[row]), stop):
            for second in range(first + np.uint64(1), stop):
                table[np.uint32(values[first]), np.uint32(values[second])] += 1
    return table


@kernel
def _pairs(
    offsets: Counts, values: Codes, holder_offsets: Counts, holders: Codes, min_count: int
) -> Counts:
    tally = np.zeros(len(holder_offsets) - 1, np.int32)
    pairs, size = np.empty(0, np.int64), 0
    for item in range(len(tally)):
        rows = holders[holder_offsets[item] : holder_offsets[item + 1]]
        if len(rows) >= min_count:
            partners, _ = _partners(offsets, values, rows, item, min_count, tally)
            pairs = grown(pairs, size + len(partners))
            for other in partners:
                pairs[size] = item << 32 | other
                size += 1
    return pairs[:size]


@inner_kernel
def _put(nodes: Codes, node: int, parent: int, item: int, support: int) -> None:
    at = node * FIELDS
    nodes[at + PARENT], nodes[at + ITEM], nodes[at + SUPPORT] = parent, item, support
    nodes[at + DEPTH] = nodes[parent * FIELDS + DEPTH] + 1


@kernel
def _eclat(
    offsets: Counts,
    values: Codes,
    holder_offsets: Counts,
    holders: Codes,
    min_count: int,
    limit: int,
) -> Codes:
    width = len(holder_offsets) - 1
    tally, slot = np.zeros(width, np.int32), np.zeros(width, np.int32)
    nodes, size = np.zeros(FIELDS, np.int32), 1
    nodes[SUPPORT] = len(offsets) - 1
    bits = np.empty(0, np.uint64)
    # A family is a run of sibling nodes; its bitsets lie in a run too, from `family_bits`.
    current, family_end = np.empty(width + 1, np.int64), np.empty(width + 1, np.int64)
    family_bits = np.empty(width + 1, np.int64)
    for item in range(width):
        rows = holders[holder_offsets[item] : holder_offsets[item + 1]]
        if len(rows) < min_count:
            continue
        partners, supports = _partners(offsets, values, rows, item, min_count, tally)
        words, top = (len(rows) + 63) >> 6, size
        nodes = grown(nodes, FIELDS * (size + 1 + len(partners)))
        _put(nodes, top, 0, item, len(rows))
        size += 1
        for index in range(len(partners)):
            tally[partners[index]] = supports[index]
        partners.sort()
        for index, other in enumerate(partners):
            _put(nodes, size, top, other, tally[other])
            slot[other], tally[other] = index + 1, 0
            size += 1
        bits = grown(bits, (len(partners) + 1) * words)
        bits[: (len(partners) + 1) * words] = 0
        project(offsets, values, rows, item, slot, bits, words)
        for other in partners:
            slot[other] = 0
        depth = 0
        current[0], family_end[0], family_bits[0] = top + 1, size, words
        while depth >= 0 and size <= limit + 1:
            node, own = current[depth], family_bits[depth]
            siblings = family_end[depth] - node - 1
            if siblings <= 0:
                depth -= 1
                continue
            current[depth], family_bits[depth] = node + 1, own + words
            free, first = own + (siblings + 1) * words, size
            bits = grown(bits, free + siblings * words)
            nodes = grown(nodes, FIELDS * (size + siblings))
            for step in range(1, siblings + 1):
                into = free + (size - first) * words
                support = intersect(bits, own, own + step * words, into, words)
                if support >= min_count:
                    _put(nodes, size, node, nodes[(node + step) * FIELDS + ITEM], support)
                    size += 1
            depth += 1
            current[depth], family_end[depth], family_bits[depth] = first, size, free
        if size > limit + 1:
            break
    return nodes[: size * FIELDS]
