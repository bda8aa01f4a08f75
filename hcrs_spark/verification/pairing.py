"""Find what a release has lost, by pairing its transactions with the source's.

Pairing proves nothing: the verifier then checks that the release is the source less these items.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import STEP, Counts, Hashes, Mask, offsets_of, positions_by_value
from hcrs_spark.algorithms.hashing import scramble, sums_of
from hcrs_spark.data.arrow import joined, lengths_of
from hcrs_spark.data.block import Block
from hcrs_spark.data.columns import Path
from hcrs_spark.data.digest import as_in_source
from hcrs_spark.data.layouts.base import Layout
from hcrs_spark.data.packing import fields_of
from hcrs_spark.data.values import hash_values
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.errors import InputError
from hcrs_spark.steps.directory import Directory, partitions_for
from hcrs_spark.steps.marks import Victims
from hcrs_spark.steps.scan import Scan
from hcrs_spark.verification.embedding import embedded
from hcrs_spark.verification.matching import match_subsets

BIN_CELLS = 4_000_000
PAIRED = 0  # in the place of an item's hash


@dataclass(frozen=True)
class Pairing:
    parallel: Mapping[Path, str] = field(default_factory=dict)
    by_row: bool = False  # where there are no ids; else by content
    vanishing: Hashes | None = None  # a transaction of these items alone may be gone; None: any
    most_cells: float = float("inf")  # to pair by content
    # For a release of other rows than the source's:
    marks_pairs: bool = False  # give PAIRED for each paired transaction, and nothing for the rest
    only_deletable: Hashes | None = None  # partners agree in all other items


@dataclass(frozen=True)
class _Side:
    """Describes each transaction by hashes, and sends it to the bin of its key."""

    is_source: bool
    directory: Directory
    layout: Layout
    labels: Mapping[str, pa.Field]  # kept columns that deletions leave alone
    parallel: Mapping[str, pa.Field | None]  # those with a value for each cell; of events, as kept
    pair_by: str  # id, row or content
    bins: int
    only_deletable: Hashes | None

    def __call__(self, blocks: Iterable[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        for block, packed in blocks:
            rows = self._described(block, packed.unpacked())
            key = rows["key"].to_numpy()
            numbers = (
                key * self.bins // self.directory.firsts[-1]
                if self.pair_by == "row"
                else key % self.bins
            )
            for number, some in positions_by_value(numbers, self.bins):
                yield number, (self.is_source, rows.take(some))

    def _described(self, block: Block, batch: pa.RecordBatch) -> pa.RecordBatch:
        ordinal = self.directory.first_of(block) + np.arange(len(block.lengths))
        label, tags = np.zeros(len(ordinal), np.uint64), block.hashes
        for column, kept in self.labels.items():
            label = scramble(label + hash_values(as_in_source(batch[column], kept.type)))
        for column, like in self.parallel.items():
            own = [as_in_source(batch[column], like.type)] if like else []
            for values in own or self.layout.by_cell(batch, [column]).values():
                tags = scramble(tags + hash_values(values))
        if self.only_deletable is not None:
            label += block.content_without(np.isin(block.hashes, self.only_deletable))
        key: Any = {"id": block.key, "row": ordinal.astype(np.uint64), "content": label}[
            self.pair_by
        ]
        filled = block.is_filled
        lists: dict[str, Any] = {"items": block.hashes, "tags": tags}
        if block.is_ordered:
            lists |= {
                "events": block.identities(np.ones_like(filled)),
                "steps": block.order()[:, STEP],
            }
        offsets = block.written.keep(filled).offsets.astype(np.int32)
        columns = {n: pa.ListArray.from_arrays(offsets, each[filled]) for n, each in lists.items()}
        return pa.record_batch({"key": key, "label": label + key, "ordinal": ordinal, **columns})


def find_deletions(source: Scan, release: Scan, how: Pairing) -> Partitioned[Victims]:
    roles, parallel, most_cells = source.roles, how.parallel, how.most_cells
    pair_by = "id" if roles.ids else "row" if how.by_row else "content"
    if pair_by == "content" and source.cells > most_cells:
        raise InputError(
            "Without ids or a row order, the transactions are paired by content in one task, and "
            f"they have more than {most_cells:,} items. Set input.id, or raise limits.driver_items."
        )
    partitions = partitions_for(source.dataset.engine.cores, source.cells)
    bins = max(source.cells // BIN_CELLS + 1, partitions)
    # A kept column may be all that tells which of two visits to a page was deleted.
    has_events = roles.layout.spans_rows
    kept = fields_of(
        roles,
        [c for c in roles.kept if c not in roles.rebuilt]
        if roles.is_ordered or not has_events
        else [],
    )

    def side(scan: Scan) -> Partitioned[tuple[int, Any]]:
        own = {
            column: scan.roles.description.find(f.name, "output.keep") for column, f in kept.items()
        }
        in_step = {(own[path[0]], *path[1:]): mark for path, mark in parallel.items()}
        lists = sorted({own[path[0]] for path in parallel}, key=list(own.values()).index)
        labels = {own[column]: each for column, each in kept.items() if own[column] not in lists}
        layout = scan.roles.layout.settled({}, {}, in_step)
        return scan.stored.both.map(
            _Side(
                scan is source,
                scan.directory,
                layout,
                {} if has_events else labels,
                labels if has_events else dict.fromkeys(lists),
                pair_by,
                bins,
                how.only_deletable,
            )
        )

    sides = side(source).regroup(bins, partitions, *([side(release)] if release.rows else []))
    return sides.map(lambda own: (v for _, pieces in own for v in _victims(pieces, how)))


def _victims(pieces: list[tuple[bool, pa.RecordBatch]], how: Pairing) -> Iterator[Victims]:
    none = pieces[0][1][:0]
    before, after = (joined([none, *(p for s, p in pieces if s is side)]) for side in (True, False))
    offsets, hashes = _lists(before["items"])
    may_vanish = np.ones(len(before), np.bool_)
    if (vanishing := how.vanishing) is not None:
        may_vanish = (
            sums_of(np.isin(hashes, vanishing, invert=True).astype(np.uint64), offsets) == 0
        )
    partner = _partners(before, after, may_vanish, how.only_deletable is None)
    owners = np.repeat(np.arange(len(before)), np.diff(offsets))
    if "steps" in before.schema.names:
        source, release = ((*_lists(s["tags"]), _lists(s["steps"])[1]) for s in (before, after))
        stays, hashes = embedded(source, release, partner), _lists(before["events"])[1]
    else:
        left_offsets, left = _lists(after["items"])
        left = left + scramble(np.repeat(np.arange(len(after)), np.diff(left_offsets)))
        stays = np.isin(hashes + scramble(partner[owners]), left)
    counts = (partner >= 0) | (may_vanish & (not how.marks_pairs))
    is_gone = ~stays & counts[owners]
    ordinal = before["ordinal"].to_numpy()
    yield ordinal[owners[is_gone]], hashes[is_gone]
    if how.marks_pairs:
        yield ordinal[counts], np.full(counts.sum(), PAIRED, np.uint64)


def _lists(lists: pa.Array) -> tuple[Counts, Any]:
    return offsets_of(lengths_of(lists)), lists.flatten().to_numpy()


def _partners(
    before: pa.RecordBatch, after: pa.RecordBatch, may_vanish: Mask, keys_identify: bool
) -> Counts:
    """For each transaction of the source, one of the release, or -1."""
    keys = np.concatenate([before["key"].to_numpy(), after["key"].to_numpy()])
    distinct, numbers = np.unique(keys, return_inverse=True)
    own, theirs = numbers[: len(before)], numbers[len(before) :]
    by_key = np.full(len(distinct), -1)
    by_key[theirs] = np.arange(len(after))
    partner, is_shared = by_key[own], np.bincount(own, minlength=len(distinct)) > 1
    is_shared |= not keys_identify
    # Baskets may share an id, or have none.
    sources, released = np.flatnonzero(is_shared[own]), np.flatnonzero(is_shared[theirs])
    if len(sources):
        sourced, left = [
            (
                *_lists(some["tags"]),
                some["label"].to_numpy(),
                _lists(some["steps"])[1] if "steps" in some.schema.names else None,
            )
            for some in (before.take(sources), after.take(released))
        ]
        partner[sources] = np.append(released, -1)[
            match_subsets(sourced, left, may_vanish[sources])
        ]
    return partner
