"""A row a transaction, a column an item."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Counts, Mask, offsets_of
from hcrs_spark.data.arrow import replaced
from hcrs_spark.data.columns import Path
from hcrs_spark.data.layouts.base import Cells, Layout, Survey
from hcrs_spark.data.values import LITERAL, as_numbers
from hcrs_spark.errors import InputError

OPPOSITES = {"1": "0", "1.0": "0.0", "true": "false", "t": "f", "yes": "no", "y": "n"}
ABSENT = {*OPPOSITES.values(), "", "?", "nan", "na", "n/a", "null"}
QUANTITY = re.compile(r"-?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
TELLING_ROWS = 10


@dataclass(frozen=True)
class OneHot(Layout):
    names: Mapping[str, str]  # column -> item
    absences: Sequence[Survey] = ()  # of the rows' own file, then of all files

    def _present(self, batch: pa.RecordBatch) -> tuple[Counts, Counts]:
        """The row and the column number of each cell, by row."""
        rows = [np.flatnonzero(self._flags(batch, column)) for column in self.names]
        numbers = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
        joined = np.concatenate(rows)
        order = np.argsort(joined, kind="stable")
        return joined[order], numbers[order]

    def _flags(self, batch: pa.RecordBatch, column: str) -> Mask:
        coded = batch[column].dictionary_encode()
        meanings = [presence(value) for value in coded.dictionary.to_pylist()]
        if None in meanings:
            raise InputError(
                f"column {self.names[column]!r} has a value that is no flag and no quantity; if it "
                "is not an item, name it in input.id, output.keep or output.drop"
            )
        return np.array([*meanings, False])[coded.indices.fill_null(len(meanings)).to_numpy()]

    def check_quantities(self, head: pa.RecordBatch) -> None:
        """An age or a total would pass for the quantity of an item, and be released."""
        amounts = {c: np.nan_to_num(as_numbers(head[c])) for c in self.names}
        counted = {c: own for c, own in amounts.items() if ((own != 0) & (own != 1)).any()}
        if not counted:
            return
        held = {c: np.array([bool(presence(v)) for v in head[c].to_pylist()]) for c in self.names}
        total, items = sum(amounts.values()), sum(own * 1 for own in held.values())
        for column, own in counted.items():
            always = held[column].all() and (len(head) >= TELLING_ROWS or len(counted) == 1)
            ways = (total - own, items - held[column])
            if always or (len(self.names) > 2 and any(np.allclose(own, way) for way in ways)):
                raise InputError(
                    f"The column {self.names[column]!r} does not look like the quantity of an "
                    "item. Name it in input.id, output.keep or output.drop."
                )

    def cells(self, batch: pa.RecordBatch) -> Cells:
        rows, numbers = self._present(batch)
        items = pa.DictionaryArray.from_arrays(numbers.astype(np.int32), list(self.names.values()))
        return Cells(offsets_of(np.bincount(rows, minlength=len(batch))), items)

    def survey(self, batch: pa.RecordBatch, cells: Cells) -> Survey:
        """For each type and spelling of "absent", how often each column has it."""
        found: Survey = defaultdict(lambda: np.zeros(len(self.names), np.int64))
        for number, column in enumerate(self.names):
            values, counts = batch[column].value_counts().flatten()
            spelled = zip(
                values.to_pylist(), values.cast(pa.string()).to_pylist(), counts.to_pylist()
            )
            for value, text, count in spelled:
                if presence(value) is False:
                    found[str(values.type), text][number] = count
        return dict(found)

    def settled(self, own: Survey, whole: Survey, parallel: Mapping[Path, str]) -> Layout:
        return replace(self, absences=(own, whole))

    def without(self, batch: pa.RecordBatch, deleted: Mask) -> pa.RecordBatch:
        rows, numbers = (part[deleted] for part in self._present(batch))
        changed, columns = {}, list(self.names)
        for number in np.unique(numbers):
            column, cleared = batch[columns[number]], np.zeros(len(batch), np.bool_)
            cleared[rows[numbers == number]] = True
            absent = pa.scalar(self._absent(number, column), pa.string()).cast(column.type)
            changed[columns[number]] = pc.if_else(cleared, absent, column)
        return replaced(batch, changed)

    def _absent(self, number: int, column: pa.Array) -> str | None:
        """The usual spelling of the column, or else of those like it. Any other marks the row."""
        for survey in self.absences:
            alike = {
                text: tally for (kind, text), tally in survey.items() if kind == str(column.type)
            }
            ranks = {text: (tally[number], tally.sum(), str(text)) for text, tally in alike.items()}
            if ranks:
                return max(ranks, key=lambda text: ranks[text])
        present = column[0].as_py()
        return LITERAL * str(present).startswith(LITERAL) + OPPOSITES.get(_word(present), "0")


def presence(value: Any) -> bool | None:
    """None for a value that is neither a flag nor a quantity."""
    word = _word(value)
    if word in OPPOSITES or word in ABSENT:
        return word in OPPOSITES
    return float(word.replace(",", ".")) != 0 if QUANTITY.fullmatch(word) else None


def _word(value: Any) -> str:
    text = "" if value is None else str(value).strip().lower()
    return text if isinstance(value, str | bool | None) else {0: "0", 1: "1"}.get(value, text)
