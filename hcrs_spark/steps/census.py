"""Count the distinct items, and find the few that need a code."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import positions_by_value
from hcrs_spark.data.arrow import one_batch, runs_of
from hcrs_spark.data.block import Block
from hcrs_spark.data.matching import Matching
from hcrs_spark.data.separators import MARKS
from hcrs_spark.data.values import hash_names
from hcrs_spark.steps.scan import Scan

NAMES_PER_TASK = 2_000_000
MOST_COMPARED = 20_000


@dataclass(frozen=True)
class Census:
    distinct: int
    supports: dict[str, int]  # of the frequent items, the named ones and their other spellings


def take_census(scan: Scan, min_count: int, named: Sequence[str], loosely: Matching) -> Census:
    """An item that equals a named one by the rule `loosely` is another spelling of it."""
    parts = _over_items(scan, partial(_census, min_count, pa.array(named, pa.string()), loosely))
    supports = {name: support for part in parts for name, support in part.supports.items()}
    return Census(sum(part.distinct for part in parts), supports)


def nearest_item(scan: Scan, name: str) -> str | None:
    nearby = [each for part in _over_items(scan, partial(_nearby, name)) for each in part]
    return next(iter(difflib.get_close_matches(name, nearby, 1, 0.5)), None)


def _census(min_count: int, named: pa.Array, loosely: Matching, items: pa.RecordBatch) -> Census:
    wanted = pc.or_(pc.is_in(items["name"], named), pc.greater_equal(items["support"], min_count))
    others = items.filter(pc.invert(wanted))[: None if len(named) else 0]
    alike = others.filter(pc.is_in(loosely.names(others["name"]), loosely.names(named)))
    # A row with another separator is one item, with several named ones among its parts.
    joined = others.filter(pc.match_substring_regex(others["name"], f"[{MARKS}]"))
    parts = pc.split_pattern_regex(joined["name"], rf"\s*[{MARKS}]\s*")
    holders = pc.list_parent_indices(parts).filter(pc.is_in(parts.flatten(), named))
    joined = joined.filter(np.bincount(holders.to_numpy(), minlength=len(joined)) > 1)
    chosen = [items.filter(wanted), alike[:MOST_COMPARED], joined[:MOST_COMPARED]]
    pairs = (pair for some in chosen for pair in zip(*some.to_pydict().values()))
    return Census(len(items), dict(pairs))


def _nearby(name: str, items: pa.RecordBatch) -> list[str]:
    names = items["name"]
    if len(names) > MOST_COMPARED:
        # One typo leaves one half of a name intact; the rest are too many to compare.
        half = len(name) // 2
        names = names.filter(
            pc.or_(pc.starts_with(names, name[:half]), pc.ends_with(names, name[half:]))
        )
        gap = pc.abs(pc.subtract(pc.utf8_length(names), len(name)))
        names = names.take(pc.sort_indices(gap)[:MOST_COMPARED])
    return difflib.get_close_matches(name, names.to_pylist(), 1, 0.5)


def _over_items[T](scan: Scan, function: Callable[[pa.RecordBatch], T]) -> list[T]:
    """Call `function` on disjoint sets of the distinct items, each with its support."""
    bins = sum(summary.names for summary in scan.summaries) // NAMES_PER_TASK + 1
    totals = scan.stored.light.map(_totals)
    if bins == 1:
        return [function(_summed(totals.collect()))]

    def by_hash(own: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
        for items in own:
            for number, some in positions_by_value(hash_names(items["name"]) % bins, bins):
                yield number, items.take(some)

    binned = totals.map(by_hash).regroup(bins, bins)
    return binned.each(lambda arrived: function(_summed(arrived[1]))).collect()


def _totals(blocks: Iterable[Block]) -> Iterator[pa.RecordBatch]:
    counted = (pa.record_batch([b.names, b.support], ["name", "support"]) for b in blocks)
    return map(_summed, runs_of(counted, len, NAMES_PER_TASK))


def _summed(parts: list[pa.RecordBatch]) -> pa.RecordBatch:
    items = one_batch(pa.Table.from_batches(parts))
    coded = items["name"].dictionary_encode()
    support = np.zeros(len(coded.dictionary), np.int64)
    np.add.at(support, coded.indices.to_numpy(), items["support"].to_numpy())
    return pa.record_batch([coded.dictionary, support], ["name", "support"])
