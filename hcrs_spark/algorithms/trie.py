"""A family of itemsets as a prefix tree in flat arrays."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Codes, Counts, Mask, Ragged, offsets_of
from hcrs_spark.algorithms.inlining import narrow
from hcrs_spark.algorithms.jit import inner_kernel, kernel


class Trie(NamedTuple):
    """Node 0 is the empty set; any other is its parent's itemset plus one higher code.

    For visits, a node is its parent's sequence followed by any code.

    Nodes stand level by level, each level in lexicographic order, so equal families give equal
    arrays. Facts about itemsets (support, price) are kept in arrays indexed by node.
    """

    item: Codes
    parent: Codes
    first_child: Codes  # the children of n are first_child[n]:first_child[n + 1]

    @property
    def size(self) -> int:
        return len(self.item)

    def levels(self) -> list[slice]:
        """The nodes of 1 item, of 2 items, and so on."""
        levels, start, stop = [], 0, 1
        while (start := int(self.first_child[start])) < (stop := int(self.first_child[stop])):
            levels.append(slice(start, stop))
        return levels

    def depths(self) -> Codes:
        depths = np.zeros(self.size, np.int32)
        for depth, level in enumerate(self.levels(), 1):
            depths[level] = depth
        return depths

    def full_nodes(self) -> Mask:
        """Of frequent itemsets: those that any choice of their children's items extends."""
        below = np.ones(self.size, np.int64)
        for level in reversed(self.levels()):
            np.add.at(below, self.parent[level], below[level])
        return (below == 1 << np.minimum(np.diff(self.first_child), 40).astype(np.int64)) & (
            np.arange(self.size) > 0
        )

    def itemsets(self, nodes: NDArray[Any]) -> Ragged:
        offsets = offsets_of(self.depths()[nodes])
        return Ragged(offsets, _spell(self, nodes.astype(np.int64), offsets))

    def find(self, itemsets: Ragged) -> Codes:
        """The node of each ascending itemset, or -1."""
        nodes = _find_all(self, itemsets.offsets, itemsets.values)
        nodes[itemsets.in_any_order] = -1
        return nodes

    def prune(self, wanted: Mask) -> tuple[Trie, Counts]:
        """The trie of the wanted nodes and their prefixes, and the old number of each new node."""
        keep = wanted.copy()
        keep[0] = True
        for level in reversed(self.levels()):
            keep[self.parent[level][keep[level]]] = True
        old = np.flatnonzero(keep)
        return _assemble(self.item[old], (np.cumsum(keep) - 1)[self.parent[old]]), old

    def extend(self, parents: Codes, items: Codes) -> tuple[Trie, Codes]:
        """Add leaves. Also returns the new number of each old node, then of each leaf."""
        depths = self.depths()
        return from_edges(
            np.concatenate([self.parent, parents]),
            np.concatenate([self.item, items]),
            np.concatenate([depths, depths[parents] + 1]),
        )


def width_of(trie: Trie, rows: Ragged) -> int:
    """The size of a table indexed by any code in either."""
    return int(max(trie.item.max(), rows.values.max(initial=0))) + 1


def _assemble(item: NDArray[Any], parent: NDArray[Any]) -> Trie:
    first_child = 1 + offsets_of(np.bincount(parent[1:], minlength=len(item)))
    return Trie(item.astype(np.int32), parent.astype(np.int32), first_child.astype(np.int32))


def from_edges(parent: Codes, item: Codes, depth: Codes) -> tuple[Trie, Codes]:
    """Lay out a tree given in any order with its root first; equal nodes merge."""
    by_depth = np.argsort(depth.astype(np.min_scalar_type(depth.max())), kind="stable")
    bounds = offsets_of(np.bincount(depth))
    number = np.zeros(len(item), np.int64)
    edges, size = [np.zeros(1, np.int64)], 1
    for start, stop in pairwise(bounds[1:]):
        level = by_depth[start:stop]
        distinct, place = np.unique(number[parent[level]] << 32 | item[level], return_inverse=True)
        number[level] = size + place
        edges.append(distinct)
        size += len(distinct)
    joined = np.concatenate(edges)
    return _assemble(joined & 0xFFFFFFFF, joined >> 32), number.astype(np.int32)


def from_itemsets(itemsets: Ragged) -> tuple[Trie, Codes]:
    """The trie of non-empty ascending itemsets and their prefixes, and the node of each."""
    cells, depth = np.arange(len(itemsets.values)), itemsets.places + 1
    trie, number = from_edges(
        np.append(0, np.where(depth == 1, 0, cells)),
        np.append(0, itemsets.values),
        np.append(0, depth),
    )
    return trie, number[itemsets.offsets[1:]]


@inner_kernel
def child(trie: Trie, node: int, item: int) -> int:
    """The child of `node` that adds `item`, or -1."""
    low, high = trie.first_child[node], trie.first_child[node + 1]
    size = high - low
    if size == 0:
        return -1
    while size > 1:
        half = size >> 1
        low += half * (trie.item[low + half] <= item)
        size -= half
    return low if trie.item[low] == item else -1


@kernel
def path_buffer(trie: Trie) -> Codes:
    """Room for the items of any node."""
    node, height = len(trie.item) - 1, 1
    while node:
        node, height = trie.parent[node], height + 1
    return np.empty(height, np.int32)


@inner_kernel
def walk(trie: Trie, is_full: Mask, row: Codes, place: Codes, found: Codes, below: Codes) -> int:
    """Put the nodes contained in an ascending row into `found`, the root first; count them.

    A node comes after its parent. Nothing under a full node is listed: `below` has, by entry, how
    many of its children the row has. `place` is by code, and must be above 0 for just the row's.
    """
    found[0] = 0
    size, done = 1, 0
    while done < size:
        node, below[done] = np.uint32(found[np.uint32(done)]), 0
        done += 1
        first, stop = trie.first_child[node], trie.first_child[node + 1]
        if is_full[node]:
            children = 0
            for candidate in range(np.uint32(first), np.uint32(stop)):
                children += place[np.uint32(trie.item[candidate])] != 0
            below[done - 1] = children
            continue
        start = place[trie.item[node]] if node else 0
        if stop - first <= 10 * (len(row) - start):
            for candidate in range(np.uint32(first), np.uint32(stop)):
                found[np.uint32(size)] = candidate
                size += place[np.uint32(trie.item[candidate])] != 0
        else:
            for index in range(start, len(row)):
                found[size] = child(trie, narrow(node), row[index])
                size += found[size] >= 0
    return size


@kernel
def _spell(trie: Trie, nodes: Counts, offsets: Counts) -> Codes:
    values = np.empty(offsets[-1], np.int32)
    for index, node in enumerate(nodes):
        for cell in range(offsets[index + 1] - 1, offsets[index] - 1, -1):
            values[cell] = trie.item[node]
            node = trie.parent[node]
    return values


@kernel
def _find_all(trie: Trie, offsets: Counts, values: Codes) -> Codes:
    nodes = np.zeros(len(offsets) - 1, np.int32)
    for index in range(len(nodes)):
        for cell in range(offsets[index], offsets[index + 1]):
            if nodes[index] >= 0:
                nodes[index] = child(trie, nodes[index], values[cell])
    return nodes


def subsets_of(trie: Trie, itemsets: Ragged) -> Codes:
    """For each cell, the node of its itemset without it, or -1."""
    nodes, lengths = np.empty(len(itemsets.values), np.int32), itemsets.lengths
    for place in range(int(lengths.max(initial=0))):
        cells = itemsets.offsets[:-1][lengths > place] + place
        others = np.ones(len(nodes), np.bool_)
        others[cells] = False
        nodes[cells] = trie.find(itemsets.keep(others).take(np.flatnonzero(lengths > place)))
    return nodes
