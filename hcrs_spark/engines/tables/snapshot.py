"""A table's rows as a Python library reads them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from hcrs_spark.config.model import Input
from hcrs_spark.data.arrow import at_least, cast
from hcrs_spark.data.roles import Description
from hcrs_spark.engines.base import Engine, Partitioned
from hcrs_spark.engines.dataset import Dataset, Piece, plain_schema
from hcrs_spark.engines.tables.partitioning import Partition, identities
from hcrs_spark.errors import HcrsError, InputError
from hcrs_spark.formats.base import HEAD_ROWS

type Reader = Callable[[list[str]], Iterable[pa.RecordBatch]]  # of some columns, by their names


class Snapshot(Dataset):
    """`readers` has one for each partition of the engine's."""

    def __init__(
        self,
        engine: Engine,
        spec: Input,
        schema: pa.Schema,
        partitions: Sequence[Partition],
        readers: Sequence[Reader],
    ) -> None:
        self.engine, self.readers, self.transforms = engine, readers, partitions
        self.description = Description(spec, plain_schema(schema), identities(partitions))

    def read(self, columns: Sequence[str]) -> Partitioned[Piece]:
        description = self.description
        names = [description.names[column] for column in columns]

        def pieces(numbered: Iterable[tuple[int, Reader]]) -> Iterator[Piece]:
            for number, reader in numbered:
                with _reading(description.spec):
                    for batch in reader(list(dict.fromkeys(names))):
                        kinds = map(description.type_of, columns)
                        arrays = [cast(batch[name], kind) for name, kind in zip(names, kinds)]
                        yield Piece((0, number), pa.record_batch(arrays, list(columns)))

        return self.engine.spread([[each] for each in enumerate(self.readers)] or [[]]).map(pieces)

    def head(self, columns: Sequence[str]) -> pa.RecordBatch:
        first = Snapshot(
            self.engine, self.description.spec, self.description.schema, (), self.readers[:1]
        )
        heads = first.read(columns).map(_first_rows).collect()
        schema = pa.schema((column, self.description.type_of(column)) for column in columns)
        return next(at_least(1 << 40, heads), pa.RecordBatch.from_pylist([], schema))[:HEAD_ROWS]


def _first_rows(pieces: Iterable[Piece]) -> Iterator[pa.RecordBatch]:
    left = HEAD_ROWS
    for piece in pieces:
        yield piece.batch[:left]
        if (left := left - len(piece.batch)) <= 0:
            return


@contextmanager
def _reading(spec: Input) -> Iterator[None]:
    """The library's own message may quote a row."""
    try:
        yield
    except HcrsError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot read the rows of {spec.path or spec.table} ({type(error).__name__}): a data "
            "file is missing, damaged or out of reach."
        ) from None
