"""The search's moves, accepted by Metropolis's rule. Every plan on the way meets every target."""

import math

import numpy as np

from hcrs_spark.algorithms.inlining import NO, YES, inlined, wide
from hcrs_spark.algorithms.jit import inner_kernel, kernel
from hcrs_spark.algorithms.search.choices import Claims, Stakes
from hcrs_spark.algorithms.search.position import (
    DELETIONS,
    JOURNALLED,
    MEAN_GAIN,
    OVERRUN_PENALTY,
    STEP_WORK,
    TOTAL,
    WORK,
    Position,
    count_overrun,
    draw,
    flip,
    is_spare,
    undo,
    worth,
)
from hcrs_spark.algorithms.search.repair import relocate, trim

ADDING_PER_MILLE = 30
MOST_SAMPLES = 6
# A deletion this many times as costly as the average is always tried; cheaper ones less often.
FOCUS = 3.0
# Typed, as Numba compiles a callee anew for each literal argument.
ANYWHERE, AVOIDING = NO, YES
FEW_SAMPLES, START = wide(3), wide(0)


@inlined
def _small_move(claims: Claims, stakes: Stakes, at: Position, ceiling: float) -> None:
    if draw(at, wide(1000)) < ADDING_PER_MILLE:
        choice = draw(at, len(at.deleted))
        if not at.deleted[choice]:
            flip(claims, stakes, at, choice)
            trim(claims, stakes, at, choice)
            if at.costs[TOTAL] >= ceiling or is_spare(claims, at, choice):
                undo(claims, stakes, at, START)
        return
    choice = wide(at.deletions[draw(at, at.counters[DELETIONS])])
    gain = worth(claims, stakes, at, choice)
    if gain < OVERRUN_PENALTY:
        at.costs[MEAN_GAIN] += (gain - at.costs[MEAN_GAIN]) / 500
    if 1000 * gain >= FOCUS * at.costs[MEAN_GAIN] * draw(at, wide(1000)):
        relocate(claims, stakes, at, choice, ANYWHERE, 1 + draw(at, wide(MOST_SAMPLES)), ceiling)


@inner_kernel
def _has_room(at: Position) -> bool:
    """Half of the journal is enough for any one step."""
    return bool(2 * at.counters[JOURNALLED] < len(at.journal))


@inlined
def _gather(
    claims: Claims, stakes: Stakes, at: Position, secret: int, item: int, force: bool
) -> None:
    """Move a sensitive itemset's deletions to `item`; with `force`, shared ones too."""
    for index in range(claims.secret_start[secret], claims.secret_start[secret + 1]):
        claim, wanted, present = claims.by_secret[index], wide(-1), wide(-1)
        at.counters[WORK] += STEP_WORK // 4
        for place in range(claims.choice_start[claim], claims.choice_start[claim + 1]):
            choice = wide(claims.choices[place])
            if claims.item[choice] == item:
                wanted = choice
            elif at.deleted[choice]:
                present = choice
        if (wanted < 0 and index == claims.secret_start[secret]) or not _has_room(at):
            return
        if wanted < 0 or present < 0 or at.deleted[wanted]:
            continue
        if count_overrun(claims, at, wanted):
            return
        mark = at.counters[JOURNALLED]
        flip(claims, stakes, at, wanted)
        trim(claims, stakes, at, wanted)
        if at.deleted[present] and not (
            force and relocate(claims, stakes, at, present, AVOIDING, FEW_SAMPLES, np.inf)
        ):
            undo(claims, stakes, at, mark)


@inlined
def _spare_item(claims: Claims, stakes: Stakes, at: Position, item: int) -> None:
    at.counters[WORK] += len(at.deleted)
    for choice in range(len(at.deleted)):
        if at.deleted[choice] and claims.item[choice] == item and _has_room(at):
            relocate(claims, stakes, at, choice, AVOIDING, FEW_SAMPLES, np.inf)


@inlined
def _large_move(claims: Claims, stakes: Stakes, at: Position, ceiling: float) -> None:
    """Sacrifice an item, or spare one. No single step would cross to such a plan."""
    secret, kind = draw(at, len(at.needed)), draw(at, wide(4))
    if not at.covered[secret]:
        return
    claim = at.by_secret[claims.secret_start[secret]]
    size = claims.choice_start[claim + 1] - claims.choice_start[claim]
    item = claims.item[claims.choices[claims.choice_start[claim] + draw(at, size)]]
    if kind == 3:
        _spare_item(claims, stakes, at, claims.item[at.deletions[draw(at, at.counters[DELETIONS])]])
    else:
        for other in range(0 if kind == 2 else secret, len(at.needed) if kind == 2 else secret + 1):
            _gather(claims, stakes, at, other, item, kind == 1)
    for index in range(at.counters[JOURNALLED]):
        choice = wide(at.journal[index])
        if at.deleted[choice] and _has_room(at):
            relocate(claims, stakes, at, choice, ANYWHERE, FEW_SAMPLES, at.costs[TOTAL])
    if at.costs[TOTAL] >= ceiling:
        undo(claims, stakes, at, START)


@inner_kernel
def _move(claims: Claims, stakes: Stakes, at: Position, ceiling: float, large: bool) -> None:
    if large:
        _large_move(claims, stakes, at, ceiling)
    else:
        _small_move(claims, stakes, at, ceiling)


@kernel
def explore(
    claims: Claims,
    stakes: Stakes,
    at: Position,
    small_work: int,
    large_work: int,
    temperature: float,
) -> int:
    """Returns what is left of `large_work`: one large move can overdraw it."""
    for large in (True, False):
        until = at.counters[WORK] + (large_work if large else small_work)
        while at.counters[WORK] < until and at.counters[DELETIONS]:
            at.counters[JOURNALLED] = 0
            at.counters[WORK] += STEP_WORK
            ceiling = at.costs[TOTAL] - temperature * math.log(
                (draw(at, wide(1 << 30)) + 1) / (1 << 30)
            )
            _move(claims, stakes, at, ceiling, large)
        if large:
            large_work = until - at.counters[WORK]
    return large_work


@kernel
def relieve_items(claims: Claims, stakes: Stakes, at: Position, min_remaining: int) -> None:
    """Move deletions off each item until `min_remaining` of its budget is left, where that adds
    no overrun. A `min_remaining` above 0 makes room for the deletions of other items."""
    choice_count = len(at.deleted)
    first = draw(at, choice_count)
    for offset in range(choice_count):
        choice, is_short = wide((first + offset) % choice_count), False
        for index in range(claims.budgeted_start[choice], claims.budgeted_start[choice + 1]):
            is_short |= at.remaining_budget[claims.budgeted_items[index]] < min_remaining
        if is_short and at.deleted[choice]:
            at.counters[JOURNALLED] = 0
            ceiling = at.costs[TOTAL] + OVERRUN_PENALTY / 2
            relocate(claims, stakes, at, choice, AVOIDING, FEW_SAMPLES, ceiling)
