"""CSV and TSV as tables. Every value is read and written as text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hcrs_spark.config.model import Input, Output
from hcrs_spark.data.arrow import bytes_of, changed_where, one_batch
from hcrs_spark.data.columns import folded, internal
from hcrs_spark.data.delimiter import Delimiter, quoted
from hcrs_spark.errors import InputError
from hcrs_spark.formats.base import Chunks, Files, Format, TextFormat
from hcrs_spark.formats.chunks import LINE_BREAK, RecordBuffer, head_of
from hcrs_spark.formats.csv_header import Header, find_header, folded_row, stated_separator
from hcrs_spark.formats.lines import CsvLines, drops_header

# A row added to each chunk. It comes back as a row only if the chunk ended outside quotes.
LAST_ROW = "\0"
OPEN_QUOTE = "a quote is not closed"


@dataclass(frozen=True)
class Csv(TextFormat):
    separator: str = ","
    partitions: Sequence[str] = ()

    name = "csv"
    extensions = (".csv", ".tsv")

    @classmethod
    def open(cls, spec: Input, output: Output, files: Files) -> Format:
        is_ragged = spec.layout in ("baskets", "wide") and spec.items is None
        if is_ragged:
            delimiter = Delimiter(stated_separator(spec) or ",", spec.option("quote") or '"')
            if lines := CsvLines.of_head(spec, output, files, delimiter):
                return lines
        header = find_header(
            _uncommented_head(files.first_bytes(), spec), spec, files.partitioned_by
        )
        if twice := set(folded_row(header.names)) & set(map(folded, files.partitioned_by)):
            raise InputError(
                f"{min(twice)!r} is both a column of the files and the name of their folders. To "
                "go by the column alone, set input.options.recursiveFileLookup: true."
            )
        return cls(spec, _texts(header.names), {}, header.separator, files.partitioned_by)

    def of_release(self, files: Files, released: pa.Schema, is_ours: bool) -> Format:
        options = {k: v for k, v in self.spec.options.items() if k.lower() != "comment"}
        changes = {"repeated_header": "keep", "options": {**options, "sep": self.separator}}
        spec = self.spec.model_copy(update=changes)
        names = released.names
        if not is_ours:
            found = find_header(head_of(files.first_bytes()), spec, self.partitions).names
            names = names if spec.header is False and len(found) == len(names) else found
        return replace(self, spec=spec, schema=_texts(names))

    @property
    def header_rows(self) -> int:
        return self.spec.header is not False

    @property
    def _quote(self) -> str:
        return self.spec.option("quote") or '"'

    @property
    def _escape(self) -> str:
        return self.spec.option("escape") or self._quote

    def parse(self, chunks: Chunks, at_start: bool, wanted: list[int]) -> Iterator[list[pa.Array]]:
        def get_data_chunks() -> Chunks:
            for number, chunk in enumerate(_uncommented(each, self.spec) for each in chunks):
                has_header = at_start and not number and self.header_rows
                yield self._after_header(chunk) if has_header else chunk

        buffer, rows = RecordBuffer(get_data_chunks(), OPEN_QUOTE), self.header_rows
        for data in buffer:
            if (batch := self._rows(data, rows if at_start else None)) is None:
                buffer.hand_back(data)
            else:
                rows += len(batch)
                yield self._data_rows(batch).select(wanted).columns
        if buffer.pending:
            raise InputError(OPEN_QUOTE)

    def _after_header(self, chunk: bytes) -> bytes:
        header: Header = find_header(head_of(chunk), self.spec, self.partitions)
        if folded_row(header.names) != folded_row(self.schema.names):
            raise InputError(
                "it and the first file have different headers or separators. All files need the "
                "same columns in the same order"
            )
        return LINE_BREAK.split(chunk, header.lines)[-1]

    def _rows(self, data: bytes, rows_before: int | None) -> pa.RecordBatch | None:
        """None if the data ends within quotes."""
        names, faulty = [internal(place) for place in range(len(self.schema))], []

        def on_faulty(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.replace(self.separator, "").strip():
                faulty.append((row.number, LAST_ROW in row.text))
            return "skip" if len(faulty) < 2 else "error"

        data = (
            self._with_doubled_quotes(data)
            + f"{LAST_ROW}{self.separator * (len(names) - 1)}\n".encode()
        )
        reading = pyarrow.csv.ReadOptions(
            column_names=names, use_threads=False, block_size=len(data) + 1
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            quote_char=self._quote,
            newlines_in_values=True,
            invalid_row_handler=on_faulty,
        )
        texts = dict.fromkeys(names, pa.string())
        converting = pyarrow.csv.ConvertOptions(check_utf8=False, column_types=texts)
        try:
            table = pyarrow.csv.read_csv(pa.BufferReader(data), reading, parsing, converting)
        except pa.ArrowInvalid:
            if not faulty:
                return None
        if faulty and not faulty[0][1]:
            where = "" if rows_before is None else f"row {rows_before + faulty[0][0]}: "
            raise InputError(
                f"{where}the row does not have the header's {len(names)} cells; check its quotes "
                "and separators"
            )
        if faulty or not len(table) or table[0][-1].as_py() != LAST_ROW:
            return None
        batch = one_batch(table)[:-1]
        if self._quote.encode() in data:
            self._check_no_row_swallowed(batch)
        return batch

    def _with_doubled_quotes(self, data: bytes) -> bytes:
        quote, escape, mark = (
            re.escape(c.encode()) for c in (self._quote, self._escape, self.separator)
        )
        # Where quotes are doubled, one after a backslash can only end its value or be doubled.
        is_unclear = not self.spec.option("escape") and b'\\"' in data
        if is_unclear and re.search(rb'\\"[^"\r\n%b]' % mark, data):
            raise InputError(
                "it has a quote after a backslash; set input.options.escape: '\\' if that is how "
                "it escapes quotes, or '\"' if it doubles them"
            )
        if escape == quote or self._escape.encode() not in data:
            return data

        def doubled(cell: re.Match[bytes]) -> bytes:
            pattern = rb"%b(?:(%b)|(%b))" % (escape, quote, escape)
            return re.sub(pattern, rb"\1\1\2", cell[0])

        inside = rb"(?:[^%b%b]|%b.)*" % (quote, escape, escape)
        return re.sub(rb"(?s)(?<![^\r\n%b])%b%b%b" % (mark, quote, inside, quote), doubled, data)

    def _check_no_row_swallowed(self, batch: pa.RecordBatch) -> None:
        """A stray quote that a later one closes makes whole rows part of one value."""
        mark = f"\\x{{{ord(self.separator):x}}}"
        row = (
            rf"\n([^\n{mark}]*{mark}){{{min(max(len(self.schema) - 1, 1), 999)}}}[^\n{mark}]*(\n|$)"
        )
        for column in batch.columns:
            spans_lines = (bytes_of(column)[1] == ord("\n")).any()
            if spans_lines and pc.match_substring_regex(column, row).true_count:
                raise InputError(OPEN_QUOTE)

    def _data_rows(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        names = self.schema.names
        # Without an id, a row of empty cells is an empty transaction.
        if self.spec.id or (self.spec.layout == "onehot" and not names[0].strip()):
            batch = batch.filter(pc.invert(blank)) if (blank := _rows_like([], batch)) else batch
        if self.header_rows and (repeats := _rows_like(folded_row(names), batch)):
            return batch.filter(pc.invert(repeats)) if drops_header(self.spec) else batch
        return batch

    def preamble(self, released: pa.Schema) -> list[str]:
        header = pa.record_batch([pa.array([name]) for name in released.names], released.names)
        return list(self.render(header, released).to_pylist()) * self.header_rows

    def render(self, batch: pa.RecordBatch, released: pa.Schema) -> pa.Array:
        cells = [column.cast(pa.string()).fill_null("") for column in batch.columns]
        if self.options.get("quoteall", "").lower() == "true":
            cells = [quoted(column, self._quote, self._escape) for column in cells]
        else:
            cells = [
                Delimiter(self.separator, self._quote).quoted_where_needed(c, self._escape)
                for c in cells
            ]
        if len(cells) > 1:
            return pc.binary_join_element_wise(*cells, self.separator)
        # A blank line would be no row.
        is_blank = pc.equal(cells[0], "")
        return changed_where(cells[0], is_blank, lambda some: [self._quote * 2] * len(some))


def _texts(names: Sequence[str]) -> pa.Schema:
    return pa.schema((name, pa.string()) for name in names)


def _uncommented(chunk: bytes, spec: Input) -> bytes:
    mark = spec.option("comment")
    return re.sub(rb"(?m)^%b.*\n" % re.escape(mark.encode()), b"", chunk) if mark else chunk


def _uncommented_head(chunk: bytes, spec: Input) -> list[str]:
    return head_of(_uncommented(chunk, spec))


def _rows_like(row: list[str], batch: pa.RecordBatch) -> pa.Array | None:
    """The rows that equal `row`, whatever their case and padding; None if there are none."""

    def matches(column: pa.Array, cell: str) -> pa.Array:
        trimmed = pc.utf8_trim(column, " \t\r\ufeff")
        return pc.equal(pc.utf8_lower(trimmed) if cell else trimmed, cell)

    found = []
    for column, cell in zip(batch.columns, [*row, *[""] * batch.num_columns]):
        found.append(matches(column, cell))
        if not found[-1].true_count:
            return None
    return rows if (rows := reduce(pc.and_, found)).true_count else None
