"""Groups of items. Each has a code of its own, which a row holds if it holds any member."""

from dataclasses import dataclass, field

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Mask, Ragged
from hcrs_spark.algorithms.trie import Trie, width_of


@dataclass(frozen=True)
class Membership:
    """The groups have the lowest codes, and are in no frequent itemset."""

    has: Mask = field(default_factory=lambda: np.zeros((0, 0), np.bool_))  # by group and code

    def __len__(self) -> int:
        return len(self.has)

    def are_in(self, itemsets: Ragged) -> Mask:
        return itemsets.keep(itemsets.values < len(self)).lengths > 0

    def cells_with(self, rows: Ragged, cells: Counts) -> Ragged:
        """For each of the cells, those that go with it: itself and, for a group, its members."""
        beside = rows.numbered.take(np.searchsorted(rows.offsets, cells, "right") - 1)
        own = cells[beside.owners]
        goes, of_group = beside.values == own, rows.values[own] < len(self)
        goes[of_group] |= self.has[rows.values[own[of_group]], rows.values[beside.values[of_group]]]
        return beside.keep(goes)

    def with_members(self, rows: Ragged, deleted: Mask) -> Mask:
        """A group is deleted by deleting all its members. In a visit, whole events go anyway."""
        if not len(self) or rows.order is not None:
            return deleted
        cells, gone = np.flatnonzero(deleted & (rows.values < len(self))), deleted.copy()
        gone[self.cells_with(rows, cells).values] = True
        return gone

    def instances(self, itemsets: Ragged, trie: Trie) -> tuple[Ragged, Counts]:
        """In the place of each itemset with a group, those of the trie that have a member for it,
        if there are any; of a set among sequences, its orders.

        Also returns the itemset that each result comes from.
        """
        parts = [itemsets.take(np.array([number])) for number in range(len(itemsets))]
        any_order = itemsets.in_any_order | (itemsets.order is None)
        codes = np.arange(max(self.has.shape[1], width_of(trie, itemsets)))
        for number in np.flatnonzero(self.are_in(itemsets) | itemsets.in_any_order).tolist():
            terms = itemsets[number].tolist()
            fits = np.array([self.has[t] if t < len(self) else codes == t for t in terms])
            found = trie.itemsets(np.flatnonzero(trie.depths() == len(terms)))
            matches = fits[:, found.values.reshape(-1, len(terms))]
            in_any = np.all(matches.any(2), 0) & np.all(matches.any(0), 1)
            chosen = np.flatnonzero(
                in_any if any_order[number] else matches.diagonal(0, 0, 2).all(1)
            )
            parts[number] = found.take(chosen) if len(chosen) else parts[number]
        origins = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        return Ragged.concat([Ragged.of([]), *parts]), origins
