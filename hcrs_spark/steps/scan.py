"""Read a dataset once, into stored blocks that every later step works on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby, pairwise
from typing import Any

import pyarrow as pa

from hcrs_spark.data.arrow import joined, runs_of
from hcrs_spark.data.block import Block, Place
from hcrs_spark.data.columns import CHECK, KEY, ROW, TIME, position_of
from hcrs_spark.data.digest import Digest
from hcrs_spark.data.ids import Ids
from hcrs_spark.data.meanings import Meanings
from hcrs_spark.data.packing import BlockSummary, Packer
from hcrs_spark.data.roles import Roles
from hcrs_spark.data.telltales import SAMPLE_CELLS
from hcrs_spark.data.times import as_times
from hcrs_spark.data.vocabulary import Vocabulary
from hcrs_spark.engines.base import Packed, Partitioned, Stored
from hcrs_spark.engines.dataset import Dataset, Piece
from hcrs_spark.errors import InputError
from hcrs_spark.steps.corpus import StoredCorpus
from hcrs_spark.steps.dates import with_dates_settled
from hcrs_spark.steps.directory import Directory, partitions_for
from hcrs_spark.steps.grouping import BLOCK_BYTES, Grouping

BLOCK_ROWS = 65_536
LARGEST_PARTITION = 100_000_000  # in cells
SAMPLED_BLOCKS = 3  # of a partition, unless they are small


@dataclass(frozen=True)
class Needs:
    """What a scan must give besides the transactions."""

    rows: bool = False  # the released columns, beside each block
    checks: bool = False  # the surveys and the sample that a rewrite needs
    carried: Sequence[str] = ()  # further columns beside each block
    sampled: Sequence[str] = ()  # columns to read for the sample alone
    history: bool = False
    compared: Mapping[str, pa.Field] = field(default_factory=dict)  # for the digest
    meanings: Meanings = field(default_factory=Meanings)


@dataclass(frozen=True)
class Scan:
    dataset: Dataset
    roles: Roles
    stored: Stored  # a block, and its rows, packed
    summaries: list[BlockSummary]  # in the source's order
    as_read: list[BlockSummary]  # the same, but for events, which were grouped after that
    grouping: Grouping | None

    @cached_property
    def directory(self) -> Directory:
        return Directory.of(self.summaries)

    @cached_property
    def digest(self) -> Digest:
        return Digest.joined(summary.digest for summary in self.summaries)

    @property
    def rows(self) -> int:
        """Transactions."""
        return sum(summary.rows for summary in self.summaries)

    @property
    def cells(self) -> int:
        """Events or, without an order, distinct transaction-item pairs."""
        return sum(summary.cells for summary in self.summaries)

    @property
    def empty(self) -> int:
        return sum(summary.empty for summary in self.summaries)

    @property
    def events(self) -> int:
        return self.grouping.events if self.grouping else 0

    @property
    def drops_emptied(self) -> bool:
        """Does a transaction vanish with its last item? An empty row would mark the deletion."""
        return self.roles.layout.spans_rows or not self.empty

    def corpus(self, vocabulary: Vocabulary) -> StoredCorpus:
        directory = self.directory
        chunks = self.stored.light.each(lambda b: b.rows(vocabulary, directory.first_of(b)))
        return StoredCorpus(chunks, self.rows, self.cells)


def scan(dataset: Dataset, roles: Roles, needs: Needs) -> Scan:
    roles = with_dates_settled(dataset, roles)
    if roles.goes_by_row_order and not roles.order and not dataset.has_stable_order:
        raise InputError("These rows have no order of their own. Name a column in input.order.")
    packer = Packer(
        roles, dataset.has_row_order, needs.checks, needs.compared, needs.history, needs.meanings
    )
    carried = list(dict.fromkeys([*roles.released, *needs.carried])) if needs.rows else []
    carried += [ROW] * (needs.rows and roles.layout.spans_rows)
    try:
        with dataset.faults_explained():
            stored = _read(dataset, packer, needs, carried).store()
    except InputError:
        if not (whole := dataset.unsplit()):
            raise
        return scan(whole, roles, needs)
    as_read, grouping = sorted(stored.summaries, key=lambda summary: summary.place), None
    if roles.layout.spans_rows and as_read:
        grouping = Grouping.of(dataset.engine, as_read)
        blocks = _packed(grouping.group(stored, roles.is_ordered), packer, carried)
        stored, before = blocks.store(), stored
        before.free()
    elif as_read:
        stored = _evenly_in_order(stored, Directory.of(as_read), dataset.engine.cores)
    summaries = sorted(stored.summaries, key=lambda summary: summary.place)
    return Scan(dataset, roles, stored, summaries if grouping else as_read, as_read, grouping)


def _read(dataset: Dataset, packer: Packer, needs: Needs, carried: list[str]) -> Partitioned[Any]:
    roles = packer.roles
    wanted = {*(roles.released if needs.rows else roles.items), *needs.sampled, *needs.compared}
    wanted |= {*needs.carried, *needs.meanings.columns}
    pieces = dataset.read(
        sorted({*wanted, *roles.ids, *filter(None, [roles.order])}, key=position_of)
    )
    batches = pieces.map(partial(_cut, roles, dataset.paths))
    if not roles.layout.spans_rows:
        return _packed(batches, packer, carried, dataset.paths)
    columns = [*sorted(wanted, key=position_of), KEY, CHECK, *[TIME] * bool(roles.order)]
    return batches.each(lambda cut: (cut[0], cut[0].place, cut[1].select(columns)))


def _cut(
    roles: Roles, paths: Sequence[str], pieces: Iterable[Piece]
) -> Iterator[tuple[BlockSummary, pa.RecordBatch]]:
    """Batches of a good size that cross no split, with the keys of their ids."""
    ids = Ids({column: roles.names[column] for column in roles.ids}, roles.description.spec)
    most_rows = float("inf") if roles.layout.spans_rows else BLOCK_ROWS

    def weight(piece: Piece) -> float:
        return float(max(len(piece.batch) / most_rows, piece.batch.nbytes / BLOCK_BYTES))

    for split, own in groupby((piece for piece in pieces if len(piece.batch)), lambda p: p.split):
        for number, run in enumerate(runs_of(own, weight, 1)):
            read = joined(piece.batch for piece in run)
            try:
                batch = ids.keyed(read, run[0].first_row) if roles.ids else read
                if roles.order:
                    times = as_times(batch[roles.order], roles.description.spec.day_first)
                    batch = batch.append_column(TIME, pa.array(times))
            except InputError as error:
                raise _placed(error, paths, split[0]) from None
            has_items = read[roles.items[0]].null_count < len(read) or len(roles.items) > 1
            summary = BlockSummary(
                (split[0], split[1], number), len(batch), batch.nbytes, has_items
            )
            yield replace(summary, without_id=len(read) - len(batch)), batch


def _placed(error: InputError, paths: Sequence[str], file: int) -> InputError:
    return InputError(f"{paths[file] if paths else 'The input'}: {error}.")


def _packed(
    batches: Partitioned[tuple[BlockSummary, pa.RecordBatch]],
    packer: Packer,
    carried: list[str],
    paths: Sequence[str] = (),
) -> Partitioned[tuple[BlockSummary, Block, Packed | None]]:
    quota = max(SAMPLE_CELLS // max(batches.partitions, 1), 100) if packer.will_rewrite else 0

    def pack(own: Iterable[tuple[BlockSummary, pa.RecordBatch]]) -> Iterator[Any]:
        left = quota
        for cut, batch in own:
            wanted = min(left, quota // SAMPLED_BLOCKS if left < quota else quota)
            try:
                summary, block = packer.pack(cut, batch, wanted)
            except InputError as error:
                raise _placed(error, paths, cut.place[0]) from None
            left -= min(wanted, summary.cells, quota // SAMPLED_BLOCKS + 1)
            yield summary, block, Packed(batch.select(carried)) if carried else None

    return batches.map(pack)


def _evenly_in_order(stored: Stored, directory: Directory, cores: int) -> Stored:
    """Move the blocks, unless they lie well enough. Spark reads the largest file first."""
    sizes = [sum(s.cells + s.rows for s in some) for some in stored.summaries_by_partition]
    wanted = partitions_for(cores, sum(sizes))
    places: list[Place] = [summary.place for summary in stored.summaries]
    is_lopsided = max(sizes) > min(1.3 * max(sum(sizes) / cores, 2_000_000), LARGEST_PARTITION)
    if all(a < b for a, b in pairwise(places)) and not is_lopsided and len(sizes) <= 4 * wanted:
        return stored
    moved = directory.gather(stored.both, wanted).each(lambda arrived: arrived[0])
    summary = partial(replace, BlockSummary((0, 0, 0), 0))
    restored = moved.each(lambda pair: (summary(place=pair[0].place), *pair)).store()
    stored.free()
    return restored
