"""Columns with several entries a row: the items, and the kept columns that run beside them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Counts, Mask, offsets_of
from hcrs_spark.data.arrow import bytes_of, is_text, lengths_of, to_mask
from hcrs_spark.data.columns import Path
from hcrs_spark.data.delimiter import BRACKETS, Delimiter, delimiter_of
from hcrs_spark.data.separators import WORDS

RARE_MARKS = ("/", ">")
FLAT_ENTRY = r"""('[^'\\]*'|"[^"\\]*"|[\w.+-]+)"""


@dataclass(frozen=True)
class Lists:
    """An array column, or a text column split by `delimiter`."""

    column: pa.Array
    delimiter: Delimiter
    lengths: Counts
    entries: pa.Array  # as written
    field: Path = ()  # where the entries are structs: the field that is the item

    @staticmethod
    def of(column: pa.Array, delimiter: Delimiter, field: Path = ()) -> Lists:
        lists = delimiter.split(column) if is_text(column.type) else column
        return Lists(column, delimiter, lengths_of(lists), lists.flatten(), field)

    @cached_property
    def values(self) -> pa.Array:
        if is_text(self.column.type):
            return self.delimiter.unquote(self.entries)
        return pc.struct_field(self.entries, list(self.field)) if self.field else self.entries

    @cached_property
    def filled(self) -> Mask:
        """By entry. Only text has padding."""
        if not is_text(self.column.type):
            return np.ones(len(self.entries), np.bool_)
        offsets, data = bytes_of(self.values)
        if len(data) and ord(" ") < data.min() and data.max() < 128:  # nothing to trim
            return np.diff(offsets) > 0
        return to_mask(pc.not_equal(pc.utf8_trim_whitespace(self.values), ""))

    @cached_property
    def unpadded(self) -> Counts:
        """Each row's length without the blank entries at its end."""
        if not is_text(self.column.type):
            return self.lengths
        offsets, ends = offsets_of(self.lengths), np.append(0, np.flatnonzero(self.filled) + 1)
        last = ends[np.searchsorted(ends, offsets[1:], "right") - 1]
        return np.maximum(last - offsets[:-1], 0)

    def beside(self, items: Lists) -> Mask:
        """The rows that have an entry for each item, padding aside."""
        return (self.unpadded <= items.lengths) & (items.unpadded <= self.lengths)

    def by_item(self, items: Lists) -> pa.Array:
        """The entry beside each item, or null."""
        return self.values.take(pa.array(place := items.places_in(self), mask=place < 0))

    def places_in(self, other: Lists) -> Counts:
        """For each entry, the one at the same place in the other column's row, or -1."""
        row = np.repeat(np.arange(len(self.lengths)), self.lengths)
        place = np.arange(len(row)) - offsets_of(self.lengths)[row]
        return np.where(place < other.lengths[row], offsets_of(other.lengths)[row] + place, -1)

    def keeping(self, keep: Mask) -> pa.Array:
        """The column with only the marked entries."""
        column, as_text = self.column, is_text(self.column.type)
        kept_before = np.zeros(len(keep) + 1, np.int32)
        np.cumsum(keep, out=kept_before[1:])
        lists = pa.ListArray.from_arrays(
            pa.array(kept_before[offsets_of(self.lengths)]),
            self.entries.filter(pa.array(keep)),
            type=None if as_text else column.type,
            mask=column.is_null() if column.null_count else None,
        )
        return self.delimiter.join(lists, column) if as_text else lists

    def in_step(self, items: Lists, keep: Mask) -> pa.Array:
        """The column less the entries of the items that go."""
        apart = np.repeat(~self.beside(items), self.lengths)
        return self.keeping(np.append(keep, False)[self.places_in(items)] | apart)


def fields_of(path: Path, column: pa.Array) -> Iterator[tuple[Path, pa.Array]]:
    """The column itself or, if it is a struct, its fields at any depth."""
    if pa.types.is_struct(column.type):
        for field, values in zip(column.type, column.flatten()):
            yield from fields_of((*path, field.name), values)
    else:
        yield path, column


def readings(name: str, column: pa.Array, own: str) -> Iterator[tuple[Path, str, Lists]]:
    """Each field as lists: text once for `own` and for each usual separator, arrays for ""."""
    for path, values in fields_of((name,), column):
        if is_text(values.type) or pa.types.is_list(values.type):
            marks = [""]
            if is_text(values.type):
                marks = [m for m in dict.fromkeys([own, *WORDS, *RARE_MARKS]) if m not in BRACKETS]
                marks = [each for each in BRACKETS if _has_flat_lists(values, each)] or marks
            for mark in marks:
                yield path, mark, Lists.of(values, delimiter_of(mark))


def _has_flat_lists(texts: pa.Array, brackets: str) -> bool:
    if not pc.starts_with(texts, brackets[0]).true_count:
        return False
    pattern = rf"^\s*(\{brackets[0]}\s*({FLAT_ENTRY}(,\s*{FLAT_ENTRY})*)?\{brackets[1]})?\s*$"
    return not pc.match_substring_regex(texts, pattern).false_count


def with_field(column: pa.Array, fields: Path, values: pa.Array) -> pa.Array:
    if not fields:
        return values
    parts = [
        with_field(part, fields[1:], values) if field.name == fields[0] else part
        for field, part in zip(column.type, column.flatten())
    ]
    return pa.StructArray.from_arrays(parts, fields=list(column.type), mask=column.is_null())
