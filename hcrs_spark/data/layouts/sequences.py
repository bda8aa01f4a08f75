"""SPMF's sequences: a line a visit, in which -1 ends a step and -2 the line."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Mask, offsets_of
from hcrs_spark.data.arrow import lengths_of, replaced, to_mask
from hcrs_spark.data.delimiter import Delimiter
from hcrs_spark.data.layouts.base import Cells, Layout
from hcrs_spark.errors import InputError

END_OF_STEP, END = "-1", "-2"


@dataclass(frozen=True)
class Sequences(Layout):
    items: str

    def cells(self, batch: pa.RecordBatch) -> Cells:
        lines = Delimiter().split(batch[self.items])
        words, offsets = lines.flatten(), offsets_of(lengths_of(lines))
        ends_step, ends = (to_mask(pc.equal(words, mark)) for mark in (END_OF_STEP, END))
        if not np.isin(np.flatnonzero(ends) + 1, offsets).all():
            raise InputError("a line goes on after its -2")
        if pc.match_substring_regex(words, r"^<\d+>$|^\d+[\[(]").true_count:
            raise InputError("its sequences have times or values, as in <1> and 5[2]; remove those")
        is_item, steps = ~(ends_step | ends | to_mask(pc.equal(words, ""))), offsets_of(ends_step)
        time = steps[:-1] - np.repeat(steps[offsets[:-1]], np.diff(offsets))
        return Cells(offsets_of(is_item)[offsets], words.filter(is_item), time=time[is_item])

    def without(self, batch: pa.RecordBatch, deleted: Mask) -> pa.RecordBatch:
        cells = self.cells(batch)
        assert cells.time is not None
        offsets = offsets_of(~deleted)[cells.offsets]
        is_last = np.diff(cells.time[~deleted], append=-1) != 0
        is_last[offsets[offsets > 0] - 1] = True
        gaps = pc.if_else(pa.array(is_last), f" {END_OF_STEP} ", " ")
        words = pc.binary_join_element_wise(cells.values.filter(~deleted), gaps, "")
        lines = pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), words), "")
        return replaced(batch, {self.items: pc.binary_join_element_wise(lines, END, "")})
