"""Whether a visit holds a secret, and the cheapest events to delete so that it does not.

A secret's terms are items or groups. An event has a cell for its item and one for each group.
"""

from typing import NamedTuple

import numpy as np

from hcrs_spark.algorithms.arrays import PLACE, STEP, Codes, Counts, Floats, Mask, Ragged
from hcrs_spark.algorithms.inlining import NO, YES, inlined, wide
from hcrs_spark.algorithms.jit import inner_kernel, kernel
from hcrs_spark.algorithms.order.walking import Cells

# Needless deletions are looked for in a visit only if that takes at most so many steps.
MOST_TRIMMING_WORK = 20_000_000


class Secrets(NamedTuple):
    offsets: Counts
    terms: Codes
    any_order: Mask

    @staticmethod
    def of(secrets: Ragged) -> Secrets:
        return Secrets(secrets.offsets, secrets.values, secrets.in_any_order)


class Cutter(NamedTuple):
    """Scratch, and the prices: a cut pays `weight` of a cell times `factor` of its term."""

    weight: Floats  # by cell of the visit; infinite if it must stay
    factor: Floats
    cost: Floats  # by number of terms matched so far
    bounds: Counts  # the first cell of each step that matters, and the one after its last
    came_from: Codes  # by such step and number of terms

    @staticmethod
    def of(secrets: Ragged, rows: Ragged) -> Cutter:
        longest = int(rows.lengths.max(initial=0))
        terms = min(int(secrets.lengths.max(initial=0)), longest)
        return Cutter(
            np.ones(longest),
            np.ones(terms),
            np.zeros(terms),
            np.empty(2 * longest, np.int64),
            np.empty(longest * terms, np.int32),
        )


@inlined
def is_among(item: int, terms: Codes) -> bool:
    found = False
    for term in terms:
        found |= term == item
    return found


@inner_kernel
def _repeats(terms: Codes, first: int, last: int) -> int:
    """How often the term at `last` comes before it, from `first` on."""
    count = 0
    for index in range(first, last):
        count += terms[index] == terms[last]
    return count


@inner_kernel
def _advance(cells: Cells, start: int, stop: int, terms: Codes, matched: int) -> int:
    """The terms matched after one step. Each needs an event of its own.

    Three terms with common members may be matched where no assignment fits: the safe side.
    """
    for last in range(matched, len(terms)):
        own, events, latest = 0, 0, -1
        for cell in range(start, stop):
            if not cells.gone[cell] and is_among(cells.values[cell], terms[matched : last + 1]):
                own += cells.values[cell] == terms[last]
                events += cells.order[cell, PLACE] != latest
                latest = cells.order[cell, PLACE]
        if own <= _repeats(terms, matched, last) or events <= last - matched:
            return last
    return len(terms)


@inlined
def _span(cells: Cells, row: int, cell: int, column: int) -> tuple[int, int]:
    """The cells of the same step, or of the same event."""
    start, stop, own = cell, cell + 1, cells.order[cell, column]
    while start > cells.offsets[row] and cells.order[start - 1, column] == own:
        start -= 1
    while stop < cells.offsets[row + 1] and cells.order[stop, column] == own:
        stop += 1
    return start, stop


@inner_kernel
def set_event(cells: Cells, row: int, cell: int, gone: bool) -> None:
    start, stop = _span(cells, row, cell, wide(PLACE))
    cells.gone[start:stop] = gone


@inner_kernel
def holds(cells: Cells, row: int, secrets: Secrets, number: int) -> bool:
    terms = secrets.terms[secrets.offsets[number] : secrets.offsets[number + 1]]
    cell, matched = cells.offsets[row], wide(0)
    while cell < cells.offsets[row + 1] and matched < len(terms):
        if cells.values[cell] != terms[matched] or cells.gone[cell]:
            cell += 1
        elif secrets.any_order[number]:
            cell, matched = cells.offsets[row], matched + 1
        else:
            start, cell = _span(cells, row, cell, wide(STEP))
            matched = (
                matched + 1 if cell == start + 1 else _advance(cells, start, cell, terms, matched)
            )
    return matched == len(terms)


@inner_kernel
def _block(
    cells: Cells, row: int, start: int, stop: int, term: int, spared: int, cutter: Cutter, do: bool
) -> float:
    """The weight of a term's cells but for the `spared` heaviest. With `do`, they are deleted."""
    shift, limit, edge, total = cells.offsets[row], np.inf, -1, 0.0
    for _ in range(spared):
        heaviest, chosen = -1.0, -1
        for cell in range(start, stop):
            weight = cutter.weight[cell - shift]
            is_open = weight < limit or (weight == limit and cell > edge)
            if (
                is_open
                and weight > heaviest
                and cells.values[cell] == term
                and not cells.gone[cell]
            ):
                heaviest, chosen = weight, cell
        limit, edge = heaviest, chosen
    for cell in range(start, stop):
        weight = cutter.weight[cell - shift]
        is_open = weight < limit or (weight == limit and cell > edge)
        if is_open and cells.values[cell] == term and not cells.gone[cell]:
            total += weight
            if do:
                set_event(cells, row, cell, do)
    return total


@inner_kernel
def _lowest(costs: Floats) -> int:
    lowest = wide(0)
    for index in range(len(costs)):
        lowest = index if costs[index] < costs[lowest] else lowest
    return lowest


@inner_kernel
def _cut_all_that_may_go(
    cells: Cells, row: int, secrets: Secrets, number: int, cutter: Cutter
) -> None:
    """If that helps. It can where two terms compete for the events of one step."""
    terms, count = secrets.terms[secrets.offsets[number] : secrets.offsets[number + 1]], 0
    for cell in range(cells.offsets[row], cells.offsets[row + 1]):
        may_go = cutter.weight[cell - cells.offsets[row]] < np.inf and not cells.gone[cell]
        if may_go and is_among(cells.values[cell], terms):
            set_event(cells, row, cell, YES)
            cutter.bounds[count], count = cell, count + 1
    for cell in cutter.bounds[: count * holds(cells, row, secrets, number)]:
        set_event(cells, row, cell, NO)


@inner_kernel
def cut_cheapest(cells: Cells, row: int, secrets: Secrets, number: int, cutter: Cutter) -> None:
    """Break a secret that the visit holds, unless too much of it must stay.

    A match runs through the visit and takes what it can. At each step the cut either lets it
    advance or deletes what it needs next, and it must never get to the end.
    """
    terms = secrets.terms[secrets.offsets[number] : secrets.offsets[number + 1]]
    size, cell, end = len(terms), cells.offsets[row], cells.offsets[row + 1]
    cost, none, shift = cutter.cost[:size], wide(0), cell
    cost[:], cost[0], steps = np.inf, 0, 0
    if secrets.any_order[number]:
        for index in range(size):
            weight = _block(cells, row, cell, end, terms[index], none, cutter, NO)
            cost[index] = weight * cutter.factor[index]
        if cost[_lowest(cost)] < np.inf:
            _block(cells, row, cell, end, terms[_lowest(cost)], none, cutter, YES)
        return
    while cell < end:
        if cells.gone[cell] or not is_among(cells.values[cell], terms):
            cell += 1
            continue
        start, cell = _span(cells, row, cell, wide(STEP))
        cutter.bounds[2 * steps], cutter.bounds[2 * steps + 1] = start, cell
        for before in range(size - 1, -1, -1):
            if cell == start + 1:
                # One event, as nearly always: it either advances the match or is deleted.
                entry, paid = steps * size + before, cost[before]
                cutter.came_from[entry] = before
                if terms[before] == cells.values[start]:
                    if before + 1 < size and paid < cost[before + 1]:
                        cost[before + 1], cutter.came_from[entry + 1] = paid, before
                    cost[before] += cutter.weight[start - shift] * cutter.factor[before]
                    cutter.came_from[entry] = ~before
                continue
            paid, cost[before] = cost[before], np.inf
            reach = _advance(cells, start, cell, terms, before) if paid < np.inf else -1
            for after in range(before, min(reach + 1, size)):
                total = paid
                if after < reach:
                    spared = _repeats(terms, before, after)
                    weight = _block(cells, row, start, cell, terms[after], spared, cutter, NO)
                    total += weight * cutter.factor[after]
                if total < cost[after]:
                    cost[after] = total
                    cutter.came_from[steps * size + after] = before if after == reach else ~before
        steps += 1
    after = _lowest(cost)
    if cost[after] == np.inf:
        _cut_all_that_may_go(cells, row, secrets, number, cutter)
        return
    for step in range(steps - 1, -1, -1):
        before = wide(cutter.came_from[step * size + after])
        if before < 0:
            before, start, stop = ~before, cutter.bounds[2 * step], cutter.bounds[2 * step + 1]
            spared = _repeats(terms, before, after)
            _block(cells, row, start, stop, terms[after], spared, cutter, YES)
        after = before


@inner_kernel
def weigh_evenly(cells: Cells, row: int, movable: Mask, cutter: Cutter) -> None:
    """Fewest events first, then the rarest items."""
    cutter.factor[:] = 1
    for cell in range(cells.offsets[row], cells.offsets[row + 1]):
        weight = 1 + 1e-9 * cells.values[cell] if movable[cell] else np.inf
        cutter.weight[cell - cells.offsets[row]] = weight


def still_held(secrets: Ragged, rows: Ragged, listed: Ragged, gone: Mask | None = None) -> Mask:
    """For each secret that `listed` has for a row: does the row hold it without those cells?"""
    return _held(Cells.of(rows, gone), Secrets.of(secrets), listed.offsets, listed.values)


@kernel
def _held(cells: Cells, secrets: Secrets, offsets: Counts, numbers: Codes) -> Mask:
    held = np.empty(len(numbers), np.bool_)
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            held[entry] = holds(cells, row, secrets, numbers[entry])
    return held


def cut_visits(rows: Ragged, movable: Mask, secrets: Ragged, wanted: Ragged) -> Mask:
    cells, cutter = Cells.of(rows), Cutter.of(secrets, rows)
    _cut_all(cells, movable, Secrets.of(secrets), wanted.offsets, wanted.values, cutter)
    return without_spares(secrets, rows, wanted, cells.gone)


@kernel
def _cut_all(
    cells: Cells, movable: Mask, secrets: Secrets, offsets: Counts, numbers: Codes, cutter: Cutter
) -> None:
    for row in range(len(offsets) - 1):
        weigh_evenly(cells, row, movable, cutter)
        for number in numbers[offsets[row] : offsets[row + 1]]:
            if holds(cells, row, secrets, number):
                cut_cheapest(cells, row, secrets, number, cutter)


def without_spares(secrets: Ragged, rows: Ragged, held: Ragged, deleted: Mask) -> Mask:
    """Less the deletions that a row does not need to break what they break of `held`."""
    broken = held.keep(~still_held(secrets, rows, held, deleted))
    cells = Cells.of(rows, deleted.copy())
    _restore(cells, Secrets.of(secrets), broken.offsets, broken.values)
    return cells.gone


@kernel
def _restore(cells: Cells, secrets: Secrets, offsets: Counts, numbers: Codes) -> None:
    for row in range(len(offsets) - 1):
        start, stop = cells.offsets[row], cells.offsets[row + 1]
        broken = numbers[offsets[row] : offsets[row + 1]]
        if cells.gone[start:stop].sum() * (stop - start) * len(broken) > MOST_TRIMMING_WORK:
            continue
        for cell in range(start, stop):
            if cells.gone[cell]:
                set_event(cells, row, cell, NO)
                for number in broken:
                    if holds(cells, row, secrets, number):
                        set_event(cells, row, cell, YES)
                        break
