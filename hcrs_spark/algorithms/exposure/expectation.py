"""The support that an itemset's parts lead one to expect of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Floats, Mask, Ragged, offsets_of
from hcrs_spark.algorithms.problem import Patterns
from hcrs_spark.algorithms.trie import Trie

MOST_PREDICTED_PAIRS = 1_000_000
NO_CONTEXT = -1


def by_length(itemsets: Ragged) -> Iterator[tuple[Counts, Codes]]:
    """For each length, the places of the itemsets that have it, and their items, a row each."""
    lengths = itemsets.lengths
    for length in np.flatnonzero(np.bincount(lengths)).tolist():
        places = np.flatnonzero(lengths == length)
        yield places, itemsets.take(places).values.reshape(len(places), length)


def as_ragged(items: Codes) -> Ragged:
    return Ragged(np.arange(len(items) + 1) * items.shape[1], items.astype(np.int32).ravel())


def items_of(pairs: Counts) -> Codes:
    """A row for each pair given as `lower code << 32 | higher code`."""
    return np.column_stack([pairs >> 32, pairs & 0xFFFFFFFF]).astype(np.int32)


def nodes_without(trie: Trie, items: Codes, dropped: int) -> Codes:
    """For each row of items, a column for each way to drop so many: the node left, or -1."""
    ways = combinations(range(items.shape[1]), dropped)
    return np.column_stack([trie.find(as_ragged(np.delete(items, way, 1))) for way in ways])


@dataclass(frozen=True)
class PairForecast:
    """The most support that chance, or the company of any third item, predicts of a pair."""

    pairs: Counts  # ascending, as `lower code << 32 | higher code`; only those that reach a floor
    support: Floats
    third_item: Codes  # the one that predicts most; NO_CONTEXT if chance does

    @staticmethod
    def of(patterns: Patterns, floor: float) -> PairForecast:
        """Two items with shares p and q of a context's n rows should meet in p q n of them."""
        trie, support = patterns.trie, patterns.support
        singles, pairs = (np.flatnonzero(trie.depths() == depth) for depth in (1, 2))
        node_of = np.zeros(trie.item.max() + 1, np.int64)
        node_of[trie.item[singles]] = singles
        # A context is a node, the root or a single item, with the items that occur in it.
        context = np.concatenate([0 * singles, trie.parent[pairs], node_of[trie.item[pairs]]])
        item = trie.item[np.concatenate([singles, pairs, trie.parent[pairs]])].astype(np.int64)
        count = support[np.concatenate([singles, pairs, pairs])]
        order = np.lexsort((-count, context))
        context, item, count = context[order], item[order], count[order]
        share, place = count / support[context], np.arange(len(order))
        while True:
            ends = np.searchsorted(4 * context - share, 4 * context - np.minimum(floor / count, 2))
            partners = np.maximum(ends - place - 1, 0)
            if partners.sum() <= MOST_PREDICTED_PAIRS:
                break
            floor *= 1.3
        first = np.repeat(place, partners)
        second = first + 1 + np.arange(len(first)) - offsets_of(partners)[first]
        keys = np.minimum(item[first], item[second]) << 32 | np.maximum(item[first], item[second])
        meetings = count[first] * share[second]
        third_item = np.where(context[first] > 0, trie.item[context[first]], NO_CONTEXT)
        if patterns.is_ordered:
            keys, meetings = np.append(keys, keys >> 32 | keys << 32), np.tile(meetings / 2, 2)
            third_item = np.tile(third_item, 2)
        order = np.lexsort((-meetings, keys))
        best = order[np.diff(keys[order], prepend=-1) > 0]
        return PairForecast(keys[best], meetings[best], third_item[best].astype(np.int32))

    def __call__(self, items: Codes) -> Floats:
        return np.append(self.support, 0)[self._find_pairs(items)]

    def get_third_items(self, items: Codes) -> Codes:
        return np.append(self.third_item, np.int32(NO_CONTEXT))[self._find_pairs(items)]

    def _find_pairs(self, items: Codes) -> Counts:
        """The index of each row of `items` in `pairs`, or -1."""
        keys = items[:, 0].astype(np.int64) << 32 | items[:, 1]
        indices = np.searchsorted(self.pairs, keys)
        return np.where(np.append(self.pairs, -1)[indices] == keys, indices, -1)


@dataclass(frozen=True)
class Expected:
    """Of itemsets of one length, two or more, whose subsets are all frequent; a row each.

    With a and b two items of X, s(X-a) s(X-b) / s(X-a-b) is the support of X if a and b are
    independent given the rest. Each choice of a and b gives one prediction.
    """

    less_one: Floats  # a column for each item: the support without it
    less_two: Floats  # a column for each two items
    context: Floats  # of pairs, by PairForecast; otherwise 0

    @staticmethod
    def of(items: Codes, patterns: Patterns, forecast: PairForecast) -> Expected:
        less_one, less_two = (
            patterns.support[nodes_without(patterns.trie, items, dropped)].astype(np.float64)
            for dropped in (1, 2)
        )
        context = forecast(items) if items.shape[1] == 2 else np.zeros(len(items))
        return Expected(less_one, less_two, context)

    def take(self, rows: Mask | Counts) -> Expected:
        return Expected(self.less_one[rows], self.less_two[rows], self.context[rows])

    def predict_after_cut(self, cuts: Counts, victim_shares: Floats) -> Expected:
        """Once each itemset is broken in `cuts` rows, its items going in the given shares.

        `victim_shares` has the shape of `less_one`. The context is left as it is.
        """
        first, second = np.triu_indices(self.less_one.shape[1], 1)
        pair_shares = victim_shares[:, first] + victim_shares[:, second]
        return Expected(
            self.less_one - cuts[:, None] * (1 - victim_shares),
            self.less_two - cuts[:, None] * (1 - pair_shares),
            self.context,
        )

    @cached_property
    def predictions(self) -> Floats:
        first, second = np.triu_indices(self.less_one.shape[1], 1)
        return self.less_one[:, first] * self.less_one[:, second] / np.maximum(self.less_two, 1)

    @property
    def usual(self) -> Floats:
        return np.exp(np.log(np.maximum(self.predictions, 1e-9)).mean(1))

    @property
    def most(self) -> Floats:
        return np.maximum(self.predictions.max(1), self.context)
