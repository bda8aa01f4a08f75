"""Keep the rows that hold a secret from crowding into the newest part of the source.

They will be frozen, and the next window may be just that part. So the newest rows must meet the
targets on their own: any number of them under a fractional disclosure, and two thirds or more
under a fractional min_support.
"""

from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Counts, Mask, Ragged, offsets_of
from hcrs_spark.algorithms.budget import LossBudget
from hcrs_spark.algorithms.cutting import cut
from hcrs_spark.algorithms.problem import Problem
from hcrs_spark.config.model import Config
from hcrs_spark.data.vocabulary import Vocabulary
from hcrs_spark.steps.hiding import find_affordable_items
from hcrs_spark.steps.marks import Marked, Marks
from hcrs_spark.steps.source import Mined
from hcrs_spark.steps.targets import Targets

SMALLEST_WINDOW, SLICES = 2 / 3, 256
# Where rows have no order, targets are lowered by so many times their square root instead. A
# random two thirds of the rows then exceed theirs about once in two thousand times.
UNORDERED_MARGIN = 2.3


def _shares(targets: Targets) -> list[Fraction | None]:
    """Of each secret: its disclosure, if that is a fraction strictly between 0 and 1."""
    return [
        min((d for d in own if isinstance(d, Fraction) and 0 < d < 1), default=None)
        for own in targets.disclosures
    ]


def at_risk(targets: Targets, config: Config) -> Mask:
    """The secrets whose targets fall when the window slides or shrinks."""
    follows_rows = [not all(isinstance(d, Fraction) for d in own) for own in targets.disclosures]
    has_share = np.array([share is not None for share in _shares(targets)])
    by_support = np.array(follows_rows) & (
        targets.problem.target < targets.problem.patterns.min_count
    )
    return (has_share | (by_support & bool(config.min_support))) & (targets.problem.target > 0)


def margins(targets: Targets, config: Config) -> Counts:
    margin = np.ceil(UNORDERED_MARGIN * np.sqrt(targets.problem.target))
    return np.asarray(margin * at_risk(targets, config), np.int64)


def spread(
    marked: Marked, budget: LossBudget | None, mined: Mined, targets: Targets, config: Config
) -> Marked:
    risky, shares = at_risk(targets, config), _shares(targets)
    if not risky.any():
        return marked
    problem, vocabulary, marked = targets.problem, mined.vocabulary, marked.stored()
    has_share = np.array([share is not None for share in shares])
    size = mined.scan.events or mined.scan.rows
    risky &= has_share | _are_crowded(marked, mined, targets, config)
    if not risky.any():
        return marked
    parts = marked.marks.each(partial(_holders, problem, vocabulary, risky, has_share)).collect()
    secret, position, ordinal, is_kept, is_new = (np.concatenate(column) for column in zip(*parts))
    order = np.lexsort((-position, secret))
    starts = offsets_of(np.bincount(secret, minlength=len(risky)))
    dropped = []
    for number in np.flatnonzero(risky & (np.diff(starts) > 0)).tolist():
        own = order[starts[number] : starts[number + 1]]
        allowed = _allowed(shares[number], 1 - position[own] / size, config, targets.rows_left)
        kept = np.flatnonzero(is_kept[own])
        dropped.append(own[kept][_surplus(allowed[kept], is_new[own][kept])])
    chosen = np.concatenate([np.empty(0, np.int64), *dropped])
    chosen = chosen[np.argsort(ordinal[chosen], kind="stable")]
    if not len(chosen):
        return marked
    cuts = np.bincount(secret[chosen], minlength=len(risky))
    affordable = find_affordable_items(marked, problem, cuts, budget, vocabulary)
    return marked.each(
        partial(_cutting, problem, vocabulary, affordable, ordinal[chosen], secret[chosen])
    )


def _are_crowded(marked: Marked, mined: Mined, targets: Targets, config: Config) -> Mask:
    """By secret, and on the safe side. Only the holders of these need come to the driver."""
    problem, vocabulary, size = (
        targets.problem,
        mined.vocabulary,
        mined.scan.events or mined.scan.rows,
    )
    secrets = len(problem.target)
    if not config.min_support:
        return np.zeros(secrets, np.bool_)

    def tally(marks: Marks) -> Counts:
        held = problem.sensitive_in(marks.rows(vocabulary).items)
        slices = (size - 1 - _positions(marks, held.owners)) * SLICES // size
        return np.bincount(held.values * np.int64(SLICES) + slices, minlength=secrets * SLICES)

    from_there_on = marked.marks.each(tally).sum().reshape(secrets, SLICES).cumsum(1)
    allowed = _allowed(None, np.arange(SLICES) / SLICES, config, targets.rows_left)
    return np.asarray((from_there_on > allowed).any(1))


def _positions(marks: Marks, rows: NDArray[Any]) -> Counts:
    first_rows = marks.block.first_rows
    return rows + np.int64(marks.first) if first_rows is None else first_rows[rows]


def _allowed(share: Fraction | None, newest: Any, config: Config, rows: int) -> Counts:
    """For each holder, newest first: how many may keep the secret from there on."""
    if share is not None:
        return np.arange(1, len(newest) + 1) * share.numerator // share.denominator
    assert config.min_support
    window = np.floor(np.maximum(newest, SMALLEST_WINDOW) * rows + 1e-6)
    return np.asarray(np.ceil(window * float(config.min_support) - 1e-9) - 1, np.int64)


def _surplus(allowed: Counts, is_new: Mask) -> Mask:
    """The holders to break. For one that is frozen, a newer one goes."""
    needed = np.maximum.accumulate(np.maximum(np.arange(1, len(allowed) + 1) - allowed, 0))
    due = np.diff(needed, prepend=0) > 0
    spare = np.flatnonzero(is_new & ~due)[: (due & ~is_new).sum()]
    due &= is_new
    due[spare] = True
    return due


def _holders(
    problem: Problem, vocabulary: Vocabulary, risky: Mask, has_share: Mask, marks: Marks
) -> tuple[Any, ...]:
    """Secret, row in the source, ordinal, does it still hold it, can it be changed.

    Only a share of the support needs the rows that have lost their secret.
    """
    block, rows = marks.block, marks.rows(vocabulary)
    held = problem.sensitive_in(rows.items)
    pairs = kept = held.pairs[risky[held.values]]
    if has_share.any():
        held = problem.sensitive_in(block.rows(vocabulary, marks.first).items)
        pairs = np.union1d(kept, held.pairs[has_share[held.values]])
    row = pairs >> 32
    is_new = np.ones(len(row), np.bool_) if marks.known is None else ~marks.known[row]
    if rows.value is not None:
        breakable = problem.breakable_in(rows)
        is_new &= np.isin(pairs, breakable.pairs)
    return (
        (pairs & 0xFFFFFFFF).astype(np.int32),
        _positions(marks, row),
        row + marks.first,
        np.isin(pairs, kept),
        is_new,
    )


def _cutting(
    problem: Problem,
    vocabulary: Vocabulary,
    affordable: Mask,
    ordinals: Counts,
    secrets: Any,
    marks: Marks,
) -> Marks:
    own = marks.has(ordinals)
    numbers, counts = np.unique(ordinals[own] - marks.first, return_counts=True)
    rows = marks.rows(vocabulary).take(numbers)
    wanted = Ragged(offsets_of(counts), secrets[own])
    deleted = cut(
        rows.items, rows.movable(problem.deletable & affordable), problem.sensitive, wanted
    )
    marks = marks.without(rows, deleted, vocabulary)
    # Where the affordable items must stay, any other goes.
    rows = marks.rows(vocabulary).take(numbers)
    wanted = wanted.keep(np.isin(wanted.pairs, problem.sensitive_in(rows.items).pairs))
    deleted = cut(rows.items, rows.movable(problem.deletable), problem.sensitive, wanted)
    return marks.without(rows, deleted, vocabulary)
