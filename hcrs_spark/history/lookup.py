"""Find the source's transactions in the history, and mark what earlier releases did to them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Counts, Mask, positions_by_value
from hcrs_spark.algorithms.bitmap import Bitmap, bitmap_of, may_have
from hcrs_spark.data.arrow import at_least, joined
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.history.alignment import aligned
from hcrs_spark.history.entries import ENTRY, IDENTITY, LISTS, Describer, flattened
from hcrs_spark.history.matching import Matches, is_chance, match_entries
from hcrs_spark.history.store import RELEASE, Store
from hcrs_spark.steps.directory import partitions_for
from hcrs_spark.steps.marks import Marked, Marks, Notes
from hcrs_spark.steps.scan import Scan

BIN_ROWS = 500_000
PIECE_BYTES = 32 << 20
MOST_FILTER_BYTES = 32 << 20

type Batches = Partitioned[pa.RecordBatch]


@dataclass(frozen=True)
class Recalled:
    marked: Marked
    unchanged: int = 0  # transactions
    changed: int = 0
    drew_on: frozenset[int] = frozenset()


def recall(source: Scan, store: Store) -> Recalled:
    marked, records = Marked.of(source), store.live
    if not records:
        return Recalled(marked)
    describer = Describer.of(source)
    own = marked.marks.each(describer.identities)
    entries = store.read([*IDENTITY, "deleted", RELEASE], records)
    size = sum(record.new + record.changed for record in records)
    if describer.has_ids and size > 2 * source.rows:
        entries, size = _with_keys_of(own, source.rows, entries), source.rows
    sides = _by_key(own, entries, source.rows + size)
    found = sides.each(lambda pair: _found(match_entries(*pair, describer.has_ids), *pair)).store()
    tallies, surely, perhaps, changed = zip(*found.summaries)
    by_content = not is_chance(np.sum(tallies, axis=0))
    matched = sum(surely, Counter[int]()) + (
        sum(perhaps, Counter[int]()) if by_content else Counter()
    )
    notes = [found.light.map(lambda own: (note for both in own for note in both[: 1 + by_content]))]
    if grown := sum(changed, Counter[int]()):
        lists = store.read(["key", *LISTS, RELEASE], [r for r in records if r.number in grown])
        lists = _with_keys_of(found.heavy, grown.total(), lists)
        notes.append(_by_key(found.heavy, lists, 10 * grown.total()).each(lambda p: _latest(*p)))
    if matched or grown:
        marked = marked.with_notes(_frozen, *notes).stored()
    found.free()
    return Recalled(marked, matched.total(), grown.total(), frozenset(matched + grown))


def _with_keys_of(wanted: Batches, count: int, entries: Batches) -> Batches:
    """Drop most entries with other keys where they are read, by a bitmap of bounded size."""

    def bitmap(own: Iterable[pa.RecordBatch]) -> list[Bitmap]:
        return [bitmap_of((batch["key"].to_numpy() for batch in own), count, MOST_FILTER_BYTES)]

    known = wanted.map(bitmap).reduce(np.bitwise_or)
    return entries.each(lambda batch: batch.filter(may_have(known, batch["key"].to_numpy())))


def _by_key(own: Batches, entries: Batches, rows: int) -> Partitioned[tuple[Any, Any]]:
    """Bins with rows of both sides; None for a side that has none."""
    partitions = partitions_for(own.engine.cores, 4 * rows)
    bins = max(rows // BIN_ROWS + 1, partitions)

    def sent(is_own: bool, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Any]]:
        for batch in at_least(PIECE_BYTES, batches):
            for number, some in positions_by_value((batch["key"].to_numpy() >> 32) % bins, bins):
                yield number, (is_own, batch.take(some))

    def sides(arrived: Iterable[tuple[int, list[Any]]]) -> Iterator[tuple[Any, Any]]:
        for _, pieces in arrived:
            first, second = (
                [batch for is_own, batch in pieces if is_own is s] for s in (True, False)
            )
            if first:
                yield joined(first), joined(second) if second else None

    return (
        own.map(partial(sent, True))
        .regroup(bins, partitions, entries.map(partial(sent, False)))
        .map(sides)
    )


def _found(
    matches: Matches, rows: pa.RecordBatch, entries: pa.RecordBatch | None
) -> tuple[Any, ...]:
    """A summary; notes for the sure matches and those by content alone; the changed rows."""
    entries = entries or pa.RecordBatch.from_pylist(
        [], ENTRY.append(pa.field(RELEASE, pa.string()))
    )
    release, ordinal = entries[RELEASE].cast(pa.int64()).to_numpy(), rows["ordinal"].to_numpy()
    kinds = [
        np.flatnonzero(kind) for kind in (matches.is_sure, matches.by_content, matches.has_changed)
    ]
    tallies = (np.bincount(release[matches.entry[some]]) for some in kinds)
    counts = [
        Counter({n: int(tally[n]) for n in np.flatnonzero(tally).tolist()}) for tally in tallies
    ]
    notes = [
        (ordinal[some], entries.select(["deleted"]).take(matches.entry[some])) for some in kinds[:2]
    ]
    changed = rows.select(["key", "ordinal"]).take(kinds[2])
    return (
        (matches.tally, *counts),
        notes,
        changed.append_column(RELEASE, pa.array(release[matches.entry[kinds[2]]])),
    )


def _latest(wanted: pa.RecordBatch, entries: pa.RecordBatch) -> tuple[Counts, pa.RecordBatch]:
    def labels(batch: pa.RecordBatch) -> Counts:
        return np.asarray(batch["key"].to_numpy() + batch[RELEASE].cast(pa.int64()).to_numpy())

    order = np.argsort(known := labels(entries), kind="stable")
    places = order[np.searchsorted(known[order], labels(wanted))]
    return wanted["ordinal"].to_numpy(), entries.select(LISTS).take(places)


def _frozen(marks: Marks, notes: Notes) -> Marks:
    """An unchanged transaction is frozen whole, and a changed one in the items that it has had."""
    block, plain = marks.block, marks.block.plain or marks.block

    def cells(some: Notes, side: str) -> Mask:
        ordinals = np.concatenate([ordinals for ordinals, _ in some])
        rows, hashes = flattened(joined(batch.select([side]) for _, batch in some)[side])
        return marks.cells_among(ordinals[rows], hashes, plain)

    known, earlier = np.zeros(len(block.lengths), np.bool_), None
    for ordinals, _ in notes:
        known[ordinals - marks.first] = True
    is_whole = known.copy()
    if changed := [note for note in notes if "kept" in note[1].schema.names]:
        ordinals = np.concatenate([ordinals for ordinals, _ in changed])
        earlier = joined(batch for _, batch in changed)
        earlier = earlier.append_column("row", pa.array(ordinals - marks.first))
        if block.is_ordered and block.time is None:
            earlier = aligned(earlier, block)
        is_whole[ordinals - marks.first], changed = False, [(ordinals, earlier)]
    deleted = cells([*changed, *(n for n in notes if "kept" not in n[1].schema.names)], "deleted")
    frozen = deleted | cells(changed, "kept") if changed else deleted
    return replace(
        marks,
        deleted=deleted,
        frozen=frozen | np.repeat(is_whole, block.lengths),
        known=known,
        earlier=earlier,
    )
