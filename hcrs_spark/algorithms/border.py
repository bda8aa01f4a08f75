"""The negative border: the itemsets outside a family all of whose subsets are inside."""

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Mask, grown
from hcrs_spark.algorithms.jit import kernel
from hcrs_spark.algorithms.problem import subset_nodes
from hcrs_spark.algorithms.trie import Trie, child, path_buffer


@kernel
def missing_border(trie: Trie, member: Mask, limit: int, ordered: bool) -> tuple[Codes, Codes]:
    """The members' border itemsets of three items or more that are not yet nodes.

    Each comes as a parent node and an item. The search stops once it has more than `limit`.
    """
    parents, items, size = np.empty(0, np.int32), np.empty(0, np.int32), 0
    path, subsets = path_buffer(trie), path_buffer(trie)
    for node in range(trie.first_child[1], len(member)):
        stop = trie.first_child[trie.parent[node] + 1]
        start = trie.first_child[trie.parent[node]] if ordered else node + 1
        if not member[node] or start == stop:
            continue
        length = subset_nodes(trie, node, path, subsets)
        parents, items = grown(parents, size + stop - start), grown(items, size + stop - start)
        for sibling in range(start, stop):
            wanted = member[sibling]
            for index in range(1, length):
                if not wanted:
                    break
                subset = child(trie, subsets[index], trie.item[sibling])
                wanted = subset >= 0 and member[subset]
            if wanted and child(trie, node, trie.item[sibling]) < 0:
                parents[size], items[size] = node, trie.item[sibling]
                size += 1
        if size > limit:
            break
    return parents[:size], items[:size]
