"""A pattern's signature: where a recipient's features put it. Look-alikes are about 1 apart."""

from dataclasses import replace

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Floats, Ragged
from hcrs_spark.algorithms.counting import supports
from hcrs_spark.algorithms.exposure.expectation import (
    NO_CONTEXT,
    Expected,
    PairForecast,
    as_ragged,
)
from hcrs_spark.algorithms.exposure.suspects import FAINTEST
from hcrs_spark.algorithms.sets import as_sets

# The difference in the logarithm of each feature that counts as a distance of 1.
SUPPORT_SCALE, USUAL_SCALE, MOST_SCALE, RAREST_SCALE, COMMONEST_SCALE = 0.2, 0.3, 0.25, 0.5, 0.7


def compute_signatures(support: Counts, expected: Expected, min_count: int) -> Floats:
    """Shape (patterns, 5), for infrequent patterns of one length."""

    def scale(values: Counts | Floats) -> Floats:
        return np.log(np.maximum(values, 0) + FAINTEST * min_count)

    return np.column_stack(
        [
            scale(support) / SUPPORT_SCALE,
            (scale(expected.usual) - scale(support)) / USUAL_SCALE,
            (scale(expected.most) - scale(support)) / MOST_SCALE,
            scale(expected.less_one.min(1)) / RAREST_SCALE,
            scale(expected.less_one.max(1)) / COMMONEST_SCALE,
        ]
    )


def predict_context(
    expected: Expected,
    pairs: Codes,
    cut_fractions: Floats,
    victim_shares: Floats,
    forecast: PairForecast,
    sample: Ragged,
) -> Expected:
    """Lower the context of each of `pairs` by the ties to its third item that the cut deletes."""
    third_items = forecast.get_third_items(pairs)
    has_context = (third_items != NO_CONTEXT) & (pairs[:, 0] != pairs[:, 1])
    has_context &= (pairs != third_items[:, None]).all(1)
    context = np.where(third_items == NO_CONTEXT, 0, expected.context)
    if has_context.any():
        triples, sets = np.column_stack([pairs, third_items])[has_context], as_sets(sample)
        together, *ties = (
            supports(as_ragged(np.sort(triples[:, columns], 1)), sets)
            for columns in ([0, 1, 2], [0, 2], [1, 2])
        )
        lost = (together * cut_fractions[has_context])[:, None] * victim_shares[has_context]
        context[has_context] *= (1 - lost / np.maximum(np.column_stack(ties), 1)).prod(1)
    return replace(expected, context=context)
