"""The search for large data: learn a tariff on a sample, which every row then follows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Codes, Counts, Floats, Mask
from hcrs_spark.algorithms.corpus import Rows
from hcrs_spark.algorithms.counting import supports
from hcrs_spark.algorithms.greedy import Greedy
from hcrs_spark.algorithms.hashing import uniform
from hcrs_spark.algorithms.outcome import Outcome, touches_of
from hcrs_spark.algorithms.problem import Problem
from hcrs_spark.algorithms.search.annealing import between
from hcrs_spark.algorithms.search.risk import Risk, reach_in
from hcrs_spark.algorithms.search.tariff import Market, Prices, Tariff

# With fewer claims than this, the rows are searched one by one.
FEWEST_CLAIMS = 100_000
# The sample has so many claims for each secret, within these bounds, and so many stakes at most.
CLAIMS_EACH, SAMPLED_CLAIMS, SAMPLED_STAKES = 1500, (60_000, 600_000), 12_000_000
# Patterns are watched until all rows together have so many stakes for each cell, or in all.
STAKES_PER_CELL, CHEAP_STAKES, FEWEST_WATCHED = 3, 300_000_000, 2000
LARGEST_SHARE = 0.15
ROUGH_ROWS = 30_000  # enough to see which patterns are at risk, and what HCRS would lose
STAKES_AT_ONCE = 4_000_000
ROUNDS, PRICED_ROUNDS = 40, range(3, 33)
# The penalty's width, as a share of the slack. Narrower ones would fit the sample's own chance.
WIDTHS, SLACK_PADDING = (1.0, 0.25), 0.1
PRICE_STEP, BOUNTY_STEPS = 0.2, (0.9, 0.4)
MARGIN = 0.01  # of a secret's support: the tariff aims so far under its limit
BIDS, BID_STEP = 128, 0.05  # classes of bids, by their logarithm
VALUE_SHARE = 0.1  # of the usual bounty: the price of a deletion of mean value
# The sample may use a loss budget up to so many standard errors, and this share, under its limit.
BUDGET_ERRORS, BUDGET_MARGIN = 3.0, 0.04
ITEM_PRICE_STEP = 1.0  # of the usual bounty, for an overrun of 100%


@dataclass(frozen=True)
class Sample:
    problem: Problem
    rows: Rows  # in canonical order; those that hold a secret
    share: float
    salt: int

    @staticmethod
    def share_for(problem: Problem) -> float | None:
        """None if the problem is too small for a sample."""
        claims = problem.support[problem.excess > 0]
        wanted = np.clip(CLAIMS_EACH * len(claims), *SAMPLED_CLAIMS)
        if (total := int(claims.sum())) < FEWEST_CLAIMS:
            return None
        return float(min(wanted, max(LARGEST_SHARE * total, SAMPLED_CLAIMS[0])) / total)

    def reduced(self, factor: float) -> Sample:
        share = self.share * min(factor, 1)
        return replace(self, rows=drawn(share, self.salt, self.rows), share=share)

    def scaled(self, counts: Counts) -> Counts:
        return np.round(counts / self.share).astype(np.int64)

    def risk(self) -> Risk:
        sample = self.reduced(ROUGH_ROWS / len(self.rows))
        return Risk.by_reach(self.problem, sample.scaled(reach_in(self.problem, sample.rows)))

    def outcome(self, deleted: Mask) -> Outcome:
        return Outcome.of(
            self.problem, self.scaled(touches_of(self.problem, self.rows.items, deleted))
        )

    def outcome_by(self, greedy: Greedy) -> Outcome:
        sample, problem = self.reduced(ROUGH_ROWS / len(self.rows)), self.problem
        support = supports(problem.sensitive, sample.rows.items)
        excess = np.round(support * problem.excess / np.maximum(problem.support, 1))
        within = replace(problem, support=support, target=support - excess.astype(np.int64))
        return sample.outcome(replace(greedy, problem=within).select_among(sample.rows))


def drawn(share: float, salt: int, rows: Rows) -> Rows:
    return rows.take(np.flatnonzero(uniform(rows.identity, salt + 1) < share))


def calibrate(sample: Sample, risk: Risk, cells: int, effort: float) -> tuple[Tariff, Outcome]:
    """Also returns what the tariff would lose, by the sample. `cells` is the size of all rows."""
    problem, stakes = risk.problem, max(int(risk.stakes.sum()), 1)
    budget = effort * max(STAKES_PER_CELL * cells, CHEAP_STAKES)
    chance = min(max(budget / stakes, FEWEST_WATCHED / max(len(risk.nodes), 1)), 1)
    is_watched = uniform(risk.nodes, sample.salt) < chance
    watched = risk.nodes[is_watched]
    sample = sample.reduced(SAMPLED_STAKES * effort**0.5 / (stakes * chance * sample.share))
    market = Market.of(problem, sample.rows, watched, sample.salt)
    prices = _learnt(sample, market, risk.slack[is_watched], 1 / chance)
    at_once = STAKES_AT_ONCE * len(sample.rows) // max(len(market.stakes.stakes), 1) + 1
    plan = market.choices.plan(market.decide(prices)[0])
    return Tariff(problem, watched, prices, sample.salt, at_once), sample.outcome(plan)


def _learnt(sample: Sample, market: Market, slack: Counts, worth: float) -> Prices:
    """Prices follow the slope of a smooth penalty, and bounties the claims still to be covered.

    A watched pattern is `worth` so many misses, as it stands for unwatched ones.
    """
    problem, claims, stakes = sample.problem, market.choices.claims, market.stakes
    held = np.bincount(claims.secret, minlength=len(problem.target))
    wanted, deletion = held * _shares_to_break(problem), 1 / problem.patterns.min_count
    scale = slack + SLACK_PADDING / deletion
    touch = 0.1 * worth / scale
    usual = touch[stakes.itemset[stakes.stakes]].sum() / max(len(claims.item), 1)
    bounty = np.full(len(held), usual + deletion)
    mean_value = float(claims.value.mean()) if claims.value.any() else np.inf

    item_price, allowance = np.zeros(len(problem.deletable)), _scale_budget(sample)

    def get_usual_bounty() -> float:
        return float(np.median(bounty[held > 0])) if held.any() else 0.0

    def prices() -> Prices:
        value, is_due = VALUE_SHARE * get_usual_bounty() / mean_value, problem.target == 0
        return Prices(touch.astype(np.float32), bounty, is_due, deletion, value, item_price)

    for number in range(ROUNDS):
        progress = number / (ROUNDS - 1)
        chosen, bids = market.decide(prices())
        change = between(BOUNTY_STEPS, progress) * _bid_that_buys(wanted, claims.secret, bids)
        bounty = np.maximum(bounty * np.exp(change), 1e-3 * deletion)
        if allowance is not None:
            overrun = np.clip(market.count_budgeted(chosen, len(allowance)) / allowance - 1, -1, 1)
            rise = ITEM_PRICE_STEP * (get_usual_bounty() + item_price) * (1 - 0.7 * progress) / 2
            item_price = np.maximum(item_price + rise * overrun, 0)
        if number in PRICED_ROUNDS:
            width, step = between(WIDTHS, progress) * scale, PRICE_STEP * min(2 - 2 * progress, 1)
            over = sample.scaled(market.touches(chosen, len(slack))) - slack
            touch += step * (worth * width / (width + np.abs(over)) ** 2 - touch)
    return prices()


def _scale_budget(sample: Sample) -> Floats | None:
    """By code: the deletions in the sample at which all rows very likely stay within budget."""
    if sample.problem.budget is None:
        return None
    scaled = np.maximum(sample.problem.budget, 0) * sample.share
    lower_bound = (1 - BUDGET_MARGIN) * scaled - BUDGET_ERRORS * np.sqrt(scaled)
    return np.maximum(np.maximum(lower_bound, scaled / 2), 0.5)


def _shares_to_break(problem: Problem) -> Floats:
    support = np.maximum(problem.support, 1)
    share, surplus = problem.excess / support, 1 - problem.most_support / support
    share = np.where(surplus > 0, np.maximum(share, surplus + MARGIN), share)
    # A due secret's bounty only weighs it against the others of its row: its usual cost will do.
    return np.where(problem.target == 0, 0.5, np.minimum(share, 1))


def _bid_that_buys(wanted: NDArray[Any], secret: Codes, each: Floats) -> Floats:
    """By secret: the logarithm of the factor on its bounty at which so many claims are covered."""
    classes = np.clip(np.log(each.astype(np.float32)) / BID_STEP + BIDS // 2, 0, BIDS - 1)
    bids = np.bincount(
        secret * BIDS + classes.astype(np.int32), minlength=len(wanted) * BIDS
    ).reshape(-1, BIDS)
    below, secrets = bids.cumsum(1), np.arange(len(bids))
    place = np.minimum((below < wanted[:, None]).sum(1), BIDS - 1)
    inside = (below[secrets, place] - wanted) / np.maximum(bids[secrets, place], 1)
    return np.asarray((place + 1 - inside - BIDS // 2) * BID_STEP * (below[:, -1] > 0))
