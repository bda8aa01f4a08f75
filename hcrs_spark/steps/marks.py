"""The source with its deletions marked. Each step that hides something adds to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Codes, Counts, Hashes, Mask, Ragged, offsets_of
from hcrs_spark.algorithms.corpus import Rows, Shard, Shards
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.algorithms.problem import Plan
from hcrs_spark.data.block import Block, Place
from hcrs_spark.data.vocabulary import Vocabulary
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.steps.corpus import StoredShards
from hcrs_spark.steps.scan import Scan

type Victims = tuple[
    Counts, Hashes
]  # the ordinal of a transaction, and the identity of a cell to delete
type Notes = list[tuple[Counts, Any]]  # ordinals, and what is to be said of those transactions


@dataclass(frozen=True)
class Marks:
    block: Block
    first: int  # the ordinal of its first transaction
    deleted: Mask  # by cell, as written
    frozen: Mask | None = None  # by cell: an earlier release has decided it
    known: Mask | None = None  # by transaction: an earlier release had it, or a part of it
    earlier: pa.RecordBatch | None = None  # the history's entries of those that have changed
    savepoint: NDArray[np.uint8] | None = None  # an earlier `deleted`, as bits

    @property
    def place(self) -> Place:
        return self.block.place

    def rows(self, vocabulary: Vocabulary) -> Rows:
        """As they now stand."""
        return self.block.rows(
            vocabulary, self.first, ~self.deleted if self.deleted.any() else None
        )

    def new_rows(self, vocabulary: Vocabulary) -> Rows:
        return self.new_among(self.rows(vocabulary))

    def new_among(self, rows: Rows) -> Rows:
        return rows if self.known is None else rows.take(np.flatnonzero(~self.known))

    def has(self, ordinals: Counts) -> Mask:
        return (ordinals >= self.first) & (ordinals < self.first + len(self.block.lengths))

    def without(self, rows: Rows, deleted: Mask, vocabulary: Vocabulary) -> Marks:
        """Less some cells of its own rows."""
        victims = rows.items.keep(deleted)
        return self.without_labels(rows.ordinal[victims.owners], victims.labels, vocabulary)

    def without_labels(self, ordinals: Counts, labels: Codes, vocabulary: Vocabulary) -> Marks:
        if not self.block.is_ordered:
            return self.without_codes(ordinals, labels, vocabulary)
        cells = np.zeros_like(self.deleted)
        cells[offsets_of(self.block.lengths)[ordinals - self.first] + labels] = True
        return self.deleting(cells)

    def without_codes(self, ordinals: Counts, codes: Codes, vocabulary: Vocabulary) -> Marks:
        """Less every cell of an item, or of a group, in a transaction."""
        counts = np.bincount(ordinals - self.first, minlength=len(self.block.lengths))
        victims = Ragged(offsets_of(counts), codes[np.argsort(ordinals, kind="stable")])
        return self.deleting(self.block.written_cells_of(victims, vocabulary))

    def deleting(self, cells: Mask) -> Marks:
        return replace(
            self, deleted=self.deleted | (cells if self.frozen is None else cells & ~self.frozen)
        )

    def with_savepoint(self) -> Marks:
        return replace(self, savepoint=np.packbits(self.deleted))

    def roll_back(self, select_rows: Callable[[Rows], Rows], vocabulary: Vocabulary) -> Marks:
        """To the savepoint, in the new transactions that `select_rows` takes from that state."""
        assert self.savepoint is not None
        saved = np.unpackbits(self.savepoint, count=len(self.deleted)).view(np.bool_)
        is_selected = np.zeros(len(self.block.lengths), np.bool_)
        rows = select_rows(replace(self, deleted=saved).new_rows(vocabulary))
        is_selected[rows.ordinal - self.first] = True
        cells = np.repeat(is_selected, self.block.lengths)
        return replace(self, deleted=np.where(cells, saved, self.deleted))

    def cells_among(self, ordinals: Counts, hashes: Hashes, block: Block | None = None) -> Mask:
        """The cells with these identities in these transactions, as `block` spells them."""
        block, listed = block or self.block, np.zeros(len(self.block.lengths), np.bool_)
        listed[ordinals - self.first] = True
        found = np.repeat(listed, block.lengths)
        owners = np.repeat(np.flatnonzero(listed) + self.first, block.lengths[listed])
        cells = scramble(owners) + block.identities(found)
        wanted = pa.array(scramble(ordinals) + hashes)
        found[found] = pc.is_in(pa.array(cells), wanted).to_numpy(zero_copy_only=False)
        return found


@dataclass(frozen=True)
class Marked:
    source: Scan
    marks: Partitioned[Marks]
    both: Partitioned[tuple[Any, ...]]  # the same, each with its packed rows
    is_stored: bool = False
    is_unmarked: bool = False

    @staticmethod
    def of(source: Scan) -> Marked:
        directory = source.directory

        def unmarked(block: Block) -> Marks:
            return Marks(block, directory.first_of(block), np.zeros(len(block.places), np.bool_))

        marked = Marked(source, source.stored.light, source.stored.both).each(unmarked)
        return replace(marked, is_unmarked=True)

    def each(self, function: Callable[[Any], Marks]) -> Marked:
        both = self.both.each(lambda pair: (function(pair[0]), pair[1]))
        return Marked(self.source, self.marks.each(function), both)

    def stored(self) -> Marked:
        """Computed once, for marks that several passes will read."""
        if self.is_stored:
            return self
        stored = self.both.each(lambda pair: (None, *pair)).store()
        return Marked(self.source, stored.light, stored.both, True)

    def with_notes(
        self, function: Callable[[Marks, Notes], Marks], *notes: Partitioned[tuple[Counts, Any]]
    ) -> Marked:
        """The notes go to their blocks without passing through the driver."""
        arrived = self.source.directory.gather(self.both, self.both.partitions, *notes)
        both = arrived.each(
            lambda own: (function(own[0][0], own[1]) if own[1] else own[0][0], own[0][1])
        )
        return Marked(self.source, both.each(lambda pair: pair[0]), both)

    def with_victims(self, victims: Partitioned[Victims]) -> Marked:
        def deleting(marks: Marks, notes: Notes) -> Marks:
            ordinals, hashes = map(np.concatenate, zip(*notes))
            return marks.deleting(marks.cells_among(ordinals, hashes))

        return self.with_notes(deleting, victims)

    def with_labelled_victims(
        self, victims: Partitioned[tuple[Counts, Codes]], vocabulary: Vocabulary
    ) -> Marked:
        def deleting(marks: Marks, notes: Notes) -> Marks:
            ordinals, labels = map(np.concatenate, zip(*notes))
            return marks.without_labels(ordinals, labels, vocabulary)

        return self.with_notes(deleting, victims)

    def with_plan(self, plan: Plan | Shards, vocabulary: Vocabulary) -> Marked:
        """A plan is for the transactions that no earlier release had."""

        def victims(shard: Shard) -> tuple[Counts, Codes]:
            deleted = shard.rows.items.keep(shard.deleted)
            return shard.rows.ordinal[deleted.owners], deleted.labels

        def planned(marks: Marks) -> Marks:
            rows = marks.new_rows(vocabulary)
            assert callable(plan)
            return marks.without(rows, plan(rows), vocabulary) if len(rows) else marks

        if isinstance(plan, StoredShards):
            return self.with_labelled_victims(plan.shards.each(victims), vocabulary)
        return self.each(planned)
