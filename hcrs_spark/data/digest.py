"""Checksums of rows that add up across blocks."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Codes, Hashes
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.data.arrow import cast, is_text
from hcrs_spark.data.values import as_text, hash_values
from hcrs_spark.errors import InputError

WRAP = 2**64


@dataclass(frozen=True)
class Digest:
    transactions: int = 0
    items: int = 0  # of the ids and the item sets, in any order
    columns: Mapping[str, int] = field(default_factory=dict)  # each value, tied to its row
    whole: int = 0  # of all that, summed over the transactions
    ordered: int = 0  # the same, with each weighted by its position

    @staticmethod
    def of(
        content: Hashes,
        key: Hashes | None,
        owners: Codes,
        tags: Hashes | None,
        columns: Mapping[str, pa.Array],
    ) -> Digest:
        """`owners` gives each row's transaction, and `tags` tell the rows of one apart."""
        hashes = scramble(content if key is None else content + scramble(key, 1))
        items, sums = int(hashes.sum()), {}
        rows = hashes[owners] if tags is None else hashes[owners] + tags
        for name, values in columns.items():
            tied = scramble(hash_values(values) + rows, 3)
            sums[name] = int(tied.sum())
            if tags is None:
                hashes = hashes + tied
        ordered = (hashes * np.arange(len(hashes), dtype=np.uint64)).sum()
        return Digest(len(hashes), items, sums, int(hashes.sum()), int(ordered))

    @staticmethod
    def joined(parts: Iterable[Digest]) -> Digest:
        """Of blocks, given in order."""
        total = Digest()
        for part in parts:
            total = Digest(
                total.transactions + part.transactions,
                (total.items + part.items) % WRAP,
                {name: (total.columns.get(name, 0) + n) % WRAP for name, n in part.columns.items()},
                (total.whole + part.whole) % WRAP,
                (total.ordered + part.ordered + total.transactions * part.whole) % WRAP,
            )
        return total


def as_in_source(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """A release's values in the source's type, if they fit it, so that equal ones hash alike."""
    if is_text(values.type) and not is_text(kind):
        values = pc.if_else(pc.equal(values, ""), None, as_text(values))
    with suppress(pa.ArrowException, InputError):
        return cast(values, kind)
    return values
