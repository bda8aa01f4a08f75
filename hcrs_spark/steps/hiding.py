"""Plan the deletions, and mark them in the source."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Mask, Ragged
from hcrs_spark.algorithms.budget import LossBudget
from hcrs_spark.algorithms.corpus import Corpus, Rows
from hcrs_spark.algorithms.counting import count, supports
from hcrs_spark.algorithms.problem import Problem
from hcrs_spark.algorithms.search.rebalancing import rebalance_plan
from hcrs_spark.algorithms.solving import Planned, Settings, Solver, append_plan
from hcrs_spark.algorithms.trie import Trie
from hcrs_spark.data.vocabulary import Vocabulary
from hcrs_spark.steps.marks import Marked, Marks
from hcrs_spark.steps.source import Mined


def count_marked_supports(
    marked: Marked, patterns: Ragged, vocabulary: Vocabulary
) -> tuple[Counts, Counts]:
    """After the marked deletions: in all transactions, and in those no earlier release had."""

    def tally(marks: Marks) -> Counts:
        rows = marks.rows(vocabulary)
        in_all = supports(patterns, rows.items)
        in_new = in_all if marks.known is None else supports(patterns, marks.new_among(rows).items)
        return np.concatenate([in_all, in_new])

    totals = marked.marks.each(tally).sum()
    return totals[: len(patterns)], totals[len(patterns) :]


def count_marked_deletions(marked: Marked, vocabulary: Vocabulary) -> Counts:
    """By code: the occurrences that are marked for deletion."""
    code_count = len(vocabulary.names)
    if marked.is_unmarked:
        return np.zeros(code_count, np.int64)

    def tally(marks: Marks) -> Counts:
        deleted = marks.block.rows(vocabulary.for_items_alone, marks.first, marks.deleted)
        return np.bincount(deleted.items.values, minlength=code_count)

    return marked.marks.each(tally).sum()


def find_affordable_items(
    marked: Marked,
    problem: Problem,
    cuts: Counts,
    budget: LossBudget | None,
    vocabulary: Vocabulary,
) -> Mask:
    """By code: the victims to prefer for `cuts` more rows of each secret.

    They are the items whose budgets could take all those cuts, and each secret's roomiest item.
    """
    if not budget:
        return problem.deletable
    secrets = problem.sensitive
    remaining = budget.max_deletions - count_marked_deletions(marked, vocabulary)
    room = remaining - np.bincount(secrets.values, cuts[secrets.owners], len(remaining))
    room = np.where(problem.deletable, np.minimum(room, 0), -np.inf)
    is_affordable = room >= 0
    roomiest = np.lexsort((-room[secrets.values], secrets.owners))[secrets.offsets[:-1]]
    is_affordable[secrets.values[roomiest[cuts > 0]]] = True
    return is_affordable


def subtract_marked(problem: Problem, marked: Marked, vocabulary: Vocabulary) -> Problem:
    """Lower the supports of the frequent patterns by what the marked deletions take."""
    patterns = problem.patterns
    losses = marked.marks.each(partial(_count_support_losses, patterns.trie, vocabulary)).sum()
    return replace(problem, patterns=replace(patterns, support=patterns.support - losses))


def _count_support_losses(trie: Trie, vocabulary: Vocabulary, marks: Marks) -> Counts:
    block = marks.block
    is_changed = block.written.keep(marks.deleted).lengths > 0
    cells = np.repeat(is_changed, block.lengths)
    before, after = (
        count(
            trie, block.rows(vocabulary, marks.first, kept).items.take(np.flatnonzero(is_changed))
        )
        for kept in (cells, cells & ~marks.deleted)
    )
    return before - after


def get_new_rows(marked: Marked, mined: Mined) -> Corpus:
    """The transactions that no earlier release had, as they now stand."""
    vocabulary = mined.vocabulary
    return replace(mined.corpus, blocks=marked.marks.each(lambda m: m.new_rows(vocabulary)))


def mark_deletions(
    marked: Marked, problem: Problem, mined: Mined, settings: Settings, cleanup: ExitStack
) -> tuple[Marked, Planned]:
    """Solve `problem` on the new transactions. The marks are valid until `cleanup` closes."""
    vocabulary, new_rows = mined.vocabulary, get_new_rows(marked, mined)
    planned = cleanup.enter_context(Solver(problem, new_rows, settings).solving())
    start = marked.each(Marks.with_savepoint) if planned.rebalance else marked
    result, more = start.with_plan(planned.plan, vocabulary), None
    if planned.top_up:
        result = result.stored()
        more = planned.top_up(get_new_rows(result, mined))
        result = result.with_plan(more, vocabulary) if more else result
    if not planned.rebalance:
        return result, planned
    assert problem.budget is not None
    result, spent = result.stored(), count_marked_deletions(marked, vocabulary)
    deletions = count_marked_deletions(result, vocabulary) - spent
    if problem.compute_overrun(deletions) and callable(planned.plan):
        # A tariff overshoots for a few rare items, so their rows alone are planned again first.
        select_rows = partial(_select_rows_with, deletions > problem.budget)
        rows = cleanup.enter_context(new_rows.select(lambda r: problem.affected(select_rows(r))))
        plan = append_plan(problem, planned.plan, more)
        shards = rebalance_plan(problem, rows, plan, settings.seed, cleanup, deletions)
        result = result.each(lambda marks: marks.roll_back(select_rows, vocabulary))
        result = result.with_plan(shards, vocabulary).stored()
        deletions = count_marked_deletions(result, vocabulary) - spent
    if problem.compute_overrun(deletions):
        result = marked.with_plan(planned.rebalance(), vocabulary)
    return result, planned


def _select_rows_with(is_listed: Mask, rows: Rows) -> Rows:
    """`is_listed` is by code."""
    return rows.take(np.flatnonzero(rows.items.keep(is_listed[rows.items.values]).lengths))
