"""The sheets of an Excel or OpenDocument workbook, as CSV."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import numpy as np

from hcrs_spark.errors import InputError
from hcrs_spark.formats.sheet_limits import ADVICE, MAX_EMPTY_ROWS, check_used_ranges

EXTENSIONS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
EXCELS_DIGITS = 15


@contextmanager
def opened(content: bytes) -> Iterator[Workbook]:
    """A damaged workbook raises OSError, as other damaged files do."""
    from python_calamine import CalamineError, CalamineWorkbook

    check_used_ranges(content)
    try:
        yield Workbook(CalamineWorkbook.from_filelike(io.BytesIO(content)))
    except CalamineError:
        raise OSError from None


class Workbook:
    def __init__(self, book: Any) -> None:
        self._book, sheets = book, book.sheets_metadata
        sheets = [sheet for sheet in sheets if sheet.typ == type(sheet.typ).WorkSheet]
        self.names = [sheet.name for sheet in sheets]
        self.visible = [s.name for s in sheets if s.visible == type(s.visible).Visible]

    def _sheet(self, name: str) -> tuple[Any, list[Any]]:
        """With its ranges of merged cells, which calamine cannot read in OpenDocument."""
        from python_calamine import CalamineError

        with suppress(CalamineError):
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=True)
            return sheet, sheet.merged_cell_ranges or []
        return self._book.get_sheet_by_name(name, load_merged_cells=False), []

    def as_csv(self, name: str, separator: str | None) -> bytes:
        """From the first row and column that are in use. Empty if none is."""
        sheet, merged = self._sheet(name)
        rows = _read_rows(sheet, name)
        top, left = sheet.start or (0, 0)
        # A value merged down over several rows, as an order's number often is, belongs to each.
        for (first, column), (last, _) in merged:
            if 0 <= first - top < len(rows) and 0 <= column - left < len(rows[0]):
                for row in rows[first - top + 1 : last - top + 1]:
                    row[column - left] = rows[first - top][column - left]
        if not any(map(any, rows)):
            return b""
        if separator and len(rows[0]) == 1:  # lines of text that Excel did not split
            return "".join(f"{line}\n" for (line,) in rows).encode()
        csv.writer(text := io.StringIO(), delimiter=separator or ",").writerows(rows)
        return text.getvalue().encode()


def _read_rows(sheet: Any, name: str) -> list[list[str]]:
    """From the first row that is in use."""
    rows: list[list[str]] = []
    empty_count = 0
    for cells in sheet.iter_rows(preserve_errors=True) if sheet.height else ():
        is_empty = cells.count("") == len(cells)
        empty_count = empty_count + 1 if is_empty else 0
        if rows and empty_count > MAX_EMPTY_ROWS:
            raise InputError(
                f"the sheet {name!r} has a cell below more than {MAX_EMPTY_ROWS:,} empty rows. "
                + ADVICE
            )
        if rows or not is_empty:
            rows.append(list(map(_text, cells[-sheet.width :])))
    return rows


def _text(cell: Any) -> str:
    """The value, whatever its display format. Every number is stored as a float."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 10**EXCELS_DIGITS:
            return str(int(cell))
        return np.format_float_positional(cell, EXCELS_DIGITS, fractional=False, trim="-")
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(abs(cell).total_seconds()), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(getattr(cell, "value", cell))  # an error has its text there, such as #N/A
