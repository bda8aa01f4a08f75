"""Where each block stands in the source, and how to bring values to their blocks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, offsets_of, positions_by_value
from hcrs_spark.data.block import Block, Place
from hcrs_spark.data.packing import BlockSummary
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.errors import HcrsError

# A partition should be worth a task, and small enough to stay in memory.
FEWEST_CELLS, MOST_CELLS = 250_000, 16_000_000


def partitions_for(cores: int, cells: int, fewest: int = 1) -> int:
    """As many as are worth a task and, if that is more than the cores, a multiple of those."""
    wanted = max(min(cores, cells // FEWEST_CELLS), cells // MOST_CELLS, fewest)
    return wanted if wanted < cores else -(-wanted // cores) * cores


@dataclass(frozen=True)
class Directory:
    numbers: dict[Place, int]
    firsts: Counts  # by number: the ordinal of the block's first row; then the number of rows
    weights: Counts  # the same for the work that blocks take

    @staticmethod
    def of(summaries: Sequence[BlockSummary]) -> Directory:
        """`summaries` are in the source's order."""
        return Directory(
            {summary.place: number for number, summary in enumerate(summaries)},
            offsets_of(np.array([summary.rows for summary in summaries], np.int64)),
            offsets_of(np.array([s.cells + s.rows + 2 for s in summaries], np.int64)),
        )

    def first(self, place: Place, rows: int) -> int:
        number = self.numbers.get(place, -1)
        if number < 0 or rows != self.firsts[number + 1] - self.firsts[number]:
            raise HcrsError("The input gave other rows when a lost block was read again.")
        return int(self.firsts[number])

    def first_of(self, block: Block) -> int:
        return self.first(block.place, len(block.lengths))

    def gather(
        self,
        blocks: Partitioned[tuple[Any, ...]],
        partitions: int,
        *notes: Partitioned[tuple[Counts, Any]],
    ) -> Partitioned[tuple[tuple[Any, ...], list[tuple[Counts, Any]]]]:
        """The blocks with their rows, in order and in partitions of equal weight.

        A note is an array of ordinals, and values for them. Each block comes with its part of them.
        """
        bins = ((self.weights[:-1] + self.weights[1:]) // 2).tolist()

        def addressed(own: Iterable[tuple[Counts, Any]]) -> Iterator[tuple[int, Any]]:
            for ordinals, values in own:
                numbers = np.searchsorted(self.firsts, ordinals, "right") - 1
                for number, some in positions_by_value(numbers, len(bins)):
                    yield bins[number], (False, (ordinals[some], values.take(some)))

        def arrived(pair: tuple[int, list[Any]]) -> Any:
            (block,) = (value for is_block, value in pair[1] if is_block)
            return block, [value for is_block, value in pair[1] if not is_block]

        sent = blocks.each(lambda both: (bins[self.numbers[both[0].place]], (True, both)))
        others = (each.map(addressed) for each in notes)
        return sent.regroup(int(self.weights[-1]), partitions, *others).each(arrived)
