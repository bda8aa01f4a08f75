"""What a plan costs in rules. Each has a smooth penalty on how far it is from being minable."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Codes, Counts, Floats, Ragged
from hcrs_spark.algorithms.jit import inner_kernel

# Columns of `RulePrices.state`. The first two are the shortfalls when no itemset is over its slack.
BY_SUPPORT, BY_CONFIDENCE, CONFIDENCE, SIDE, WIDTH, WEIGHT, PENALTY, ON_WHOLE, ON_LEFT = range(9)
ROUNDING = 1e-6


class RulePrices(NamedTuple):
    """SIDE is 1 for a rule that should stay minable, and -1 for one that should not become so."""

    start: Counts  # by watched itemset, into `rules`
    rules: Codes
    ends: Codes  # by rule: its whole itemset and its left side
    state: Floats

    @staticmethod
    def of(watched: int, ends: Codes, fixed: Floats) -> RulePrices:
        """`fixed` has the columns up to SIDE."""
        pairs = Ragged(2 * np.arange(len(ends) + 1), ends.ravel())
        is_distinct = np.column_stack([np.ones(len(ends), np.bool_), ends[:, 0] != ends[:, 1]])
        by_itemset = pairs.keep(is_distinct.ravel()).transpose(watched)
        state = np.pad(fixed, ((0, 0), (0, ON_LEFT - SIDE)), constant_values=1)
        return RulePrices(by_itemset.offsets, by_itemset.values, ends, state)

    @staticmethod
    def none() -> RulePrices:
        return RulePrices.of(0, np.empty((0, 2), np.int32), np.empty((0, SIDE + 1)))

    def harm(self, over: NDArray[Any]) -> Floats:
        """By rule: above 0 if it is lost or a ghost, and by about how many rows."""
        whole, left = over[self.ends].astype(np.float64).T
        state = self.state
        short = state[:, BY_CONFIDENCE] + whole - state[:, CONFIDENCE] * left - ROUNDING
        short = np.maximum(state[:, BY_SUPPORT] + whole, short + 0.25 * np.sign(short))
        return np.asarray(short * state[:, SIDE])


@inner_kernel
def _step(harm: float, width: float, inside: float) -> float:
    """From 0 to 1, narrower on the harmless side."""
    middle = inside / (1 + inside)
    if harm <= 0:
        return middle * width * inside / (width * inside - harm)
    return 1 - (1 - middle) * width / (width + harm)


@inner_kernel
def update(
    prices: RulePrices, over: NDArray[Any], price: NDArray[Any], rule: Any, inside: float
) -> float:
    """Bring a rule's penalty, and its part of its itemsets' prices, up to date; return the rise."""
    own, whole, left = prices.state[rule], prices.ends[rule, 0], prices.ends[rule, 1]
    by_support = own[BY_SUPPORT] + over[whole]
    short = own[BY_CONFIDENCE] + over[whole] - own[CONFIDENCE] * over[left] - ROUNDING
    short += 0.25 if short > 0 else -0.25
    harm, width = max(by_support, short) * own[SIDE], own[WIDTH]
    penalty = own[WEIGHT] * _step(harm, width, inside)
    slope = _step(harm + 1, width, inside) - _step(harm - 1, width, inside)
    on_whole = own[WEIGHT] * own[SIDE] * slope / 2
    on_left = -own[CONFIDENCE] * on_whole if short > by_support else 0.0
    price[whole] += on_whole - own[ON_WHOLE]
    price[left] += on_left - own[ON_LEFT]
    rise = penalty - own[PENALTY]
    own[PENALTY], own[ON_WHOLE], own[ON_LEFT] = penalty, on_whole, on_left
    return float(rise)
