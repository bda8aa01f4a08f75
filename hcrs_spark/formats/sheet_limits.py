"""Refuse a sheet whose used range is nearly all empty. calamine allocates the whole range."""

import io
import re
import zipfile
from functools import partial, reduce
from typing import IO

from hcrs_spark.errors import InputError

MAX_EMPTY_ROWS = 10_000
# A used range may have this many cells, or this many for each byte of the sheet's XML.
ALWAYS_ALLOWED_CELLS, MAX_CELLS_PER_BYTE = 4_000_000, 4
XLSX_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
# A cell that has a value, and not just a style.
FILLED_CELL = rb' r="(%b)(\d+)"[^<>]*(?<!/)>'
CHUNK_BYTES, OVERLAP_BYTES = 16 << 20, 1 << 10
ADVICE = "Delete the stray cells below and beside the table"


def check_used_ranges(content: bytes) -> None:
    """For an .xlsx file, before calamine loads a sheet. An .xls sheet is small by its format."""
    if not zipfile.is_zipfile(stream := io.BytesIO(content)):
        return
    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            if XLSX_SHEET.fullmatch(member.filename):
                with archive.open(member) as xml:
                    row_count, column_count = _measure_used_range(xml)
                limit = max(ALWAYS_ALLOWED_CELLS, MAX_CELLS_PER_BYTE * member.file_size)
                if row_count * column_count > limit:
                    raise InputError(
                        f"{member.filename} spans {row_count:,} rows and {column_count:,} columns, "
                        f"nearly all empty; the limit for its size is {limit:,} cells. {ADVICE}"
                    )


def _measure_used_range(xml: IO[bytes]) -> tuple[int, int]:
    last_row, columns, tail = 0, {b"Z"}, b""
    for chunk in iter(partial(xml.read, CHUNK_BYTES), b""):
        data = tail + chunk
        columns.update(column for column, _ in re.findall(FILLED_CELL % b"[A-Z]{2,3}", data))
        if last_cell := re.match(rb"(?s).*" + FILLED_CELL % b"[A-Z]+", data):
            last_row = int(last_cell[2])
        tail = data[-OVERLAP_BYTES:]
    numbers = (reduce(lambda total, letter: 26 * total + letter - 64, name, 0) for name in columns)
    return last_row, max(numbers)
