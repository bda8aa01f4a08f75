"""The ways to break the secrets of each visit, and the sequences that each way would lose.

A visit with repeats has too many ways to list. Listed are those that a plan now takes, one for
each term, and a few that are cheapest under random prices.
"""

import numpy as np

from hcrs_spark.algorithms.arrays import STEP, Codes, Counts, Hashes, Mask, Ragged, grown
from hcrs_spark.algorithms.hashing import mix
from hcrs_spark.algorithms.inlining import wide
from hcrs_spark.algorithms.jit import inner_kernel, kernel
from hcrs_spark.algorithms.order.breaking import (
    Cutter,
    Secrets,
    cut_cheapest,
    holds,
    is_among,
    weigh_evenly,
)
from hcrs_spark.algorithms.order.walking import LOST, Cells, Walker, walk, walk_again
from hcrs_spark.algorithms.trie import Trie

RANDOM_CUTS, MOST_TERMS_TRIED = 3, 8
OTHER_TERM = 1e4  # the factor of the terms that a cut should spare
# In cells times secrets. Above it, as in a bot's visit, one cut breaks all secrets.
LARGEST_VISIT = 20_000
EVENLY, AS_PLANNED, BY_CHANCE = -2, -1, MOST_TERMS_TRIED


def find_cuts(
    secrets: Ragged, rows: Ragged, held: Ragged, movable: Mask, planned: Mask | None, seeds: Hashes
) -> tuple[Ragged, Ragged]:
    """The cells of each cut, row after row; and the entries of `held` that each one breaks.

    Random cuts come with a plan, which a search will then improve.
    """
    cells, terms = Cells.of(rows), Secrets.of(secrets)
    ways = (0, BY_CHANCE) if planned is None else (AS_PLANNED, BY_CHANCE + RANDOM_CUTS)
    start, cut, owners = _cuts(
        cells, terms, held.offsets, held.values, movable, Cells.of(rows, planned), ways, seeds,
        Cutter.of(secrets, rows),
    )  # fmt: skip
    codes = int(rows.values.max(initial=0)) + 1
    broken = _broken(cells, terms, held.offsets, held.values, start, cut, owners, codes)
    return Ragged(start, cut), Ragged(*broken)


@inner_kernel
def _weigh(
    cells: Cells, row: int, movable: Mask, planned: Mask, way: int, seed: int, cutter: Cutter
) -> None:
    """A way is EVENLY, AS_PLANNED, the place of a term, or from BY_CHANCE up."""
    weigh_evenly(cells, row, planned if way == AS_PLANNED else movable, cutter)
    if AS_PLANNED < way < BY_CHANCE:
        cutter.factor[:], cutter.factor[way] = OTHER_TERM, 1
    elif way >= BY_CHANCE:
        for cell in range(cells.offsets[row + 1] - cells.offsets[row]):
            drawn = mix(np.uint64(seed) + np.uint64(cell << 8 | way)) >> np.uint64(54)
            cutter.weight[cell] *= (drawn + 1.0) ** 2


@inner_kernel
def _cells_with(cells: Cells, row: int, secrets: Secrets, number: int) -> int:
    terms, count = secrets.terms[secrets.offsets[number] : secrets.offsets[number + 1]], 0
    for cell in range(cells.offsets[row], cells.offsets[row + 1]):
        count += is_among(cells.values[cell], terms)
    return count


@inner_kernel
def _cut(
    cells: Cells, row: int, secrets: Secrets, numbers: Codes, plan: Cells, way: int, cutter: Cutter
) -> None:
    for index, number in enumerate(numbers):
        is_wanted = way != AS_PLANNED or not holds(plan, row, secrets, number)
        if is_wanted and (not index or holds(cells, row, secrets, number)):
            cut_cheapest(cells, row, secrets, number, cutter)


@inner_kernel
def _is_plain(cells: Cells, row: int, movable: Mask) -> bool:
    """Has each step one cell, and may each go?"""
    is_plain, start = True, cells.offsets[row]
    for cell in range(start, cells.offsets[row + 1]):
        is_plain &= movable[cell] and (
            cell == start or cells.order[cell, STEP] > cells.order[cell - 1, STEP]
        )
    return is_plain


@inner_kernel
def _cut_term(cells: Cells, row: int, terms: Codes, place: int) -> None:
    """In a plain visit: its events between the earliest terms before it and the latest after it."""
    start, stop = cells.offsets[row], cells.offsets[row + 1]
    matched = 0
    while matched < place:
        matched, start = matched + (cells.values[start] == terms[matched]), start + 1
    matched = len(terms) - 1
    while matched > place:
        matched, stop = matched - (cells.values[stop - 1] == terms[matched]), stop - 1
    for cell in range(start, stop):
        cells.gone[cell] = cells.values[cell] == terms[place]


@kernel
def _cuts(
    cells: Cells,
    secrets: Secrets,
    held_offsets: Counts,
    held: Codes,
    movable: Mask,
    plan: Cells,
    ways: tuple[int, int],
    seeds: Hashes,
    cutter: Cutter,
) -> tuple[Counts, Codes, Codes]:
    """Also returns the row of each cut."""
    most = len(held) * (ways[1] - ways[0])
    cut_start, owner = np.zeros(most + 1, np.int64), np.empty(most, np.int32)
    cut, hashes, count = np.empty(0, np.int32), np.empty(most, np.uint64), 0
    for row in range(len(held_offsets) - 1):
        start, stop, first = cells.offsets[row], cells.offsets[row + 1], count
        begin, end = held_offsets[row], held_offsets[row + 1]
        is_large = (stop - start) * (end - begin) > LARGEST_VISIT
        is_plain = not is_large and _is_plain(cells, row, movable)
        for claim in range(begin, begin + 1 if is_large else end):
            together, number = held[claim : end if is_large else claim + 1], held[claim]
            terms = secrets.offsets[number + 1] - secrets.offsets[number]
            has_repeats = ways[1] > BY_CHANCE and _cells_with(cells, row, secrets, number) > terms
            for way in range(ways[0], 1 if is_large else ways[1]):
                if terms <= way < BY_CHANCE or (way >= BY_CHANCE and not has_repeats):
                    continue
                if is_plain and 0 <= way < BY_CHANCE and not secrets.any_order[number]:
                    _cut_term(cells, row, secrets.terms[secrets.offsets[number] :][:terms], way)
                else:
                    own, seed = wide(EVENLY) if is_large and way == 0 else way, wide(seeds[row])
                    _weigh(cells, row, movable, plan.gone, own, seed + claim - begin, cutter)
                    _cut(cells, row, secrets, together, plan, way, cutter)
                size, tag = cut_start[count], np.uint64(0)
                if size + stop - start > len(cut):
                    cut = grown(cut, size + stop - start)
                for cell in range(start, stop):
                    if cells.gone[cell]:
                        cut[size], size, tag = cell, size + 1, tag + mix(np.uint64(cell))
                        cells.gone[cell] = False
                is_new = size > cut_start[count]
                for earlier in range(first, count):
                    is_new &= hashes[earlier] != tag
                if is_new:
                    hashes[count], owner[count], cut_start[count + 1] = tag, row, size
                    count += 1
    return cut_start[: count + 1], cut[: cut_start[count]], owner[:count]


@kernel
def _broken(
    cells: Cells,
    secrets: Secrets,
    held_offsets: Counts,
    held: Codes,
    cut_start: Counts,
    cut: Codes,
    owner: Codes,
    codes: int,
) -> tuple[Counts, Codes]:
    start, claims = np.zeros(len(cut_start), np.int64), np.empty(0, np.int32)
    last_cut = np.full(codes, -1, np.int64)
    for choice in range(len(owner)):
        row, end = wide(owner[choice]), start[choice]
        if end + held_offsets[row + 1] - held_offsets[row] > len(claims):
            claims = grown(claims, end + held_offsets[row + 1] - held_offsets[row])
        for index in range(cut_start[choice], cut_start[choice + 1]):
            cells.gone[cut[index]], last_cut[cells.values[cut[index]]] = True, choice
        for entry in range(held_offsets[row], held_offsets[row + 1]):
            is_touched = False
            for index in range(secrets.offsets[held[entry]], secrets.offsets[held[entry] + 1]):
                is_touched |= last_cut[secrets.terms[index]] == choice
            if is_touched and not holds(cells, row, secrets, held[entry]):
                claims[end], end = entry, end + 1
        for index in range(cut_start[choice], cut_start[choice + 1]):
            cells.gone[cut[index]] = False
        start[choice + 1] = end
    return start, claims[: start[-1]]


def losses_of(
    trie: Trie, number: Codes, rows: Ragged, row_start: Counts, cuts: Ragged
) -> tuple[Counts, Codes, Codes]:
    """As `Stakes`, for the nodes that have a `number`. `row_start` has each row's first cut."""
    walker = Walker.of(trie, rows)
    return _losses(trie, number, Cells.of(rows), row_start, cuts.offsets, cuts.values, walker)


@kernel
def _losses(
    trie: Trie,
    number: Codes,
    cells: Cells,
    row_start: Counts,
    cut_start: Counts,
    cut: Codes,
    walker: Walker,
) -> tuple[Counts, Codes, Codes]:
    start, stakes = np.zeros(len(cut_start), np.int64), np.empty(0, np.int32)
    sequence, size = np.empty(0, np.int32), 0
    first, stake_of = np.zeros(len(number) + 1, np.int32), np.zeros(len(number) + 1, np.int32)
    state = np.zeros(len(number) + 1, np.int32)
    for row in range(len(row_start) - 1):
        held = walk(trie, cells, row, walker)[0] if row_start[row + 1] > row_start[row] else 0
        most = start[row_start[row]] + held * (row_start[row + 1] - row_start[row])
        if size + held > len(sequence) or most > len(stakes):
            sequence, stakes = grown(sequence, size + held), grown(stakes, most)
        for entry in range(held):
            own = number[np.uint32(walker.found[entry])]
            first[entry], stake_of[entry], sequence[size] = (
                walker.taken[entry],
                size if own >= 0 else -1,
                own,
            )
            size += own >= 0
        for choice in range(row_start[row], row_start[row + 1]):
            end = np.uint64(start[choice])
            for index in range(cut_start[choice], cut_start[choice + 1]):
                cells.gone[cut[index]] = True
            walk_again(trie, cells, row, walker, held, first, state)
            for index in range(cut_start[choice], cut_start[choice + 1]):
                cells.gone[cut[index]] = False
            for place in range(np.uint64(1), np.uint64(held)):
                stakes[end] = stake_of[place]
                end += np.uint64((state[place] == LOST) & (stake_of[place] >= 0))
            start[choice + 1] = end
    return start, stakes[: start[-1]], sequence[:size]
