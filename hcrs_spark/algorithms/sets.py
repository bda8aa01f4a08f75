"""Rows as sets: their distinct codes, ascending."""

import numpy as np
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Codes, Counts, Ragged
from hcrs_spark.algorithms.jit import kernel

SHORT_ROW = 48


def as_sets(rows: Ragged) -> Ragged:
    return coded_sets(rows, np.arange(rows.values.max(initial=0) + 1, dtype=np.int32))


def summed(value: NDArray[np.float32], rows: Ragged, sets: Ragged) -> NDArray[np.float32]:
    """A value for each cell of `rows`, as one for each cell of their sets."""
    places = np.searchsorted(sets.pairs, rows.pairs)
    return np.bincount(places, value, len(sets.values)).astype(np.float32)


def coded_sets(places: Ragged, codes: Codes) -> Ragged:
    """Each row's distinct codes, ascending, given the code of each place or -1."""
    items = Ragged(*_encode(places.offsets, places.values, codes))
    for row in np.flatnonzero(items.lengths > SHORT_ROW).tolist():
        items[row].sort()
    return items


@kernel
def _encode(offsets: Counts, places: Codes, codes: Codes) -> tuple[Counts, Codes]:
    """Each row's distinct codes. Short rows come sorted; NumPy is left to sort the long ones."""
    starts, values = np.zeros(len(offsets), np.int64), np.empty(len(places), np.int32)
    last_row, unsorted = np.full(len(codes), -1, np.int32), np.empty(len(codes) + 16, np.int32)
    for row in range(len(offsets) - 1):
        size, start = 0, starts[row]
        for cell in range(offsets[row], offsets[row + 1]):
            place = np.uint32(places[np.uint64(cell)])
            unsorted[np.uint32(size)] = codes[place]
            size += (codes[place] >= 0) & (last_row[place] != row)
            last_row[place] = row
        starts[row + 1] = start + size
        if size > SHORT_ROW:
            for index in range(size):
                values[start + index] = unsorted[index]
            continue
        # Counting the smaller codes has no branches, which beats sorting on short rows.
        for index in range(size):
            code, rank = unsorted[np.uint32(index)], 0
            for other in range(size):
                rank += unsorted[np.uint32(other)] < code
            values[np.uint64(start + rank)] = code
    return starts, values[: starts[-1]]
