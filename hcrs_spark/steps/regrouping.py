"""The transactions that a recipient gets by putting the rows together by another column."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import (
    PLACE,
    STEP,
    Codes,
    Counts,
    Mask,
    Ragged,
    offsets_of,
    positions_by_value,
)
from hcrs_spark.algorithms.corpus import Rows
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.data.arrow import joined
from hcrs_spark.data.block import TICK
from hcrs_spark.data.columns import ROW
from hcrs_spark.data.ids import group_keys
from hcrs_spark.data.layouts.base import Layout
from hcrs_spark.data.vocabulary import Vocabulary
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.steps.directory import partitions_for
from hcrs_spark.steps.marks import Marked, Marks

BIN_CELLS = 4_000_000
NO_ITEM = -1  # a cell that only says that its transaction belongs to the group


@dataclass(frozen=True)
class Groups:
    """Some groups, by their cells. Each knows its transaction, so that a deletion can go back."""

    number: int
    keys: np.ndarray
    group: Counts  # by cell
    code: Codes
    label: Codes  # in its transaction
    time: Counts
    ordinal: Counts
    deleted: Mask
    frozen: Mask
    value: NDArray[np.float32]

    @staticmethod
    def of(is_ordered: bool, arrived: tuple[int, list[pa.RecordBatch]]) -> Groups:
        cells = joined(arrived[1])
        if is_ordered:
            cells = cells.sort_by(
                [(name, "ascending") for name in ("key", "time", "ordinal", "label", "code")]
            )
        key, *columns = (column.to_numpy(zero_copy_only=False) for column in cells)
        keys, group = np.unique(key, return_inverse=True)
        return (OrderedGroups if is_ordered else Groups)(arrived[0], keys, group, *columns)

    def _pairs(self, cells: Mask) -> Counts:
        cells = cells & (self.code != NO_ITEM)
        return np.unique(self.group[cells] << 32 | self.code[cells])

    def rows(self, as_in_source: bool = False) -> Rows:
        pairs = self._pairs(~self.deleted | as_in_source)
        offsets = offsets_of(np.bincount(pairs >> 32, minlength=len(self.keys)))
        items = Ragged(offsets, (pairs & 0xFFFFFFFF).astype(np.int32))
        cells = (~self.deleted | as_in_source) & (self.code != NO_ITEM)
        indices = np.searchsorted(pairs, self.group[cells] << 32 | self.code[cells])
        value = None
        if self.value.any():
            value = np.bincount(indices, self.value[cells], len(pairs)).astype(np.float32)
        # An item that repeats within one transaction counts once.
        distinct = np.unique(
            scramble(self.ordinal[cells]) + indices.astype(np.uint64), return_index=True
        )[1]
        multiplicity = np.bincount(indices[distinct], minlength=len(pairs)).astype(np.int32)
        ordinal = self.number << 32 | np.arange(len(self.keys))
        return Rows(items, self.keys, self.keys, ordinal, value, multiplicity)

    def movable(self) -> Mask:
        """By cell of `rows()`: has no earlier release published the item in this group?"""
        return np.isin(
            self._pairs(~self.deleted), self._pairs(self.frozen & ~self.deleted), invert=True
        )

    def cells_of(self, rows: Rows, deleted: Mask) -> Mask:
        gone = rows.items.owners[deleted].astype(np.int64) << 32 | rows.items.values[deleted]
        return np.isin(self.group << 32 | self.code, gone)

    @property
    def sizes(self) -> Counts:
        """The transactions of each group that are released."""
        return np.bincount(
            self.group[(self.code == NO_ITEM) & ~self.deleted], minlength=len(self.keys)
        )


class OrderedGroups(Groups):
    """A group is one long visit."""

    def _cells(self, as_in_source: bool = False) -> Counts:
        return np.flatnonzero((~self.deleted | as_in_source) & (self.code != NO_ITEM))

    def rows(self, as_in_source: bool = False) -> Rows:
        cells = self._cells(as_in_source)
        offsets = offsets_of(np.bincount(self.group[cells], minlength=len(self.keys)))
        items, order = Ragged(offsets, self.code[cells]), np.zeros((len(cells), 4), np.int32)
        event = self.ordinal[cells] << 32 | self.label[cells]
        for column, values in ((STEP, self.time[cells]), (PLACE, event)):
            numbers = np.cumsum(np.diff(values, prepend=values[:1]) != 0)
            order[:, column] = numbers - numbers[offsets[items.owners]]
        ordinal, value = self.number << 32 | np.arange(len(self.keys)), self.value[cells]
        return Rows(
            replace(items, order=order),
            self.keys,
            self.keys,
            ordinal,
            value if value.any() else None,
        )

    def movable(self) -> Mask:
        return ~self.frozen[self._cells()]

    def cells_of(self, rows: Rows, deleted: Mask) -> Mask:
        found = np.zeros_like(self.deleted)
        found[self._cells()] = deleted
        return found


@dataclass(frozen=True)
class _Sender:
    layout: Layout
    column: str
    missing: list[str] | None
    vocabulary: Vocabulary
    wanted: Mask  # by code
    bins: int
    by_time: bool  # the order's column runs across visits, and does not count within each

    def __call__(self, blocks: Iterable[tuple[Any, ...]]) -> Iterator[tuple[int, pa.RecordBatch]]:
        for marks, packed in blocks:
            batch = packed.unpacked()
            block, keys = marks.block, group_keys(batch[self.column], self.missing)
            owners = block.written.owners
            # A row without a value takes that of its transaction, as a recipient would.
            usual = np.zeros(len(block.lengths), np.uint64)
            np.maximum.at(usual, self.layout.owners(block.lengths), keys)
            keys = (
                np.where(keys != 0, keys, usual[owners]) if self.layout.spans_rows else keys[owners]
            )
            coded, value = block.coded_cells(self.vocabulary), block.values(self.vocabulary)
            coded = coded.keep(self.wanted[coded.values] & (keys != 0)[coded.owners])
            frozen = np.zeros(len(keys), np.bool_) if marks.frozen is None else marks.frozen
            left = np.flatnonzero(~marks.deleted & (keys != 0))
            members = left[np.unique(scramble(owners[left]) + keys[left], return_index=True)[1]]
            cells = np.append(coded.owners, members)
            code = np.append(coded.values, np.full(len(members), NO_ITEM, np.int32))
            ordinal = owners[cells] + np.int64(marks.first)
            values = np.zeros(len(cells), np.float32) if value is None else value[cells]
            label, time = code, np.zeros(len(cells), np.int64)
            if block.is_ordered:
                label, time = (
                    block.written.places[cells].astype(np.int32),
                    self._times(marks, batch)[cells],
                )
            sent = pa.record_batch(
                [
                    keys[cells],
                    code,
                    label,
                    time,
                    ordinal,
                    marks.deleted[cells],
                    frozen[cells],
                    values,
                ],
                ["key", "code", "label", "time", "ordinal", "deleted", "frozen", "value"],
            )
            for number, some in positions_by_value(keys[cells] % self.bins, self.bins):
                yield number, sent.take(some)

    def _times(self, marks: Marks, batch: pa.RecordBatch) -> Counts:
        """Without a common time, the visits of a group follow each other as their rows do."""
        block = marks.block
        if self.by_time:
            return block.times
        starts = marks.first + np.arange(len(block.lengths))
        if self.layout.spans_rows:
            if block.time is None:
                return np.array(batch[ROW])
            starts = np.minimum.reduceat(batch[ROW].to_numpy(), offsets_of(block.lengths)[:-1])
        return np.asarray(np.repeat(starts, block.lengths) * TICK + block.order()[:, STEP])


def regrouped(
    marked: Marked, column: str, vocabulary: Vocabulary, wanted: Mask
) -> Partitioned[Groups]:
    """With only the items whose codes are `wanted`. Transactions with no value are in no group."""
    source, roles = marked.source, marked.source.roles
    partitions = partitions_for(source.dataset.engine.cores, source.cells)
    bins = max(source.cells // BIN_CELLS + 1, partitions)
    by_time = roles.order in roles.kept and roles.order not in roles.rebuilt
    sender = _Sender(
        roles.layout, column, roles.description.spec.missing, vocabulary, wanted, bins, by_time
    )
    return (
        marked.both.map(sender).regroup(bins, partitions).each(partial(Groups.of, roles.is_ordered))
    )
