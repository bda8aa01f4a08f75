"""What must be hidden, what should be kept, and the form of an answer."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Mask, Ragged
from hcrs_spark.algorithms.bitmap import Bitmap
from hcrs_spark.algorithms.corpus import Rows
from hcrs_spark.algorithms.counting import held_in
from hcrs_spark.algorithms.groups import Membership
from hcrs_spark.algorithms.jit import inner_kernel, kernel
from hcrs_spark.algorithms.order.breaking import still_held
from hcrs_spark.algorithms.rules import SecretRules
from hcrs_spark.algorithms.trie import Trie, child, path_buffer

type Plan = Callable[[Rows], Mask]
"""Marks the cells of `rows.items` to delete. It is pickled and called on any chunk of D."""

UNLIMITED = 1 << 60  # as an item's loss budget


@dataclass(frozen=True)
class Patterns:
    """The frequent itemsets of D or, if its rows are visits, the frequent sequences."""

    trie: Trie
    support: Counts  # by node; the root's is the number of transactions
    min_count: int
    is_ordered: bool = False

    @property
    def slack(self) -> Counts:
        """How much support each itemset can lose and stay frequent."""
        return self.support - self.min_count


@dataclass(frozen=True)
class Problem:
    """Items are coded by ascending support in D, then in text order."""

    patterns: Patterns
    sensitive: Ragged  # distinct ascending itemsets, in the user's order; some may be infrequent
    support: Counts  # of each sensitive itemset in D
    target: Counts  # the most support that each may keep
    item_support: Counts  # by code
    deletable: Mask  # by code; every itemset above its target has a deletable item
    protected: Mask  # by node of `patterns`: keep frequent wherever hiding allows
    decoys: int = 0  # so many at the end of `sensitive` are not the user's, and count as misses
    reserve: Counts | int = 0  # by node: slack that the search leaves alone
    groups: Membership = field(default_factory=Membership)
    has_values: bool = False  # the rows say what each cell is worth, or that it must stay
    rules: SecretRules | None = None  # with a min confidence, the loss is counted in rules
    limit: Counts | None = None  # what the secrets must meet, where their targets are lower aims
    transitions: Bitmap | None = None  # those of D, if its rows are visits
    budget: Counts | None = None  # by code: the most occurrences that a plan may delete
    has_multiplicities: bool = False  # the rows are regrouped, and have a `multiplicity`

    @property
    def excess(self) -> Counts:
        """In how many transactions each sensitive itemset must be broken."""
        return np.maximum(self.support - self.target, 0)

    @property
    def most_support(self) -> Counts:
        return self.target if self.limit is None else self.limit

    @property
    def is_plain(self) -> bool:
        """Does breaking a secret in a row always delete one occurrence of any deletable item?"""
        has_larger_cuts = self.patterns.is_ordered or self.has_multiplicities or len(self.groups)
        return not (has_larger_cuts or self.has_values)

    @property
    def counts_rules(self) -> bool:
        return self.rules is not None and not self.patterns.is_ordered

    @cached_property
    def non_sensitive(self) -> Mask:
        """By node: is it in ~Ps?"""
        return self._other_than(len(self.sensitive) - self.decoys)

    @cached_property
    def avoidable(self) -> Mask:
        """By node: is it free of sensitive subsets?"""
        return with_all_subsets(self.patterns.trie, self.non_sensitive & ~self._with_a_set)

    @cached_property
    def savable(self) -> Mask:
        """By node: is it still frequent, and free of decoys as well?"""
        if not self.decoys:
            return self.avoidable & (self.patterns.slack >= 0)
        clean = self._other_than(len(self.sensitive)) & (self.patterns.slack >= 0)
        return with_all_subsets(self.patterns.trie, clean & self.avoidable)

    def _other_than(self, count: int) -> Mask:
        """By node: is it neither the root nor among the first so many of `sensitive`?"""
        mask = np.ones(self.patterns.trie.size, np.bool_)
        mask[np.maximum(self.patterns.trie.find(self.sensitive)[:count], 0)] = False
        mask[0] = False
        return mask

    @property
    def _with_a_set(self) -> Mask:
        """By node of sequences: does it hold a secret that counts in any order?"""
        trie, sets = self.patterns.trie, np.flatnonzero(self.sensitive.in_any_order)
        if not len(sets):
            return np.zeros(trie.size, np.bool_)
        sequences = trie.itemsets(np.arange(trie.size)).in_order()
        return held_in(self.sensitive.take(sets), sequences).lengths > 0

    def limit_deletions(self, budget: Counts) -> Problem:
        """With `budget`, by code, wherever a plan could exceed it. The search ignores the rest."""
        secrets, excess = self.sensitive, self.excess
        holder_counts = (self.support * (excess > 0))[secrets.owners]
        can_bind = budget < UNLIMITED // 2
        if self.is_plain:
            can_bind &= budget < np.bincount(secrets.values, holder_counts, len(budget))
        limits = np.where(can_bind, np.maximum(budget, 0), UNLIMITED)
        return replace(self, budget=limits if can_bind.any() else None)

    def compute_overrun(self, deletions: Counts) -> int:
        """The total by which `deletions`, by code, exceed the loss budgets."""
        return 0 if self.budget is None else int(np.maximum(deletions - self.budget, 0).sum())

    def sensitive_in(self, rows: Ragged) -> Ragged:
        return held_in(self.sensitive, rows)

    def breakable_in(self, rows: Rows) -> Ragged:
        """For each row, the secrets that it holds, less those that it must keep."""
        held = self.sensitive_in(rows.items)
        if rows.value is None:
            return held
        if rows.items.order is not None:
            movable = rows.movable(self.deletable)
            return held.keep(~still_held(self.sensitive, rows.items, held, movable))
        cells = cells_of(rows.items, self.sensitive, held)
        return held.keep(cells.keep(rows.movable(self.deletable)[cells.values]).lengths > 0)

    def claims_in(self, rows: Rows) -> Ragged:
        """Of those, the ones above their target."""
        held = self.breakable_in(rows)
        return held if self.excess.all() else held.keep((self.excess > 0)[held.values])

    def affected(self, rows: Rows) -> Rows:
        """The rows that contain a sensitive itemset above its target: no other needs a change."""
        return rows.take(np.flatnonzero(self.is_affected(rows.items)))

    def is_affected(self, rows: Ragged) -> Mask:
        held = self.sensitive_in(rows)
        return held.keep((self.excess > 0)[held.values]).lengths > 0


@dataclass(frozen=True)
class ListedPlan:
    """A plan made on the driver: the labels of the cells to delete, by row address."""

    ordinal: Counts  # ascending
    victims: Ragged

    @staticmethod
    def of(rows: Rows, deleted: Mask) -> ListedPlan:
        victims = rows.items.keep(deleted)
        changed = np.flatnonzero(victims.lengths)
        changed = changed[np.argsort(rows.ordinal[changed])]
        labels = Ragged(victims.offsets, victims.labels)
        return ListedPlan(rows.ordinal[changed], labels.take(changed))

    def __call__(self, rows: Rows) -> Mask:
        if not len(self.ordinal):
            return np.zeros(len(rows.items.values), np.bool_)
        entry = np.minimum(np.searchsorted(self.ordinal, rows.ordinal), len(self.ordinal) - 1)
        entry[self.ordinal[entry] != rows.ordinal] = -1
        return mark_listed(rows.items, self.victims, entry)


def cells_of(rows: Ragged, itemsets: Ragged, held: Ragged) -> Ragged:
    """For each itemset that `held` lists for a row, its cells there."""
    parts = itemsets.take(held.values)
    starts = parts.offsets[held.offsets]
    codes = int(rows.values.max(initial=0)) + 1
    return Ragged(parts.offsets, _places(rows.offsets, rows.values, starts, parts.values, codes))


@kernel
def _places(offsets: Counts, values: Codes, starts: Counts, wanted: Codes, codes: int) -> Codes:
    cells, cell_of = np.empty(len(wanted), np.int32), np.zeros(codes, np.int32)
    for row in range(len(offsets) - 1):
        for cell in range(offsets[row], offsets[row + 1]):
            cell_of[values[cell]] = cell
        for index in range(starts[row], starts[row + 1]):
            cells[index] = cell_of[wanted[index]]
    return cells


def mark_listed(rows: Ragged, lists: Ragged, entry: Counts) -> Mask:
    """Mark the cells of row r whose label is in list `entry[r]`; -1 marks none."""
    labels = rows.labels
    width = int(max(labels.max(initial=0), lists.values.max(initial=0))) + 2
    return _mark_listed(rows.offsets, labels, lists.offsets, lists.values, entry, width)


@kernel
def _mark_listed(
    offsets: Counts, values: Codes, list_offsets: Counts, listed: Codes, entry: Counts, width: int
) -> Mask:
    marked, listed_by = np.zeros(len(values), np.bool_), np.full(width, -1, np.int64)
    for row in range(len(entry)):
        if entry[row] >= 0:
            for index in range(list_offsets[entry[row]], list_offsets[entry[row] + 1]):
                listed_by[listed[index] + 1] = row
            for cell in range(offsets[row], offsets[row + 1]):
                marked[cell] = listed_by[values[cell] + 1] == row
    return marked


@inner_kernel
def subset_nodes(trie: Trie, node: int, path: Codes, subsets: Codes) -> int:
    """Fill `subsets` with the nodes (or -1) of `node` less one item; return how many."""
    size = 0
    while node:
        above = trie.parent[node]
        subset = above
        for index in range(size - 1, -1, -1):
            if subset >= 0:
                subset = child(trie, subset, path[index])
        path[size], subsets[size] = trie.item[node], subset
        size, node = size + 1, above
    return size


def with_all_subsets(trie: Trie, marked: Mask) -> Mask:
    """The marked nodes whose non-empty subsets are all marked too."""
    clean = marked.copy()
    _spread_to_supersets(trie, clean)
    return clean


@kernel
def _spread_to_supersets(trie: Trie, clean: Mask) -> None:
    path, subsets = path_buffer(trie), path_buffer(trie)
    for node in range(trie.first_child[1], len(clean)):
        for index in range(subset_nodes(trie, node, path, subsets)):
            clean[node] &= clean[subsets[index]]
