"""Catch a wrong separator: whole lines would pass for items, and nothing would be hidden."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from hcrs_spark.data.delimiter import WHITESPACE
from hcrs_spark.errors import InputError

WORDS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", WHITESPACE: "spaces"}
MARKS = "".join(WORDS).replace(WHITESPACE, "")
# Below this share of the lines, a mark is taken to be part of some items' names.
TELLING_SHARE = 0.2
ARROW = re.compile(r"[-=]*>+|[\u2192\u00bb]")
LIST_LITERAL = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}")
# As R's c("a", "b"), a tuple, or Spark's WrappedArray(a, b).
LIST_CALL = re.compile(r"[\w.]*[(\[][^()]*[)\]]")
MIN_PHRASE_COUNT = 3


def _lines_with(lines: Sequence[str], mark: str) -> int:
    return sum(mark in line for line in lines)


def spaced_mark(lines: Sequence[str]) -> str | None:
    """As in `/home > /pricing`. Read as an item, the mark would stay where a neighbour has gone."""
    several = [words for line in lines if len(words := line.split()) > 2]
    marks = Counter(mark for words in several for mark in set(words[1:-1]) if ARROW.fullmatch(mark))
    return next((mark for mark, count in marks.items() if count > len(several) / 2), None)


def check_separator(head: Sequence[str], separator: str, stated: bool, is_column: bool) -> None:
    lines = [re.sub(r'"[^"]*"', "x", line).strip() for line in head if line.strip()]
    if sum(bool(LIST_LITERAL.fullmatch(line)) for line in lines) > len(lines) / 2:
        raise InputError(
            "The baskets are printed lists, such as ['a', 'b']. Put them in a column of "
            "their own and name it in input.items, or save the items with a plain separator."
        )
    if sum(bool(LIST_CALL.fullmatch(line)) for line in lines) > TELLING_SHARE * len(lines):
        raise InputError(
            'The baskets are wrapped, as in c("a", "b") or (a, b), and the wrapper would pass for '
            "a part of the first and the last item. Save the items with a plain separator."
        )
    if separator == WHITESPACE and (mark := spaced_mark(lines)):
        raise InputError(
            f'The items seem to be separated by {mark}. Set input.separator: "{mark}".'
        )
    if separator == WHITESPACE and not _lines_with(lines, WHITESPACE):
        separator = "\t"
    in_use = _lines_with(lines, separator)
    if stated and in_use:
        return
    # Spaces are common within names, so they are a rival only where nothing else separates.
    rivals = [mark for mark in WORDS if mark != separator and (mark != WHITESPACE or not in_use)]
    rival = max(rivals, key=lambda mark: _lines_with(lines, mark))
    found = _lines_with(lines, rival)
    if found > TELLING_SHARE * len(lines) or (
        found > in_use and not stated and rival != WHITESPACE
    ):
        typed = rival.replace("\t", "\\t")
        raise InputError(
            f'The items seem to be separated by {WORDS[rival]}. Set input.separator: "{typed}" or, '
            "if those are part of the names, state the separator that is right"
            + (" (for one item a row, input.layout: events)." if is_column else ".")
        )
    if is_column and not stated and len(lines) > 1 and not in_use:
        raise InputError(
            "Each row of input.items seems to hold one item. Set input.layout: events and "
            "input.id or, if the rows are baskets, input.separator."
        )


def check_not_phrases(lines: Sequence[str]) -> None:
    """For lines that are split at whitespace by default: are the words parts of longer names?

    They are taken to be if several words are always followed by the same word, as "whole" is by
    "milk", and those pairs are a large part of all neighbouring words.
    """
    rows = [line.split() for line in lines]
    words = Counter(word for row in rows for word in row)
    pairs = Counter(pair for row in rows for pair in pairwise(row))
    phrases = [
        count
        for (first, second), count in pairs.items()
        if count == words[first] >= MIN_PHRASE_COUNT and first.isalpha() and second[0].isalpha()
    ]
    if len(phrases) >= MIN_PHRASE_COUNT and sum(phrases) > TELLING_SHARE * pairs.total():
        raise InputError(
            f"The items seem to have several words each: {len(phrases):,} words are always "
            "followed by the same word. Set input.separator, or input.layout: events for one item "
            'a row. If each word is an item, set input.separator: " ".'
        )


def check_not_events(
    lines: Sequence[str], ids: Sequence[str], separator: str, stated: bool
) -> None:
    """Events read as baskets hold no pair, and names with spaces would pass for several items."""
    marks = re.compile(r"\S\s+\S" if separator == WHITESPACE else re.escape(separator))
    several = sum(bool(marks.search(line)) for line in lines)
    repeats = len(ids) - len(set(ids))
    if repeats > TELLING_SHARE * len(ids) and several <= (0 if stated else len(lines) / 2):
        remedy = "move the id to output.keep" if stated else "state input.separator"
        raise InputError(
            "Ids repeat and most rows hold one item, as in a table of events. Set input.layout: "
            f"events or, if each row is a transaction, {remedy}."
        )
