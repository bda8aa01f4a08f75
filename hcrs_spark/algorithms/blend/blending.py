"""Turn a problem with blended secrets into one with plain targets and decoys."""

from dataclasses import replace

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Mask, Ragged
from hcrs_spark.algorithms.blend.decoys import Decoys
from hcrs_spark.algorithms.blend.draws import Draws, Purpose
from hcrs_spark.algorithms.blend.random_targets import compute_loosest_targets, sample_targets
from hcrs_spark.algorithms.budget import compute_victim_shares
from hcrs_spark.algorithms.problem import Problem
from hcrs_spark.algorithms.significance import SignificanceTest

# The search keeps a random part of each itemset's slack, up to this share of the min count, so
# that the itemsets it saves do not pile up at exactly the min count.
RESERVE = 0.05


def sample_secret_targets(
    problem: Problem,
    test: SignificanceTest,
    supports: Counts,
    transaction_count: int,
    min_count: int,
    draws: Draws,
) -> tuple[Counts, Counts]:
    """By secret, as if all were blended: the drawn target, and the loosest one that would do.

    `supports` is by entry of `test.patterns`, among `transaction_count` transactions.
    """
    secrets, support = problem.sensitive, supports[: test.secret_count]
    # A frequent single term goes altogether: an item that never occurs leaves nothing to see.
    drawn, loosest = np.where(support < min_count, support, 0), np.minimum(support, min_count - 1)
    uniform, shares = draws.of(secrets, Purpose.TARGET), compute_victim_shares(secrets, problem)
    for group, expected in test.iterate_expected(supports, transaction_count):
        own_shares = shares[secrets.offsets[group, None] + np.arange(expected.less_one.shape[1])]
        loosest[group] = compute_loosest_targets(support[group], expected, own_shares, min_count)
        drawn[group] = sample_targets(
            support[group], expected, own_shares, uniform[group], min_count
        )
    return np.minimum(drawn, loosest), loosest


def find_endangering_secrets(problem: Problem, cuts: Counts) -> Mask:
    """By secret: could these `cuts`, with the other secrets', lose a protected itemset?"""
    patterns, secrets, code_count = problem.patterns, problem.sensitive, len(problem.deletable)
    nodes = np.flatnonzero(problem.protected & problem.avoidable)
    protected = patterns.trie.itemsets(nodes)
    max_deletions = np.bincount(secrets.values, cuts[secrets.owners], code_count)
    max_losses = np.bincount(protected.owners, max_deletions[protected.values], len(nodes))
    endangered = protected.values[(max_losses > patterns.slack[nodes])[protected.owners]]
    return secrets.keep(np.isin(secrets.values, endangered)).lengths > 0


def add_decoys(problem: Problem, decoys: Decoys, draws: Draws) -> Problem:
    """The decoys follow the secrets, and each pattern gets its reserve."""
    patterns = problem.patterns
    max_reserve = np.clip(patterns.slack, 0, int(RESERVE * patterns.min_count)) * ~problem.protected
    itemsets = patterns.trie.itemsets(np.arange(patterns.trie.size))
    reserve = draws.of(itemsets, Purpose.RESERVE) * (max_reserve + 1)
    return replace(
        problem,
        sensitive=Ragged.concat([problem.sensitive, decoys.patterns]),
        support=np.append(problem.support, decoys.support),
        target=np.append(problem.target, decoys.target),
        limit=np.append(problem.most_support, decoys.support),
        decoys=len(decoys),
        reserve=reserve.astype(np.int64),
    )
