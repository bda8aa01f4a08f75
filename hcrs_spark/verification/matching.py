"""Give each released basket a source basket of its own that contains it."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Codes, Counts, Hashes, Mask, Ragged
from hcrs_spark.algorithms.counting import nodes_in
from hcrs_spark.algorithms.hashing import scramble, sums_of
from hcrs_spark.algorithms.sets import as_sets
from hcrs_spark.algorithms.trie import from_itemsets
from hcrs_spark.data.arrow import ranks_among_equals, to_mask

# Offsets; items; a label that partners must share; and for visits, each item's step.
type Baskets = tuple[Counts, Hashes, Hashes, Codes | None]


def match_subsets(source: Baskets, release: Baskets, may_vanish: Mask) -> Counts:
    """For each source basket, the released one or -1. As many are matched as can be."""
    partner, taken = np.full(len(may_vanish), -1), np.zeros(len(release[2]), np.bool_)
    # Pairing equal baskets first never spoils a matching, and leaves only the changed ones.
    settled = np.flatnonzero(~may_vanish)
    contents = [
        scramble(sums_of(items if steps is None else scramble(items + scramble(steps)), offsets))
        + label
        for offsets, items, label, steps in (source, release)
    ]
    own, theirs = pair_equals(contents[0][settled], contents[1])
    partner[settled[own]], taken[theirs] = theirs, True
    sources, released = np.flatnonzero(partner < 0), np.flatnonzero(~taken)
    if len(sources) and len(released):
        before, after = _coded(source, release, sources, released)
        found = _by_flow(before, after, may_vanish[sources])
        partner[sources] = np.append(released, -1)[found]
    return partner


def pair_equals(first: NDArray[Any], second: NDArray[Any]) -> tuple[Counts, Counts]:
    """Places in both that hold equal values. Repeats are paired in the order in which they come."""
    found = pc.index_in(pa.array(_numbered(first)), pa.array(_numbered(second)))
    own = np.flatnonzero(to_mask(found.is_valid()))
    return own, found.drop_null().to_numpy().astype(np.int64)


def _numbered(values: NDArray[Any]) -> Hashes:
    """A hash of each value and of how many equal ones came before it."""
    return scramble(scramble(values) + scramble(ranks_among_equals(values), 1))


def _coded(source: Baskets, release: Baskets, *chosen: Counts) -> list[Ragged]:
    """The chosen baskets as sets or visits of codes, the label's first."""
    sides: list[tuple[Counts, Hashes, Codes | None]] = []
    for (offsets, items, labels, steps), rows in zip((source, release), chosen):
        cells = Ragged(offsets, np.arange(len(items), dtype=np.int32)).take(rows)
        # Labels get the low half of the hashes, so that a search settles them first.
        starts, own = cells.offsets[:-1], items[cells.values] | np.uint64(1 << 63)
        hashes = np.insert(own, starts, labels[rows] >> np.uint64(1))
        steps = None if steps is None else np.insert(steps[cells.values] + 1, starts, 0)
        sides.append((cells.offsets + np.arange(len(rows) + 1), hashes, steps))
    distinct = np.unique(np.concatenate([hashes for _, hashes, _ in sides]))
    coded = [
        Ragged(o, np.searchsorted(distinct, hashes).astype(np.int32)) for o, hashes, _ in sides
    ]
    return [as_sets(c) if s[2] is None else c.in_order(s[2]) for c, s in zip(coded, sides)]


def _by_flow(source: Ragged, release: Ragged, may_vanish: Mask) -> Counts:
    """A unit flows from each source basket to an itemset within it; the root stands for "gone"."""
    from scipy.sparse import csgraph, csr_array  # slow to import, and seldom needed

    trie, nodes = from_itemsets(release)
    room = np.bincount(nodes, minlength=trie.size)
    room[0] = max(len(source) - len(release), 0)
    within = nodes_in(trie, source)
    within = within.keep(room[within.values] > 0)
    rows, gone = len(source), np.flatnonzero(may_vanish)
    start, end = rows + trie.size, rows + trie.size + 1
    tails: list[Any] = [np.full(rows, start), within.owners, gone, rows + np.arange(trie.size)]
    heads: list[Any] = [
        np.arange(rows),
        rows + within.values,
        np.full(len(gone), rows),
        np.full(trie.size, end),
    ]
    capacity = np.append(np.ones(sum(map(len, tails[:-1]))), room).astype(np.int32)
    edges = tuple(np.concatenate(ends).astype(np.int32) for ends in (tails, heads))
    graph = csr_array((capacity, edges), shape=(end + 1, end + 1))
    flow = csgraph.maximum_flow(graph, start, end).flow.tocoo()
    used = (flow.data > 0) & (flow.row < rows)
    own, theirs = pair_equals(flow.col[used] - rows, nodes)
    partner = np.full(rows, -1)
    partner[flow.row[used][own]] = theirs
    return partner
