"""Bring the secret rules back under their confidence where their left sides have shrunk."""

from functools import partial

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Mask, offsets_of
from hcrs_spark.algorithms.budget import LossBudget
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.algorithms.problem import Problem, cells_of
from hcrs_spark.config.model import Config
from hcrs_spark.data.vocabulary import Vocabulary
from hcrs_spark.steps.hiding import count_marked_supports, find_affordable_items
from hcrs_spark.steps.marks import Marked, Marks
from hcrs_spark.steps.source import Mined
from hcrs_spark.steps.targets import Targets


def settle_rules(
    marked: Marked,
    mined: Mined,
    targets: Targets,
    earlier: Counts | None,
    budget: LossBudget | None,
    config: Config,
) -> Marked:
    """`earlier` counts the secrets and the left sides in the union of earlier releases."""
    problem, vocabulary, wanted = targets.problem, mined.vocabulary, targets.by_confidence
    if not (rules := problem.rules) or not wanted.any():
        return marked
    counted, secrets = targets.with_left_sides, len(wanted)
    infrequent = np.full(secrets, config.min_count_of(targets.rows_left) - 1)
    while True:
        marked = marked.stored()
        now, new = count_marked_supports(marked, counted, vocabulary)
        surplus = now[:secrets] - rules.relaxed(infrequent, now[secrets:])
        if earlier is not None:
            union = earlier + new
            surplus = np.maximum(
                surplus, union[:secrets] - rules.relaxed(infrequent, union[secrets:])
            )
        if not (surplus := np.maximum(surplus, 0) * wanted).any():
            return marked
        affordable = find_affordable_items(marked, problem, surplus, budget, vocabulary)
        parts = marked.marks.each(
            partial(_holders, problem, vocabulary, surplus > 0, affordable, targets.key)
        ).collect()
        secret, rank, ordinal, victim = (np.concatenate(column) for column in zip(*parts))
        order = np.lexsort((rank, secret))
        place = np.arange(len(order)) - offsets_of(np.bincount(secret))[secret[order]]
        if not len(chosen := order[place < surplus[secret[order]]]):
            return marked  # the verifier will say so
        marked = marked.each(partial(_deleting, ordinal[chosen], victim[chosen], vocabulary))


def _holders(
    problem: Problem, vocabulary: Vocabulary, wanted: Mask, affordable: Mask, key: int, marks: Marks
) -> tuple[Codes, Counts, Counts, Codes]:
    """Secret, rank, ordinal and victim. Short rows go first, and right sides before left ones."""
    assert problem.rules
    rows, rules = marks.new_rows(vocabulary), problem.rules
    held = problem.breakable_in(rows)
    rows, held = rows.as_sets(), held.keep(wanted[held.values])
    cells = cells_of(rows.items, problem.sensitive, held)
    cells = cells.keep(rows.movable(problem.deletable)[cells.values])
    items = rows.items.values[cells.values]
    lefts = rules.secret[rules.left.owners] << 32 | rules.left.values
    is_left = np.isin(held.values[cells.owners].astype(np.int64) << 32 | items, lefts)
    first = np.lexsort((is_left, ~affordable[items], cells.owners))[cells.offsets[:-1]]
    drawn = (scramble(rows.identity, key) >> np.uint64(32)).astype(np.int64)
    rank = (np.minimum(rows.items.lengths, 1 << 20) << 32 | drawn)[held.owners]
    return (
        held.values,
        rank | is_left[first].astype(np.int64) << 60,
        rows.ordinal[held.owners],
        items[first],
    )


def _deleting(ordinals: Counts, victims: Codes, vocabulary: Vocabulary, marks: Marks) -> Marks:
    own = marks.has(ordinals)
    return marks.without_codes(ordinals[own], victims[own], vocabulary)
