"""Catch lines that are not just baskets: a header, a leading id or count, or rows of events.

Read as baskets, they would give a release that hides nothing, or that shows its changed rows.
"""

import re
from collections import Counter
from itertools import chain, pairwise

from hcrs_spark.config.model import Input
from hcrs_spark.errors import InputError

FEWEST_ROWS = 10
MAX_LEADING_CELLS = 6
HEADER_WORD = re.compile(
    r"(?i)(.*[ _.-])?(item|product|article|page|basket|order|transaction|session|invoice|receipt"
    r"|customer|user|sku|tid|id|col(umn)?|[vx](?=\d)|unnamed:)\(?s?\)?[ _.-]?(id|no|name|\d*)"
)
IF_BASKETS = (
    "If each line is a basket and nothing else, set input.layout: baskets and input.header: false."
)

type Rows = list[list[str]]


def check_not_another_kind(head: bytes) -> None:
    """Text that has rows, but under a preamble that no release could keep in step."""
    if re.search(rb"(?im)^\s*@relation\s", head) and re.search(rb"(?im)^\s*@attribute\s", head):
        raise InputError(
            "it is an ARFF file, as Weka writes them, which is not supported. Save it as CSV (in "
            "Weka: Save, then CSV), and run hcrs init on that"
        )
    if re.search(rb"(?m)^#Fields: \S", head):
        raise InputError(
            "it is a W3C server log, which has requests but no visits. Make it a CSV with the "
            "names of its #Fields line for a header and without the other # lines. Then set "
            "input.layout: events, input.id to what identifies a visit (a cookie, or the client "
            "and the date), and input.items: cs-uri-stem"
        )


def check_baskets(rows: Rows, spec: Input, has_columns: bool) -> None:
    """`rows` are the first lines' cells, less the header and the columns that the user named."""
    rows = [cells for row in rows if (cells := [cell.strip() for cell in row if cell.strip()])]
    is_stated = spec.layout == "baskets" and "layout" in spec.model_fields_set
    if len(rows) >= FEWEST_ROWS and _has_length_field(rows):
        raise InputError(
            "a cell of each line counts its items, which would show the deletions. Set "
            "input.layout: wide, and name that column in output.drop, by its header or its number, "
            "and any before it in input.id"
        )
    if not rows or (is_stated and spec.header is False):
        return
    as_table = "" if spec.format == "csv" else "input.format: csv, input.options.sep, "
    if spec.header is None and not has_columns and starts_with_header(rows):
        raise InputError(
            "the first line seems to be a header. Set input.header: true and input.layout: wide "
            f"(items across the cells), or {as_table}input.layout: events or onehot. If it is a "
            "basket, set input.header: false"
        )
    if len(rows) < FEWEST_ROWS or has_columns:
        return
    width = len(rows[0]) if len({len(row) for row in rows}) == 1 else 0
    for place in range(width) if width else (0, -1):
        if is_event_id(rows, place, bool(width)):
            raise InputError(
                f"the lines seem to be events: an id that repeats, and an item. Set {as_table}"
                "input.layout: events, input.header: false, and input.id and input.items to the "
                f"numbers of their columns. {IF_BASKETS.rstrip('.')}"
            )
    if is_row_id(rows):
        raise InputError(
            "each line seems to begin with an id. Set input.layout: wide, input.header: false and "
            f"input.id: 1. {IF_BASKETS.rstrip('.')}"
        )


def _has_length_field(rows: Rows) -> bool:
    """Is there a cell that counts the others or those after it, as in cSPADE's format?"""
    leading = range(min(MAX_LEADING_CELLS, *map(len, rows)))
    fields = {(-1, 1), *((index, uncounted) for index in leading for uncounted in (1, index + 1))}
    return len({len(row) for row in rows}) > 1 and any(
        all(row[index] == str(len(row) - uncounted) for row in rows) for index, uncounted in fields
    )


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d+([.,]\d+)?", cell))


def starts_with_header(rows: Rows) -> bool:
    first, *others = rows
    if not others:
        return False
    if first[2:] and first in ([str(n + start) for n in range(len(first))] for start in (0, 1)):
        # As pandas numbers its columns.
        return not any(map(_is_number, chain(*others)))
    seen = Counter(chain(*map(set, rows)))

    def is_strange(row: list[str]) -> bool:
        return all(seen[cell] == 1 for cell in row)

    # With a number other than its place, such a word is the name of an item.
    digits = [int(re.sub(r"\D", "", cell)[-9:] or 0) for cell in first]
    words = sum(
        bool(HEADER_WORD.fullmatch(c)) and n <= place
        for place, (c, n) in enumerate(zip(first, digits), 1)
    )
    numbered = first[1:] and all(re.fullmatch(r"\D+\d+", cell) for cell in first)
    if numbered and [re.sub(r"\D", "", cell) for cell in first[-2:]] == [
        str(len(first) - 1),
        str(len(first)),
    ]:
        words = len(first) * (len(first) >= max(map(len, others)) and len(others) >= FEWEST_ROWS)
    if 2 * words >= len(first) and not all(map(HEADER_WORD.fullmatch, others[0])):
        return sum(seen[cell] == 1 for cell in first) >= len(first) / 2
    if not is_strange(first) or any(map(_is_number, first)) or len(others) < FEWEST_ROWS:
        return False
    over_numbers = all(_is_number(row[0]) for row in others)
    return over_numbers or not any(map(is_strange, others))


def _apart(rows: Rows, place: int) -> tuple[list[str], bool]:
    """A column, and whether its values hardly occur in any other."""
    column = [row[place] for row in rows]
    elsewhere = Counter(chain(*rows)) - Counter(column)
    return column, sum(value in elsewhere for value in set(column)) <= 0.05 * len(set(column))


def _counts_up(values: list[str]) -> bool:
    """Nearly always by one, as ids do and the first items of sorted baskets do not."""
    numbers = [re.sub(r"\D", "", value)[-18:] for value in values]
    steps = [int(b) - int(a) for a, b in pairwise(numbers) if a and b]
    return sum(0 < step <= 2 for step in steps) >= max(0.8 * (len(values) - 1), 2)


def is_event_id(rows: Rows, place: int, is_table: bool) -> bool:
    column, is_apart = _apart(rows, place)
    runs = [value for value, after in pairwise([*column, None]) if value and value != after]
    distinct = len(set(column))
    if not max(3, len(rows) / 200) <= distinct <= 0.9 * len(rows) or max(map(len, rows)) < 2:
        return False
    # Baskets that are sorted within and among themselves also begin with runs that count up.
    is_sorted = all(
        len(a) < len(b) or (len(a) == len(b) and a <= b) for r in rows for a, b in pairwise(r)
    )
    in_runs = len(runs) <= 1.1 * distinct and (is_apart or not is_sorted)
    # An attribute of a table, as in the mushroom data, has few values that no other column has.
    interleaved = is_table and is_apart and distinct >= max(FEWEST_ROWS, len(rows) / 20)
    return interleaved or (
        in_runs and (is_apart or (_counts_up(runs) and (is_table or place == 0)))
    )


def is_row_id(rows: Rows) -> bool:
    column, is_apart = _apart(rows, 0)
    rest = [cell for row in rows for cell in row[1:]]
    if len(rest) < len(rows) / 2:
        return False
    is_varied = len(set(column)) >= max(FEWEST_ROWS, len(rows) / 3)
    return _counts_up(column) or (is_apart and is_varied and len(set(rest)) <= len(rest) / 2)
