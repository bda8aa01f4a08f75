"""Read files that only Hadoop reaches: Spark fetches them, and our formats interpret them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import groupby, pairwise
from typing import TYPE_CHECKING
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, DataFrameReader
from pyspark.sql import functions as F

from hcrs_spark.algorithms.xxhash import xxhash64
from hcrs_spark.config.model import Input
from hcrs_spark.data.arrow import at_least, bytes_of
from hcrs_spark.data.columns import internal
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.engines.file_access import FileAccess, SplitId
from hcrs_spark.engines.listing import Listing
from hcrs_spark.engines.spark import frames
from hcrs_spark.engines.spark.hadoop import HadoopFileSystem
from hcrs_spark.errors import HcrsError
from hcrs_spark.formats.base import ColumnarFormat
from hcrs_spark.formats.chunks import CHUNK_BYTES
from hcrs_spark.formats.columnar import Parquet

if TYPE_CHECKING:
    from hcrs_spark.engines.spark.engine import SparkEngine

type Splits = Partitioned[tuple[SplitId, Iterable[pa.RecordBatch]]]
AFTER_SCHEME = ":/+"  # Spark spells one file both file:/x and file:///x


class HadoopAccess(FileAccess):
    engine: SparkEngine

    @staticmethod
    def of(engine: SparkEngine, listing: Listing, spec: Input, is_whole: bool) -> HadoopAccess:
        return HadoopAccess(engine, replace(listing, system=engine.hadoop), spec.encoding, is_whole)

    def faults_explained(self) -> AbstractContextManager[None]:
        return frames.reading(self.listing.top)

    def _load(self, reader: DataFrameReader, name: str) -> DataFrame:
        reader = reader.options(recursiveFileLookup=True, **frames.NEVER_SKIP)
        with self.faults_explained():
            return reader.load([*map(frames.literal, self.listing.paths)], name)

    def _splits(self, scan: DataFrame, columns: list[Column]) -> Splits:
        """Unity Catalog refuses `input_file_name`, so a row's file comes from `_metadata`."""
        uris = sorted((re.sub(AFTER_SCHEME, ":/", uri) for uri in scan.inputFiles()), key=unquote)
        if len(uris) != len(self.listing.files):
            raise HcrsError(f"Spark does not read all files of {self.listing.top}.")
        number = {key: n for n, key in enumerate(xxhash64(*bytes_of(pa.array(uris))).tolist())}
        frame = scan.select(
            *(column.alias(internal(place)) for place, column in enumerate(columns)),
            F.xxhash64(F.regexp_replace("_metadata.file_path", AFTER_SCHEME, ":/")).alias("file"),
            F.col("_metadata.file_block_start").alias("start"),
        )

        def runs(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[SplitId, pa.RecordBatch]]:
            for batch in filter(len, batches):
                file, start = batch["file"].to_numpy().view(np.uint64), batch["start"].to_numpy()
                ends = np.flatnonzero((np.diff(file) != 0) | (np.diff(start) != 0)) + 1
                for begin, end in pairwise([0, *ends, len(batch)]):
                    yield (number[int(file[begin])], int(start[begin])), batch[begin:end]

        def decode(
            batches: Iterable[pa.RecordBatch],
        ) -> Iterator[tuple[SplitId, Iterable[pa.RecordBatch]]]:
            for split, own in groupby(runs(batches), key=lambda run: run[0]):
                yield split, at_least(CHUNK_BYTES, (batch for _, batch in own))

        return self.engine.over(frame, self.engine.cores, decode)

    def raw(self) -> Partitioned[tuple[SplitId, Iterator[bytes]]]:
        # Spark finds line ends only in UTF-8, so other files are fetched in one piece.
        in_one = self.encoding != "utf-8"
        if self.is_whole:
            self.engine.set_until_closed("spark.sql.files.maxPartitionBytes", str(2**60))
            self.engine.set_until_closed("spark.sql.files.minPartitionNum", "1")
        reader = self.engine.session.read.options(wholetext=in_one, lineSep="\n")
        lines = self._splits(self._load(reader, "text"), [F.col("value").cast("binary")])

        def joined(batch: pa.RecordBatch) -> bytes:
            ended = pc.binary_join_element_wise(batch[0], b"" if in_one else b"\n", b"")
            return bytes_of(ended)[1].tobytes()

        return lines.each(lambda split: (split[0], map(joined, split[1])))

    def batches(self, format: ColumnarFormat, names: list[str]) -> Splits:
        scan = self._merged(format)
        names = [name for name in names if name in scan.columns]
        columns = [F.col("`" + name.replace("`", "``") + "`") for name in names]

        def named(batch: pa.RecordBatch) -> pa.RecordBatch:
            return pa.record_batch(batch.columns[: len(names)], names)

        return self._splits(scan, columns).each(lambda split: (split[0], map(named, split[1])))

    def _merged(self, format: ColumnarFormat) -> DataFrame:
        """By one file's schema, the others would lose columns, and ORC would cast their values."""
        return self._load(self.engine.session.read.option("mergeSchema", True), format.name)

    def schemas(self, format: ColumnarFormat) -> list[pa.Schema]:
        schema, system = frames.arrow_schema(self._merged(format).schema), self.listing.system
        assert isinstance(system, HadoopFileSystem)
        first = self.listing.paths[0]
        if not isinstance(format, Parquet) or not (end := system.read_end(first, 8)).endswith(
            b"PAR1"
        ):
            return [schema]
        # Spark reads nanosecond times, as pandas writes them, as numbers.
        footer = system.read_end(first, 8 + int.from_bytes(end[:4], "little"))
        own = format.schema_of(pa.BufferReader(footer))
        nanos = {f.name: f for f in own if getattr(f.type, "unit", None) == "ns"}
        return [pa.schema(nanos.get(field.name, field) for field in schema)]
