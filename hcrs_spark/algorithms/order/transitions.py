"""A transition is two events in a row. One that the source never had marks a deletion."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import AFTER, BEFORE, PLACE, Counts, Hashes, Ragged
from hcrs_spark.algorithms.bitmap import Bitmap, may_have
from hcrs_spark.algorithms.hashing import scramble

NO_EVENT = 0  # the neighbour of a visit's first or last one


def tags_of(hashes: Hashes) -> NDArray[np.int32]:
    """Items as BEFORE and AFTER name them, whether they have a code or not."""
    return (hashes >> np.uint64(32)).astype(np.int32) | np.int32(1)


def transitions(before: NDArray[Any], after: NDArray[Any]) -> Hashes:
    """Of tags."""
    return scramble(before.astype(np.int64) << 32 | after.view(np.uint32))


def created_by(cuts: Ragged, rows: Ragged, known: Bitmap) -> Counts:
    """For each cut, the transitions that it would create and that are not `known`."""
    assert rows.order is not None
    order, owners = rows.order[cuts.values], cuts.owners
    ends = np.ones(len(owners) + 1, np.bool_)  # between two runs of deleted events
    ends[1:-1] = (np.diff(owners) > 0) | (np.diff(order[:, PLACE]) > 1)
    before, after = order[ends[:-1], BEFORE], order[ends[1:], AFTER]
    is_new = ~may_have(known, transitions(before, after))
    is_new &= (before != NO_EVENT) & (after != NO_EVENT)
    return np.bincount(owners[ends[:-1]][is_new], minlength=len(cuts))
