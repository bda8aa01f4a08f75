"""Values on Spark: DataFrames whose cells are pickled. It uses only what Spark Connect offers."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache, cached_property, partial, reduce
from itertools import groupby
from typing import Any

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from hcrs_spark.config.model import Input
from hcrs_spark.data.roles import Description
from hcrs_spark.engines.base import HEAVY, LIGHT, Engine, Partitioned, Stored, dumps, on_databricks
from hcrs_spark.engines.dataset import Dataset
from hcrs_spark.engines.file_access import FileAccess
from hcrs_spark.engines.filesystem import FileSystem, LocalFileSystem, is_local, local_path
from hcrs_spark.engines.listing import Listing
from hcrs_spark.engines.spark import fpgrowth, frames, shipped
from hcrs_spark.engines.spark.catalog import Catalog
from hcrs_spark.engines.spark.hadoop import HadoopFileSystem
from hcrs_spark.engines.spark.hadoop_access import HadoopAccess
from hcrs_spark.engines.spark.path_table import path_table
from hcrs_spark.engines.spark.worker import Failure, as_task, partition_number
from hcrs_spark.errors import HcrsError, InputError

type Batches = Iterable[pa.RecordBatch]
SLICE_BYTES, SLICES_AT_ONCE = 4 << 20, 8
ADAPTIVE_EXECUTION = "spark.sql.adaptive.enabled"


def has_jvm(session: SparkSession) -> bool:
    return ".connect." not in type(session).__module__


class SparkEngine(Engine):
    """The origin of its values is a DataFrame, whose batches their function begins by decoding."""

    name = "spark"
    mine_with_fpgrowth = fpgrowth.mine
    write_with_spark = frames.write_files
    checkpoint = frames.checkpoint
    path_table = path_table

    def __init__(self, session: SparkSession, cleanup: ExitStack) -> None:
        self.session, self._cleanup = session, cleanup
        self.has_jvm = has_jvm(session)
        if self.has_jvm:
            self.cores = session.sparkContext.defaultParallelism
        else:
            self.cores = int(self.setting("spark.default.parallelism") or 8)
        self.is_on_one_machine = (self.setting("spark.master") or "").startswith("local[")
        self._slots = cache(self._find_slots)

    def setting(self, key: str) -> str | None:
        """Serverless compute refuses to show most settings."""
        with suppress(AnalysisException):
            return self.session.conf.get(key, None)
        return None

    def set_until_closed(self, key: str, value: str) -> None:
        conf, before = self.session.conf, self.setting(key)
        conf.set(key, value)
        self._finally(
            partial(conf.unset, key) if before is None else partial(conf.set, key, before)
        )

    def _finally(self, action: Callable[[], object]) -> None:
        def attempt() -> None:
            with suppress(Exception):  # if the JVM has gone, there is nothing left to tidy
                action()

        self._cleanup.callback(attempt)

    def over[T](
        self, frame: DataFrame, partitions: int, decode: Callable[[Iterator[Any]], Iterable[T]]
    ) -> Partitioned[T]:
        return Partitioned(self, frame, partitions, decode)

    def as_frame(self, batches: Partitioned[pa.RecordBatch], schema: str | StructType) -> DataFrame:
        # Spark Connect pickles the function for every query, and finds a cached frame only if the
        # bytes are equal.
        function = cloudpickle.dumps(batches.function)
        frame: DataFrame = batches.origin
        return frame.mapInArrow(partial(as_task, function), schema)

    def cached(self, frame: DataFrame) -> DataFrame:
        self._finally(frame.unpersist)
        return frame.persist()

    def _pickled(
        self, rows: Partitioned[Any], numbers: Sequence[str], cells: Sequence[str]
    ) -> DataFrame:
        """Each row is a tuple of plain numbers, then of values to pickle."""
        schema = ", ".join([*(f"{name} long" for name in numbers), *(f"{c} binary" for c in cells)])
        encode = partial(_encoded, rows.function, list(numbers), list(cells))
        return self.as_frame(Partitioned(self, rows.origin, rows.partitions, encode), schema)

    def spread[T](self, partitions: Sequence[Sequence[T]]) -> Partitioned[T]:
        def decode(batches: Batches) -> Iterator[T]:
            return (
                value for batch in batches for n in batch[0].to_pylist() for value in partitions[n]
            )

        return self.over(
            self.session.range(0, len(partitions), 1, len(partitions)), len(partitions), decode
        )

    def collect[T](self, values: Partitioned[T], bulky: bool) -> list[T]:
        if not bulky:
            frame = self._pickled(values.each(lambda value: (value,)), [], ["value"])
            return [pickle.loads(cell) for (cell,) in frame.collect()]
        # The JVM needs several times a partition's size to hand it over, so it gets small ones.
        frame = self._pickled(values.map(_sliced), ["part", "value", "start"], ["slice"]).persist()
        try:
            spread = frame.repartition(
                frame.count() // SLICES_AT_ONCE + 1, "part", "value", "start"
            )
            slices = {tuple(row[:3]): pickle.loads(row.slice) for row in spread.toLocalIterator()}
        finally:
            frame.unpersist()
        by_value = groupby(sorted(slices), lambda place: place[:2])
        return [pickle.loads(b"".join(map(slices.pop, places))) for _, places in by_value]

    def store(self, triples: Partitioned[Any]) -> Stored:
        numbered = triples.each(lambda triple: (partition_number(), *triple))
        frame = self.cached(self._pickled(numbered, ["part"], ["summary", LIGHT, HEAVY]))
        rows = groupby(frame.select("part", "summary").collect(), key=lambda row: row.part)
        summaries = [[pickle.loads(row.summary) for row in some] for _, some in rows]
        # An adaptive plan holds its cached parent's plan twice, so a chain of stored frames would
        # take exponential time and memory to describe. The first frame, the user's query, keeps it.
        if self.setting(ADAPTIVE_EXECUTION) != "false":
            with suppress(AnalysisException):
                self.set_until_closed(ADAPTIVE_EXECUTION, "false")

        def values(parts: Sequence[str]) -> Partitioned[tuple[Any, ...]]:
            return self.over(frame.select(*parts), len(summaries), _decoded)

        return Stored(summaries, values, frame.unpersist)

    def regroup(
        self, pieces: Sequence[Partitioned[Any]], bins: int, partitions: int
    ) -> Partitioned[tuple[int, list[Any]]]:
        slots = self._slots(partitions)
        addressed = [
            p.each(lambda pair: (slots[pair[0] * partitions // bins], *pair)) for p in pieces
        ]
        sent = reduce(
            lambda first, second: first.union(second),
            (self._pickled(each, ["slot", "bin"], ["piece"]) for each in addressed),
        )
        moved = sent.repartition(partitions, "slot").sortWithinPartitions("bin").drop("slot")
        return self.over(moved, partitions, _arrivals)

    def _find_slots(self, partitions: int) -> list[int]:
        """A value that Spark hashes to each partition. Ranges would cost a pass to sample."""
        if partitions == 1:
            return [0]
        tried = self.session.range(60 * partitions, numPartitions=1)
        hashed = tried.select("id", F.pmod(F.hash("id"), F.lit(partitions)))
        slots = {partition: slot for slot, partition in hashed.collect()}
        return [slots[partition] for partition in range(partitions)]

    @cached_property
    def hadoop(self) -> HadoopFileSystem:
        return HadoopFileSystem(self.session)

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self)

    def locate(self, path: str) -> tuple[FileSystem, str]:
        # Databricks mounts its volumes on every node, whatever the default file system is.
        is_mounted = path.startswith("file:") or (on_databricks() and path.startswith("/Volumes/"))
        if is_mounted or (is_local(path) and (not self.has_jvm or self.hadoop.is_local_by_default)):
            return LocalFileSystem(), local_path(path)
        if not self.has_jvm:
            raise InputError(f"Spark Connect cannot reach {path}. Use a table or a mounted folder.")
        return self.hadoop, self.hadoop.qualify(path)

    def spark(self, needed_for: str) -> SparkEngine:
        return self

    @property
    def driver_is_temporary(self) -> bool:
        return on_databricks() or self.setting("spark.submit.deployMode") == "cluster"

    def shipped_copy(self, name: str) -> str | None:
        return shipped.shipped_copy(name) if self.has_jvm else None

    def file_access(self, listing: Listing, spec: Input, is_whole: bool) -> FileAccess:
        if not self.has_jvm:
            raise InputError("Spark Connect cannot read files in Hadoop's own compressions.")
        return HadoopAccess.of(self, listing, spec, is_whole)

    def load(self, spec: Input, partitioned_by: Sequence[str]) -> Dataset:
        return frames.load(self, spec, partitioned_by)

    def open_frame(self, frame: DataFrame, description: Description) -> Dataset:
        return frames.FrameDataset(self, frame, description)

    @property
    def versions(self) -> dict[str, str]:
        return {"spark": self.session.version}


def _sliced(values: Iterable[Any]) -> Iterator[tuple[int, int, int, bytes]]:
    for number, value in enumerate(values):
        data = dumps(value)
        for start in range(0, len(data), SLICE_BYTES):
            yield partition_number(), number, start, data[start : start + SLICE_BYTES]


def _encoded(
    rows: Callable[[Any], Iterable[Any]], numbers: list[str], cells: list[str], batches: Batches
) -> Iterator[pa.RecordBatch]:
    def batch(row: Sequence[Any]) -> pa.RecordBatch:
        plain = [pa.array([number], pa.int64()) for number in row[: len(numbers)]]
        pickled = [pa.array([dumps(value)], pa.binary()) for value in row[len(numbers) :]]
        return pa.record_batch([*plain, *pickled], [*numbers, *cells])

    try:
        yield from map(batch, rows(batches))
    except HcrsError as error:
        yield batch([*[0] * len(numbers), *[Failure(error)] * len(cells)])


def _decoded(batches: Batches) -> Iterator[tuple[Any, ...]]:
    rows = (cells for batch in batches for cells in zip(*batch.columns))
    return (tuple(pickle.loads(cell.as_buffer()) for cell in cells) for cells in rows)


def _arrivals(batches: Batches) -> Iterator[tuple[int, list[Any]]]:
    cells = (pair for batch in batches for pair in zip(batch["bin"].to_pylist(), batch["piece"]))
    for number, pieces in groupby(cells, key=lambda pair: pair[0]):
        yield number, [pickle.loads(cell.as_buffer()) for _, cell in pieces]
