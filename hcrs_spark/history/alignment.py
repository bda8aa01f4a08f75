"""Find the earlier events of a visit that has changed, where only their position orders them."""

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Counts, Hashes, offsets_of, order_within
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.algorithms.jit import kernel
from hcrs_spark.data.arrow import lengths_of, replaced
from hcrs_spark.data.block import TICK, Block
from hcrs_spark.history.entries import SIDES, as_lists, flattened

FEWEST_IN_COMMON = 3  # fewer would match by chance


def aligned(earlier: pa.RecordBatch, block: Block) -> pa.RecordBatch:
    """The entries, with each event at its position in the visit as it is now."""
    columns = {
        kind: [flattened(earlier[f"{side}_{kind}"]) for side in SIDES]
        for kind in ("names", "times")
    }
    (owners, names), (_, times) = (map(np.concatenate, zip(*each)) for each in columns.values())
    offsets, by_visit = offsets_of(np.bincount(owners, None, len(earlier))), np.argsort(owners)
    order = by_visit[order_within(offsets, times[by_visit], times[by_visit])]
    present = block.written.numbered.keep(block.is_filled).take(earlier["row"].to_numpy())
    moved = np.empty(len(times), np.int64)
    moved[order] = _times(
        offsets, names[order], present.offsets, block.hashes[present.values], TICK
    )
    changed: dict[str, pa.Array] = {}
    for side, own in zip(SIDES, np.split(moved, [len(columns["names"][0][0])])):
        bounds = offsets_of(lengths_of(earlier[side]))
        changed |= {side: as_lists(bounds, scramble(own)), f"{side}_times": as_lists(bounds, own)}
    return replaced(earlier, changed)


@kernel
def _overlap(old: Hashes, new: Hashes) -> int:
    """The longest end of `old` with which `new` begins, after Knuth, Morris and Pratt."""
    both = np.concatenate((new, np.zeros(1, np.uint64), old))
    border = np.zeros(len(both), np.int64)
    for index in range(1, len(both)):
        length = border[index - 1]
        while length and both[index] != both[length]:
            length = border[length - 1]
        border[index] = length + (both[index] == both[length])
    return int(border[-1])


@kernel
def _within(short: Hashes, long: Hashes) -> Counts:
    """The places of `short` in `long`, with any gaps; none if it is not all there."""
    places, found = np.empty(len(short), np.int64), 0
    for place in range(len(long)):
        if found < len(short) and long[place] == short[found]:
            places[found], found = place, found + 1
    return places[: found * (found == len(short))]


@kernel
def _times(offsets: Counts, names: Hashes, now: Counts, present: Hashes, tick: int) -> Counts:
    """Mostly a window has slid along the visit. Failing that, events came late or were removed."""
    times = np.empty(len(names), np.int64)
    for visit in range(len(now) - 1):
        old, new = names[offsets[visit] : offsets[visit + 1]], present[now[visit] : now[visit + 1]]
        place, shared, fewer = np.full(len(old), -1), _overlap(old, new), min(len(old), len(new))
        common = _within(old, new) if len(old) <= len(new) else _within(new, old)
        if 2 * shared >= fewer or len(common) < FEWEST_IN_COMMON:
            for index in range(shared):
                place[len(old) - shared + index] = index
        elif len(old) <= len(new):
            for index, other in enumerate(common):
                place[index] = other
        else:
            for index, other in enumerate(common):
                place[other] = index
        # An event that has gone keeps its place, just after the last one that has not.
        time = -tick
        for index in range(len(old)):
            time = place[index] * tick if place[index] >= 0 else time + 1
            times[offsets[visit] + index] = time
    return times
