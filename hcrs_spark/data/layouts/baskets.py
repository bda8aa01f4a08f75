"""A row a transaction, its items in an array or in a delimited string."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Mask, offsets_of
from hcrs_spark.data.arrow import replaced
from hcrs_spark.data.columns import Path
from hcrs_spark.data.delimiter import Delimiter, delimiter_of
from hcrs_spark.data.layouts.base import Cells, Layout, Survey
from hcrs_spark.data.lists import Lists, fields_of, with_field
from hcrs_spark.data.matching import Matching


@dataclass(frozen=True)
class Baskets(Layout):
    items: str
    delimiter: Delimiter
    matching: Matching
    item_field: Path = ()  # of an array of structs, whose whole struct goes with its item
    parallel: Mapping[Path, str] = field(default_factory=dict)  # filtered in step; separators
    is_padded: bool = False  # every row has the same length

    def cells(self, batch: pa.RecordBatch) -> Cells:
        items = self._items(batch)
        return Cells(offsets_of(items.lengths), items.values, items)

    def survey(self, batch: pa.RecordBatch, cells: Cells) -> Survey:
        """Has a key for the shortest length and one for the longest."""
        lengths = cells.lengths[cells.lengths > 0]
        return dict.fromkeys(
            {lengths.min(), lengths.max()} if len(lengths) else (), np.ones(1, int)
        )

    def settled(self, own: Survey, whole: Survey, parallel: Mapping[Path, str]) -> Layout:
        return replace(self, parallel=parallel, is_padded=len(whole) == 1)

    def by_cell(self, batch: pa.RecordBatch, columns: Sequence[str]) -> dict[Path, pa.Array]:
        items = self._items(batch)
        found = super().by_cell(batch, [column for column in columns if column != self.items])
        for path, values in (each for c in columns for each in fields_of((c,), batch[c])):
            if path[0] == self.items:
                own = fields_of(path, items.entries) if self.item_field else ()
                found |= {p: values for p, values in own if p[1:] != self.item_field}
            elif path in self.parallel:
                found[path] = self._parallel(batch, path).by_item(items)
            elif pa.types.is_list(values.type):
                lists = Lists.of(values, self.delimiter)
                found[path] = lists.by_item(items) if lists.beside(items).all() else found[path]
        return found

    def without(self, batch: pa.RecordBatch, deleted: Mask) -> pa.RecordBatch:
        items = self._items(batch)
        # Padding goes from every row, as it would still show how long a row was.
        keep = ~deleted & items.filled
        if self.is_padded or self.matching.missing:
            names, places = self.matching.encode(items.values)
            keep &= places < len(names)
        columns = {self.items: items.keeping(keep)}
        for path in self.parallel:
            filtered = self._parallel(batch, path).in_step(items, keep)
            columns[path[0]] = with_field(columns.get(path[0], batch[path[0]]), path[1:], filtered)
        return replaced(batch, columns)

    def _items(self, batch: pa.RecordBatch) -> Lists:
        return Lists.of(batch[self.items], self.delimiter, self.item_field)

    def _parallel(self, batch: pa.RecordBatch, path: Path) -> Lists:
        values = dict(fields_of(path[:1], batch[path[0]]))[path]
        return Lists.of(values, delimiter_of(self.parallel[path]))
