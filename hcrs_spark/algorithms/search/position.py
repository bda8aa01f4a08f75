"""A plan under search: what it deletes, what that costs, and how to change it and take it back."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Codes, Counts, Floats, Hashes, Mask
from hcrs_spark.algorithms.hashing import mix, scramble
from hcrs_spark.algorithms.inlining import wide
from hcrs_spark.algorithms.jit import inner_kernel, kernel
from hcrs_spark.algorithms.search.choices import Claims, Stakes
from hcrs_spark.algorithms.search.rule_prices import ON_WHOLE, RulePrices, update

# Entries of `Position.counters` and of `Position.costs`.
DELETIONS, JOURNALLED, WORK, COUNTERS = range(4)
TOTAL, PER_DELETION, PER_VALUE, INSIDE, MEAN_GAIN, COSTS = range(6)
# The work of one step, in visits to a stake.
STEP_WORK, RULE_WORK = 45, 6
# For each deletion beyond a loss budget. No gain outweighs it, so the budget is a hard limit.
OVERRUN_PENALTY = 1e9


class Position(NamedTuple):
    deleted: Mask  # by choice
    deletions: Codes  # all choices, the deleted ones first
    deletion_place: Codes
    cover: Codes  # by claim: its deleted choices
    by_secret: Codes  # each sensitive itemset's claims, the covered ones first
    claim_place: Codes
    covered: Counts  # by sensitive itemset
    needed: Counts
    hits: NDArray[np.uint8]  # by stake: its deleted choices
    over: NDArray[np.float32]  # by watched itemset: touches less slack; lost when above 0
    width: NDArray[np.float32]  # of the smoothed step
    weight: NDArray[np.float32]
    price: NDArray[np.float32]  # of one more touch
    journal: Codes  # the choices flipped since the last commit
    counters: Counts
    costs: Floats
    random: Hashes
    rules: RulePrices  # if there are any, they alone set the prices
    remaining_budget: Counts  # by code; negative while the item is over its loss budget


def start(
    claims: Claims,
    stakes: Stakes,
    deleted: Mask,
    needed: Counts,
    watched: int,
    rules: RulePrices,
    budget: Counts | None,
    seed: int,
) -> Position:
    """The caller sets `over`, the widths and the weights, then calls `reprice`."""
    choices, count = len(claims.item), len(claims.secret)
    claim_place = np.empty(count, np.int32)
    claim_place[claims.by_secret] = np.arange(count)
    position = Position(
        np.zeros(choices, np.bool_),
        np.arange(choices, dtype=np.int32),
        np.arange(choices, dtype=np.int32),
        np.zeros(count, np.int32),
        claims.by_secret.copy(),
        claim_place,
        np.zeros(len(needed), np.int64),
        needed.astype(np.int64),
        np.zeros(len(stakes.itemset), np.uint8),
        np.zeros(watched, np.float32),
        np.ones(watched, np.float32),
        np.ones(watched, np.float32),
        np.zeros(watched, np.float32),
        np.empty(8 * choices + 64, np.int32),
        np.zeros(COUNTERS, np.int64),
        np.zeros(COSTS),
        scramble(np.array([seed])),
        rules._replace(state=rules.state.copy()),
        np.empty(0, np.int64) if budget is None else budget.astype(np.int64),
    )
    go_to(claims, stakes, position, deleted)
    return position


@kernel
def go_to(claims: Claims, stakes: Stakes, at: Position, deleted: Mask) -> None:
    for choice in range(len(deleted)):
        if deleted[choice] != at.deleted[choice]:
            _flip(claims, stakes, at, choice)


@kernel
def restore_spares(claims: Claims, stakes: Stakes, at: Position) -> None:
    for choice in range(len(at.deleted)):
        if at.deleted[choice] and is_spare(claims, at, choice):
            _flip(claims, stakes, at, choice)


@inner_kernel
def draw(at: Position, below: int) -> Any:
    at.random[0] += np.uint64(1)
    return np.int64((mix(at.random[0]) >> np.uint64(32)) * np.uint64(below) >> np.uint64(32))


@inner_kernel
def _price(at: Position, itemset: Any, over: Any) -> Any:
    """Highest for the touch that loses the itemset, and falling off on both sides.

    The side with slack left is the narrower, so that slack gets used, while a lost itemset keeps
    pulling from further away.
    """
    reach = at.width[itemset] * (np.float32(at.costs[INSIDE]) if over < 0 else np.float32(1))
    near = reach / (reach + abs(over))
    return at.weight[itemset] * near * near


@kernel
def reprice(at: Position) -> None:
    if len(at.rules.state):
        at.price[:], at.rules.state[:, ON_WHOLE:] = 0, 0
        for rule in range(len(at.rules.state)):
            update(at.rules, at.over, at.price, np.uint32(rule), at.costs[INSIDE])
        return
    for itemset in range(len(at.over)):
        at.price[itemset] = _price(at, np.uint32(itemset), at.over[itemset])


@inner_kernel
def _own_price(claims: Claims, at: Position, choice: int) -> float:
    return float(
        at.costs[PER_DELETION] * claims.weight[choice] + at.costs[PER_VALUE] * claims.value[choice]
    )


@inner_kernel
def _charge_budget(claims: Claims, at: Position, choice: int, step: int) -> int:
    """Take the occurrences of `choice` from the budgets (`step` 1) or give them back (-1).

    Returns by how many deletions that changes the total overrun.
    """
    overrun = 0
    for index in range(claims.budgeted_start[choice], claims.budgeted_start[choice + 1]):
        item = np.uint32(claims.budgeted_items[index])
        overrun += at.remaining_budget[item] < (step > 0)
        at.remaining_budget[item] -= step
    return overrun


@inner_kernel
def count_overrun(claims: Claims, at: Position, choice: int) -> int:
    """The deletions beyond the budgets that `choice` is, or would be, the cause of."""
    step = wide(-1 if at.deleted[choice] else 1)
    overrun = _charge_budget(claims, at, choice, step)
    _charge_budget(claims, at, choice, -step)
    return overrun


@inner_kernel
def worth(claims: Claims, stakes: Stakes, at: Position, choice: int) -> float:
    """What deleting a choice would cost or, if it is deleted, about what restoring it saves."""
    total, own_hits = np.float32(0), np.uint8(at.deleted[choice])
    first, last = np.uint64(stakes.start[choice]), np.uint64(stakes.start[choice + 1])
    for index in range(first, last):
        stake = np.uint32(stakes.stakes[index])
        price = at.price[np.uint32(stakes.itemset[stake])]
        total += price * np.float32(at.hits[stake] == own_hits)
    at.counters[WORK] += STEP_WORK + np.int64(last - first)
    penalty = OVERRUN_PENALTY * count_overrun(claims, at, choice)
    return float(total + _own_price(claims, at, choice) + penalty)


@inner_kernel
def _swap_to(order: Codes, place: Codes, member: int, target: int) -> None:
    other = order[target]
    order[place[member]], place[other] = other, place[member]
    order[target], place[member] = member, target


@inner_kernel
def _touch_rules(stakes: Stakes, at: Position, choice: int, step: int) -> float:
    """Returns the rise in the penalties."""
    rise, own, rules = 0.0, stakes.stakes[stakes.start[choice] : stakes.start[choice + 1]], at.rules
    for stake in own:
        at.hits[stake] += step
        if at.hits[stake] == (step > 0):
            at.over[stakes.itemset[stake]] += step
    for stake in own:
        if at.hits[stake] == (step > 0):
            first, last = rules.start[stakes.itemset[stake]], rules.start[stakes.itemset[stake] + 1]
            for rule in rules.rules[first:last]:
                rise += update(rules, at.over, at.price, np.uint32(rule), at.costs[INSIDE])
            at.counters[WORK] += RULE_WORK * (last - first)
    return rise


@inner_kernel
def _flip(claims: Claims, stakes: Stakes, at: Position, choice: int) -> None:
    adding = not at.deleted[choice]
    step, before = (1, 0) if adding else (-1, 1)
    at.deleted[choice] = adding
    _swap_to(at.deletions, at.deletion_place, choice, at.counters[DELETIONS] - before)
    at.counters[DELETIONS] += step
    for index in range(claims.claim_start[choice], claims.claim_start[choice + 1]):
        claim = claims.claims[index]
        if at.cover[claim] == before:
            secret = claims.secret[claim]
            edge = claims.secret_start[secret] + at.covered[secret] - before
            _swap_to(at.by_secret, at.claim_place, wide(claim), edge)
            at.covered[secret] += step
        at.cover[claim] += step
    total = _own_price(claims, at, choice)
    total += OVERRUN_PENALTY * _charge_budget(claims, at, choice, wide(step))
    first, last = np.uint64(stakes.start[choice]), np.uint64(stakes.start[choice + 1])
    at.counters[WORK] += 2 * STEP_WORK + 3 * np.int64(last - first)
    if len(at.rules.state):
        at.costs[TOTAL] += step * total + _touch_rules(stakes, at, choice, wide(step))
        return
    for index in range(first, last):
        stake = np.uint32(stakes.stakes[index])
        hits = at.hits[stake]
        at.hits[stake] = hits + step
        if hits == before:
            itemset = np.uint32(stakes.itemset[stake])
            old, over = at.price[itemset], at.over[itemset] + np.float32(step)
            new = _price(at, itemset, over)
            at.over[itemset], at.price[itemset] = over, new
            total += old if adding else new
    at.costs[TOTAL] += step * total


@inner_kernel
def flip(claims: Claims, stakes: Stakes, at: Position, choice: int) -> None:
    """Delete a choice or restore it, in a way that `undo` can take back."""
    _flip(claims, stakes, at, choice)
    at.journal[at.counters[JOURNALLED]] = choice
    at.counters[JOURNALLED] += 1


@inner_kernel
def undo(claims: Claims, stakes: Stakes, at: Position, mark: int) -> None:
    while at.counters[JOURNALLED] > mark:
        at.counters[JOURNALLED] -= 1
        _flip(claims, stakes, at, wide(at.journal[at.counters[JOURNALLED]]))


@inner_kernel
def is_spare(claims: Claims, at: Position, choice: int) -> bool:
    """Could this deletion be undone with every target still met?"""
    for index in range(claims.claim_start[choice], claims.claim_start[choice + 1]):
        claim = claims.claims[index]
        secret = claims.secret[claim]
        if at.cover[claim] == 1 and at.covered[secret] <= at.needed[secret]:
            return False
    return True
