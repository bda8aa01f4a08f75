"""Move a deletion elsewhere while every target stays met."""

import numpy as np

from hcrs_spark.algorithms.inlining import inlined, wide
from hcrs_spark.algorithms.jit import inner_kernel
from hcrs_spark.algorithms.search.choices import Claims, Stakes
from hcrs_spark.algorithms.search.position import (
    JOURNALLED,
    STEP_WORK,
    TOTAL,
    WORK,
    Position,
    draw,
    flip,
    is_spare,
    undo,
    worth,
)

SURPLUS_TRIES = 4


@inner_kernel
def _cheapest_cover(
    claims: Claims, stakes: Stakes, at: Position, claim: int, undone: int, avoid: bool
) -> tuple[int, float]:
    """The choice of an uncovered claim that costs least for each unmet target that it serves."""
    best, lowest = -1, np.inf
    for index in range(claims.choice_start[claim], claims.choice_start[claim + 1]):
        choice = wide(claims.choices[index])
        if choice == undone or (avoid and claims.item[choice] == claims.item[undone]):
            continue
        served = 0
        for place in range(claims.claim_start[choice], claims.claim_start[choice + 1]):
            other = claims.claims[place]
            secret = claims.secret[other]
            served += at.cover[other] == 0 and at.covered[secret] < at.needed[secret]
        cost = worth(claims, stakes, at, choice) / served
        if cost < lowest:
            best, lowest = choice, cost
    return best, lowest


@inlined
def _replacement(
    claims: Claims, stakes: Stakes, at: Position, claim: int, undone: int, avoid: bool, samples: int
) -> int:
    """Another way to meet a claim's target: in its row, or in a few others. -1 if there is none."""
    secret = claims.secret[claim]
    best, lowest = -1, np.inf
    if at.cover[claim] == 0:
        best, lowest = _cheapest_cover(claims, stakes, at, claim, undone, avoid)
    first = claims.secret_start[secret] + at.covered[secret]
    uncovered = claims.secret_start[secret + 1] - first
    for _ in range(min(samples, uncovered)):
        other = wide(at.by_secret[first + draw(at, uncovered)])
        if other != claim:
            choice, cost = _cheapest_cover(claims, stakes, at, other, undone, avoid)
            if cost < lowest:
                best, lowest = choice, cost
    return best


@inner_kernel
def trim(claims: Claims, stakes: Stakes, at: Position, added: int) -> None:
    """Undo the deletions that `added` has made needless, in its row and in a few others."""
    row = claims.row[added]
    first, size = claims.row_start[row], claims.row_start[row + 1] - claims.row_start[row]
    choice = first + draw(at, size)
    for _ in range(size):
        choice = choice + 1 if choice + 1 < first + size else first
        if at.deleted[choice] and choice != added and is_spare(claims, at, choice):
            flip(claims, stakes, at, choice)
    at.counters[WORK] += STEP_WORK + size
    for index in range(claims.claim_start[added], claims.claim_start[added + 1]):
        secret = claims.secret[claims.claims[index]]
        for _ in range(SURPLUS_TRIES):
            if at.covered[secret] <= at.needed[secret]:
                break
            at.counters[WORK] += STEP_WORK
            claim = at.by_secret[claims.secret_start[secret] + draw(at, at.covered[secret])]
            for place in range(claims.choice_start[claim], claims.choice_start[claim + 1]):
                choice = wide(claims.choices[place])
                if at.deleted[choice] and choice != added and is_spare(claims, at, choice):
                    flip(claims, stakes, at, choice)


@inner_kernel
def relocate(
    claims: Claims,
    stakes: Stakes,
    at: Position,
    choice: int,
    avoid: bool,
    samples: int,
    ceiling: float,
) -> bool:
    """Restore a deletion and meet the targets otherwise, if the total stays under `ceiling`.

    With `avoid`, its item is spared in the other rows too.
    """
    mark = at.counters[JOURNALLED]
    flip(claims, stakes, at, choice)
    first = claims.claim_start[choice]
    size = claims.claim_start[choice + 1] - first
    shift = draw(at, size)
    for index in range(size):
        claim = wide(claims.claims[first + (index + shift) % size])
        if at.covered[claims.secret[claim]] < at.needed[claims.secret[claim]]:
            other = _replacement(claims, stakes, at, claim, choice, avoid, samples)
            if other < 0:
                undo(claims, stakes, at, mark)
                return False
            flip(claims, stakes, at, other)
    for index in range(mark + 1, at.counters[JOURNALLED]):
        if at.deleted[at.journal[index]]:
            trim(claims, stakes, at, wide(at.journal[index]))
    if at.costs[TOTAL] < ceiling:
        return True
    undo(claims, stakes, at, mark)
    return False
