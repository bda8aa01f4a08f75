"""Spark with a local master. Its tasks share a disk, so values need not pass through the JVM."""

import pickle
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from hcrs_spark.engines.base import Partitioned, dumps
from hcrs_spark.engines.listed import Listed, ListingEngine, Loader
from hcrs_spark.engines.spark.engine import SparkEngine
from hcrs_spark.engines.spark.worker import Failure, as_task
from hcrs_spark.errors import HcrsError

SMALLEST_FILE = 4096


class _Folder:
    def __init__(self, parent: str) -> None:
        path = tempfile.mkdtemp(dir=parent)
        self.put = partial(_put, path)
        weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)


def _put(folder: str, value: Any) -> Loader:
    if len(data := dumps(value)) < SMALLEST_FILE:
        return partial(pickle.loads, data)
    path = f"{folder}/{uuid.uuid4().hex}"
    Path(path).write_bytes(data)
    return partial(_get, path)


def _get(path: str) -> Any:
    return pickle.loads(Path(path).read_bytes())


class OneMachine(ListingEngine, SparkEngine):
    """The origin of values that Spark's own readers give is still a DataFrame."""

    def __init__(self, session: SparkSession, cleanup: ExitStack, scratch: str) -> None:
        super().__init__(session, cleanup)
        self._scratch = scratch

    def new_shelf(self) -> _Folder:
        return _Folder(self._scratch)

    def run[T](self, values: Partitioned[T]) -> list[list[T]]:
        if not isinstance(values.origin, Listed):
            return SparkEngine.collect(self, values.map(lambda own: [list(own)]), bulky=False)
        if not (partitions := [cloudpickle.dumps(own) for own in values.origin.loaders]):
            return []
        task = partial(as_task, cloudpickle.dumps(partial(_results, values.function)))
        results = self.session.sparkContext.parallelize(partitions, len(partitions)).mapPartitions(
            task
        )
        return list(map(pickle.loads, results.collect()))

    def as_frame(self, batches: Partitioned[Any], schema: str | StructType) -> DataFrame:
        if isinstance(origin := batches.origin, Listed):
            self._cleanup.callback(lambda: origin)  # the frame may outlive every other use of it
            loaded = SparkEngine.spread(self, origin.loaders).each(lambda loader: loader())
            batches = loaded.map(batches.function)
        return super().as_frame(batches, schema)


def _results(
    function: Callable[[Any], Iterable[Any]], partitions: Iterator[bytes]
) -> Iterator[bytes]:
    for loaders in map(pickle.loads, partitions):
        try:
            yield dumps(list(function(loader() for loader in loaders)))
        except HcrsError as error:
            yield dumps(Failure(error))
