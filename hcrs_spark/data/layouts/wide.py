"""A row a transaction, an item in each of several cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Mask
from hcrs_spark.data.arrow import replaced
from hcrs_spark.data.layouts.base import Cells, Layout
from hcrs_spark.data.matching import Matching


@dataclass(frozen=True)
class Wide(Layout):
    columns: Sequence[str]
    kind: pa.DataType  # holds the values of all of them
    matching: Matching

    def cells(self, batch: pa.RecordBatch) -> Cells:
        stacked = pa.concat_arrays([batch[name].cast(self.kind) for name in self.columns])
        by_row = np.arange(len(stacked)).reshape(len(self.columns), -1).T.ravel()
        return Cells(np.arange(len(batch) + 1) * len(self.columns), stacked.take(by_row))

    def without(self, batch: pa.RecordBatch, deleted: Mask) -> pa.RecordBatch:
        """In every row the items move to the left, so that no hole shows a deletion."""
        cells = self.cells(batch)
        names, places = self.matching.encode(cells.values)
        gone = (deleted | (places == len(names))).reshape(len(batch), -1)
        order = np.argsort(gone, axis=1, kind="stable")
        taken, empty = order + cells.offsets[:-1, None], np.take_along_axis(gone, order, axis=1)
        moved = (cells.values.take(pa.array(t, mask=e)) for t, e in zip(taken.T, empty.T))
        return replaced(batch, {n: v.cast(batch[n].type) for n, v in zip(self.columns, moved)})
