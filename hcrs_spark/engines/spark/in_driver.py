"""For a Spark Connect server that caches nothing, as Databricks' serverless compute.

Spark reads and writes, and the embedded engine does the rest in this process. Scratch tables in the
place of the cache would show the deleted items to whoever may read their schema.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from hcrs_spark.engines.base import Partitioned
from hcrs_spark.engines.dataset import Dataset, Piece
from hcrs_spark.engines.filesystem import FileSystem
from hcrs_spark.engines.local import LocalEngine
from hcrs_spark.engines.spark import frames
from hcrs_spark.engines.spark.engine import SparkEngine
from hcrs_spark.errors import InputError


def refuses_caching(session: SparkSession) -> bool:
    try:
        probe = session.range(1).persist()
        probe.count()
        probe.unpersist()
    except PySparkException:
        return True
    return False


class InDriver(LocalEngine, SparkEngine):
    name = SparkEngine.name

    def __init__(self, session: SparkSession, cleanup: ExitStack, memory_mb: int) -> None:
        SparkEngine.__init__(self, session, cleanup)
        LocalEngine.__init__(self, memory_mb)
        self.is_on_one_machine = True

    def locate(self, path: str) -> tuple[FileSystem, str]:
        return SparkEngine.locate(self, path)

    def over[T](
        self, frame: DataFrame, partitions: int, decode: Callable[[Iterator[Any]], Iterable[T]]
    ) -> Partitioned[T]:
        return self.spread([[frame]]).map(lambda _: decode(iter(frame.toArrow().to_batches())))

    def as_frame(self, batches: Partitioned[pa.RecordBatch], schema: str | StructType) -> DataFrame:
        assert isinstance(schema, StructType)
        rows = batches.collect()
        return self.session.createDataFrame(pa.Table.from_batches(rows) if rows else [], schema)

    def checkpoint(
        self, pieces: Partitioned[Piece], schema: pa.Schema, source: Dataset
    ) -> DataFrame:
        """A frame that is made of rows is already fixed."""
        return frames.to_frame(self, pieces, schema, source)

    def mine_with_fpgrowth(self, *_: Any) -> Any:
        raise InputError(
            "miner: fpgrowth needs caching, which this Spark refuses. Set miner: auto."
        )
