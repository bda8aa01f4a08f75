"""A row an item."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Counts, Mask, order_within
from hcrs_spark.data.columns import CHECK, KEY, ROW, TIME
from hcrs_spark.data.layouts.base import Cells, Layout


@dataclass(frozen=True)
class Events(Layout):
    """Takes the batches that `grouped` gives."""

    items: str
    spans_rows = True

    def cells(self, batch: pa.RecordBatch) -> Cells:
        starts = _starts(batch[KEY].to_numpy(), batch[CHECK].to_numpy())
        time = np.array(batch[TIME]) if TIME in batch.schema.names else None
        return Cells(np.append(starts, len(batch)), batch[self.items], time=time)

    def without(self, batch: pa.RecordBatch, deleted: Mask) -> pa.RecordBatch:
        return batch.filter(pa.array(~deleted))


def grouped(batch: pa.RecordBatch, size: int, is_ordered: bool = False) -> Iterator[pa.RecordBatch]:
    """Whole transactions in the order of their keys, in batches of about `size` bytes."""
    key, check = batch[KEY].to_numpy(), batch[CHECK].to_numpy()
    order = np.argsort(key)
    starts = _starts(key[order], check[order])
    if not np.diff(key[order[starts]]).all():
        order = np.lexsort((check, key))  # several times slower
        starts = _starts(key[order], check[order])
    bounds = np.append(starts, len(batch))
    if is_ordered:
        time = batch[TIME if TIME in batch.schema.names else ROW].to_numpy()
        order = order[order_within(bounds, time[order], batch[ROW].to_numpy()[order])]
    even = np.linspace(0, len(batch), batch.nbytes // size + 2)
    for start, stop in pairwise(np.unique(bounds[np.searchsorted(bounds, even)])):
        yield batch.take(order[start:stop])


def _starts(key: Counts, check: Counts) -> Counts:
    """The first row of each transaction."""
    return np.flatnonzero(np.append(True, (key[1:] != key[:-1]) | (check[1:] != check[:-1])))
