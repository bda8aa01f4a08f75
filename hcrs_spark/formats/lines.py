"""Files with a basket on each line: plain text, and CSV whose rows may be ragged."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.config.model import Input, Output
from hcrs_spark.data.arrow import lengths_of
from hcrs_spark.data.columns import folded
from hcrs_spark.data.delimiter import WHITESPACE, Delimiter
from hcrs_spark.data.roles import Description, check_item_columns
from hcrs_spark.data.separators import check_separator
from hcrs_spark.errors import InputError
from hcrs_spark.formats.base import Chunks, Files, Format, TextFormat
from hcrs_spark.formats.chunks import RecordBuffer, head_of, lines_of
from hcrs_spark.formats.not_baskets import check_baskets

ITEMS = "value"
SPMF_SEQUENCE = r"(^|\s)-1\s(.*\s)?-2\s*$"
SPMF_UTILITIES = r"^\d+( \d+)+:[\d.]+:[\d.]+( [\d.]+)+\s*$"


@dataclass(frozen=True)
class Lines(TextFormat):
    """The columns are the leading cells that the user named, then the rest of the line."""

    delimiter: Delimiter = field(default_factory=Delimiter)
    header: Sequence[str] = ()  # its cells, as written
    item_cells: int = 0  # where rows are padded, to how many cells of items
    gap: str = ""  # after the separator that follows a leading cell
    is_source: bool = True
    has_steps: bool = False

    name = "text"
    extensions: ClassVar[tuple[str, ...]] = (".txt", ".dat", ".text")

    @classmethod
    def open(cls, spec: Input, output: Output, files: Files) -> Format:
        if spec.layout not in ("baskets", "wide") or spec.items not in (None, ITEMS):
            raise InputError(
                "The input is read as plain text, which has no columns for input.items or "
                f"input.layout: {spec.layout}. Set input.format: csv, or leave those out."
            )
        lines = cls.of_head(spec, output, files, Delimiter(spec.separator or WHITESPACE))
        if lines is None:
            raise InputError(
                "In plain text the named columns must come first. Set input.format: csv."
            )
        return lines

    @classmethod
    def of_head(
        cls, spec: Input, output: Output, files: Files, delimiter: Delimiter
    ) -> Lines | None:
        """None if the columns that the config names are not the first ones."""
        wanted = {folded(name) for name in [*spec.id, *output.keep, *output.rebuild, *output.drop]}
        wanted -= {"all", ITEMS, *map(folded, files.partitioned_by)}
        schema = pa.schema([(ITEMS, pa.string())])
        has_header = spec.header
        if has_header is None:
            has_header = not all(map(str.isdigit, wanted)) or (spec.layout == "wide" and not wanted)
        head = [line for line in head_of(files.first_bytes()) if line.strip()]
        head = _join_open_records(head, delimiter, len(wanted))[0]
        if not (wanted or has_header):
            has_steps = delimiter == Delimiter() and any(re.search(SPMF_SEQUENCE, h) for h in head)
            return cls(spec, schema, delimiter=delimiter, has_steps=has_steps)
        rows = delimiter.split(pa.array(head, pa.string())).to_pylist()
        header = rows.pop(0) if has_header and rows else []
        names = delimiter.unquote(pa.array(header, pa.string())).to_pylist()[: len(wanted)]
        names = names if has_header else [str(place + 1) for place in range(len(wanted))]
        if set(map(folded, names)) != wanted:
            return None
        check_item_columns(
            delimiter.unquote(pa.array(header[len(names) :], pa.string())).to_pylist()
        )
        widths = {len(row) for row in [*rows, header] if row}
        is_padded = len(widths) == 1 and delimiter.separator != WHITESPACE
        is_spaced = all(row[1].startswith(" ") for row in rows if row[1:])
        return cls(
            spec,
            pa.schema([*((name, pa.string()) for name in names), *schema]),
            delimiter=delimiter,
            header=header,
            item_cells=widths.pop() - len(names) if is_padded else 0,
            gap=" " * (is_spaced and delimiter.separator != WHITESPACE),
        )

    def of_release(self, files: Files, released: pa.Schema, is_ours: bool) -> Format:
        return replace(self, schema=released, header=self._header(released), is_source=False)

    def describe(self, partitioned_by: Sequence[str]) -> Description:
        return replace(
            super().describe(partitioned_by), delimiter=self.delimiter, has_steps=self.has_steps
        )

    @property
    def header_rows(self) -> int:
        return bool(self.header)

    def parse(self, chunks: Chunks, at_start: bool, wanted: list[int]) -> Iterator[list[pa.Array]]:
        for number, lines in enumerate(map(self._baskets, self._split_records(chunks))):
            is_first = at_start and not number
            if self.has_steps:
                lines = lines.filter(pc.not_equal(pc.utf8_trim_whitespace(lines), ""))
            if self.header:
                lines = self._without_header(lines, is_first)
            columns = self._columns(lines)
            if is_first and self.is_source and not self.has_steps:
                self._check(columns[-1][:1000])
            yield [columns[place] for place in wanted]

    def _split_records(self, chunks: Chunks) -> Iterator[pa.Array]:
        """The lines of each chunk. A quoted value of a named column may span several."""
        delimiter, buffer = self.delimiter, RecordBuffer(chunks, "a quote is not closed")
        for data in buffer:
            lines, leading = lines_of(data), len(self.schema) - 1
            if leading and delimiter.quote and delimiter.quote.encode() in data:
                records, unfinished = _join_open_records(lines.to_pylist(), delimiter, leading)
                buffer.hand_back("".join(f"{line}\n" for line in unfinished).encode())
                lines = pa.array(records, pa.string())
            yield lines
        if buffer.pending:
            raise InputError("a quote is not closed")

    def _baskets(self, lines: pa.Array) -> pa.Array:
        """The lines that are data."""
        return lines

    def _without_header(self, lines: pa.Array, is_first: bool) -> pa.Array:
        lines = lines.filter(pc.not_equal(pc.utf8_trim_whitespace(lines), ""))
        padding = " \ufeff" + self.delimiter.separator
        header = self.delimiter.separator.join(self.header).strip(padding).lower()
        header = re.sub(r"\s+", " ", header)
        spelled = pc.replace_substring(
            pc.utf8_lower(pc.utf8_trim(lines, padding + "\t")), "\t", " "
        )
        is_header = pc.equal(spelled, header)
        if is_first and self.is_source and len(lines) and not is_header[0].as_py():
            raise InputError("its header differs from that of the first file")
        lines, is_header = lines[is_first:], is_header[is_first:]
        is_dropped = is_header.true_count and self.is_source and drops_header(self.spec)
        return lines.filter(pc.invert(is_header)) if is_dropped else lines

    def _columns(self, lines: pa.Array) -> list[pa.Array]:
        if not (leading := len(self.schema) - 1):
            return [lines]
        # With an id, a row of empty cells is no row.
        lines = lines.filter(pc.not_equal(pc.utf8_trim(lines, f" {self.delimiter.separator}"), ""))
        cells = self.delimiter.split(lines)
        first = pc.list_slice(cells, 0, leading, return_fixed_size_list=True)
        named = [self.delimiter.unquote(pc.list_element(first, place)) for place in range(leading)]
        return [*named, pc.binary_join(pc.list_slice(cells, leading), self.delimiter.separator)]

    def _check(self, head: pa.Array) -> None:
        lines, delimiter = head.to_pylist(), self.delimiter
        if any(re.search(SPMF_UTILITIES, line) for line in lines):
            raise InputError(
                "it is an SPMF utility file (items:total:utilities). Give one set of items a line"
            )
        if any(re.search(SPMF_SEQUENCE, line) for line in lines):
            raise InputError(
                "it has SPMF sequences. Those must be in all the files, as plain text with no "
                "header, id or other separator"
            )
        is_stated = bool(self.spec.separator or self.spec.option("sep"))
        check_separator(lines, delimiter.separator, is_stated, is_column=False)
        rows = [[cell.strip(' "') for cell in row] for row in delimiter.split(head).to_pylist()]
        check_baskets(
            rows, self.spec, has_columns=len(self.schema) > 1 or self.spec.layout == "wide"
        )

    def _header(self, released: pa.Schema) -> list[str]:
        dropped = {n for n, name in enumerate(self.schema.names) if name not in released.names}
        return [cell for place, cell in enumerate(self.header) if place not in dropped]

    def preamble(self, released: pa.Schema) -> list[str]:
        return [self.delimiter.separator.join(self._header(released))] if self.header else []

    def render(self, batch: pa.RecordBatch, released: pa.Schema) -> pa.Array:
        *named, items = (column.fill_null("") for column in batch.columns)
        separator = self.delimiter.separator
        if self.item_cells:
            padding = (self.item_cells - lengths_of(self.delimiter.split(items))).clip(0)
            items = pc.binary_join_element_wise(items, pc.binary_repeat(separator, padding), "")
        if not (named or self.header):
            return items
        named = [self.delimiter.quoted_where_needed(column) for column in named]
        # Under a header a blank line is no row, so an empty basket is written as one empty cell.
        items = pc.if_else(pc.equal(items, ""), None if named else separator.strip() or '""', items)
        items = pc.utf8_replace_slice(items, 0, 0, self.gap * bool(named))
        return pc.binary_join_element_wise(*named, items, separator, null_handling="skip")


class CsvLines(Lines):
    name = "csv"
    extensions = (".csv",)


def _join_open_records(
    lines: list[str], delimiter: Delimiter, leading: int
) -> tuple[list[str], list[str]]:
    """Join the lines that end within a quoted value of the first `leading` cells.

    Also returns the lines of a last record that is still open.
    """
    if not (leading and delimiter.quote):
        return lines, []
    quote, mark = re.escape(delimiter.quote), re.escape(delimiter.separator)
    content = f"(?:[^{quote}]|{quote}{quote})*+"
    cell = f"(?: *{quote}{content}{quote} *|(?! *{quote})[^{mark}]*)"
    ends_open = re.compile(f"(?:{cell}{mark}){{0,{leading - 1}}} *{quote}{content}").fullmatch
    records, parts = [], list[str]()
    for line in lines:
        parts.append(line)
        # Within a value, only a quote can end it.
        is_open = ends_open("\n".join(parts)) if delimiter.quote in line else len(parts) > 1
        if not is_open:
            records.append("\n".join(parts))
            parts = []
    return records, parts


def drops_header(spec: Input) -> bool:
    """To be asked once a row has been seen that equals the header."""
    if spec.repeated_header is None:
        raise InputError(
            "a row equals the header. If files were joined with their headers, set "
            "input.repeated_header: drop; if the row is data, set it to keep"
        )
    return spec.repeated_header == "drop"
