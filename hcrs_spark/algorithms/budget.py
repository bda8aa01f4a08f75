"""Loss budgets: how many occurrences of each frequent item a release may delete.

An item's proportional loss is what it would lose if each of its secrets were removed outright, and
the terms of a secret shared the deletions in proportion to their supports. That split is a
fractional plan, so a budget that covers it can be met.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Floats, Mask, Ragged
from hcrs_spark.algorithms.corpus import Corpus, Rows
from hcrs_spark.algorithms.problem import UNLIMITED, Problem
from hcrs_spark.algorithms.search.choices import find_choices, list_deleted_items

DEFAULT_MAX_ITEM_LOSS, PROPORTIONAL_LOSS_FACTOR = Fraction(1, 5), 1.1
# Shares are summed as integers of this unit, so that partitioning cannot change the result.
FIXED_POINT = 1 << 20
TOLERANCE = 1e-6


def compute_victim_shares(patterns: Ragged, problem: Problem) -> Floats:
    """By cell of `patterns`: the share of the pattern's deletions that falls on that term."""
    weights = (problem.item_support * problem.deletable)[patterns.values].astype(np.float64)
    totals = np.bincount(patterns.owners, weights, len(patterns))
    return np.asarray(weights / np.maximum(totals, 1)[patterns.owners])


@dataclass(frozen=True)
class ProportionalLoss:
    """A sparse matrix of secrets by items: the occurrences lost if the secret went outright."""

    secret: Counts  # by entry
    item: Counts
    occurrences: Floats
    breakable: Counts  # by secret: the transactions in which it can be broken
    max_cut_size: Counts  # by code: the most occurrences that breaking one secret in one row takes

    @staticmethod
    def compute(problem: Problem, corpus: Corpus) -> ProportionalLoss:
        """Plain itemsets need no pass over `corpus`."""
        secrets, code_count = problem.sensitive, len(problem.deletable)
        if not problem.is_plain:
            tallies = corpus.collect(partial(_tally_shares, problem))
            keys, losses, breakable, cut_sizes = zip(*tallies)
            distinct, inverse = np.unique(np.concatenate(keys), return_inverse=True)
            totals = np.zeros(len(distinct), np.int64)
            np.add.at(totals, inverse, np.concatenate(losses))
            return ProportionalLoss(
                distinct >> 32,
                distinct & 0xFFFFFFFF,
                totals / FIXED_POINT,
                np.sum(breakable, 0),
                np.max(cut_sizes, 0),
            )
        shares = compute_victim_shares(secrets, problem)
        return ProportionalLoss(
            secrets.owners.astype(np.int64),
            secrets.values.astype(np.int64),
            shares * problem.support[secrets.owners],
            problem.support * (np.bincount(secrets.owners, shares) > 0),
            np.ones(code_count, np.int64),
        )

    def sum_by_item(self, cuts: Counts | None = None) -> Floats:
        """By code, if each secret is broken in `cuts` transactions; by default in all."""
        fractions = np.minimum(
            (self.breakable if cuts is None else cuts) / np.maximum(self.breakable, 1), 1
        )
        losses = self.occurrences * fractions[self.secret]
        return np.bincount(self.item, losses, len(self.max_cut_size)).astype(np.float64)

    def compute_required(self, cuts: Counts | None = None) -> Counts:
        """`sum_by_item`, rounded up so that a plan of whole deletions fits."""
        rounded = np.ceil(self.sum_by_item(cuts) - TOLERANCE).astype(np.int64)
        return np.where(rounded > 0, rounded + self.max_cut_size - 1, 0)


def _tally_shares(problem: Problem, rows: Rows) -> tuple[Counts, Counts, Counts, Counts]:
    """The keys `secret << 32 | item` and their fixed-point losses; then as `ProportionalLoss`."""
    held = problem.breakable_in(rows)
    affected = np.flatnonzero(held.lengths)
    rows, held = rows.take(affected), held.take(affected)
    choices = find_choices(replace(problem, budget=None, transitions=None), rows, held=held)
    claims, deleted = choices.claims, list_deleted_items(problem, rows, choices.cells)
    by_claim = Ragged(claims.choice_start, claims.choices)
    weights = problem.item_support[claims.item[by_claim.values]].astype(np.float64)
    shares = weights / np.bincount(by_claim.owners, weights)[by_claim.owners]
    lost = deleted.take(by_claim.values)
    keys = claims.secret[by_claim.owners][lost.owners].astype(np.int64) << 32 | lost.values
    distinct, inverse = np.unique(keys, return_inverse=True)
    totals = np.bincount(inverse, np.floor(shares * FIXED_POINT)[lost.owners], len(distinct))
    cut_items, cut_sizes = np.unique(deleted.pairs, return_counts=True)
    max_cut_size = np.ones(len(problem.deletable), np.int64)
    np.maximum.at(max_cut_size, cut_items & 0xFFFFFFFF, cut_sizes)
    breakable = np.bincount(held.values, minlength=len(problem.target))
    return distinct, totals.astype(np.int64), breakable, max_cut_size


@dataclass(frozen=True)
class LossBudget:
    """The arrays are by code. In sequences, occurrences are events."""

    occurrences: Counts  # in the source
    max_deletions: Counts  # UNLIMITED for groups and infrequent items
    is_stated: bool  # `max_item_loss` is a hard limit; the default yields to what the secrets need
    proportional: ProportionalLoss  # of the source

    @staticmethod
    def build(
        problem: Problem, corpus: Corpus, occurrences: Counts, max_item_loss: Fraction | None
    ) -> LossBudget:
        loss = ProportionalLoss.compute(problem, corpus)
        share = DEFAULT_MAX_ITEM_LOSS if max_item_loss is None else max_item_loss
        # In sequences, a share of the transactions bounds the loss of both those and the events.
        totals = problem.item_support if max_item_loss is None else occurrences
        limits = np.array([math.floor(share * n) for n in totals.tolist()], np.int64)
        if max_item_loss is None:
            scaled = (PROPORTIONAL_LOSS_FACTOR * loss.sum_by_item()).astype(np.int64)
            limits = np.maximum(limits, np.maximum(scaled, loss.compute_required()))
        is_limited = problem.item_support >= problem.patterns.min_count
        is_limited[: len(problem.groups)] = False
        limits = np.where(is_limited, limits, UNLIMITED)
        return LossBudget(occurrences, limits, max_item_loss is not None, loss)

    def extend(self, required: Counts) -> LossBudget:
        """Raise the default budget to `required`, for frozen rows and for `input.also_by`."""
        if self.is_stated:
            return self
        return replace(self, max_deletions=np.maximum(self.max_deletions, required))

    @property
    def is_limited(self) -> Mask:
        return self.max_deletions < UNLIMITED

    def find_blocked_secrets(self, is_over: Mask) -> Mask:
        """By secret: does breaking it delete an item that `is_over` its budget?"""
        loss = self.proportional
        blocked = loss.secret[is_over[loss.item] & (loss.occurrences > 0)]
        return np.bincount(blocked, minlength=len(loss.breakable)) > 0


def count_deletions(problem: Problem, rows: Rows, deleted: Mask) -> Counts:
    """By code: the occurrences that a plan deletes in `rows`."""
    cells = problem.groups.with_members(rows.items, deleted)
    weights: Codes | None = None if rows.multiplicity is None else rows.multiplicity[cells]
    return np.bincount(rows.items.values[cells], weights, len(problem.deletable)).astype(np.int64)
