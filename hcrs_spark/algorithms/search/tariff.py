"""A plan that each row works out alone, from prices on patterns and bounties on secrets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Codes, Counts, Floats, Hashes, Mask, Ragged
from hcrs_spark.algorithms.corpus import Corpus, Rows
from hcrs_spark.algorithms.hashing import mix, scramble
from hcrs_spark.algorithms.jit import inner_kernel, kernel
from hcrs_spark.algorithms.mining import counted_in
from hcrs_spark.algorithms.problem import Plan, Problem
from hcrs_spark.algorithms.search.choices import Choices, Claims, Stakes, find_choices

# A cost is taken up to this much higher or lower by chance, so that rows that are alike do not all
# turn at the same price.
JITTER = 0.2
RANKS, RANK_STEP, NO_SALE = 4096, 0.004, 1e-12  # classes of bids, by their logarithm


class Prices(NamedTuple):
    touch: NDArray[np.float32]  # by watched pattern
    bounty: Floats  # by secret: what breaking it in one row is worth
    is_due: Mask  # by secret: it must be broken in every row, whatever that costs
    deletion: float
    value: float
    item: Floats  # by code: the Lagrange multiplier of its loss budget, for each deleted occurrence


@dataclass(frozen=True)
class Market:
    """The choices of some rows, ready to be decided under any prices."""

    choices: Choices
    stakes: Stakes
    luck: NDArray[np.float32]  # by choice: a factor on its cost

    @staticmethod
    def of(
        problem: Problem, rows: Rows, watched: Counts, salt: int, held: Ragged | None = None
    ) -> Market:
        choices = find_choices(problem, rows, None, salt, held)
        luck = _luck(scramble(rows.identity, salt), choices.claims.row_start)
        return Market(choices, choices.stakes(watched), luck)

    def decide(self, prices: Prices) -> tuple[Mask, Floats]:
        """The chosen ones; and each claim's bid: the share of the bounties that would cover it."""
        return _decide(self.choices.claims, self.stakes, self.luck, prices)

    def count_budgeted(self, chosen: Mask, code_count: int) -> Counts:
        """By code: the chosen deletions of the items that have a loss budget."""
        claims = self.choices.claims
        items = Ragged(claims.budgeted_start, claims.budgeted_items).take(np.flatnonzero(chosen))
        return np.bincount(items.values, minlength=code_count)

    def touches(self, chosen: Mask, watched: int) -> Counts:
        stakes = Ragged(self.stakes.start, self.stakes.stakes).take(np.flatnonzero(chosen))
        is_hit = np.zeros(len(self.stakes.itemset), np.bool_)
        is_hit[stakes.values] = True
        return np.bincount(self.stakes.itemset[is_hit], minlength=watched)


@dataclass(frozen=True)
class Tariff:
    problem: Problem
    watched: Counts
    prices: Prices
    salt: int
    rows_at_once: int  # of those with a claim

    def __call__(self, rows: Rows) -> Mask:
        return self._follow(self.prices, rows, self.problem.claims_in(rows))

    def _markets(self, rows: Rows, held: Ragged) -> Iterator[Market]:
        claimed = np.flatnonzero(held.lengths)
        for start in range(0, len(claimed), self.rows_at_once):
            some = claimed[start : start + self.rows_at_once]
            yield Market.of(self.problem, rows.take(some), self.watched, self.salt, held.take(some))

    def _follow(self, prices: Prices, rows: Rows, held: Ragged) -> Mask:
        plans = [m.choices.plan(m.decide(prices)[0]) for m in self._markets(rows, held)]
        deleted = np.repeat(held.lengths > 0, rows.items.lengths)
        deleted[deleted] = np.concatenate([np.empty(0, np.bool_), *plans])
        return deleted

    def top_up(self, left: Corpus) -> Plan | None:
        """Bounties meet a target only about. For the rows as the tariff has left them, this plan
        breaks each secret in as many more as its limit asks, the cheapest first."""
        problem, limit = self.problem, self.problem.most_support
        bound = np.flatnonzero((problem.support > limit) & (problem.target > 0))
        surplus = counted_in(left, problem.sensitive.take(bound)) - limit[bound]
        if not len(above := bound[surplus > 0]):
            return None

        def tally(rows: Rows) -> Counts:
            held, ranks = self._ranked(above, rows)
            return np.bincount(held.values * np.int64(RANKS) + ranks, minlength=len(above) * RANKS)

        cheaper = np.pad(left.sum(tally).reshape(-1, RANKS).cumsum(1), ((0, 0), (1, 0)))[:, :-1]
        return partial(self._below, above, (cheaper < surplus[surplus > 0, None]).sum(1))

    def _ranked(self, secrets: Counts, rows: Rows) -> tuple[Ragged, Counts]:
        """The claims, as places in `secrets`; and the rank of each by its bid."""
        only = replace(self.problem, sensitive=self.problem.sensitive.take(secrets))
        held = only.breakable_in(rows)
        claims = Ragged(held.offsets, secrets[held.values].astype(np.int32))
        # With bounties that buy nothing, each claim gets the bid of its cheapest choice.
        prices = self.prices._replace(
            bounty=self.prices.bounty * NO_SALE, is_due=self.prices.is_due & False
        )
        bids = np.concatenate([[], *(m.decide(prices)[1] for m in self._markets(rows, claims))])
        ranks = np.log(bids * NO_SALE) / RANK_STEP + RANKS / 4
        return held, np.clip(ranks, 0, RANKS - 1).astype(np.int64)

    def _below(self, secrets: Counts, limits: Counts, rows: Rows) -> Mask:
        held, ranks = self._ranked(secrets, rows)
        held = held.keep(ranks < limits[held.values])
        prices = self.prices._replace(is_due=self.prices.is_due | True)
        return self._follow(
            prices, rows, Ragged(held.offsets, secrets[held.values].astype(np.int32))
        )


@kernel
def _luck(seeds: Hashes, row_start: Counts) -> NDArray[np.float32]:
    luck = np.empty(row_start[-1], np.float32)
    for row, seed in enumerate(seeds):
        for place in range(row_start[row + 1] - row_start[row]):
            drawn = (mix(seed + np.uint64(place)) >> np.uint64(40)) / 2**23 - 1
            luck[row_start[row] + place] = 1 + JITTER * drawn
    return luck


@inner_kernel
def _choose(
    claims: Claims,
    stakes: Stakes,
    luck: NDArray[np.float32],
    prices: Prices,
    chosen: Mask,
    is_hit: Mask,
    cover: Codes,
    bid: Floats,
) -> None:
    """In each row, take the choice that costs least for its bounties, for as long as one pays."""
    starts, own = claims.claim_start, claims.claims
    for row in range(len(claims.row_start) - 1):
        first, last = np.uint64(claims.row_start[row]), np.uint64(claims.row_start[row + 1])
        taken, one = 0, np.uint64(1)
        while True:
            best: Any = first
            lowest = np.inf
            for choice in range(first, last):
                earned, is_due = 0.0, False
                for index in range(np.uint64(starts[choice]), np.uint64(starts[choice + one])):
                    claim = np.uint32(own[index])
                    secret, is_open = np.uint32(claims.secret[claim]), cover[claim] == 0
                    earned += prices.bounty[secret] * is_open
                    is_due |= prices.is_due[secret] & is_open
                if not earned:
                    continue
                cost = np.float32(
                    prices.deletion * claims.weight[choice] + prices.value * claims.value[choice]
                )
                for index in range(
                    np.uint64(stakes.start[choice]), np.uint64(stakes.start[choice + one])
                ):
                    stake = np.uint32(stakes.stakes[index])
                    cost += prices.touch[np.uint32(stakes.itemset[stake])] * np.float32(
                        not is_hit[stake]
                    )
                for index in range(
                    claims.budgeted_start[choice], claims.budgeted_start[choice + one]
                ):
                    cost += np.float32(prices.item[np.uint32(claims.budgeted_items[index])])
                ratio = cost * luck[choice] / earned
                for index in range(np.uint64(starts[choice]), np.uint64(starts[choice + one])):
                    claim = np.uint32(own[index])
                    bid[claim] = bid[claim] if cover[claim] else min(bid[claim], ratio)
                if ratio < lowest and (ratio < 1 or is_due):
                    best, lowest = choice, ratio
            if lowest == np.inf:
                break
            chosen[best], taken = True, taken + 1
            for claim in own[starts[best] : starts[best + one]]:
                cover[claim] += 1
            for stake in stakes.stakes[stakes.start[best] : stakes.start[best + one]]:
                is_hit[np.uint32(stake)] = True
        for choice in range(first, last if taken > 1 else first):
            is_spare = chosen[choice]
            for claim in own[starts[choice] : starts[choice + one]]:
                is_spare &= cover[claim] > 1
            for claim in own[starts[choice] : starts[choice + one]]:
                cover[claim] -= is_spare
            chosen[choice] &= not is_spare


@kernel
def _decide(
    claims: Claims, stakes: Stakes, luck: NDArray[np.float32], prices: Prices
) -> tuple[Mask, Floats]:
    chosen, is_hit = np.zeros(len(luck), np.bool_), np.zeros(len(stakes.itemset), np.bool_)
    cover, bid = np.zeros(len(claims.secret), np.int32), np.full(len(claims.secret), np.inf)
    _choose(claims, stakes, luck, prices, chosen, is_hit, cover, bid)
    return chosen, bid
