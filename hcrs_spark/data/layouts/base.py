"""What every layout does."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Codes, Counts, Mask
from hcrs_spark.data.columns import Path
from hcrs_spark.data.lists import Lists, fields_of

type Survey = dict[Any, Counts]  # tallies that add up over blocks


@dataclass(frozen=True)
class Cells:
    """The items of a batch as written, repeats and blanks included, by transaction."""

    offsets: Counts
    values: pa.Array
    lists: Lists | None = None  # where other columns can have an entry for each item
    time: Counts | None = None  # ascending in each transaction, if more than position orders them

    @property
    def lengths(self) -> Counts:
        return np.diff(self.offsets)


class Layout(ABC):
    """The defaults suit a layout in which a row is a transaction."""

    # A transaction spans rows, which must be brought together; it vanishes with the last of them.
    spans_rows: ClassVar[bool] = False

    @abstractmethod
    def cells(self, batch: pa.RecordBatch) -> Cells: ...

    @abstractmethod
    def without(self, batch: pa.RecordBatch, deleted: Mask) -> pa.RecordBatch:
        """The batch less the marked cells. Changed and unchanged rows are formatted alike."""

    def survey(self, batch: pa.RecordBatch, cells: Cells) -> Survey:
        """What must be known of all the data before any of it is rewritten."""
        return {}

    def settled(self, own: Survey, whole: Survey, parallel: Mapping[Path, str]) -> Layout:
        """The layout that rewrites one file, given its survey and that of all files."""
        return self

    def owners(self, lengths: Counts) -> Codes:
        """The transaction of each row, given the number of cells in each transaction."""
        numbers = np.arange(len(lengths), dtype=np.int32)
        return np.repeat(numbers, lengths) if self.spans_rows else numbers

    def by_cell(self, batch: pa.RecordBatch, columns: Sequence[str]) -> dict[Path, pa.Array]:
        """The fields of other columns, with a value for each cell."""
        rows = np.arange(len(batch))
        rows = rows if self.spans_rows else np.repeat(rows, self.cells(batch).lengths)
        fields = (field for name in columns for field in fields_of((name,), batch[name]))
        return {path: values.take(rows) for path, values in fields}


def added(surveys: Iterable[Mapping[Any, Any]]) -> dict[Any, Any]:
    total: dict[Any, Any] = {}
    for survey in surveys:
        for key, tally in survey.items():
            total[key] = total.get(key, 0) + tally
    return total
