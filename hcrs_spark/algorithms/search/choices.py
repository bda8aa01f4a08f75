"""The choices in a set of rows, and what each one touches, as flat arrays.

choice  a cell, or some events of a visit, whose deletion would break a secret above its target
claim   such a secret in one row; deleting any of its choices covers it
stake   a watched pattern in one row; deleting any of its choices touches it
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Codes, Counts, Mask, Ragged, grown, offsets_of
from hcrs_spark.algorithms.corpus import Rows
from hcrs_spark.algorithms.counting import nodes_in
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.algorithms.jit import kernel
from hcrs_spark.algorithms.order.breaking import without_spares
from hcrs_spark.algorithms.order.cuts import find_cuts, losses_of
from hcrs_spark.algorithms.order.transitions import created_by
from hcrs_spark.algorithms.problem import UNLIMITED, Problem, cells_of
from hcrs_spark.algorithms.trie import Trie, from_itemsets

# In deletions: the price of a transition that the source lacks.
NEW_TRANSITION = 20
LARGEST_UNCOUNTED = 100_000  # a row's choices times its stakes


class Claims(NamedTuple):
    row: Codes  # by choice
    item: Codes  # by choice; of several events, the first one's
    weight: NDArray[np.float32]  # by choice, in deletions
    value: NDArray[np.float32]  # by choice: what it is worth to the owner
    row_start: Counts  # the choices of a row are consecutive
    secret: Codes  # by claim: the number of the sensitive itemset
    choice_start: Counts  # by claim, into `choices`
    choices: Codes
    claim_start: Counts  # by choice, into `claims`
    claims: Codes
    secret_start: Counts  # by sensitive itemset, into `by_secret`
    by_secret: Codes
    budgeted_start: Counts  # by choice, into `budgeted_items`
    budgeted_items: Codes  # an entry for each deleted occurrence of an item with a loss budget


class Stakes(NamedTuple):
    start: Counts  # by choice, into `stakes`
    stakes: Codes
    itemset: Codes  # by stake: its place among the watched itemsets


@dataclass(frozen=True)
class Choices:
    """In sets, a choice is a cell. All are listed, and the stakes are exact."""

    problem: Problem
    rows: Ragged
    held: Ragged  # by row: the secret of each claim
    cells: Ragged  # by choice
    claims: Claims
    are_all = True

    def within(self, deleted: Mask) -> Mask:
        return self.cells.keep(~deleted[self.cells.values]).lengths == 0

    def plan(self, chosen: Mask) -> Mask:
        deleted = np.zeros(len(self.rows.values), np.bool_)
        deleted[self.cells.take(np.flatnonzero(chosen)).values] = True
        return deleted

    def coverage(self, chosen: Mask) -> Counts:
        """In how many rows the chosen ones break each secret."""
        claims = self.claims
        covered = Ragged(claims.choice_start, claims.choices).keep(chosen[claims.choices])
        return np.bincount(claims.secret[covered.lengths > 0], minlength=len(self.problem.target))

    def stakes(self, watched: Counts) -> Stakes:
        """`watched` lists nodes of the problem's patterns, ascending."""
        mask = np.zeros(self.problem.patterns.trie.size, np.bool_)
        mask[watched] = True
        trie, old = self.problem.patterns.trie.prune(mask)
        return self._stakes(trie, np.where(mask, np.cumsum(mask) - 1, -1)[old].astype(np.int32))

    def _stakes(self, trie: Trie, number: Codes) -> Stakes:
        rows, groups, codes = self.rows, self.problem.groups, len(self.problem.deletable)

        # A row without a choice has no stake.
        is_open = np.repeat(np.diff(self.claims.row_start) > 0, rows.lengths)
        held = nodes_in(trie, rows if is_open.all() else rows.keep(is_open), number >= 0)
        itemsets = trie.itemsets(np.arange(trie.size))
        lists = (held.offsets, held.values), (itemsets.offsets, itemsets.values)

        def at(cells: Codes, row_start: Counts) -> Stakes:
            return Stakes(
                *_stakes(*lists, row_start, rows.values[cells], codes), number[held.values]
            )

        if not len(groups):
            return at(self.cells.values, self.claims.row_start)
        # A group has the stakes of all its members, each once.
        going = groups.cells_with(rows, self.cells.values.astype(np.int64))
        cells, places = np.unique(going.values, return_inverse=True)
        by_cell = at(cells, np.searchsorted(cells, rows.offsets))
        own = Ragged(by_cell.start, by_cell.stakes).take(places)
        pairs = np.unique(going.owners[own.owners].astype(np.int64) << 32 | own.values)
        start = offsets_of(np.bincount(pairs >> 32, minlength=len(going)))
        return Stakes(start, (pairs & 0xFFFFFFFF).astype(np.int32), by_cell.itemset)


class Cuts(Choices):
    """In visits, a choice is a cut. Two may together lose a sequence that neither has at stake."""

    are_all = False

    def plan(self, chosen: Mask) -> Mask:
        return without_spares(self.problem.sensitive, self.rows, self.held, super().plan(chosen))

    def _stakes(self, trie: Trie, number: Codes) -> Stakes:
        return Stakes(*losses_of(trie, number, self.rows, self.claims.row_start, self.cells))


def weights_of(cuts: Ragged, rows: Ragged, problem: Problem) -> Counts:
    """In deletions. `cuts` lists cells of the rows."""
    if problem.transitions is None:
        return cuts.lengths
    return cuts.lengths + NEW_TRANSITION * created_by(cuts, rows, problem.transitions)


def list_deleted_items(problem: Problem, rows: Rows, cells: Ragged) -> Ragged:
    """For each choice in `cells`, the code of every item occurrence that it deletes."""
    if len(problem.groups) and rows.items.order is None:
        cells = problem.groups.cells_with(rows.items, cells.values.astype(np.int64))
    cells = cells.keep(rows.items.values[cells.values] >= len(problem.groups))
    if rows.multiplicity is None:
        return Ragged(cells.offsets, rows.items.values[cells.values])
    counts = rows.multiplicity[cells.values]
    codes = np.repeat(rows.items.values[cells.values], counts)
    return Ragged(offsets_of(counts)[cells.offsets], codes)


def _list_budgeted_items(problem: Problem, rows: Rows, cells: Ragged) -> Ragged:
    if problem.budget is None:
        return Ragged(np.zeros(len(cells) + 1, np.int64), np.empty(0, np.int32))
    deleted = list_deleted_items(problem, rows, cells)
    return deleted.keep((problem.budget < UNLIMITED)[deleted.values])


def _shortest_first(held: Ragged, secrets: Ragged) -> Ragged:
    """So that a seed's plan does not depend on the order in which secrets are found."""
    by_node = np.argsort(from_itemsets(secrets)[1], kind="stable")
    ordered = held.transpose(len(secrets)).take(by_node).transpose(len(held))
    return Ragged(ordered.offsets, by_node[ordered.values].astype(np.int32))


def find_choices(
    problem: Problem,
    chunk: Rows,
    planned: Mask | None = None,
    salt: int = 0,
    held: Ragged | None = None,
) -> Choices:
    """Those `within` the `planned` deletions break all that these do. `held` limits the claims."""
    rows, movable = chunk.items, chunk.movable(problem.deletable)
    held = _shortest_first(problem.claims_in(chunk), problem.sensitive) if held is None else held
    if rows.order is None:
        victims = cells_of(rows, problem.sensitive, held)
        victims = victims.keep(movable[victims.values])
        is_choice = np.zeros(len(rows.values), np.bool_)
        is_choice[victims.values] = True
        own = np.flatnonzero(is_choice).astype(np.int32)
        cells = Ragged(np.arange(len(own) + 1), own)
        choices = Ragged(
            victims.offsets, (np.cumsum(is_choice, dtype=np.int32) - 1)[victims.values]
        )
        claims = choices.transpose(len(cells))
    else:
        seeds = scramble(chunk.identity, salt)
        cells, claims = find_cuts(problem.sensitive, rows, held, movable, planned, seeds)
        choices = claims.transpose(len(held.values))
    first = cells.values[cells.offsets[:-1]]
    value: NDArray[Any] = np.zeros(len(cells))
    if chunk.value is not None:
        value = np.bincount(cells.owners, chunk.value[cells.values], len(cells))
    row = rows.owners[first]
    by_secret = Ragged(np.arange(len(held.values) + 1), held.values).transpose(len(problem.target))
    budgeted = _list_budgeted_items(problem, chunk, cells)
    found = Claims(
        row,
        rows.values[first],
        weights_of(cells, rows, problem).astype(np.float32),
        value.astype(np.float32),
        offsets_of(np.bincount(row, minlength=len(rows))),
        held.values,
        choices.offsets,
        choices.values,
        claims.offsets,
        claims.values,
        by_secret.offsets,
        by_secret.values,
        budgeted.offsets,
        budgeted.values,
    )
    return (Choices if rows.order is None else Cuts)(problem, rows, held, cells, found)


@kernel
def _stakes(
    held: tuple[Counts, Codes],
    itemsets: tuple[Counts, Codes],
    row_start: Counts,
    items: Codes,
    codes: int,
) -> tuple[Counts, Codes]:
    """For each choice, the entries of its row in `held` whose itemset has its item."""
    (offsets, numbers), (bounds, members) = held, itemsets
    start, stakes = np.zeros(len(items) + 1, np.int64), np.empty(0, np.int32)
    # Each choice of a row fills a lane of `found`. Other items write to lane 0, which nobody reads.
    lane, found = np.zeros(codes, np.int32), np.empty(0, np.int32)
    begins, ends = np.zeros(codes + 2, np.int64), np.zeros(codes + 1, np.int64)
    for row in range(len(offsets) - 1):
        first, count = row_start[row], row_start[row + 1] - row_start[row]
        size, begins[1] = offsets[row + 1] - offsets[row], 1
        is_large = count * size > LARGEST_UNCOUNTED
        for place in range(1, count + 1):
            lane[items[first + place - 1]], ends[place] = place, 0 if is_large else size
        for entry in range(offsets[row], offsets[row + 1] if is_large else 0):
            for cell in range(bounds[numbers[entry]], bounds[numbers[entry] + 1]):
                ends[lane[members[cell]]] += lane[members[cell]] > 0
        for place in range(1, count + 1):
            begins[place + 1], ends[place] = begins[place] + ends[place], begins[place]
        room = begins[count + 1]
        if room > len(found) or start[first] + room > len(stakes):
            found, stakes = grown(found, room), grown(stakes, start[first] + room)
        for entry in range(offsets[row], offsets[row + 1] if count else 0):
            number = np.uint32(numbers[entry])
            for cell in range(np.uint64(bounds[number]), np.uint64(bounds[number + 1])):
                own = np.uint32(lane[np.uint32(members[cell])])
                found[np.uint64(ends[own])] = entry
                ends[own] += own > 0
        for place in range(1, count + 1):
            end = start[first + place - 1]
            for index in range(np.uint64(begins[place]), np.uint64(ends[place])):
                stakes[np.uint64(end)], end = found[index], end + 1
            lane[items[first + place - 1]], start[first + place] = 0, end
    return start, stakes[: start[-1]]
