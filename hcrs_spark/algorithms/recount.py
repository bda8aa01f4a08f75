"""Count a release: what became of the frequent and the sensitive itemsets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Mask
from hcrs_spark.algorithms.corpus import Corpus, Rows
from hcrs_spark.algorithms.counting import count, item_supports, supports
from hcrs_spark.algorithms.problem import Problem
from hcrs_spark.algorithms.significance import Significance, SignificanceTest


@dataclass(frozen=True)
class Recount:
    """Supports in D'. Deletion creates no itemsets, so D' needs no mining of its own."""

    problem: Problem
    test: SignificanceTest
    rows: int
    frequent: Counts  # by node of the problem's patterns
    test_supports: Counts  # by entry of `test.patterns`
    items: Counts  # by code

    @property
    def sensitive(self) -> Counts:
        return self.test_supports[: self.test.secret_count]

    @property
    def missed(self) -> Mask:
        return self.problem.non_sensitive & (self.frequent < self.problem.patterns.min_count)

    @cached_property
    def significance(self) -> Significance:
        return self.test.evaluate(self.test_supports, self.rows)


def occurrences(corpus: Corpus, codes: int) -> Counts:
    """By code. In visits, repeats count."""
    if not corpus.rows:
        return np.zeros(codes, np.int64)
    return corpus.sum(lambda rows: np.bincount(rows.items.values, minlength=codes))


def recount(release: Corpus, problem: Problem, test: SignificanceTest) -> Recount:
    trie, codes, patterns = problem.patterns.trie, len(problem.item_support), test.patterns

    def tally(rows: Rows) -> Counts:
        items = rows.items
        return np.concatenate(
            [count(trie, items), supports(patterns, items), item_supports(items, codes)]
        )

    sizes = np.array([trie.size, len(patterns), codes])
    totals = release.sum(tally) if release.rows else np.zeros(sizes.sum(), np.int64)
    return Recount(problem, test, release.rows, *np.split(totals, np.cumsum(sizes)[:-1]))
