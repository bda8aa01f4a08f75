"""A proposal as a config with comments."""

import json
import re
from collections.abc import Iterator
from typing import Any

from hcrs_spark.proposal.layouts import Proposal

LAYOUTS = {
    "baskets": "a row is a transaction, with its items in one list",
    "events": "a row is an item; rows with one id are a transaction",
    "onehot": "a row is a transaction, and a column an item",
    "wide": "a row is a transaction, with an item in each cell",
}
COMMENTS = {
    "options": "sep stands between the columns",
    "header": "whether the first row names the columns",
    "id": "what identifies a transaction",
    "items": "the column of the items",
    "separator": "between the items; [] stands for a printed list",
    "missing": "spellings of an empty cell",
    "missing_id": "rows without an id are left out",
    "order": "the items are listed in order",
}
REST = """
report:
  path: audit                # names the secrets: never share it

sensitive:
  path: secrets.txt          # write this file: a secret a line, such as a b, or a -> b with order

min_support: 1%              # from which a pattern can be mined; or min_count: 20
"""


def as_config(proposal: Proposal) -> str:
    return "".join(f"{line}\n" for line in _lines(proposal)) + REST


def _lines(proposal: Proposal) -> Iterator[str]:
    yield "# A guess from the first rows: check it. Relative paths start at the working directory."
    yield "input:"
    for key, value in proposal.input.items():
        comment = LAYOUTS[value] if key == "layout" else COMMENTS.get(key, "")
        if others := proposal.others.get(key):
            comment += f"; or {', '.join(map(_written, others[:3]))}"
        yield _line(key, value, comment)
    if proposal.order and "order" not in proposal.input:
        yield _line("# order", proposal.order, "for secrets that have an order")
    yield "\noutput:"
    yield _line("path", "release", "")
    if proposal.dropped:
        yield _line("drop", proposal.dropped, "columns that are no items")
    yield _line("# keep", [], "columns to release besides the id and the items")


def _line(key: str, value: Any, comment: str) -> str:
    return (
        f"{f'  {key}: {_written(value)}':<27}  # {comment}"
        if comment
        else f"  {key}: {_written(value)}"
    )


def _written(value: Any) -> str:
    """Quoted unless it is plain, so that no name in the data can become a key."""
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_written(k)}: {_written(v)}" for k, v in value.items()) + "}"
    if isinstance(value, str) and re.fullmatch(r"[\w./][\w./-]*", value) and value != "null":
        return value
    return json.dumps(value, ensure_ascii=isinstance(value, str) and not value.isprintable())
