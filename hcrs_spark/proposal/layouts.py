"""Propose the keys of `input` for a table, or for lines of items."""

from dataclasses import dataclass, field
from typing import Any

from hcrs_spark.data.ids import USUAL_MISSING
from hcrs_spark.proposal.columns import (
    CLOCK,
    DATE,
    ITEM_WORDS,
    ORDER_WORDS,
    TRANSACTION_WORDS,
    Column,
)


@dataclass
class Proposal:
    input: dict[str, Any] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)  # columns that would pass for items
    others: dict[str, list[str]] = field(default_factory=dict)  # by key: what else could be meant
    order: str | bool | None = None  # what input.order could be


def for_table(columns: list[Column]) -> Proposal | None:
    """None if the rows look like baskets, with an item in each cell."""
    flags = [column for column in columns if column.is_flag]
    if len(flags) >= max(2, 0.7 * (len(columns) - 1)):
        return _over_columns("onehot", columns, flags)
    numbered = [column for column in columns if column.is_named(r"^\D+\d+$")]
    if len(numbered) >= max(2, 0.7 * (len(columns) - 1)):
        return _over_columns("wide", columns, numbered)
    if arrays := [column for column in columns if column.is_array]:
        return _baskets(columns, arrays)
    repeating = [c for c in columns if not (c.is_time or c.is_amount or c.is_unique or c.is_sparse)]
    ids = [
        c for c in _ranked(repeating, TRANSACTION_WORDS) if c.rank(TRANSACTION_WORDS) or c.in_runs
    ]
    row_id = _row_id(columns)
    lists = [column for column in columns if column.separator and column is not row_id]
    # A row is a basket unless an id repeats that is named like a transaction's, or comes in runs.
    if lists and not (
        ids and (ids[0].rank(TRANSACTION_WORDS) == 3 or (ids[0].in_runs and not row_id))
    ):
        marked = [column for column in lists if column.separator != " "]
        if marked or row_id or not ids:
            return _baskets(columns, marked or lists)
    return _events(columns, ids) if ids and columns[1:] else None


def _ranked(columns: list[Column], words: tuple[str, ...]) -> list[Column]:
    """By name; then ids by their runs, and both by their variety."""
    runs = 1 if words is TRANSACTION_WORDS else -1
    return sorted(columns, key=lambda c: (-c.rank(words), -runs * c.in_runs, -c.distinct))


def _row_id(columns: list[Column]) -> Column | None:
    unique = [
        c
        for c in columns
        if c.name and c.is_unique and not (c.is_array or c.separator or c.is_time)
    ]
    named = [c for c in _ranked(unique, TRANSACTION_WORDS) if c.rank(TRANSACTION_WORDS)]
    return next(iter(named or [column for column in unique if column is columns[0]]), None)


def _over_columns(layout: str, columns: list[Column], items: list[Column]) -> Proposal:
    others = [column for column in columns if column not in items and column.name.strip()]
    row_id = _row_id(others)
    proposal = Proposal({"layout": layout}, order=layout == "wide")
    proposal.dropped = [column.name for column in others if column is not row_id]
    if row_id:
        proposal.input["id"] = row_id.name
    if layout == "wide" and (blanks := _spellings_of_none(items)):
        proposal.input["missing"] = blanks
    return proposal


def _baskets(columns: list[Column], lists: list[Column]) -> Proposal:
    items, *others = _ranked(lists, ITEM_WORDS)
    keys = {"layout": "baskets", "items": items.name}
    if row_id := _row_id(columns):
        keys["id"] = row_id.name
    if not items.is_array:
        keys["separator"] = str(items.separator)
    return Proposal(keys, others={"items": [column.name for column in others]}, order=True)


def _events(columns: list[Column], ids: list[Column]) -> Proposal | None:
    rest = [c for c in columns if c is not ids[0] and not (c.is_time or c.is_amount) and c.name]
    if not rest:
        return None
    rest = sorted(_ranked(rest, ITEM_WORDS), key=lambda c: (-c.rank(ITEM_WORDS), c.is_unique))
    chosen, days = ids[:1], [c for c in columns if c.is_time and not c.share(CLOCK)]
    if days and ids[0].rank(TRANSACTION_WORDS) == 2:
        chosen.append(days[0])  # a person's purchases of one day
    keys: dict[str, Any] = {"layout": "events", "items": rest[0].name}
    keys["id"] = [column.name for column in chosen] if chosen[1:] else chosen[0].name
    if any(len(column.filled) < len(column.values) for column in chosen):
        keys |= {"missing": _spellings_of_none(chosen), "missing_id": "drop"}
    others = {
        "id": [column.name for column in ids[1:] if column.rank(TRANSACTION_WORDS)],
        "items": [column.name for column in rest[1:] if column.rank(ITEM_WORDS)],
    }
    times = [c for c in columns if c.share(f"{DATE}.*{CLOCK}") > 0.9]
    has_days = any(column.is_time and not column.share(CLOCK) for column in columns)
    times += [c for c in columns if c.is_named(ORDER_WORDS) and not (has_days and c.is_time)]
    order = next((column.name for column in times if column is not ids[0]), None)
    return Proposal(keys, others=others, order=order)


def _spellings_of_none(columns: list[Column]) -> list[str]:
    return [word for word in USUAL_MISSING if any(word in column.values for column in columns)]
