"""Array types, and the list of lists that holds transactions and itemsets."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcrs_spark.algorithms.jit import kernel

type Codes = NDArray[np.int32]
type Counts = NDArray[np.int64]
type Hashes = NDArray[np.uint64]
type Mask = NDArray[np.bool_]
type Floats = NDArray[np.float64]

# The columns of `Ragged.order`. Events at one time share a STEP. PLACE numbers the events of a
# visit, those without a code too; BEFORE and AFTER tag the items of an event's neighbours.
STEP, PLACE, BEFORE, AFTER = range(4)
LONGEST_INSERTED = 100


def offsets_of(lengths: NDArray[Any]) -> Counts:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


@dataclass(frozen=True)
class Ragged:
    """List i is `values[offsets[i]:offsets[i + 1]]`. One entry of `values` is a cell.

    With `order`, the lists are visits or secrets about them: they keep their order and repeats.
    """

    offsets: Counts
    values: Codes
    order: Codes | None = None  # a row for each cell

    @staticmethod
    def of(lists: Iterable[Sequence[int]]) -> Ragged:
        lists = list(lists)
        lengths = np.fromiter(map(len, lists), np.int64)
        return Ragged(offsets_of(lengths), np.fromiter(chain.from_iterable(lists), np.int32))

    @staticmethod
    def concat(parts: Sequence[Ragged]) -> Ragged:
        if len(parts) == 1:
            return parts[0]
        lengths = np.concatenate([part.lengths for part in parts])
        order = None
        if any(part.order is not None for part in parts):
            order = np.concatenate([(p.in_order() if p.order is None else p).order for p in parts])
        return Ragged(offsets_of(lengths), np.concatenate([part.values for part in parts]), order)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Codes:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    @property
    def lengths(self) -> Counts:
        return np.diff(self.offsets)

    @property
    def owners(self) -> Codes:
        """The list that each cell belongs to."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @property
    def places(self) -> Counts:
        """The place of each cell in its list."""
        return np.arange(len(self.values)) - np.repeat(self.offsets[:-1], self.lengths)

    @property
    def pairs(self) -> Counts:
        """Each cell as `list << 32 | value`."""
        return self.owners.astype(np.int64) << 32 | self.values

    @property
    def labels(self) -> Codes:
        """What names a cell to delete within its row: its code or, in a visit, its event."""
        return self.values if self.order is None else np.ascontiguousarray(self.order[:, PLACE])

    @property
    def numbered(self) -> Ragged:
        """The same lists, with the cells' numbers for values."""
        return Ragged(self.offsets, np.arange(len(self.values), dtype=np.int32))

    @property
    def in_any_order(self) -> Mask:
        """By secret about visits: is it a set of several items, which have one step?"""
        found = np.zeros(len(self), np.bool_)
        if self.order is not None:
            several = self.lengths > 1
            found[several] = self.order[self.offsets[1:][several] - 1, STEP] == 0
        return found

    def in_order(self, steps: NDArray[Any] | None = None) -> Ragged:
        """With an event for each cell and, unless `steps` are given, a step for each."""
        order = np.zeros((len(self.values), 4), np.int32)
        order[:, PLACE] = self.places
        order[:, STEP] = order[:, PLACE] if steps is None else steps
        return Ragged(self.offsets, self.values, order)

    def take(self, indices: NDArray[Any]) -> Ragged:
        if self.order is not None:
            cells = self.numbered.take(indices)
            return Ragged(
                cells.offsets, self.values[cells.values], self.order.take(cells.values, 0)
            )
        indices = indices.astype(np.int64, copy=False)
        return Ragged(*_take(self.offsets, self.values, indices))

    def keep(self, cells: Mask) -> Ragged:
        """The same lists with only the marked cells."""
        order = None if self.order is None else self.order.compress(cells, 0)
        return Ragged(*_keep(self.offsets, self.values, cells), order)

    def transpose(self, width: int) -> Ragged:
        """For each value below `width`, the lists that hold it, ascending."""
        return Ragged(*_transpose(self.offsets, self.values, width))


def positions_by_value(values: NDArray[Any], width: int) -> Iterator[tuple[int, Codes]]:
    """Each value below `width` that occurs, with its positions."""
    positions = Ragged(np.arange(len(values) + 1), values.astype(np.int32)).transpose(width)
    return ((value, positions[value]) for value in np.flatnonzero(positions.lengths).tolist())


def order_within(offsets: Counts, first: NDArray[Any], second: NDArray[Any]) -> Counts:
    """The order that sorts the cells of each list by two keys of 64 bits."""
    first, second = (np.array(keys).view(np.int64) for keys in (first, second))
    order = _insertion_order(offsets, first, second)
    for index in np.flatnonzero(np.diff(offsets) > LONGEST_INSERTED).tolist():
        own = slice(offsets[index], offsets[index + 1])
        order[own] = offsets[index] + np.lexsort((second[own], first[own]))
    return order


@kernel
def _insertion_order(offsets: Counts, first: Counts, second: Counts) -> Counts:
    order = np.empty(len(first), np.int64)
    for index in range(len(offsets) - 1):
        start, stop = offsets[index], offsets[index + 1]
        for cell in range(start, stop if stop - start <= LONGEST_INSERTED else start):
            place, own = cell, (first[cell], second[cell])
            while place > start and (first[order[place - 1]], second[order[place - 1]]) > own:
                order[place], place = order[place - 1], place - 1
            order[place] = cell
    return order


@kernel
def _take(offsets: Counts, values: Codes, indices: Counts) -> tuple[Counts, Codes]:
    new_offsets = np.zeros(len(indices) + 1, np.int64)
    for place, index in enumerate(indices):
        new_offsets[place + 1] = new_offsets[place] + offsets[index + 1] - offsets[index]
    taken = np.empty(new_offsets[-1], np.int32)
    for place, index in enumerate(indices):
        shift = new_offsets[place] - offsets[index]
        for cell in range(offsets[index], offsets[index + 1]):
            taken[np.uint64(cell + shift)] = values[np.uint64(cell)]
    return new_offsets, taken


@kernel
def _keep(offsets: Counts, values: Codes, cells: Mask) -> tuple[Counts, Codes]:
    new_offsets = np.zeros(len(offsets), np.int64)
    kept = np.empty(len(values), np.int32)
    size = 0
    for index in range(len(offsets) - 1):
        for cell in range(np.uint64(offsets[index]), np.uint64(offsets[index + 1])):
            kept[np.uint64(size)] = values[cell]
            size += cells[cell]
        new_offsets[index + 1] = size
    return new_offsets, kept[:size]


@kernel
def _transpose(offsets: Counts, values: Codes, width: int) -> tuple[Counts, Codes]:
    starts = np.zeros(width + 2, np.int64)
    for value in values:
        starts[np.uint32(value + 2)] += 1
    for value in range(width):
        starts[value + 2] += starts[value + 1]
    owners = np.empty(len(values), np.int32)
    for index in range(len(offsets) - 1):
        for cell in range(np.uint64(offsets[index]), np.uint64(offsets[index + 1])):
            value = np.uint32(values[cell] + 1)
            owners[np.uint64(starts[value])] = index
            starts[value] += 1
    return starts[:-1], owners


@kernel
def tally(values: Codes, width: int) -> Counts:
    """As `np.bincount`, which would first copy the values as 64 bits."""
    counts = np.zeros(width, np.int64)
    for value in values:
        counts[np.uint32(value)] += 1
    return counts


@kernel
def grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    """`array`, or a copy with room for at least `size` entries."""
    if size <= len(array):
        return array
    larger = np.empty(2 * size, array.dtype)
    for index in range(len(array)):
        larger[index] = array[index]
    return larger
