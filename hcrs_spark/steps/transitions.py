"""The transitions of the source, and those that only a release has."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Counts, Hashes, positions_by_value
from hcrs_spark.algorithms.bitmap import Bitmap, bitmap_of
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.algorithms.order.transitions import tags_of, transitions
from hcrs_spark.data.arrow import joined, to_mask
from hcrs_spark.data.block import Block
from hcrs_spark.data.values import hash_names
from hcrs_spark.steps.directory import partitions_for
from hcrs_spark.steps.scan import Scan

MOST_BITMAP_BYTES = 8 << 20
BIN_CELLS = 16_000_000
LISTED = 15


@dataclass(frozen=True)
class NewTransitions:
    distinct: int
    occurrences: int
    commonest: list[dict[str, Any]]


def _pairs(block: Block) -> tuple[Counts, Counts, Counts]:
    """The distinct transitions, as two places among the names; and how often each occurs."""
    events = block.written.keep(block.places < len(block.names))
    follows = np.diff(events.owners) == 0
    keys = (events.values[:-1].astype(np.int64) << 32 | events.values[1:])[follows]
    distinct, counts = (np.array(each) for each in pa.array(keys).value_counts().flatten())
    return distinct >> 32, distinct & 0xFFFFFFFF, counts


def known_transitions(source: Scan, distinct_items: int) -> Bitmap:
    expected = min(source.cells, distinct_items**2)

    def hashes(block: Block) -> Hashes:
        tags, (first, second, _) = tags_of(hash_names(block.names)), _pairs(block)
        return transitions(tags[first], tags[second])

    def bitmap(blocks: Iterable[Block]) -> list[Bitmap]:
        return [bitmap_of(map(hashes, blocks), expected, MOST_BITMAP_BYTES)]

    return source.stored.light.map(bitmap).reduce(np.bitwise_or)


def new_transitions(source: Scan, release: Scan) -> NewTransitions:
    partitions = partitions_for(source.dataset.engine.cores, source.cells)
    bins = max(source.cells // BIN_CELLS + 1, partitions)

    def sent(is_release: bool, blocks: Iterable[Block]) -> Iterator[tuple[int, Any]]:
        for block in blocks:
            hashes, (first, second, counts) = hash_names(block.names), _pairs(block)
            keys = scramble(hashes[first]) + hashes[second]
            named = [block.names.take(first), block.names.take(second), counts] * is_release
            batch = pa.record_batch([keys, *named], ["key", *["from", "to", "count"] * is_release])
            for number, some in positions_by_value(keys % bins, bins):
                yield number, (is_release, batch.take(some))

    before, after = (s.stored.light.map(partial(sent, s is release)) for s in (source, release))
    arrived = before.regroup(bins, partitions, *([after] if release.rows else []))
    parts = arrived.each(lambda pair: _new_among(pair[1])).collect()
    commonest = sorted((row for part in parts for row in part.commonest), key=_rank)[:LISTED]
    return NewTransitions(
        sum(part.distinct for part in parts), sum(part.occurrences for part in parts), commonest
    )


def _rank(row: dict[str, Any]) -> tuple[int, str, str]:
    return -row["count"], row["from"], row["to"]


def _new_among(pieces: list[tuple[bool, pa.RecordBatch]]) -> NewTransitions:
    known, released = ([batch for side, batch in pieces if side is s] for s in (False, True))
    if not released:
        return NewTransitions(0, 0, [])
    new = joined(released)
    new = new.filter(~to_mask(pc.is_in(new["key"], joined(known)["key"]))) if known else new
    totals = pa.table(new).group_by(["from", "to"], use_threads=False).aggregate([("count", "sum")])
    totals = totals.rename_columns({"count_sum": "count"})
    top = totals.sort_by([("count", "descending"), ("from", "ascending"), ("to", "ascending")])
    return NewTransitions(
        len(totals), int(np.sum(new["count"].to_numpy())), top[:LISTED].to_pylist()
    )
