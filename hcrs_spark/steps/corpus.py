"""The algorithms' corpus and shards, held by an engine."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, positions_by_value
from hcrs_spark.algorithms.corpus import Rows, Shard
from hcrs_spark.algorithms.problem import Plan
from hcrs_spark.data.arrow import runs_of
from hcrs_spark.engines.base import Partitioned

CHUNK_CELLS = 2_000_000
STREAMED_CELLS = 5_000_000
SHARDS_PER_TASK = 4


@dataclass(frozen=True)
class StoredShards:
    shards: Partitioned[Shard]
    cleanup: ExitStack
    discard: Callable[[], Any] = lambda: None

    def step(
        self, function: Callable[[Shard], tuple[Shard, Counts]]
    ) -> tuple[StoredShards, Counts]:
        stored = self.shards.each(lambda shard: (None, *function(shard))).store()
        self.cleanup.callback(stored.free)
        return StoredShards(stored.light, self.cleanup, stored.free), stored.heavy.sum()

    def collect[T](self, function: Callable[[Shard], T]) -> list[T]:
        return self.shards.each(function).collect()


@dataclass(frozen=True)
class StoredCorpus:
    blocks: Partitioned[Rows]
    rows: int
    cells: int

    @property
    def chunks(self) -> Partitioned[Rows]:
        return self.blocks.map(_chunks)

    def collect[T](self, function: Callable[[Rows], T], bulky: bool = False) -> list[T]:
        return self.chunks.each(function).collect(bulky and self.cells >= STREAMED_CELLS)

    def sum(self, function: Callable[[Rows], Counts]) -> Counts:
        return self.chunks.each(function).sum()

    @contextmanager
    def select(self, function: Callable[[Rows], Rows]) -> Iterator[StoredCorpus]:
        chosen = self.chunks.each(function)
        stored = chosen.each(lambda rows: ((len(rows), len(rows.items.values)), rows, None)).store()
        try:
            yield StoredCorpus(stored.light, *map(sum, zip(*stored.summaries)))
        finally:
            stored.free()

    @contextmanager
    def deal(self, plan: Plan, count: int) -> Iterator[StoredShards]:
        cores = self.blocks.engine.cores
        partitions = cores * max(count // (SHARDS_PER_TASK * cores), 1)
        pieces = self.chunks.map(partial(_pieces, plan, count))
        with ExitStack() as cleanup:
            yield StoredShards(pieces.regroup(count, partitions).each(_gathered), cleanup)


def _chunks(blocks: Iterable[Rows]) -> Iterator[Rows]:
    return map(Rows.concat, runs_of(blocks, lambda r: len(r.items.values) + len(r), CHUNK_CELLS))


def _pieces(plan: Plan, count: int, chunks: Iterable[Rows]) -> Iterator[tuple[int, Rows]]:
    for rows in chunks:
        # A deleted code travels as its complement.
        signed = np.where(plan(rows), ~rows.items.values, rows.items.values)
        marked = replace(rows, items=replace(rows.items, values=signed))
        for number, positions in positions_by_value(rows.shard_numbers(count), count):
            yield number, marked.take(positions)


def _gathered(arrived: tuple[int, list[Rows]]) -> Shard:
    marked = Rows.concat(arrived[1])
    signed = marked.items.values
    items = replace(marked.items, values=np.maximum(signed, ~signed))
    return Shard.of(arrived[0], replace(marked, items=items), signed < 0)
