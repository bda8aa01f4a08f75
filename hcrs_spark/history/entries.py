"""What a history keeps of a transaction. Ids and items are stored as 64-bit hashes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import (
    PLACE,
    STEP,
    Counts,
    Hashes,
    Ragged,
    offsets_of,
    order_within,
)
from hcrs_spark.algorithms.counting import supports
from hcrs_spark.algorithms.hashing import sums_of
from hcrs_spark.algorithms.sets import as_sets, coded_sets
from hcrs_spark.data.arrow import lengths_of
from hcrs_spark.data.block import Place
from hcrs_spark.data.vocabulary import Vocabulary
from hcrs_spark.steps.marks import Marks
from hcrs_spark.steps.scan import Scan

HASH, HASHES = pa.int64(), pa.list_(pa.int64())  # signed, as Spark has no other
IDENTITY = ["key", "content", "before", "after", "ordinal"]
SIDES = ("kept", "deleted")
ENTRY = pa.schema(
    {
        "key": HASH,  # of the id or, without one, of the content
        "content": HASH,
        # Without an id: the content of the neighbouring rows, which tells equal rows apart.
        "before": HASH,
        "after": HASH,
        "ordinal": pa.int64(),  # its place in its source, which does so where those are equal too
        # All items that the transaction has had in any release, as they are spelled.
        "kept": HASHES,
        "deleted": HASHES,
        # The same as the settings matched them; null if that is no different.
        "kept_names": HASHES,
        "deleted_names": HASHES,
        # So many at the start of each list were in its previous entry; -1 if there was none.
        "kept_before": pa.int32(),
        "deleted_before": pa.int32(),
        # Of visits, whose first two lists identify events: what orders those. Otherwise null.
        "kept_times": HASHES,
        "deleted_times": HASHES,
    }
)
LISTS = ENTRY.names[len(IDENTITY) :]


def as_lists(offsets: Counts, hashes: NDArray[Any]) -> pa.Array:
    return pa.ListArray.from_arrays(offsets.astype(np.int32), hashes.view(np.int64))


def flattened(lists: pa.Array) -> tuple[Counts, Hashes]:
    """For each hash in the lists, its row; and the hashes."""
    return np.repeat(np.arange(len(lists)), lengths_of(lists)), lists.flatten().to_numpy().view(
        np.uint64
    )


def names_of(entries: pa.RecordBatch, side: str) -> pa.Array:
    names = entries[f"{side}_names"]
    return entries[side] if names.null_count == len(names) else pc.coalesce(names, entries[side])


def concatenated(first: pa.Array, second: pa.Array) -> pa.Array:
    """Row by row."""
    rows, hashes = map(np.concatenate, zip(flattened(first), flattened(second)))
    return as_lists(
        offsets_of(lengths_of(first) + lengths_of(second)), hashes[np.argsort(rows, kind="stable")]
    )


@dataclass(frozen=True)
class Describer:
    """Says of the source's transactions what a history asks."""

    has_ids: bool
    neighbours: dict[Place, tuple[int, int]] | None  # the content on either side of each block
    has_kept: bool = False

    @staticmethod
    def of(source: Scan) -> Describer:
        if source.roles.ids or not source.dataset.has_stable_order:
            return Describer(bool(source.roles.ids), None, bool(source.roles.kept))
        blocks = [summary for summary in source.summaries if summary.rows]
        ends = [(0, 0), *(summary.ends for summary in blocks), (0, 0)]
        return Describer(
            False, {b.place: (ends[n][1], ends[n + 2][0]) for n, b in enumerate(blocks)}
        )

    def identities(self, marks: Marks) -> pa.RecordBatch:
        plain = marks.block.plain or marks.block
        content = plain.content
        if self.has_ids and plain.time is not None:
            events = plain.identities(np.ones(len(plain.places), np.bool_))
            content = sums_of(events, offsets_of(plain.lengths))
        key, around = (
            marks.block.key if self.has_ids else content,
            np.zeros(len(content) + 2, np.uint64),
        )
        before, after = around[:-2], around[2:]
        if self.neighbours:
            around[1:-1], around[[0, -1]] = (
                content,
                np.array(self.neighbours[marks.place], np.uint64),
            )
        elif self.has_kept and not self.has_ids:
            # Rows without an order differ in their other columns.
            before = after = np.asarray(marks.block.key)
        assert key is not None
        ordinal = marks.first + np.arange(len(content))
        return pa.record_batch(
            [c.view(np.int64) for c in (key, content, before, after, ordinal)], IDENTITY
        )

    def entries(self, marks: Marks) -> pa.RecordBatch:
        """Of the new transactions, and of those that have changed."""
        block, earlier = marks.block, marks.earlier
        is_wanted = np.ones(len(block.lengths), np.bool_) if marks.known is None else ~marks.known
        if earlier:
            is_wanted[earlier["row"].to_numpy()] = True
        rows, plain = np.flatnonzero(is_wanted), block.plain or block
        wanted = np.repeat(is_wanted, block.lengths)
        by_cell: dict[str, NDArray[Any]] = {"": plain.identities(wanted)}
        if block.plain or block.is_ordered:
            by_cell["_names"] = block.hashes[wanted]
        if block.is_ordered:
            by_cell["_times"] = block.times[wanted]
        cells = block.is_filled if marks.frozen is None else block.is_filled & ~marks.frozen
        added = dict.fromkeys(LISTS, pa.nulls(len(rows), HASHES))
        for side, chosen in zip(SIDES, (cells & ~marks.deleted, cells & marks.deleted)):
            offsets = offsets_of(chosen[wanted])[offsets_of(block.lengths[rows])]
            added |= {
                side + end: as_lists(offsets, v[chosen[wanted]]) for end, v in by_cell.items()
            }
            added[f"{side}_before"] = np.full(len(rows), -1, np.int32)
        if earlier:
            place = np.full(len(block.lengths), -1)
            place[earlier["row"].to_numpy()] = np.arange(len(earlier))
            old = earlier.take(pa.array(place[rows], mask=place[rows] < 0))
            for side in SIDES:
                names = added[f"{side}_names"] if "_names" in by_cell else added[side]
                added[f"{side}_names"] = concatenated(names_of(old, side), names)
                for name in [side, *[f"{side}_times"] * block.is_ordered]:
                    added[name] = concatenated(old[name], added[name])
                added[f"{side}_before"] = pc.list_value_length(old[side]).fill_null(-1)
        columns = self.identities(marks).take(rows).columns
        return pa.record_batch([*columns, *(added[name] for name in LISTS)], schema=ENTRY)


@dataclass(frozen=True)
class Items:
    """A list for each transaction: the hashes of its items' names and, in a visit, their times."""

    names: pa.Array
    times: pa.Array | None

    @staticmethod
    def of(entries: pa.RecordBatch, side: str, vocabulary: Vocabulary) -> Items:
        times = entries[f"{side}_times"] if vocabulary.is_ordered else None
        return Items(names_of(entries, side), times)

    def each(self, change: Callable[..., pa.Array], *others: Items) -> Items:
        names = change(self.names, *(other.names for other in others))
        if self.times is None:
            return Items(names, None)
        return Items(names, change(self.times, *(other.times for other in others)))

    def coded(self, vocabulary: Vocabulary) -> Ragged:
        """With the codes of their groups. An event's PLACE is that in its list."""
        distinct, offsets = (
            self.names.flatten().dictionary_encode(),
            offsets_of(lengths_of(self.names)),
        )
        hashes, places = distinct.dictionary.to_numpy().view(np.uint64), np.array(distinct.indices)
        codes = vocabulary.codes_of_hashes(hashes)
        if self.times is None and not vocabulary.groups:
            return coded_sets(Ragged(offsets, places), codes)
        coded = vocabulary.with_groups(codes, hashes)
        if self.times is None:
            coded = coded.take(places)
            return as_sets(Ragged(coded.offsets[offsets], coded.values))
        times = self.times.flatten().to_numpy()
        cells = order_within(offsets, times, np.arange(len(times)))
        order, coded = np.zeros((len(cells), 4), np.int32), coded.take(places[cells])
        order[:, STEP] = np.cumsum(np.diff(times[cells], prepend=times[:1]) != 0)
        order[:, PLACE] = Ragged(offsets, places).places[cells]
        return Ragged(coded.offsets[offsets], coded.values, order[coded.owners])


def union_gain(secrets: Ragged, vocabulary: Vocabulary, entries: pa.RecordBatch) -> Counts:
    """What entries add to the union of all releases: its transactions, then each secret's support
    in it, then each one's support in the union of the sources."""

    def counted(items: Items) -> Counts:
        return supports(secrets, items.coded(vocabulary))

    def tally(kept: Items, deleted: Items) -> Counts:
        is_cut = pa.array(lengths_of(deleted.names) > 0)
        cut, gone = (side.each(lambda lists: lists.filter(is_cut)) for side in (kept, deleted))
        support, lost = counted(kept), counted(cut.each(concatenated, gone)) - counted(cut)
        rows = len(kept.names) - (lengths_of(cut.names) == 0).sum()
        return np.concatenate([[rows], support, support + lost])

    changed = entries.filter(pc.greater_equal(entries["kept_before"], 0))
    before = (
        Items.of(changed, s, vocabulary).each(partial(_starts, changed[f"{s}_before"].to_numpy()))
        for s in SIDES
    )
    return tally(*(Items.of(entries, side, vocabulary) for side in SIDES)) - tally(*before)


def _starts(lengths: Counts, lists: pa.Array) -> pa.Array:
    rows, hashes = flattened(lists)
    place = np.arange(len(rows)) - offsets_of(lengths_of(lists))[rows]
    return as_lists(offsets_of(lengths), hashes[place < lengths[rows]])
