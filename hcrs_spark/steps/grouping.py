"""Bring the events of each transaction together, and put the released ones back in order.

Whole pieces are shuffled: Spark takes about a microsecond a row, whatever the row holds.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Counts, positions_by_value
from hcrs_spark.data.arrow import at_least, joined
from hcrs_spark.data.block import Place
from hcrs_spark.data.columns import KEY, ROW
from hcrs_spark.data.layouts.events import grouped
from hcrs_spark.data.packing import BlockSummary
from hcrs_spark.engines.base import Engine, Partitioned, Stored
from hcrs_spark.engines.dataset import Piece
from hcrs_spark.steps.directory import Directory, partitions_for

BLOCK_BYTES = 8 << 20
# Small bins sort in the processor's cache; large ones keep the pieces from growing too many.
SMALL_BIN_BYTES, MOST_SMALL_BINS, LARGE_BIN_BYTES = 8 << 20, 128, 64 << 20
PARTITION_BYTES = 512 << 20
PIECE_BYTES = 128 << 10

type Bins = Partitioned[tuple[int, list[pa.RecordBatch]]]


@dataclass(frozen=True)
class Grouping:
    bins: int
    partitions: int
    as_read: Directory

    @staticmethod
    def of(engine: Engine, as_read: list[BlockSummary]) -> Grouping:
        events, size = sum(each.rows for each in as_read), sum(each.size for each in as_read)
        bins = max(min(size // SMALL_BIN_BYTES, MOST_SMALL_BINS), size // LARGE_BIN_BYTES) + 1
        partitions = partitions_for(engine.cores, events, fewest=size // PARTITION_BYTES + 1)
        return Grouping(-(-bins // partitions) * partitions, partitions, Directory.of(as_read))

    @property
    def events(self) -> int:
        return int(self.as_read.firsts[-1])

    def group(
        self, stored: Stored, is_ordered: bool
    ) -> Partitioned[tuple[BlockSummary, pa.RecordBatch]]:
        """Batches of whole transactions, in which each event has the number of its row."""

        def numbered(pair: tuple[Place, pa.RecordBatch]) -> pa.RecordBatch:
            first = self.as_read.first(pair[0], len(pair[1]))
            return pair[1].append_column(ROW, pa.array(first + np.arange(len(pair[1]))))

        def blocks(
            own: Iterable[tuple[int, list[pa.RecordBatch]]],
        ) -> Iterator[tuple[BlockSummary, pa.RecordBatch]]:
            for number, pieces in own:
                for sequence, batch in enumerate(grouped(joined(pieces), BLOCK_BYTES, is_ordered)):
                    yield BlockSummary((0, number, sequence), len(batch)), batch

        events = stored.both.each(numbered)
        return self._send(events, lambda batch: batch[KEY].to_numpy() % self.bins).map(blocks)

    def ungroup(self, batches: Partitioned[pa.RecordBatch]) -> Partitioned[Piece]:
        def in_order(arrived: tuple[int, list[pa.RecordBatch]]) -> Piece:
            batch = joined(arrived[1])
            rows = batch[ROW].to_numpy() - arrived[0] * span
            # The numbers are distinct and dense, so no sort is needed.
            places = np.full(span, -1, np.int32)
            places[rows] = np.arange(len(rows), dtype=np.int32)
            return Piece((0, arrived[0]), batch.drop_columns([ROW]).take(places[places >= 0]))

        span = self.events // self.bins + 1
        return self._send(batches, lambda batch: batch[ROW].to_numpy() // span).each(in_order)

    def _send(
        self, batches: Partitioned[pa.RecordBatch], bin_of: Callable[[pa.RecordBatch], Counts]
    ) -> Bins:
        def pieces(own: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
            for batch in at_least(min(self.bins * PIECE_BYTES, LARGE_BIN_BYTES), own):
                for number, positions in positions_by_value(bin_of(batch), self.bins):
                    yield number, batch.take(positions)

        return batches.map(pieces).regroup(self.bins, self.partitions)
