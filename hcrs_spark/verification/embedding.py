"""Find which events of a visit its release still has."""

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Hashes, Mask, order_within
from hcrs_spark.algorithms.jit import kernel

type Side = tuple[Counts, Hashes, Codes]  # offsets, and each event's tag and step


def embedded(source: Side, release: Side, partner: Counts) -> Mask:
    """A step of the release comes from the earliest step of its partner that has all of it."""
    orders = [order_within(o, steps.astype(np.int64), tags) for o, tags, steps in (source, release)]
    before, after = (
        (offsets, np.array(tags[order]).view(np.int64), np.array(steps[order]))
        for (offsets, tags, steps), order in zip((source, release), orders)
    )
    found = np.empty(len(orders[0]), np.bool_)
    found[orders[0]] = _embedded(*before, *after, partner)
    return found


@kernel
def _embedded(
    offsets: Counts,
    tags: Counts,
    steps: Codes,
    their_offsets: Counts,
    their_tags: Counts,
    their_steps: Codes,
    partner: Counts,
) -> Mask:
    found = np.zeros(len(tags), np.bool_)
    for row in np.flatnonzero(partner >= 0):
        start, wanted, end = (
            offsets[row],
            their_offsets[partner[row]],
            their_offsets[partner[row] + 1],
        )
        while start < offsets[row + 1] and wanted < end:
            stop, upto = start, wanted
            while stop < offsets[row + 1] and steps[stop] == steps[start]:
                if upto < end and their_steps[upto] == their_steps[wanted]:
                    found[stop] = tags[stop] == their_tags[upto]
                    upto += found[stop]
                stop += 1
            if upto == end or their_steps[upto] != their_steps[wanted]:
                wanted = upto
            else:
                found[start:stop] = False
            start = stop
    return found
