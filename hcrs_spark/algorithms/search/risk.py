"""Which itemsets a plan could lose, and how a search weighs them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Floats, Mask
from hcrs_spark.algorithms.corpus import Corpus, Rows
from hcrs_spark.algorithms.hashing import uniform
from hcrs_spark.algorithms.outcome import Outcome, touches_of
from hcrs_spark.algorithms.problem import Problem
from hcrs_spark.algorithms.search.annealing import Terms
from hcrs_spark.algorithms.search.choices import find_choices
from hcrs_spark.algorithms.search.position import STEP_WORK

SLACK_PADDING = 4
# Fewer misses are not bought with more deletions than this, unless itemsets are protected.
MOST_DELETIONS_RATIO, DELETIONS_ALWAYS_ALLOWED = 1.2, 60
# A sample of the itemsets that holds this many lost ones steers as well as all of them.
LOST_IN_SAMPLE = 1000


def reach_in(problem: Problem, rows: Rows) -> Counts:
    """As `Risk.most_touches`."""
    cells, deleted = find_choices(problem, rows).cells, np.zeros(len(rows.items.values), np.bool_)
    deleted[cells.values] = True
    return np.append(len(cells), touches_of(problem, rows.items, deleted)[1:])


@dataclass(frozen=True)
class Risk:
    problem: Problem
    nodes: Counts  # no sensitive subset, and could be touched more often than their slack
    most_touches: Counts  # by node of the patterns; the root has the number of choices

    @staticmethod
    def of(problem: Problem, affected: Corpus) -> Risk:
        return Risk.by_reach(problem, affected.sum(partial(reach_in, problem)))

    @staticmethod
    def by_reach(problem: Problem, reach: Counts) -> Risk:
        nodes = np.flatnonzero(problem.savable & (reach > problem.patterns.slack - problem.reserve))
        return Risk(problem, nodes, reach)

    @property
    def choices(self) -> int:
        return int(self.most_touches[0])

    @property
    def slack(self) -> Counts:
        return (self.problem.patterns.slack - self.problem.reserve)[self.nodes]

    @property
    def scale(self) -> Floats:
        return (self.slack + SLACK_PADDING).astype(np.float64)

    @property
    def protected(self) -> Mask:
        return self.problem.protected[self.nodes]

    @property
    def stakes(self) -> Counts:
        """A bound on the entries that watching each itemset adds to a search."""
        return self.most_touches[self.nodes] * self.problem.patterns.trie.depths()[self.nodes]

    @property
    def size(self) -> int:
        """A bound on the work of looking at every choice once."""
        return int(self.stakes.sum()) + STEP_WORK * self.choices

    def over(self, touches: Counts) -> Counts:
        return touches[self.nodes] - self.slack

    def rank(self, touches: Counts) -> tuple[int, float]:
        """Of a plan: lower is better."""
        return Outcome.of(self.problem, touches).rank[:2]

    def sample(self, over: Counts, factor: float, salt: int) -> Mask:
        share = factor * LOST_IN_SAMPLE / max(int((over > 0).sum()), 1)
        return self.protected | (uniform(self.nodes, salt) < share)

    def most_deletions(self, hcrs_deletions: int) -> float:
        if self.protected.any() or self.problem.patterns.is_ordered:
            return np.inf
        return max(MOST_DELETIONS_RATIO * hcrs_deletions, DELETIONS_ALWAYS_ALLOWED)

    def terms(
        self, watched: Mask, over: Counts, needed: Counts, most_deletions: float, give_up: bool
    ) -> Terms:
        """With `give_up`, protected itemsets that are still lost no longer pull the others down."""
        protected = self.protected & (over <= 0) if give_up else self.protected
        worth = np.where(protected, 10.0 + 2 * len(over), 1.0)
        return Terms(
            over[watched],
            self.scale[watched],
            protected[watched],
            worth[watched],
            needed,
            most_deletions,
        )
