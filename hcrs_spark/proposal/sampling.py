"""Look at the start of a file, and propose how to read it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import pyarrow as pa

from hcrs_spark.config.model import Input, Output
from hcrs_spark.data.lists import fields_of
from hcrs_spark.data.separators import MARKS, spaced_mark
from hcrs_spark.data.values import as_text
from hcrs_spark.engines.base import Engine
from hcrs_spark.engines.dataset import Dataset
from hcrs_spark.engines.file_dataset import FileDataset, open_input
from hcrs_spark.errors import InputError
from hcrs_spark.formats.chunks import head_of
from hcrs_spark.formats.lines import Lines
from hcrs_spark.formats.not_baskets import is_event_id, is_row_id, starts_with_header
from hcrs_spark.formats.spmf import Spmf
from hcrs_spark.proposal.columns import ITEM_WORDS, TRANSACTION_WORDS, Column
from hcrs_spark.proposal.layouts import Proposal, for_table

OTHER_ENCODINGS = ("cp1252", "utf-16")
type Rows = list[list[str]]


def propose(engine: Engine, stated: Input) -> Proposal:
    dataset, keys = _opened(engine, stated)
    if not (isinstance(dataset, FileDataset) and isinstance(dataset.format, Lines)):
        columns = list(_typed_columns(dataset))
        proposal = for_table(columns) or Proposal({"layout": "wide"}, order=True)
    elif isinstance(dataset.format, Spmf) or dataset.format.has_steps:
        proposal = Proposal({"order": True} if dataset.format.has_steps else {}, order=True)
    else:
        proposal = _for_text(head_of(dataset.access.first_bytes()), dataset.format.name == "csv")
    proposal.input = keys | proposal.input
    return proposal


def _opened(engine: Engine, stated: Input) -> tuple[Dataset, dict[str, Any]]:
    """Text is opened as bare lines. If the reader asks for a setting, the usual are tried."""
    keys: dict[str, Any] = {}
    guesses = {"format": ["text"], "encoding": list(OTHER_ENCODINGS)}
    while True:
        try:
            spec = stated.model_copy(update={"header": False, **keys})
            return open_input(engine, spec, Output()), keys
        except InputError as error:
            if table := re.search(r"input.format: (delta|iceberg)", str(error)):
                guesses["format"] = [table[1]] * (keys.get("format") != table[1])
            asked = [k for k, own in guesses.items() if own and f"input.{k}" in str(error)]
            if not asked:
                raise
            keys[asked[0]] = guesses[asked[0]].pop(0)


def _typed_columns(dataset: Dataset) -> Iterator[Column]:
    description = dataset.description
    readable = [c for c in description.names if not pa.types.is_null(description.type_of(c))]
    for column, values in zip(readable, dataset.head(readable).columns):
        name, is_array = description.names[column], pa.types.is_list(values.type)
        for path, own in fields_of((name,), values.flatten()) if is_array else [((name,), values)]:
            texts = as_text(own).fill_null("").to_pylist()
            if not pa.types.is_nested(own.type):
                yield Column(".".join(path), texts, is_array)


def _split(lines: list[str], mark: str) -> Rows:
    if mark == " ":
        return [line.split() for line in lines]
    try:
        return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=mark)]
    except csv.Error:
        return []


def _width(rows: Rows) -> tuple[int, float]:
    """The commonest number of cells, and the share of the rows that have it."""
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    return width, count / max(len(rows), 1)


def _separator(lines: list[str]) -> str:
    """The one that makes a table, or else the one that splits most lines."""

    def merit(mark: str) -> tuple[bool, float]:
        rows = _split(lines, mark)
        width, share = _width(rows)
        return width > 1 and share > 0.9, sum(len(row) > 1 for row in rows) / len(lines)

    best = max(MARKS, key=merit)
    return best if merit(best)[1] > 0.2 else spaced_mark(lines) or " "


def _for_text(lines: list[str], is_csv: bool) -> Proposal:
    if not (lines := [line for line in lines if line.strip() and not re.fullmatch("sep=.", line)]):
        raise InputError("The input is empty.")
    mark = _separator(lines)
    rows = [row for row in _split(lines, mark) if any(row)]
    width, share = _width(rows)
    if share > 0.9 and (mark != " " or is_csv or starts_with_header(rows)):
        # Titles stand above the header, and fill few of its cells.
        is_full = [len(row) == width <= 2 * len(list(filter(None, row))) for row in rows]
        table = rows[is_full.index(True) if any(is_full) else 0 :]
        has_header = _has_header(table)
        names = table[0] if has_header else [str(place + 1) for place in range(width)]
        cells = zip_longest(*table[has_header:], fillvalue="")
        columns = [Column(name, list(values)) for name, values in zip(names, cells)]
        proposal = for_table(columns)
        is_events = proposal and proposal.input["layout"] == "events"
        if (
            is_events
            and not has_header
            and not any(is_event_id(table, n, True) for n in range(width))
        ):
            proposal = None
        if proposal:
            keys = {"format": "csv"} if not is_csv else {}
            proposal.input = {
                **keys,
                "options": {"sep": mark},
                "header": has_header,
                **proposal.input,
            }
            return proposal
    return _for_lines([[cell for cell in row if cell] for row in rows], mark)


def _has_header(rows: Rows) -> bool:
    first, *others = rows
    is_strange = all(
        not re.fullmatch(r"[-\d.,:/ ]+", name) and all(row[n : n + 1] != [name] for row in others)
        for n, name in enumerate(first)
        if name
    )
    is_named = any(Column(name, []).rank(TRANSACTION_WORDS + ITEM_WORDS) for name in first)
    elsewhere = {cell for row in others for cell in row if cell}
    return is_strange and (is_named or not elsewhere & set(first))


def _for_lines(rows: Rows, mark: str) -> Proposal:
    has_header = starts_with_header(rows)
    keys: dict[str, Any] = {"layout": "baskets", "separator": mark, "header": has_header}
    if len(rows) > has_header + 2 and is_row_id(rows[has_header:]):
        keys["id"] = rows[0][0] if has_header else 1
    return Proposal(keys | ({"layout": "wide"} if has_header or "id" in keys else {}), order=True)
