"""Association rules: the secret ones, and the others that a release may lose or invent."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Mask, Ragged
from hcrs_spark.algorithms.trie import Trie, subsets_of


class Rules(NamedTuple):
    """The rules with one consequent that the frequent itemsets give, as nodes of their trie."""

    whole: Codes
    left: Codes
    then: Codes  # an item

    @staticmethod
    def of(trie: Trie) -> Rules:
        nodes = np.arange(trie.first_child[1], trie.size, dtype=np.int32)
        itemsets = trie.itemsets(nodes)
        return Rules(nodes[itemsets.owners], subsets_of(trie, itemsets), itemsets.values)

    def take(self, some: Mask | Counts) -> Rules:
        return Rules(self.whole[some], self.left[some], self.then[some])

    def minable(self, support: Counts, min_count: int, confidence: Fraction) -> Mask:
        whole = support[self.whole]
        return (whole >= min_count) & (whole >= least_support(support[self.left], confidence))


def least_support(left: Counts, confidence: Fraction) -> Counts:
    """At which a rule reaches the confidence, in exact arithmetic."""
    values, places = np.unique(left, return_inverse=True)
    return np.array([math.ceil(n * confidence) for n in values.tolist()], np.int64)[places]


@dataclass(frozen=True)
class SecretRules:
    """The rules of the sensitive list. Each has its two sides together as a sensitive itemset."""

    min_confidence: Fraction
    source_support: Counts  # by node of the patterns
    secret: Counts  # by rule: the number of that itemset
    left: Ragged
    only_rules: Mask  # by secret: it is not listed as an itemset too
    may_stay_frequent: Mask  # and its disclosure is below_support, so a low confidence is enough

    def relaxed(self, target: Counts, left: Counts) -> Counts:
        """The targets by support, raised as far as confidence allows, given the left sides."""
        most = [math.ceil(self.min_confidence * n) - 1 for n in left.tolist()]
        allowed = np.full(len(target), np.iinfo(np.int64).max)
        np.minimum.at(allowed, self.secret, np.array(most, np.int64))
        return np.where(self.may_stay_frequent, np.maximum(target, allowed), target)

    def among(self, rules: Rules, trie: Trie, sensitive: Ragged) -> Mask:
        """Which of `rules` are secret."""
        own = trie.find(sensitive)[self.secret].astype(np.int64) << 32 | trie.find(self.left)
        return np.isin(rules.whole.astype(np.int64) << 32 | rules.left, own)
