"""Pair transactions with a history's entries. All those of one key are given together."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Counts, Hashes, Mask
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.data.arrow import lengths_of
from hcrs_spark.history.store import RELEASE
from hcrs_spark.verification.matching import pair_equals

# Rows without ids: first by content and both neighbours, then by content and either.
CONTEXTS = (["before", "after"], ["before"], ["after"])


@dataclass(frozen=True)
class Matches:
    entry: Counts  # by row, or -1
    is_sure: Mask
    by_content: Mask  # no id, and other neighbours: it may as well be another, equal basket
    has_changed: Mask  # the same id, with other items
    tally: Counts  # for `is_chance`


def match_entries(rows: pa.RecordBatch, entries: pa.RecordBatch | None, has_ids: bool) -> Matches:
    entry, none = np.full(len(rows), -1), np.zeros(len(rows), np.bool_)
    if entries is None:
        return Matches(entry, none, none, none, np.zeros(4, np.int64))
    # Equals are paired in the order of their sources, the latest release first.
    free_rows, free_entries = np.arange(len(rows)), np.arange(len(entries))
    if pc.count_distinct(rows["key"]).as_py() < len(rows):
        free_rows = np.argsort(rows["ordinal"].to_numpy())
    if pc.count_distinct(entries["key"]).as_py() < len(entries):
        release = entries[RELEASE].cast(pa.int64()).to_numpy()
        free_entries = np.argsort(entries["ordinal"].to_numpy() - (release << 40))

    def pair_by(columns: list[str]) -> None:
        nonlocal free_rows, free_entries
        own, theirs = pair_equals(
            _labels(rows, columns)[free_rows], _labels(entries, columns)[free_entries]
        )
        entry[free_rows[own]] = free_entries[theirs]
        free_rows, free_entries = np.delete(free_rows, own), np.delete(free_entries, theirs)

    if has_ids:
        pair_by(["key", "content"])
        is_sure = entry >= 0
        # Baskets that share an id are known by their content alone.
        numbers = rows["key"].dictionary_encode().indices.to_numpy()
        free_rows = free_rows[np.bincount(numbers)[numbers[free_rows]] == 1]
        pair_by(["key"])
        return Matches(entry, is_sure, none, (entry >= 0) & ~is_sure, np.zeros(4, np.int64))
    coded = pa.concat_arrays([rows["content"], entries["content"]]).dictionary_encode()
    distinct, numbers = coded.dictionary, coded.indices.to_numpy()
    here, there = (
        np.bincount(own, minlength=len(distinct)) for own in np.split(numbers, [len(rows)])
    )
    for context in CONTEXTS if rows["before"].to_numpy().any() else ():
        pair_by(["content", *context])
    is_sure = entry >= 0
    is_open = np.bincount(numbers[: len(rows)][is_sure], minlength=len(distinct)) == 0
    is_unique = (here == 1) & (there == 1)
    tally = [
        len(free_rows),
        len(free_entries),
        (is_open & (here + there == 2)).sum(),
        (is_open & is_unique).sum(),
    ]
    # Where it cannot be told which row this was, the entries with deletions go first.
    is_whole = lengths_of(entries["deleted"]) == 0
    free_entries = free_entries[np.argsort(is_whole[free_entries], kind="stable")]
    pair_by(["content"])
    is_sure |= is_unique[numbers[: len(rows)]]
    return Matches(entry, is_sure, (entry >= 0) & ~is_sure, none, np.array(tally))


def _labels(batch: pa.RecordBatch, columns: list[str]) -> Hashes:
    labels = np.zeros(len(batch), np.uint64)
    for column in columns:
        labels = scramble(labels + batch[column].to_numpy().view(np.uint64))
    return labels


def is_chance(tally: Counts) -> bool:
    """Do unrelated rows explain the matches by content alone?

    Of the contents that occur just twice, chance puts a known share once on each side. Rows that
    were released before and have since been shuffled give many more. Too few prove nothing.
    """
    rows, entries, twice, once_each = tally.tolist()
    expected = twice * 2 * rows * entries / max(rows + entries, 1) ** 2
    return bool(expected >= 10 and once_each <= 1.1 * expected + 3 * expected**0.5)
