"""Draw the support that a blended pattern keeps: infrequent, and no more than chance explains."""

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Floats
from hcrs_spark.algorithms.exposure.expectation import Expected
from hcrs_spark.algorithms.significance import (
    compute_max_insignificant_support,
    compute_poisson_quantile,
)

# A frequent pattern ends between these fractions of the min count, unless it must go lower.
MIN_COUNT_FRACTIONS = (0.75, 1.0)
# A significant pattern ends at one of these quantiles of its expected support's distribution.
POISSON_QUANTILES = (0.15, 0.85)
# The target and the expected support after the cut depend on each other.
FIXED_POINT_ITERATIONS = 3


def sample_targets(
    support: Counts, expected: Expected, victim_shares: Floats, draws: Floats, min_count: int
) -> Counts:
    """For patterns of one length. `draws` are uniform in [0, 1), one for each."""
    fraction, quantile = (
        low + draws * (high - low) for low, high in (MIN_COUNT_FRACTIONS, POISSON_QUANTILES)
    )
    infrequent = np.where(support < min_count, support, (fraction * min_count).astype(np.int64))
    is_significant = support > compute_max_insignificant_support(expected.predictions.max(1))
    target = infrequent
    for _ in range(FIXED_POINT_ITERATIONS):
        mean = expected.predict_after_cut(support - target, victim_shares).predictions.max(1)
        is_significant |= target > compute_max_insignificant_support(mean)
        by_chance = np.minimum(compute_poisson_quantile(quantile, mean), infrequent)
        target = np.where(is_significant, by_chance, infrequent)
    return target


def compute_loosest_targets(
    support: Counts, expected: Expected, victim_shares: Floats, min_count: int
) -> Counts:
    """The highest supports at which the patterns are infrequent and insignificant."""
    target = np.minimum(support, min_count - 1)
    for _ in range(FIXED_POINT_ITERATIONS):
        mean = expected.predict_after_cut(support - target, victim_shares).predictions.max(1)
        target = np.minimum(target, compute_max_insignificant_support(mean))
    return target
