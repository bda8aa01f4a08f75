"""A run of transactions in compact form, with a dictionary of its own."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import (
    AFTER,
    BEFORE,
    PLACE,
    STEP,
    Codes,
    Counts,
    Hashes,
    Mask,
    Ragged,
    offsets_of,
    order_within,
)
from hcrs_spark.algorithms.corpus import Rows
from hcrs_spark.algorithms.hashing import hash_lists, scramble
from hcrs_spark.algorithms.jit import kernel
from hcrs_spark.algorithms.order.transitions import tags_of
from hcrs_spark.algorithms.problem import mark_listed
from hcrs_spark.algorithms.sets import coded_sets
from hcrs_spark.data.arrow import ranks_among_equals
from hcrs_spark.data.layouts.base import Cells
from hcrs_spark.data.matching import Matching
from hcrs_spark.data.values import hash_names
from hcrs_spark.data.vocabulary import Vocabulary

TICK = 1 << 24  # from one position to the next, with room for events that have gone

type Place = tuple[int, int, int]  # file, split and number in the split: the source's order


@dataclass(frozen=True)
class Block:
    place: Place
    names: pa.Array
    support: Counts  # of each name
    lengths: NDArray[Any]  # cells in each transaction, as written
    places: NDArray[Any]  # of each cell's name; len(names) for a blank
    content: Hashes
    key: Hashes | None  # None: the row's number in the source is its key
    first_rows: Counts | None = None  # of each transaction in the source, if it spans rows
    plain: Block | None = None  # with no spellings taken together, if the settings take any
    value: NDArray[np.float32] | None = None  # by cell; infinite if it must stay
    # For a group and a value of its column: the names that have it.
    members: dict[tuple[str, str], Mask] = field(default_factory=dict)

    is_ordered: bool = False  # its transactions are visits, and their cells events
    time: Counts | None = None  # by cell, if more than position orders them
    details: Hashes | None = None  # by cell: its kept columns, for events that are otherwise equal

    @staticmethod
    def of(
        place: Place, cells: Cells, key: Hashes | None, matching: Matching, is_ordered: bool = False
    ) -> Block:
        names, places = matching.encode(cells.values)
        content, support = _summarise(cells.offsets, places, hash_names(names))
        narrow = places.astype(np.min_scalar_type(len(names)))
        lengths = cells.lengths.astype(np.min_scalar_type(cells.lengths.max(initial=0)))
        block = Block(place, names, support, lengths, narrow, content, key)
        if not is_ordered:
            return block
        block = replace(block, is_ordered=True, time=cells.time)
        return replace(block, content=block.content_without(np.zeros(len(places), np.bool_)))

    @property
    def is_filled(self) -> Mask:
        return self.places < len(self.names)

    @property
    def size(self) -> int:
        """The events or, without an order, the distinct items of each transaction."""
        return int(self.is_filled.sum() if self.is_ordered else self.support.sum())

    def order(self, cells: Mask | None = None) -> Codes:
        """As `Ragged.order`, for visits of only the marked cells. PLACE counts every cell."""
        cells = self.is_filled if cells is None else cells & self.is_filled
        time = np.empty(0, np.int64) if self.time is None else self.time
        tags = tags_of(hash_names(self.names))
        return _order(offsets_of(self.lengths), self.written.values, cells, time, tags)

    @property
    def times(self) -> Counts:
        return self.order()[:, STEP].astype(np.int64) * TICK if self.time is None else self.time

    @property
    def written(self) -> Ragged:
        return Ragged(offsets_of(self.lengths), self.places.astype(np.int32))

    def codes(self, vocabulary: Vocabulary) -> Codes:
        """By place: the name's code, or -1."""
        return np.append(vocabulary.codes(self.names), np.int32(-1))

    def coded_cells(self, vocabulary: Vocabulary) -> Ragged:
        """For each cell, its item's code if it has one, and those of its groups."""
        if not vocabulary.groups:
            codes = self.codes(vocabulary).take(self.places)
            return Ragged(offsets_of(codes >= 0), codes[codes >= 0])
        hashes = np.append(hash_names(self.names), np.uint64(0))
        return vocabulary.with_groups(self.codes(vocabulary), hashes).take(self.places)

    def values(self, vocabulary: Vocabulary) -> NDArray[np.float32] | None:
        if not len(vocabulary.pinned):
            return self.value
        is_pinned = np.append(np.isin(hash_names(self.names), vocabulary.pinned), False)
        own = np.zeros(len(self.places), np.float32) if self.value is None else self.value
        return np.where(is_pinned[self.places], np.float32(np.inf), own)

    def rows(self, vocabulary: Vocabulary, first_ordinal: int, cells: Mask | None = None) -> Rows:
        """With only the marked `cells`, if any are given."""
        written = self.written if cells is None else self.written.keep(cells)
        ordinal = first_ordinal + np.arange(len(written))
        key, value = scramble(ordinal) if self.key is None else self.key, self.values(vocabulary)
        if value is None and not vocabulary.groups and not self.is_ordered:
            return Rows(coded_sets(written, self.codes(vocabulary)), self.content, key, ordinal)
        coded = self.coded_cells(vocabulary)
        coded = coded if cells is None else coded.keep(cells[coded.owners])
        owners = coded.owners
        order = self.order(cells).take(owners, 0) if self.is_ordered else None
        items = Ragged(coded.offsets[offsets_of(self.lengths)], coded.values, order)
        rows = Rows(items, self.content, key, ordinal, None if value is None else value[owners])
        return rows if self.is_ordered else rows.as_sets()

    def written_cells_of(self, victims: Ragged, vocabulary: Vocabulary) -> Mask:
        """Every cell, repeats and other spellings included, that holds a victim of its row."""
        offsets = offsets_of(self.lengths)
        entry = np.where(victims.lengths > 0, np.arange(len(victims)), -1)
        victims = Ragged(victims.offsets, victims.values)
        if not vocabulary.groups:
            return mark_listed(
                Ragged(offsets, self.codes(vocabulary).take(self.places)), victims, entry
            )
        coded = self.coded_cells(vocabulary)
        listed = mark_listed(Ragged(coded.offsets[offsets], coded.values), victims, entry)
        return coded.keep(listed).lengths > 0

    @property
    def hashes(self) -> Hashes:
        """Of each cell's name; 0 for a blank."""
        return np.append(hash_names(self.names), np.uint64(0))[self.places]

    def identities(self, cells: Mask) -> Hashes:
        """What a deletion of these cells is known by: their item or, in a visit, their event.

        `cells` has whole transactions.
        """
        hashes = np.append(hash_names(self.names), np.uint64(0))[self.places[cells]]
        if not self.is_ordered:
            return hashes
        if self.time is None:
            return scramble(self.times[cells]) * self.is_filled[cells]
        hashes += scramble(self.time[cells])
        twins, ranks = hashes + scramble(self.written.owners[cells]), np.zeros_like(hashes)
        if self.details is None:
            ranks[:] = ranks_among_equals(twins)
        else:
            order = order_within(
                offsets_of(np.bincount(self.written.owners[cells])), twins, self.details[cells]
            )
            ranks[order] = ranks_among_equals(twins[order])
        return scramble(hashes + ranks)

    def content_without(self, deleted: Mask) -> Hashes:
        if self.is_ordered:
            visits = replace(self.written, order=self.order(~deleted)).keep(
                self.is_filled & ~deleted
            )
            return hash_lists(visits, hash_names(self.names))
        left = self.written.keep(~deleted)
        return _summarise(left.offsets, left.values, hash_names(self.names))[0]


@kernel
def _summarise(offsets: Counts, places: Codes, hashes: Hashes) -> tuple[Hashes, Counts]:
    content, support = np.zeros(len(offsets) - 1, np.uint64), np.zeros(len(hashes), np.int64)
    last_row = np.full(len(hashes), -1, np.int32)
    for row in range(len(content)):
        for cell in range(offsets[row], offsets[row + 1]):
            place = np.uint32(places[np.uint64(cell)])
            if place < len(hashes) and last_row[place] != row:
                last_row[place] = row
                support[place] += 1
                content[row] += hashes[place]
    return content, support


@kernel
def _order(offsets: Counts, places: Codes, cells: Mask, time: Counts, tags: Codes) -> Codes:
    order = np.zeros((len(places), 4), np.int32)
    for row in range(len(offsets) - 1):
        last = -1
        for cell in range(offsets[row], offsets[row + 1]):
            order[cell, PLACE] = cell - offsets[row]
            if cells[cell]:
                if last >= 0:
                    is_later = not len(time) or time[cell] != time[last]
                    order[cell, STEP] = order[last, STEP] + is_later
                    order[cell, BEFORE], order[last, AFTER] = tags[places[last]], tags[places[cell]]
                last = cell
    return order
