"""Find the separator and the header of a CSV file, from the columns that the config names."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass

from hcrs_spark.config.model import Input
from hcrs_spark.data.columns import folded
from hcrs_spark.data.separators import MARKS
from hcrs_spark.errors import InputError

TITLE_ROWS = 20

type Row = list[str]


@dataclass(frozen=True)
class Header:
    separator: str
    names: Row
    lines: int  # down to its end, titles included


def stated_separator(spec: Input) -> str | None:
    """Where no column holds a list of items, `input.separator` can only mean the fields'."""
    separator = spec.option("sep")
    if not separator and (spec.layout != "baskets" or spec.items is None):
        separator = spec.separator
    if separator and len((separator := separator.replace("\\t", "\t")).encode()) > 1:
        raise InputError("The separator of a CSV file must be one ASCII character.")
    return separator


def folded_row(row: Sequence[str]) -> Row:
    cells = [" ".join(folded(cell).splitlines()) for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _parse(lines: list[str], separator: str, spec: Input) -> list[Header]:
    quote = spec.option("quote") or '"'
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, quotechar=quote)
    rows: list[Header] = []
    try:
        while len(rows) < 5 * TITLE_ROWS and (row := next(reader, None)) is not None:
            rows += [Header(separator, row, reader.line_num)] * bool(folded_row(row))
    except csv.Error:
        pass  # a cell too long for this reader; the rows before it are enough
    return rows


def find_header(lines: list[str], spec: Input, partitions: Sequence[str]) -> Header:
    """The first row with the config's columns. Without a header, columns go by their numbers."""
    wanted = {folded(name) for name in [*spec.id, spec.items] if name} - set(
        map(folded, partitions)
    )
    stated = stated_separator(spec)
    parsed = {mark: _parse(lines, mark, spec) for mark in ([stated] if stated else MARKS)}
    widths = {
        m: sorted(len(r.names) for r in rows)[len(rows) // 2] for m, rows in parsed.items() if rows
    }
    if not widths:
        raise InputError("it has no rows")
    marks = sorted(widths, key=lambda mark: -widths[mark])
    if spec.header is False:
        return Header(marks[0], [str(place + 1) for place in range(widths[marks[0]])], 0)
    for mark in marks:
        for row in parsed[mark][:TITLE_ROWS]:
            names = folded_row(row.names)
            is_full = spec.layout not in ("onehot", "wide") or 2 * len(names) > widths[mark]
            if wanted <= set(names) and is_full:
                if spec.header is None and wanted and all(map(str.isdigit, wanted)):
                    break
                return row
    # The first row may be data, and so is not quoted in the message.
    lacking = sorted(wanted - set(folded_row(parsed[marks[0]][0].names)) or wanted)
    raise InputError(
        f"it has no header with {', '.join(map(repr, lacking))} (read as {widths[marks[0]]} "
        f"columns separated by {marks[0]!r}). Check input.id, input.items and input.options.sep. "
        "Without a header, set input.header: false and give the columns by number"
    )
