"""Hide the secrets in the groups of `input.also_by` too."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Mask
from hcrs_spark.algorithms.blend.blending import sample_secret_targets
from hcrs_spark.algorithms.budget import LossBudget, ProportionalLoss, count_deletions
from hcrs_spark.algorithms.corpus import Rows
from hcrs_spark.algorithms.counting import supports
from hcrs_spark.algorithms.cutting import cut
from hcrs_spark.algorithms.problem import Problem
from hcrs_spark.algorithms.significance import SignificanceTest
from hcrs_spark.algorithms.solving import Solver, combine_within_budget
from hcrs_spark.config.model import Config
from hcrs_spark.steps.corpus import StoredCorpus
from hcrs_spark.steps.hiding import count_marked_deletions, subtract_marked
from hcrs_spark.steps.marks import Marked
from hcrs_spark.steps.regrouping import Groups, regrouped
from hcrs_spark.steps.source import Mined
from hcrs_spark.steps.targets import Targets, search_settings
from hcrs_spark.steps.vanishing import emptying_items


class _GroupCounts(NamedTuple):
    sizes: Counts  # the groups that are sure to stay, all that are left now, and the cells
    in_source: Counts  # by secret
    in_new: Counts  # by secret, in the groups with nothing frozen
    standing: Counts  # by entry of `SignificanceTest.patterns`, after the forced deletions
    forced: Counts  # by code: what the groups with published items must lose


def hide_in_groups(
    marked: Marked,
    columns: Sequence[str],
    budget: LossBudget | None,
    mined: Mined,
    targets: Targets,
    config: Config,
) -> tuple[Marked, LossBudget | None]:
    """Returns `marked` itself if it needs no change, and the budget with room for the groups."""
    for column in columns:
        marked, budget = _hide(marked.stored(), column, budget, mined, targets, config)
    return marked, budget


def _hide(
    marked: Marked,
    column: str,
    budget: LossBudget | None,
    mined: Mined,
    targets: Targets,
    config: Config,
) -> tuple[Marked, LossBudget | None]:
    """The loss to be kept low is still that of the transactions' own itemsets."""
    problem, vocabulary, test = targets.problem, mined.vocabulary, targets.test
    everything = np.ones(len(vocabulary.names), np.bool_)
    tally = partial(_tally, problem, test)
    stored = (
        regrouped(marked, column, vocabulary, everything)
        .each(lambda g: (tally(g), g, None))
        .store()
    )
    if not stored.summaries:
        return marked, budget
    counts = _GroupCounts(*(np.sum(each, axis=0) for each in zip(*stored.summaries)))
    min_groups, group_count, cell_count = counts.sizes.tolist()
    min_count, result = config.min_count_of(min_groups), test.evaluate(counts.standing, group_count)
    limit, settled = targets.among(counts.in_source, min_count), result.support - counts.in_new
    drawn, _ = sample_secret_targets(
        problem, test, counts.standing, group_count, min_count, targets.draws
    )
    is_drawn = targets.blended & ((result.support > limit) | result.is_significant)
    in_groups = replace(
        problem,
        support=counts.in_new,
        target=np.maximum(np.where(is_drawn, np.minimum(drawn, limit), limit) - settled, 0),
        rules=None,
        transitions=None,
        has_multiplicities=True,
    )
    if not (in_groups.excess.any() or counts.forced.any()):
        stored.free()
        return marked, budget
    in_groups = subtract_marked(in_groups, marked, vocabulary)
    corpus = StoredCorpus(
        stored.light.each(lambda g: _split(problem, g)[0]), group_count, cell_count
    )
    left_to_new = replace(targets, problem=in_groups, limit=np.maximum(limit - settled, 0))
    left_to_new.check_feasible(corpus, " among the groups of input.also_by")
    if budget:
        spent = count_marked_deletions(marked, vocabulary) + counts.forced
        loss = ProportionalLoss.compute(in_groups, corpus)
        budget = budget.extend(spent + loss.compute_required(in_groups.excess))
        in_groups = in_groups.limit_deletions(budget.max_deletions - spent)
    settings = replace(search_settings(config), seed=targets.key >> 2)
    with Solver(in_groups, corpus, settings).solving() as planned:
        plan = combine_within_budget(planned, in_groups, corpus)

    def victims(groups: Groups) -> tuple[Counts, Codes]:
        new_rows, rows, deleted, is_new = _split(problem, groups)
        deleted[is_new[rows.items.owners]] = plan(new_rows)
        cells = groups.cells_of(rows, deleted)
        return groups.ordinal[cells], groups.label[cells]

    return marked.with_labelled_victims(stored.light.each(victims), vocabulary), budget


def _split(problem: Problem, groups: Groups) -> tuple[Rows, Rows, Mask, Mask]:
    """The groups with nothing frozen; all groups; what the others must lose; which are the first.

    In a group with published items, every secret that new items would complete is broken.
    """
    rows, movable = groups.rows(), groups.movable()
    is_new = rows.items.keep(~movable).lengths == 0
    held = problem.sensitive_in(rows.items)
    held = held.keep(~is_new[held.owners])
    deleted = cut(rows.items, movable & rows.movable(problem.deletable), problem.sensitive, held)
    return rows.take(np.flatnonzero(is_new)), rows, deleted, is_new


def _tally(problem: Problem, test: SignificanceTest, groups: Groups) -> _GroupCounts:
    new_rows, rows, deleted, _ = _split(problem, groups)
    # A group that may lose its last item must not count towards the recipient's threshold.
    secrets, items = problem.sensitive.values, rows.items
    is_safe = ~np.isin(items.values, secrets)
    is_safe &= items.values >= len(problem.groups)
    if len(listed := secrets[secrets < len(problem.groups)]):
        is_safe &= ~np.asarray(problem.groups.has[listed].any(0))[items.values]
    emptying = np.isin(items.values, emptying_items(problem.sensitive, len(problem.groups)))
    may_vanish = (items.keep(emptying).lengths > 0) & (items.keep(is_safe).lengths == 0)
    stays = (groups.sizes > 0) & ~may_vanish
    return _GroupCounts(
        np.array([stays.sum(), (groups.sizes > 0).sum(), len(items.values)]),
        supports(problem.sensitive, groups.rows(as_in_source=True).items),
        supports(problem.sensitive, new_rows.items),
        supports(test.patterns, items.keep(~problem.groups.with_members(items, deleted))),
        count_deletions(problem, rows, deleted),
    )
