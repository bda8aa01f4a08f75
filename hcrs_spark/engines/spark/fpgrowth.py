"""Spark's own miner."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Counts, Ragged
from hcrs_spark.algorithms.corpus import Rows
from hcrs_spark.algorithms.mining import too_many_itemsets
from hcrs_spark.algorithms.problem import Patterns
from hcrs_spark.algorithms.trie import from_itemsets
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.errors import InputError

if TYPE_CHECKING:
    from hcrs_spark.engines.spark.engine import SparkEngine


def mine(
    engine: SparkEngine, chunks: Partitioned[Rows], rows: int, min_count: int, limit: int
) -> Patterns:
    from pyspark.ml.fpm import FPGrowth  # slow to import, and seldom needed

    # FPGrowth rounds up in floating point, so aim between two counts.
    support, partitions = min((min_count - 0.5) / rows, 1.0), max(engine.cores, chunks.partitions)
    baskets = engine.cached(engine.as_frame(chunks.each(_as_baskets), "items array<int>"))
    try:
        model = FPGrowth(minSupport=support, numPartitions=partitions).fit(baskets)
        parts = engine.over(model.freqItemsets, partitions, partial(_as_itemsets, limit)).collect()
    except Exception as error:
        if "StackOverflowError" not in str(error):
            raise
        raise InputError(
            "The rows are too long for FPGrowth, which overflowed its stack. Set miner: bitset, or "
            "give the executors Kryo and a larger stack (-Xss)."
        ) from None
    baskets.unpersist()
    itemsets = Ragged.concat([Ragged.of([]), *(part for part, _ in parts)])
    if len(itemsets) > limit:
        raise too_many_itemsets(min_count, limit)
    trie, nodes = from_itemsets(itemsets)
    supports = np.full(trie.size, rows, np.int64)
    supports[nodes] = np.concatenate([np.empty(0, np.int64), *(counts for _, counts in parts)])
    trie, frequent = trie.prune(supports >= min_count)
    return Patterns(trie, supports[frequent], min_count)


def _as_baskets(rows: Rows) -> pa.RecordBatch:
    lists = pa.ListArray.from_arrays(rows.items.offsets.astype(np.int32), rows.items.values)
    return pa.record_batch([lists], names=["items"])


def _as_itemsets(limit: int, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Ragged, Counts]]:
    for batch in batches:
        lists = batch["items"]
        offsets = lists.offsets.to_numpy().astype(np.int64)
        found = Ragged(offsets - offsets[0], lists.flatten().to_numpy())
        ascending = found.values[np.lexsort((found.values, found.owners))]
        yield Ragged(found.offsets, ascending), batch["freq"].to_numpy()
        if (limit := limit - len(batch)) < 0:
            return
