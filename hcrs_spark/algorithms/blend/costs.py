"""Estimate, in misses, what hiding a pattern costs."""

from dataclasses import replace

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Floats, Ragged, offsets_of, positions_by_value
from hcrs_spark.algorithms.corpus import Rows
from hcrs_spark.algorithms.counting import count
from hcrs_spark.algorithms.exposure.expectation import by_length, nodes_without
from hcrs_spark.algorithms.hashing import uniform
from hcrs_spark.algorithms.problem import Problem
from hcrs_spark.algorithms.search.choices import find_choices

MAX_SAMPLED_STAKES = 10_000_000
# The search avoids most of the losses that the slack alone predicts.
SEARCH_EFFICIENCY = 0.25
# A deletion harms the partner even where it loses no pattern. For a min count's worth of them:
DELETION_COST = 0.1


def count_avoidable_supersets(problem: Problem) -> Counts:
    """By node, itself included: its frequent supersets that contain no secret."""
    trie = problem.patterns.trie
    itemsets = trie.itemsets(np.arange(trie.size))
    if problem.patterns.is_ordered:
        return count(trie, itemsets.in_order().take(np.flatnonzero(problem.avoidable)))
    subset_by_cell = np.zeros(len(itemsets.values), np.int32)
    for nodes, items in by_length(itemsets):
        if length := items.shape[1]:
            cells = itemsets.offsets[nodes, None] + np.arange(length)
            subset_by_cell[cells] = nodes_without(trie, items, 1)
    # A zeta transform: passing the counts down for one item at a time counts each superset once.
    counts, nodes_by_cell = problem.avoidable.astype(np.int64), itemsets.owners
    for _, cells in positions_by_value(itemsets.values, len(problem.deletable)):
        counts[subset_by_cell[cells]] += counts[nodes_by_cell[cells]]
    return counts


def estimate_side_effects(
    problem: Problem, sample: Rows, share: float, patterns: Ragged, support: Counts, target: Counts
) -> Floats:
    """For each of `patterns` alone: the other patterns lost by cutting it to `target`.

    Each cut takes the cheapest rows and victims of `sample`, which is a `share` of all rows.
    """
    mined, cuts = problem.patterns, support - target
    savable = replace(problem, sensitive=patterns, support=support, target=target, budget=None)
    stake_count = share * (mined.support * mined.trie.depths())[problem.avoidable].sum()
    tracked_share = min(1, MAX_SAMPLED_STAKES / max(stake_count, 1))
    tracked = np.flatnonzero(
        problem.avoidable & (uniform(np.arange(mined.trie.size)) < tracked_share)
    )
    choices = find_choices(replace(savable, transitions=None), savable.affected(sample))
    claims, stakes = choices.claims, choices.stakes(tracked)
    touch_cost = (
        SEARCH_EFFICIENCY / tracked_share / (mined.slack[tracked] + 1 + 0.1 * mined.min_count)
    )
    running = np.append(0, touch_cost[stakes.itemset][stakes.stakes].cumsum())
    choice_cost = np.diff(running[stakes.start])
    claim_cost = np.full(len(claims.secret), np.inf)
    by_claim = Ragged(claims.choice_start, claims.choices)
    np.minimum.at(claim_cost, by_claim.owners, choice_cost[by_claim.values])
    order = np.lexsort((claim_cost, claims.secret))
    pattern, claim_cost = claims.secret[order], claim_cost[order]
    claim_counts = np.bincount(pattern, minlength=len(patterns))
    rank = np.arange(len(order)) - offsets_of(claim_counts)[pattern]
    is_cut = (rank * support[pattern] < claim_counts[pattern] * cuts[pattern]) & (
        claim_cost < np.inf
    )
    total, cut_count = (
        np.bincount(pattern[is_cut], w, len(patterns)) for w in (claim_cost[is_cut], None)
    )
    mean_cost = np.where(
        cut_count > 0, total / np.maximum(cut_count, 1), total.sum() / max(int(is_cut.sum()), 1)
    )
    return np.asarray(cuts * (mean_cost + DELETION_COST / mined.min_count))
