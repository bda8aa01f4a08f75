"""Write a release as part files, in the format and with the partitioning of its source."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import positions_by_value
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.data.arrow import at_least
from hcrs_spark.data.values import hash_values
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.engines.dataset import Piece
from hcrs_spark.engines.filesystem import DirectFileSystem, with_scheme
from hcrs_spark.engines.listing import partition_folder
from hcrs_spark.formats.base import Format, Writer

ROW_GROUP_BYTES = 16 << 20
MOST_OPEN_FILES = 32


@dataclass(frozen=True)
class PartLayout:
    """Which columns of a release are in its files, and which in the names of their folders."""

    schema: pa.Schema
    partitioned_by: Sequence[str]

    @property
    def _keys(self) -> list[int]:
        return [self.schema.names.index(name) for name in self.partitioned_by]

    @property
    def in_files(self) -> pa.Schema:
        return pa.schema(f for place, f in enumerate(self.schema) if place not in self._keys)

    def by_folder(
        self, batch: pa.RecordBatch
    ) -> Iterator[tuple[tuple[object, ...], pa.RecordBatch]]:
        """The partition values, and their rows in order."""
        keys = [batch[place].cast(pa.string()) for place in self._keys]
        rest = batch.select([place for place in range(len(self.schema)) if place not in self._keys])
        if not keys:
            yield (), rest
            return
        hashes = np.zeros(len(batch), np.uint64)
        for key in keys:
            hashes = scramble(hashes + hash_values(key))
        distinct, numbers = np.unique(hashes, return_inverse=True)
        for _, rows in positions_by_value(numbers, len(distinct)):
            yield tuple(key[rows[0]].as_py() for key in keys), rest.take(rows)


def write_parts(
    pieces: Partitioned[Piece], format: Format, layout: PartLayout, folder: str, run: str
) -> None:
    """Each task writes under names of its own, and only those of finished tasks are taken."""
    files, attempts = pieces.engine.locate(with_scheme(folder))[0], f"{folder}.attempts"
    assert isinstance(files, DirectFileSystem)
    written = pieces.map(partial(_write, format, layout, files, attempts)).collect()
    files.make_folder(folder)
    digits = max(5, len(str(len(written))))
    for number, (path, inside) in enumerate(written):
        files.rename(path, f"{folder}/{inside}part-{number:0{digits}d}-{run}{format.extension}")
    files.delete(attempts)


def _write(
    format: Format,
    layout: PartLayout,
    files: DirectFileSystem,
    attempts: str,
    pieces: Iterable[Piece],
) -> Iterator[tuple[str, str]]:
    writers: dict[tuple[object, ...], Writer] = {}
    with ExitStack() as closing:
        for batch in at_least(ROW_GROUP_BYTES, (piece.batch for piece in pieces)):
            for values, rows in layout.by_folder(batch):
                if values not in writers:
                    if len(writers) == MOST_OPEN_FILES:
                        closing.close()
                        writers.clear()
                    path = f"{attempts}/{uuid.uuid4().hex}"
                    writers[values] = format.writer(files.create(path), layout.in_files)
                    closing.callback(writers[values].close)
                    yield path, partition_folder(list(layout.partitioned_by), values)
                writers[values].write(rows)
