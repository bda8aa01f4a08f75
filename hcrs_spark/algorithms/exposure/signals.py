"""What can be read off a release about each suspect. The higher a signal, the more suspicious."""

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Floats
from hcrs_spark.algorithms.exposure.expectation import Expected, as_ragged, by_length, nodes_without
from hcrs_spark.algorithms.exposure.suspects import Survey, Suspects
from hcrs_spark.algorithms.problem import Patterns

SIGNALS = ("nearness", "lift", "shortfall", "context", "pile_up", "loneliness")
# As shares of the min count: how far above it a support is piled up, and how far from it, near.
PILED, NEAR = 0.01, 0.25


def measure(surveyed: Survey, patterns: Patterns) -> dict[str, Floats]:
    """The SIGNALS, and other traits that only a model can use. The suspects stay in order."""
    around = _Neighbourhood(surveyed.suspects, patterns)
    groups = [
        measure_supports(each.seen, each.expected, patterns)
        | around.traits(each)
        | (_reversal(each, patterns) if patterns.is_ordered else {})
        for each in surveyed.suspects
    ]
    return {name: np.concatenate([group[name] for group in groups]) for name in groups[0]}


def _reversal(suspects: Suspects, patterns: Patterns) -> dict[str, Floats]:
    """How much commoner a sequence is with two neighbours swapped."""
    most = np.zeros(len(suspects.seen))
    for place in range(suspects.items.shape[1] - 1):
        swapped = suspects.items.copy()
        swapped[:, [place, place + 1]] = swapped[:, [place + 1, place]]
        nodes = patterns.trie.find(as_ragged(swapped))
        most = np.maximum(most, patterns.support[nodes] * (nodes > 0))
    return {"reversal": most / (suspects.seen + 1)}


def measure_supports(support: Counts, expected: Expected, patterns: Patterns) -> dict[str, Floats]:
    """The features that follow from the supports of patterns of one length, and of their parts."""
    seen = support.astype(np.float64)
    less, usual, most = expected.less_one, expected.usual, expected.most
    lift = (seen + 0.5) / (usual + 0.5)

    def gap(prediction: Floats) -> Floats:
        return (prediction - seen) / np.sqrt(prediction + 1)

    return {
        "nearness": seen,
        "lift": lift * (seen >= patterns.min_count / 4),
        "shortfall": gap(usual),
        "context": gap(most),
        "least_shortfall": gap(expected.predictions.min(1)),
        "ratio": lift,
        "context_ratio": (seen + 0.5) / (most + 0.5),
        "length": np.full(len(seen), float(less.shape[1])),
        "expected": usual,
        "rarest_subset": less.min(1),
        "commonest_subset": less.max(1),
        "confidence": seen / less.min(1),
    }


class _Neighbourhood:
    """Tallies of the itemsets around the min count, by item and by subset of one item less.

    A search that saves itemsets leaves them piled up just at the min count, and leaves a hidden
    itemset as the only infrequent one among its siblings.
    """

    def __init__(self, suspects: list[Suspects], patterns: Patterns) -> None:
        trie, slack, min_count = patterns.trie, patterns.slack, patterns.min_count
        near = np.flatnonzero(slack[1:] < NEAR * min_count) + 1
        piled = slack[near] <= PILED * min_count
        self.trie = trie
        self.piled_share = piled.sum() / max(len(near), 1)
        itemsets, width = trie.itemsets(near), trie.item.max() + 1
        self.item_support = np.zeros(width)
        singles = slice(1, trie.first_child[1])
        self.item_support[trie.item[singles]] = patterns.support[singles]
        self.item_near = np.bincount(itemsets.values, minlength=width)
        self.item_piled = np.bincount(itemsets.values[piled[itemsets.owners]], minlength=width)
        self.above, self.piled, self.below = np.zeros((3, trie.size))
        for places, items in by_length(itemsets):
            subsets = nodes_without(trie, items, 1)
            self.above += np.bincount(subsets.ravel(), minlength=trie.size)
            self.piled += np.bincount(subsets[piled[places]].ravel(), minlength=trie.size)
        for each in suspects:
            subsets = nodes_without(trie, each.items[each.seen >= (1 - NEAR) * min_count], 1)
            self.below += np.bincount(subsets.ravel(), minlength=trie.size)

    def traits(self, suspects: Suspects) -> dict[str, Floats]:
        items, subsets = suspects.items, nodes_without(self.trie, suspects.items, 1)
        by_item = self._surplus(self.item_piled, self.item_near)[items]
        above, below = self.above[subsets], self.below[subsets]
        return {
            "rarest_item": self.item_support[items].min(1),
            "least_item_pile_up": by_item.min(1),
            "item_pile_up": by_item.max(1),
            "pile_up": self._surplus(self.piled[subsets].sum(1), above.sum(1)),
            "loneliness": ((above - below) / np.sqrt(above + below + 1)).mean(1),
            "siblings": above.min(1),
        }

    def _surplus(self, piled: Counts | Floats, near: Counts | Floats) -> Floats:
        return (piled - self.piled_share * near) / np.sqrt(near + 1)
