"""Set up a problem on baskets held in memory, for experiments and tests."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Ragged
from hcrs_spark.algorithms.corpus import Rows
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.algorithms.mining import mine, supports_in
from hcrs_spark.algorithms.outcome import Outcome, outcome_of
from hcrs_spark.algorithms.problem import Patterns, Plan, Problem
from hcrs_spark.algorithms.solving import Settings, Solver, combine_within_budget
from hcrs_spark.algorithms.targets import Disclosure, target_of
from hcrs_spark.algorithms.trie import from_itemsets
from scripts.local_corpus import LocalCorpus


@dataclass(frozen=True)
class LocalData:
    names: list[str]  # by code
    item_support: Counts
    corpus: LocalCorpus

    @staticmethod
    def of(baskets: Iterable[Iterable[str]], chunks: int = 1) -> LocalData:
        sets = [set(basket) for basket in baskets]
        supports = Counter(item for basket in sets for item in basket)
        names = sorted(supports, key=lambda name: (supports[name], name))
        code = {name: index for index, name in enumerate(names)}
        digests = [hashlib.sha256(repr(sorted(basket)).encode()).digest()[:8] for basket in sets]
        ordinal = np.arange(len(sets))
        rows = Rows(
            Ragged.of(sorted(code[item] for item in basket) for basket in sets),
            np.frombuffer(b"".join(digests), np.uint64),
            scramble(ordinal),
            ordinal,
        )
        corpus = LocalCorpus([rows.take(part) for part in np.array_split(ordinal, chunks)])
        return LocalData(names, np.array([supports[name] for name in names], np.int64), corpus)

    def encode(self, itemsets: Iterable[Iterable[str]]) -> Ragged:
        code = {name: index for index, name in enumerate(self.names)}
        return Ragged.of(sorted(code[item] for item in itemset) for itemset in itemsets)

    def mine(self, min_count: int) -> Patterns:
        return mine(self.corpus, min_count)

    def problem(
        self, patterns: Patterns, sensitive: Ragged, disclosure: Disclosure = Fraction(0)
    ) -> Problem:
        trie, nodes = from_itemsets(sensitive)
        support = supports_in(self.corpus, trie)[nodes]
        targets = [target_of(each, disclosure, patterns.min_count) for each in support.tolist()]
        return Problem(
            patterns,
            sensitive,
            support,
            np.array(targets, np.int64),
            self.item_support,
            deletable=np.ones(len(self.names), np.bool_),
            protected=np.zeros(patterns.trie.size, np.bool_),
        )

    def compute_outcome(self, problem: Problem, settings: Settings) -> Outcome:
        with Solver(problem, self.corpus, settings).solving() as planned:
            plan = combine_within_budget(planned, problem, self.corpus)
        return outcome_of(problem, self.corpus, plan)

    def release(self, plan: Plan) -> Ragged:
        return Ragged.concat(self.corpus.collect(lambda rows: rows.items.keep(~plan(rows))))

    def decode(self, lists: Ragged) -> list[Sequence[str]]:
        return [[self.names[code] for code in lists[index]] for index in range(len(lists))]


def draw_sensitive(patterns: Patterns, wanted: int, seed: int) -> Ragged:
    """As in the paper: random frequent non-singletons, none a subset of another."""
    trie = patterns.trie
    nodes = np.random.default_rng(seed).permutation(np.arange(trie.first_child[1], trie.size))
    itemsets = trie.itemsets(nodes[: 200 * wanted])
    drawn: list[frozenset[int]] = []
    for index in range(len(itemsets)):
        itemset = frozenset(itemsets[index].tolist())
        if not any(itemset <= other or other <= itemset for other in drawn):
            drawn.append(itemset)
        if len(drawn) == wanted:
            break
    return Ragged.of(sorted(itemset) for itemset in drawn)
