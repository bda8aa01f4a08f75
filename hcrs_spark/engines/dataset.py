"""Opened data, whatever it is stored in."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import pyarrow as pa

from hcrs_spark.data.arrow import cast, joined, one_batch, plain_type
from hcrs_spark.data.columns import position_of
from hcrs_spark.data.roles import Description
from hcrs_spark.engines.base import Engine, Partitioned
from hcrs_spark.engines.tables.partitioning import Partition
from hcrs_spark.formats.base import HEAD_ROWS, Format

PIECE_ROWS = 65_536


@dataclass(frozen=True)
class Piece:
    """Some rows. Pieces of one split come one after another, in order."""

    split: tuple[int, int]  # the file, and where in it the split begins
    batch: pa.RecordBatch
    first_row: int | None = None  # in its file, where that is known


class Dataset(ABC):
    engine: Engine
    description: Description
    format: Format | None = None
    paths: Sequence[str] = ()
    has_row_order = False  # its row numbers serve as keys, as those of files do
    has_stable_order = False  # a table has none, and a DataFrame's depends on its partitioning
    transforms: Sequence[Partition] = ()  # of a table that has more ways to partition than folders

    @property
    def partitions(self) -> Sequence[Partition]:
        return self.transforms or list(map(Partition, self.description.partitioned_by))

    @abstractmethod
    def read(self, columns: Sequence[str]) -> Partitioned[Piece]: ...

    @abstractmethod
    def head(self, columns: Sequence[str]) -> pa.RecordBatch: ...

    def unsplit(self) -> Dataset | None:
        """The same, read a whole file at a time, if a split may have begun within a record."""
        return None

    def faults_explained(self) -> AbstractContextManager[None]:
        """Around a read: turns the faults of Spark's own readers into InputErrors."""
        return nullcontext()

    def check_unchanged(self) -> None:  # noqa: B027
        """A source that changed while it was read may have been read in part."""

    def check_has_column(self, file: int, column: str) -> None:  # noqa: B027
        """A column that a file lacks is read as nulls, which would pass for empty baskets."""


def selected(batch: pa.RecordBatch, columns: Sequence[str], schema: pa.Schema) -> pa.RecordBatch:
    """Columns of a batch that has all of `schema`, under their internal names and in its types."""
    places = map(position_of, columns)
    return pa.record_batch([cast(batch[p], schema.field(p).type) for p in places], list(columns))


def plain_schema(fields: Iterable[pa.Field]) -> pa.Schema:
    return pa.schema((field.name, plain_type(field.type)) for field in fields)


def like(source: Description, schema: pa.Schema) -> Description:
    """A release that is held as a table, to be understood in the same way as its source."""
    return replace(source, schema=schema, partitioned_by=())


class InMemory(Dataset):
    has_stable_order = True

    def __init__(self, engine: Engine, table: pa.Table, description: Description) -> None:
        self.engine, self.table = engine, table
        self.description = replace(description, schema=plain_schema(table.schema))

    def read(self, columns: Sequence[str]) -> Partitioned[Piece]:
        schema, table = self.description.schema, self.table
        starts = range(0, len(table), PIECE_ROWS)
        count = max(min(self.engine.cores, len(starts)), 1)
        parts = [
            starts[n * len(starts) // count : (n + 1) * len(starts) // count] for n in range(count)
        ]

        def piece(start: int) -> Piece:
            return Piece(
                (0, start), selected(one_batch(table[start:][:PIECE_ROWS]), columns, schema)
            )

        return self.engine.spread(parts).each(piece)

    def head(self, columns: Sequence[str]) -> pa.RecordBatch:
        return selected(one_batch(self.table[:HEAD_ROWS]), columns, self.description.schema)


class Computed(Dataset):
    """Batches that an engine holds, as the release of a dry run."""

    def __init__(self, batches: Partitioned[Piece], description: Description) -> None:
        self.engine, self.batches, self.description = batches.engine, batches, description

    def read(self, columns: Sequence[str]) -> Partitioned[Piece]:
        schema = self.description.schema
        return self.batches.each(lambda p: replace(p, batch=selected(p.batch, columns, schema)))

    def head(self, columns: Sequence[str]) -> pa.RecordBatch:
        firsts = self.read(columns).each(lambda piece: piece.batch[:HEAD_ROWS]).collect()
        return joined(firsts)[:HEAD_ROWS]
