"""Move deletions from the items over their loss budget to others, and leave the rest of a plan."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from hcrs_spark.algorithms.arrays import Counts
from hcrs_spark.algorithms.budget import count_deletions
from hcrs_spark.algorithms.corpus import Corpus, Shard, Shards
from hcrs_spark.algorithms.problem import UNLIMITED, Plan, Problem
from hcrs_spark.algorithms.search.annealing import unpriced
from hcrs_spark.algorithms.search.executors import build_shard_chain, split_budget

MAX_ROUNDS = 8
SHARD_CELLS = 4_000_000


def rebalance_plan(
    problem: Problem,
    corpus: Corpus,
    plan: Plan,
    seed: int,
    cleanup: ExitStack,
    total_deletions: Counts | None = None,
) -> Shards:
    """Every secret stays broken in as many rows. An infeasible budget stays exceeded.

    `total_deletions` is by code, for a `corpus` that has only some of the plan's rows.
    """
    assert problem.budget is not None
    budget, shard_count = problem.budget, corpus.cells // SHARD_CELLS + 1
    dealt = cleanup.enter_context(corpus.deal(plan, shard_count))
    shards, deletions = dealt.step(partial(_tally_deletions, problem))
    if total_deletions is not None:
        budget = budget - (total_deletions - deletions) * (budget < UNLIMITED)
        problem = replace(problem, budget=budget)
    for number in range(MAX_ROUNDS):
        if (deletions <= budget).all():
            break
        previous = shards
        step = partial(_rebalance_shard, problem, deletions, shard_count, seed ^ number << 24)
        shards, deletions = previous.step(step)
        previous.discard()
    return shards


def _tally_deletions(problem: Problem, shard: Shard) -> tuple[Shard, Counts]:
    return shard, count_deletions(problem, shard.rows, shard.deleted)


def _rebalance_shard(
    problem: Problem, deletions: Counts, shard_count: int, seed: int, shard: Shard
) -> tuple[Shard, Counts]:
    problem = split_budget(problem, deletions, shard, shard_count, seed)
    no_surplus = unpriced(np.zeros_like(problem.excess))
    chain = build_shard_chain(
        problem, shard, np.empty(0, np.int64), no_surplus, seed ^ shard.number << 32
    )
    chain.enforce_budget()
    chain.restore_spares()
    return _tally_deletions(problem, replace(shard, deleted=chain.choices.plan(chain.current)))
