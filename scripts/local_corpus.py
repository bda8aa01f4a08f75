"""The corpus and its shards in this process's memory, for experiments and tests."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Mask
from hcrs_spark.algorithms.corpus import Rows, Shard
from hcrs_spark.algorithms.problem import ListedPlan, Plan


@dataclass(frozen=True)
class LocalShards:
    shards: list[Shard]

    def step(self, function: Callable[[Shard], tuple[Shard, Counts]]) -> tuple[LocalShards, Counts]:
        shards, tallies = zip(*self.collect(function))
        return LocalShards(list(shards)), np.sum(tallies, axis=0)

    def collect[T](self, function: Callable[[Shard], T]) -> list[T]:
        return [function(shard) for shard in self.shards]

    def discard(self) -> None:
        """The garbage collector does it."""

    def __call__(self, rows: Rows) -> Mask:
        everything = Rows.concat([shard.rows for shard in self.shards])
        return ListedPlan.of(everything, np.concatenate([s.deleted for s in self.shards]))(rows)


@dataclass(frozen=True)
class LocalCorpus:
    chunks: Sequence[Rows]

    @property
    def rows(self) -> int:
        return sum(map(len, self.chunks))

    @property
    def cells(self) -> int:
        return sum(len(chunk.items.values) for chunk in self.chunks)

    def collect[T](self, function: Callable[[Rows], T], bulky: bool = False) -> list[T]:
        return [function(chunk) for chunk in self.chunks]

    def sum(self, function: Callable[[Rows], Counts]) -> Counts:
        return np.sum(self.collect(function), axis=0)

    @contextmanager
    def select(self, function: Callable[[Rows], Rows]) -> Iterator[LocalCorpus]:
        yield LocalCorpus(self.collect(function))

    @contextmanager
    def deal(self, plan: Plan, count: int) -> Iterator[LocalShards]:
        rows = Rows.concat(self.chunks)
        numbers = rows.shard_numbers(count)
        parts = {n: rows.take(np.flatnonzero(numbers == n)) for n in np.unique(numbers).tolist()}
        yield LocalShards([Shard.of(number, part, plan(part)) for number, part in parts.items()])
