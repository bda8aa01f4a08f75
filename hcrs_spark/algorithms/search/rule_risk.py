"""Which rules a plan could lose or make appear, and how a search weighs them."""

from dataclasses import dataclass

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Floats, Mask
from hcrs_spark.algorithms.problem import Problem, with_all_subsets
from hcrs_spark.algorithms.rules import Rules
from hcrs_spark.algorithms.search.annealing import Terms
from hcrs_spark.algorithms.search.risk import SLACK_PADDING, Risk
from hcrs_spark.algorithms.search.rule_prices import RulePrices

# In rules: an itemset, where all secrets are rules; and a secret rule that becomes minable again.
ITEMSET_WORTH, SECRET_WORTH = 0.02, 10.0


@dataclass(frozen=True)
class RuleRisk(Risk):
    """An itemset at risk is priced as a rule that only its support can lose."""

    prices: RulePrices
    worth: Floats  # by rule
    is_protected: Mask

    @staticmethod
    def beside(risk: Risk) -> RuleRisk:
        problem, secrets = risk.problem, risk.problem.rules
        assert secrets
        patterns, rules = problem.patterns, Rules.of(problem.patterns.trie)
        rules = rules.take(_may_stay_frequent(problem)[rules.whole])
        is_secret = secrets.among(rules, patterns.trie, problem.sensitive)
        is_wanted = ~is_secret & rules.minable(
            secrets.source_support, patterns.min_count, secrets.min_confidence
        )
        confidence = np.full(len(is_secret), float(secrets.min_confidence))
        (whole, left), reach = patterns.support[[rules.whole, rules.left]], risk.most_touches
        least = np.maximum(confidence * left, patterns.min_count)
        at_risk = np.where(
            is_wanted,
            whole - reach[rules.whole] < least,
            whole >= confidence * (left - reach[rules.left]),
        )
        at_risk &= reach[rules.left] + reach[rules.whole] > 0
        rules, itemsets = rules.take(at_risk), np.zeros(len(risk.nodes))
        ends: Counts = np.column_stack([np.append(each, risk.nodes) for each in rules[:2]])
        confidence = np.append(confidence[at_risk], itemsets)
        side = np.append(np.where(is_wanted[at_risk], 1, -1), itemsets + 1)
        # The support at which the search's `over` is 0.
        floor = (patterns.support - patterns.slack + problem.reserve)[ends]
        by_support = np.where(side > 0, 0, patterns.min_count - floor[:, 0]) - 0.5
        fixed = [by_support, confidence * floor[:, 1] - floor[:, 0], confidence, side]
        nodes, places = np.unique(ends, return_inverse=True)
        worth = np.where(is_secret[at_risk], SECRET_WORTH, 1)
        return RuleRisk(
            problem,
            nodes,
            reach,
            RulePrices.of(
                len(nodes), places.reshape(-1, 2).astype(np.int32), np.column_stack(fixed)
            ),
            np.append(worth, itemsets + (ITEMSET_WORTH if secrets.only_rules.all() else 1)),
            np.append(np.zeros(len(worth), np.bool_), risk.protected),
        )

    @property
    def protected(self) -> Mask:
        return self.is_protected

    def rank(self, touches: Counts) -> tuple[int, float]:
        protected, _ = super().rank(touches)
        return protected, self.worth[self.prices.harm(self.over(touches)) > 0].sum()

    def sample(self, over: Counts, factor: float, salt: int) -> Mask:
        return np.ones(len(over), np.bool_)

    def terms(
        self, watched: Mask, over: Counts, needed: Counts, most_deletions: float, give_up: bool
    ) -> Terms:
        protected = self.protected & ((self.prices.harm(over) <= 0) | (not give_up))
        return Terms(
            over,
            np.abs(self.prices.harm(-self.slack)) + SLACK_PADDING,
            protected,
            np.where(protected, 10.0 + 2 * self.worth.sum(), self.worth),
            needed,
            most_deletions,
            self.prices,
        )


def _may_stay_frequent(problem: Problem) -> Mask:
    """By node: is it frequent, and free of itemsets whose targets are under the min count?"""
    patterns = problem.patterns
    doomed = problem.sensitive.take(np.flatnonzero(problem.target < patterns.min_count))
    clean = patterns.slack >= 0
    clean[np.maximum(patterns.trie.find(doomed), 0)] = False
    return with_all_subsets(patterns.trie, clean)
