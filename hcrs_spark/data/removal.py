"""What the deletions take from the source's other columns, in the owner's own units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Floats, Mask
from hcrs_spark.data.arrow import is_text
from hcrs_spark.data.matching import Matching
from hcrs_spark.data.roles import Head, Roles
from hcrs_spark.data.values import as_numbers, as_text

# Numbers that nobody adds up.
LABEL = re.compile(
    r"(?i:(^|[^a-z])(ids?|no|num|number|code|zip|line|position|index|order|year|month|week|day|hour"
    r"|ts|dow)$|date|time(stamp|frame)?$)|[a-z](I[Dd]|No|Code)$"
)
AMOUNT = r"^\W{0,4}\d+([.,]\d+)*\W{0,2}$"
MOST_VALUES, MOST_COUNTED, HEAD_ROWS = 50, 500, 1000
ALL_ROWS = None

# (column, ALL_ROWS or a value) -> the sum, or the rows with that value: in all, and removed
type Removal = dict[tuple[str, str | None], Floats]


@dataclass(frozen=True)
class Units:
    """The columns that have a value for each item, and are amounts or have few values."""

    summed: Sequence[str] = ()
    counted: Sequence[str] = ()

    @staticmethod
    def of(roles: Roles, head: Head, computed: Sequence[str]) -> Units:
        others, spans = [*roles.kept, *roles.left_out, *roles.structs], roles.layout.spans_rows
        others = [column for column in others if column not in (*computed, roles.order)]
        kinds = {column: roles.description.type_of(column) for column in others}
        if not spans:
            arrays = [c for c in others if pa.types.is_list(kinds[c])]
            arrays = [c for c in arrays if c in roles.structs or _is_plain(kinds[c].value_type)]
            return Units(arrays if roles.description.spec.layout == "baskets" else ())
        plain = [c for c in others if _is_plain(kinds[c]) and not LABEL.search(roles.names[c])]
        first = head(plain)[:HEAD_ROWS] if plain else {}
        summed = [column for column in plain if _is_amount(first[column])]
        texts = (
            c for c in plain if c not in summed and (is_text(kinds[c]) or kinds[c] == pa.bool_())
        )
        few = min(MOST_VALUES, len(first) // 2)
        return Units(summed, [column for column in texts if len(first[column].unique()) <= few])

    @property
    def columns(self) -> list[str]:
        return [*self.summed, *self.counted]

    def tally(self, roles: Roles, batch: pa.RecordBatch, deleted: Mask) -> Removal:
        found: Removal = {}
        if not self.columns:
            return found
        for path, values in roles.layout.by_cell(batch, self.columns).items():
            name = ".".join([roles.names[path[0]], *path[1:]])
            if not _is_plain(values.type) or LABEL.search(name):
                continue
            is_array = not roles.layout.spans_rows
            if _is_amount(values[:HEAD_ROWS]) if is_array else path[0] in self.summed:
                found[name, ALL_ROWS] = sums(as_numbers(values), deleted)
                continue
            if not (is_text(values.type) or values.type == pa.bool_()):
                continue
            names, places = Matching().encode(values)
            counts = [
                np.bincount(p, minlength=len(names) + 1)[:-1] for p in (places, places[deleted])
            ]
            for place in np.argsort(-counts[0], kind="stable")[:MOST_COUNTED].tolist():
                found[name, names[place].as_py()] = np.array(
                    [each[place] for each in counts], float
                )
        return found


def sums(amounts: Floats, deleted: Mask) -> Floats:
    amounts = np.where(np.isfinite(amounts), amounts, 0)
    return np.array([amounts.sum(), amounts[deleted].sum()])


def _is_plain(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return is_text(kind) or any(test(kind) for test in tests)


def _is_amount(values: pa.Array) -> bool:
    texts = [text for text in as_text(values).to_pylist() if text]
    return bool(texts) and sum(bool(re.match(AMOUNT, t)) for t in texts) >= 0.9 * len(texts)
