"""Turn batches of rows into blocks, and sum up each for the driver."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Hashes, Mask
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.data.block import Block, Place
from hcrs_spark.data.columns import KEY, ROW
from hcrs_spark.data.digest import Digest, as_in_source
from hcrs_spark.data.layouts.base import Cells, Survey
from hcrs_spark.data.matching import Matching
from hcrs_spark.data.meanings import Meanings
from hcrs_spark.data.parallel import survey_alignment
from hcrs_spark.data.roles import Roles
from hcrs_spark.data.telltales import draw_sample
from hcrs_spark.data.values import SPREADSHEET_ERRORS, as_text, hash_values
from hcrs_spark.errors import InputError


@dataclass(frozen=True)
class BlockSummary:
    place: Place
    rows: int  # transactions or, before they are grouped, events
    size: int = 0  # in bytes
    has_items: bool = True  # the item column is not all null
    without_id: int = 0  # rows left out
    cells: int = 0  # events or, without an order, distinct transaction-item pairs
    names: int = 0
    empty: int = 0
    digest: Digest = field(default_factory=Digest)
    survey: Survey = field(default_factory=dict)  # the layout's
    alignment: Survey = field(default_factory=dict)  # of the kept columns with the items
    sample: pa.RecordBatch | None = None
    ends: tuple[int, int] = (0, 0)  # the plain content of the first and the last transaction
    pinned: Sequence[int] = ()  # cells, for each value of never_delete_rows
    size_counts: Mapping[int, int] = field(default_factory=dict)  # transactions by their item count
    needs_order: bool = False  # the rows alone do not give the events' order


@dataclass(frozen=True)
class Packer:
    roles: Roles
    has_row_order: bool  # the row numbers are the data's own, and not the partitioning's
    will_rewrite: bool
    compared: Mapping[str, pa.Field]  # the columns to digest, each with its field in the source
    for_history: bool
    meanings: Meanings

    def pack(
        self, cut: BlockSummary, batch: pa.RecordBatch, sample: int
    ) -> tuple[BlockSummary, Block]:
        """`sample` is the number of cells to hand to the driver."""
        roles, layout = self.roles, self.roles.layout
        cells = layout.cells(batch)
        block = Block.of(
            cut.place, cells, self._key(batch, cells.offsets), roles.matching, roles.is_ordered
        )
        if roles.description.spec.missing is None:
            _check_no_errors(block, roles)
        block, pinned = self.meanings.applied(block, roles, batch)
        if self.for_history:
            block = self._for_history(block, batch, cells)
        surveyed = self.will_rewrite and cells.lists
        summary = replace(
            cut,
            rows=len(block.lengths),
            pinned=pinned,
            needs_order=bool(roles.order) and _needs_order(block, batch),
            cells=block.size,
            names=len(block.names),
            size_counts=_count_sizes(block) if self.will_rewrite else {},
            empty=int((block.content == 0).sum()),
            digest=digest_of(roles, block, batch, self.compared),
            survey=layout.survey(batch, cells) if self.will_rewrite else {},
            alignment=survey_alignment(batch, surveyed, roles.kept) if surveyed else {},
            ends=tuple((block.plain or block).content[[0, -1]].tolist()) if len(batch) else (0, 0),
            sample=draw_sample(batch, layout, cells.lengths, sample) if sample else None,
        )
        return summary, block

    def _for_history(self, block: Block, batch: pa.RecordBatch, cells: Cells) -> Block:
        """A history must know a transaction again after the settings for matching have changed."""
        if self.roles.order:
            kept = (
                hash_values(as_text(batch[c]))
                for c in self.roles.kept
                if c not in {self.roles.order, *self.roles.rebuilt}
            )
            details = reduce(lambda a, b: scramble(a) + b, kept, np.zeros(len(batch), np.uint64))
            block = replace(block, details=details if details.any() else None)
        plain = Matching(aliases=self.roles.matching.aliases)
        if plain != self.roles.matching:
            spelled = Block.of(block.place, cells, None, plain, block.is_ordered)
            block = replace(block, plain=replace(spelled, details=block.details))
        if self.roles.layout.spans_rows:
            first_rows = np.minimum.reduceat(batch[ROW].to_numpy(), cells.offsets[:-1])
            block = replace(block, first_rows=first_rows)
        return block

    def _key(self, batch: pa.RecordBatch, offsets: np.ndarray) -> Hashes | None:
        if self.roles.ids:
            key = batch[KEY].to_numpy()
            return np.array(key[offsets[:-1]] if self.roles.layout.spans_rows else key)
        if self.has_row_order:
            return None
        key = np.zeros(len(batch), np.uint64)
        for column in self.roles.released if self.will_rewrite else ():
            key = scramble(key + hash_values(batch[column]))
        return key


def _count_sizes(block: Block) -> dict[int, int]:
    """Only the commonest size matters, so a block gives just a few."""
    is_filled = block.is_filled
    counts = np.bincount(
        block.lengths if is_filled.all() else block.written.keep(is_filled).lengths
    )
    return {size: int(counts[size]) for size in np.argsort(-counts)[:3].tolist()}


def _check_no_errors(block: Block, roles: Roles) -> None:
    """A failed lookup stands for an item whose name is unknown, and which may be a secret's."""
    errors = pa.array(roles.matching.typed(SPREADSHEET_ERRORS))
    if len(found := block.names.filter(pc.is_in(block.names, errors))):
        value = found[0].as_py().upper()
        raise InputError(
            f"an item is the spreadsheet error {value}. Mend the formula or, to take such cells "
            f'for empty, set input.missing: ["{value}"]'
        )


def _needs_order(block: Block, batch: pa.RecordBatch) -> bool:
    is_in_step = (np.diff(block.times) > 0) & (np.diff(batch[ROW].to_numpy()) > 0)
    return not is_in_step[np.diff(block.written.owners) == 0].all()


def digest_of(
    roles: Roles,
    block: Block,
    batch: pa.RecordBatch,
    compared: Mapping[str, pa.Field],
    deleted: Mask | None = None,
    left: Mask | None = None,
) -> Digest:
    """Of the transactions `left`, less the `deleted` cells, which `batch` no longer has."""
    layout = roles.layout
    content = block.content if deleted is None else block.content_without(deleted)
    lengths = block.lengths if deleted is None else block.written.keep(~deleted).lengths
    # An event table has no row for a transaction without items.
    left = content != 0 if layout.spans_rows else left
    columns = {kept.name: as_in_source(batch[c], kept.type) for c, kept in compared.items()}
    tags = None
    if layout.spans_rows and columns:
        tags = block.hashes if deleted is None else block.hashes[~deleted]
    key = block.key if roles.ids else None
    if left is not None and not left.all():
        rows = left[layout.owners(lengths)]
        columns = {name: values.filter(rows) for name, values in columns.items()}
        content, lengths = content[left], lengths[left]
        key, tags = None if key is None else key[left], None if tags is None else tags[rows]
    return Digest.of(content, key, layout.owners(lengths), tags, columns)


def fields_of(roles: Roles, columns: Sequence[str]) -> dict[str, pa.Field]:
    return {c: pa.field(roles.names[c], roles.description.type_of(c)) for c in columns}
