"""Break itemsets in rows of which only some cells may go. For the few rows that need it."""

import numpy as np

from hcrs_spark.algorithms.arrays import Mask, Ragged
from hcrs_spark.algorithms.order.breaking import cut_visits
from hcrs_spark.algorithms.problem import cells_of


def cut(rows: Ragged, movable: Mask, itemsets: Ragged, wanted: Ragged) -> Mask:
    """The cells to delete: of each itemset that `wanted` lists for a row, its rarest movable item.

    A row must contain the itemsets listed for it. One that has no movable item stays.
    A visit loses the fewest events that will do.
    """
    if rows.order is not None:
        return cut_visits(rows, movable, itemsets, wanted)
    deleted = np.zeros(len(rows.values), np.bool_)
    owners, claims = wanted.owners, cells_of(rows, itemsets, wanted)
    choices = claims.keep(movable[claims.values])
    # One itemset a row at a time, since its deletion may break the row's others too.
    while len(open_ := np.flatnonzero((choices.lengths > 0) & ~_any(claims, deleted))):
        firsts = open_[np.append(True, np.diff(owners[open_]) > 0)]
        deleted[choices.values[choices.offsets[firsts]]] = True
    return deleted


def _any(claims: Ragged, deleted: Mask) -> Mask:
    return claims.keep(deleted[claims.values]).lengths > 0
