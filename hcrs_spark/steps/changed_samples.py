"""Sample the transactions before and after the rewrite, and check their kept columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Counts, Mask
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.data.block import Block
from hcrs_spark.data.cell_sample import CellSample
from hcrs_spark.data.invariants import find_broken_invariants
from hcrs_spark.data.layouts.base import Layout
from hcrs_spark.data.roles import Roles
from hcrs_spark.data.telltales import LONGEST_SAMPLED, get_rebuild_advice

UNCHANGED_COUNT, CHANGED_COUNT = 700, 300
# Each block offers this many times its share, so the lowest priorities of all are among the offers.
OVERSAMPLING = 3


class ChangedSamples(NamedTuple):
    unchanged: CellSample
    before: CellSample
    after: CellSample  # the same transactions, as they are written


def sample_block(
    roles: Roles,
    layout: Layout,
    columns: Sequence[str],
    block: Block,
    deleted: Mask,
    batches: tuple[pa.RecordBatch, pa.RecordBatch],
    share: float,
) -> ChangedSamples:
    """`batches` are the block's rows before and after the rewrite. It has `share` of all rows."""
    remaining = block.written.keep(~deleted).lengths
    is_changed = remaining < block.lengths
    is_usable = (block.content_without(deleted) != 0) & (block.lengths <= LONGEST_SAMPLED)
    priorities = scramble(block.content + (0 if block.key is None else scramble(block.key)))

    def build(batch: pa.RecordBatch, lengths: Counts, is_chosen: Mask, count: int) -> CellSample:
        candidates = np.flatnonzero(is_chosen & is_usable)
        quota = min(count, int(OVERSAMPLING * share * count) + 1)
        chosen = np.zeros(len(lengths), np.bool_)
        chosen[candidates[np.argsort(priorities[candidates], kind="stable")[:quota]]] = True
        rows = batch.filter(pa.array(chosen[layout.owners(lengths)]))
        return CellSample.build(rows, roles, layout, columns, lengths[chosen], priorities[chosen])

    lengths = block.lengths.astype(np.int64)
    return ChangedSamples(
        build(batches[0], lengths, ~is_changed, UNCHANGED_COUNT),
        build(batches[0], lengths, is_changed, CHANGED_COUNT),
        build(batches[1], remaining, is_changed, CHANGED_COUNT),
    )


def check_kept_columns(samples: Sequence[ChangedSamples], roles: Roles) -> list[str]:
    """A failure for each column by which a recipient could tell the changed transactions."""
    if not samples:
        return []
    whole = [CellSample.concat(parts) for parts in zip(*samples)]
    unchanged, before, after = (
        sample.take(np.argsort(sample.priorities, kind="stable")[:count])
        for sample, count in zip(whole, (UNCHANGED_COUNT, CHANGED_COUNT, CHANGED_COUNT))
    )
    source = CellSample.concat([unchanged, before])
    return [
        f"The kept column {name!r} shows which transactions were changed: in the source "
        f"{finding}, but not in those. "
        + get_rebuild_advice(name, _suggest_formula(source, name, roles))
        for name, finding in sorted(
            find_broken_invariants(unchanged, before, after, source.hashes).items()
        )
    ]


def _suggest_formula(source: CellSample, name: str, roles: Roles) -> str | None:
    """The formulas that need arithmetic were looked for before the plan."""
    is_filled = source.hashes[name] != 0
    is_filled[source.offsets[:-1]] = False
    return "first_row" if roles.layout.spans_rows and not is_filled.any() else None
