"""Some transactions, with their other columns as a number and a hash for each item cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Codes, Counts, Floats, Hashes, Ragged, offsets_of
from hcrs_spark.data.arrow import lengths_of
from hcrs_spark.data.columns import ROW
from hcrs_spark.data.layouts.base import Layout
from hcrs_spark.data.roles import Roles
from hcrs_spark.data.values import as_numbers, hash_values

# A column depends on the item alone if enough cells repeat an earlier cell's item, and at most this
# share of the disagreements that chance would give occur among them.
MIN_REPEAT_COUNT, MIN_REPEATED_SHARE, MAX_DISAGREEING_SHARE = 20, 0.1, 0.03
MIN_VARYING_SHARE = 0.02


@dataclass(frozen=True)
class CellSample:
    """No transaction is empty. A cell's hash is 0 where it is blank."""

    offsets: Counts
    priorities: Hashes  # by transaction: a sample keeps the lowest
    items: Hashes
    numbers: Mapping[str, Floats]  # by the user's name of a column or of a field
    hashes: Mapping[str, Hashes]

    @staticmethod
    def build(
        batch: pa.RecordBatch,
        roles: Roles,
        layout: Layout,
        columns: Sequence[str],
        lengths: Counts,
        priorities: Hashes,
    ) -> CellSample:
        """`lengths` gives the rows of each transaction, where a transaction spans rows."""
        if layout.spans_rows and not roles.is_ordered:
            batch = batch.take(np.lexsort((batch[ROW].to_numpy(), layout.owners(lengths))))
        values = batch[roles.items[0]]
        if not layout.spans_rows:
            cells = layout.cells(batch)
            lengths, values = cells.lengths, cells.values
        names, indices = roles.matching.encode(values)
        fields = {
            ".".join([roles.names[path[0]], *path[1:]]): field
            for path, field in layout.by_cell(batch, columns).items()
        }
        return CellSample(
            offsets_of(lengths),
            priorities,
            np.append(hash_values(names), np.uint64(0))[indices],
            {name: _to_numbers(field) for name, field in fields.items()},
            {name: hash_values(field) for name, field in fields.items()},
        )

    @staticmethod
    def concat(parts: Sequence[CellSample]) -> CellSample:
        names = list(parts[0].hashes)
        return CellSample(
            offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            np.concatenate([part.priorities for part in parts]),
            np.concatenate([part.items for part in parts]),
            {name: np.concatenate([part.numbers[name] for part in parts]) for name in names},
            {name: np.concatenate([part.hashes[name] for part in parts]) for name in names},
        )

    def __len__(self) -> int:
        return len(self.priorities)

    @property
    def owners(self) -> Codes:
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.offsets))

    def take(self, indices: Counts) -> CellSample:
        cells = Ragged(self.offsets, self.owners).numbered.take(indices)
        return CellSample(
            cells.offsets,
            self.priorities[indices],
            self.items[cells.values],
            {name: values[cells.values] for name, values in self.numbers.items()},
            {name: values[cells.values] for name, values in self.hashes.items()},
        )

    def varies_within_transactions(self, name: str) -> bool:
        differs = (np.diff(self.hashes[name]) != 0)[np.diff(self.owners) == 0]
        return bool(len(differs) and differs.mean() >= MIN_VARYING_SHARE)

    def depends_on_item(self, name: str) -> bool:
        return depends_on_item(self.items, self.hashes[name])


def depends_on_item(items: Hashes, values: Hashes) -> bool:
    """Does each item always have the same value, and not all items one value? Both are by cell."""
    items, values = items[items != 0], values[items != 0]
    order = np.argsort(items, kind="stable")
    agrees = (np.diff(values[order]) == 0)[np.diff(items[order]) == 0]
    has_repeats = len(agrees) >= max(MIN_REPEATED_SHARE * len(items), MIN_REPEAT_COUNT)
    # A value that nearly all cells share agrees with any item.
    usual_share = np.unique(values, return_counts=True)[1].max(initial=0) / max(len(values), 1)
    return has_repeats and bool(1 - agrees.mean() < MAX_DISAGREEING_SHARE * (1 - usual_share))


def _to_numbers(values: pa.Array) -> Floats:
    """A list that has no entry for each item counts by its length."""
    if pa.types.is_list(values.type):
        return lengths_of(values).astype(np.float64)
    numbers = as_numbers(values)
    return np.where(np.isfinite(numbers), numbers, np.nan)
