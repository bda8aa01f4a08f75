"""The few operations that the pipeline needs of an engine."""

import io
import os
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Counts
from hcrs_spark.engines.filesystem import FileSystem
from hcrs_spark.errors import NeedsSpark

if TYPE_CHECKING:
    from hcrs_spark.engines.spark.engine import SparkEngine

SUMS_TO_DRIVER = 16
LIGHT, HEAVY = "light", "heavy"


@dataclass(frozen=True)
class Partitioned[T]:
    """Values in ordered partitions. Nothing runs until they are collected, stored or regrouped."""

    engine: Engine
    origin: Any  # the engine's own handle
    partitions: int
    function: Callable[[Iterator[Any]], Iterable[T]] = iter

    def map[U](self, function: Callable[[Iterator[T]], Iterable[U]]) -> Partitioned[U]:
        """`function` is called once for each partition."""
        composed = partial(_composed, self.function, function)
        return Partitioned(self.engine, self.origin, self.partitions, composed)

    def each[U](self, function: Callable[[T], U]) -> Partitioned[U]:
        return self.map(partial(map, function))

    def collect(self, bulky: bool = False) -> list[T]:
        """In order. `bulky` values are as large as the rows themselves."""
        return self.engine.collect(self, bulky)

    def store(self) -> Stored:
        """Compute triples and keep them: a summary for the driver, a light part and a heavy one."""
        return self.engine.store(self)

    def regroup(
        self, bins: int, partitions: int, *more: Partitioned[Any]
    ) -> Partitioned[tuple[int, list[Any]]]:
        """Values are pairs of a bin and a piece. Gives each bin, in order, with its pieces."""
        return self.engine.regroup([self, *more], bins, min(partitions, bins))

    def sum(self: Partitioned[Counts]) -> Counts:
        return np.asarray(self.reduce(np.add), np.int64)

    def reduce(self, combine: np.ufunc) -> NDArray[Any]:
        """Of arrays. Many partitions first combine a slice each, so that the driver gets one."""
        totals = self.map(partial(_combined, combine))
        if self.partitions <= SUMS_TO_DRIVER:
            return np.asarray(reduce(combine, totals.collect()))
        bins = min(self.partitions // 4, 256)
        slices = totals.map(
            lambda own: (p for t in own for p in enumerate(np.array_split(t, bins)))
        )
        combined = slices.regroup(bins, bins).each(lambda arrived: reduce(combine, arrived[1]))
        return np.concatenate(combined.collect())


@dataclass(frozen=True)
class Stored:
    """Lasts until it is freed, or until the engine closes."""

    summaries_by_partition: list[list[Any]]
    values: Callable[[Sequence[str]], Partitioned[tuple[Any, ...]]]
    free: Callable[[], object]

    @property
    def summaries(self) -> list[Any]:
        return [summary for some in self.summaries_by_partition for summary in some]

    @property
    def light(self) -> Partitioned[Any]:
        return self.values([LIGHT]).each(lambda parts: parts[0])

    @property
    def heavy(self) -> Partitioned[Any]:
        return self.values([HEAVY]).each(lambda parts: parts[0])

    @property
    def both(self) -> Partitioned[tuple[Any, ...]]:
        return self.values([LIGHT, HEAVY])


class Engine(ABC):
    """An HcrsError raised on a partition is raised again on the driver."""

    name: str
    cores: int
    is_on_one_machine = True

    @abstractmethod
    def spread[T](self, partitions: Sequence[Sequence[T]]) -> Partitioned[T]: ...

    @abstractmethod
    def collect[T](self, values: Partitioned[T], bulky: bool) -> list[T]: ...

    @abstractmethod
    def store(self, triples: Partitioned[Any]) -> Stored: ...

    @abstractmethod
    def regroup(
        self, pieces: Sequence[Partitioned[Any]], bins: int, partitions: int
    ) -> Partitioned[tuple[int, list[Any]]]:
        """Bin b goes to partition `b * partitions // bins`. Its pieces come in no set order."""

    @abstractmethod
    def locate(self, path: str) -> tuple[FileSystem, str]:
        """A path's file system and its one spelling, links resolved."""

    def spark(self, needed_for: str) -> SparkEngine:
        """For what only Spark reads, writes or mines."""
        raise NeedsSpark(needed_for)

    @property
    def driver_is_temporary(self) -> bool:
        """Does its disk vanish with the run?"""
        return on_databricks()

    def shipped_copy(self, name: str) -> str | None:
        """Where the driver has a file that was sent along with the job."""
        return None

    @property
    def versions(self) -> dict[str, str]:
        return {}


def on_databricks() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def _composed(first: Callable[..., Any], second: Callable[..., Any], values: Iterator[Any]) -> Any:
    return second(iter(first(values)))


def _combined(combine: np.ufunc, parts: Iterator[NDArray[Any]]) -> list[NDArray[Any]]:
    first = next(parts, None)
    return [] if first is None else [reduce(combine, parts, first)]


class _Pickler(pickle.Pickler):
    """Pickled plainly, a slice of a batch would take all of the batch along, uncompressed."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, pa.RecordBatch):
            return NotImplemented
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_stream(sink, value.schema, options=options) as stream:
            stream.write_batch(value)
        return _batch_from, (sink.getvalue(),)


def _batch_from(stream: pa.Buffer) -> pa.RecordBatch:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    return pa.ipc.open_stream(stream, options=options).read_next_batch()


class Packed:
    """A batch that is passed along many times for each time that it is used."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self._data = dumps(batch)

    def unpacked(self) -> pa.RecordBatch:
        return pickle.loads(self._data)


def dumps(value: Any) -> bytes:
    _Pickler(sink := io.BytesIO(), protocol=5).dump(value)
    return sink.getvalue()
