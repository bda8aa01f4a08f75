"""The significance test of a secret: is its support far above its expected support?

The expected support of X is the maximum, over two of its terms a and b, of
`support(X - a) * support(X - b) / support(X - a - b)`: its support if a and b were independent
given the rest. A term is an item or a group. For a sequence, `X - a` is a subsequence.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import pdtr, pdtrik

from hcrs_spark.algorithms.arrays import Counts, Floats, Mask, Ragged
from hcrs_spark.algorithms.exposure.expectation import Expected, by_length

MIN_SIGNIFICANT_SUPPORT, MIN_LIFT, MAX_P_VALUE = 3, 1.5, 0.01
# Of a longer secret, only pairs of its first terms are dropped. A maximum over fewer pairs is
# lower, so the test is stricter.
MAX_DROPPED_TERMS = 24
EMPTY_PATTERN = -1  # as an index into supports that have the transaction count appended


def compute_poisson_quantile(probability: Floats | float, mean: Floats) -> Counts:
    """As `scipy.stats.poisson.ppf`, whose module takes half a second to import."""
    mean = np.maximum(mean, 1e-9)
    upper = np.ceil(np.nan_to_num(pdtrik(probability, mean)))
    lower = np.maximum(upper - 1, 0)
    return np.where(pdtr(lower, mean) >= probability, lower, upper).astype(np.int64)


def compute_max_insignificant_support(expected: Floats) -> Counts:
    by_lift = np.ceil(MIN_LIFT * expected).astype(np.int64) - 1
    by_p_value = compute_poisson_quantile(1 - MAX_P_VALUE, expected)
    return np.maximum(np.maximum(by_lift, by_p_value), MIN_SIGNIFICANT_SUPPORT - 1)


@dataclass(frozen=True)
class Significance:
    """The test's result in one set of transactions. The arrays are by secret."""

    support: Counts
    expected: Floats  # a single term is its own expectation, and so is never significant

    @property
    def max_support(self) -> Counts:
        return compute_max_insignificant_support(self.expected)

    @property
    def is_significant(self) -> Mask:
        return self.support > self.max_support


class _Operands(NamedTuple):
    """Of the secrets of one length, two or more: indices into `SignificanceTest.patterns`."""

    secrets: Counts
    less_one: Counts  # shape (secrets, terms)
    less_two: Counts  # shape (secrets, pairs of terms)


@dataclass(frozen=True)
class SignificanceTest:
    """The patterns to count, and how their supports combine into expected supports."""

    patterns: Ragged  # the secrets, then their other sub-patterns of one or two terms less
    secret_count: int
    operands: list[_Operands]

    @staticmethod
    def build(secrets: Ragged) -> SignificanceTest:
        is_sequence = ~secrets.in_any_order & (secrets.lengths > 1) & (secrets.order is not None)
        keys = [(bool(is_sequence[n]), *secrets[n].tolist()) for n in range(len(secrets))]
        index_by_key = {key: index for index, key in enumerate(keys)}

        def get_index(secret: int, dropped: tuple[int, ...]) -> int:
            has_order, *terms = keys[secret]
            terms = [term for position, term in enumerate(terms) if position not in dropped]
            key = (has_order and len(terms) > 1, *terms)
            if terms and key not in index_by_key:
                index_by_key[key] = len(keys)
                keys.append(key)
            return index_by_key[key] if terms else EMPTY_PATTERN

        def get_indices(group: Counts, term_count: int, drop_count: int) -> Counts:
            ways = list(combinations(range(min(term_count, MAX_DROPPED_TERMS)), drop_count))
            return np.array([[get_index(secret, way) for way in ways] for secret in group])

        operands = [
            _Operands(group, *(get_indices(group, terms.shape[1], count) for count in (1, 2)))
            for group, terms in by_length(secrets)
            if terms.shape[1] > 1
        ]
        patterns = Ragged.of(key[1:] for key in keys)
        if secrets.order is not None:
            has_steps = np.array([key[0] for key in keys])
            patterns = patterns.in_order(patterns.places * has_steps[patterns.owners])
        return SignificanceTest(patterns, len(secrets), operands)

    def iterate_expected(
        self, supports: Counts, transaction_count: int
    ) -> Iterator[tuple[Counts, Expected]]:
        """The secrets of each length, with their sub-patterns' `supports`."""
        padded = np.append(supports, transaction_count).astype(np.float64)
        for group, less_one, less_two in self.operands:
            yield group, Expected(padded[less_one], padded[less_two], np.zeros(len(group)))

    def evaluate(self, supports: Counts, transaction_count: int) -> Significance:
        """`supports` is by entry of `patterns`."""
        support = supports[: self.secret_count]
        expected = support.astype(np.float64)
        for group, parts in self.iterate_expected(supports, transaction_count):
            expected[group] = parts.predictions.max(1)
        return Significance(support, expected)
