"""Find kept columns that still name an item deleted from their transaction."""

import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote_plus

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Codes, Counts, Mask, Ragged
from hcrs_spark.data.arrow import is_text, lengths_of, to_mask
from hcrs_spark.data.matching import Matching

NAMED, EQUAL_NUMBERS, OWN_ITEMS, VALUES, TALLIES = range(5)
# A quantity now and then equals an item's number; a referrer nearly always names a real item.
OWN_ITEM_SHARE = 1 / 3
SHORTEST_NUMBER_IN_TEXT = 3
MOST_DECODINGS, OTHER_ROWS = 4, 2000
# As in 101|205, 101.0 and /product/12.
NUMBERS_IN_TEXT = (
    r"^(?P<numbers>\d+(?:[,;| ]+\d+)*)(?:\.0+)?$",
    r"[a-z]/(?P<numbers>\d+)(?:[/?#]|$)",
)
LEAF_KINDS = (is_text, pa.types.is_integer, pa.types.is_floating)


def gives_away(tally: Counts) -> bool:
    refers_to_items = tally[OWN_ITEMS] >= OWN_ITEM_SHARE * tally[VALUES]
    return bool(tally[NAMED] or (tally[EQUAL_NUMBERS] and refers_to_items))


def tally_mentions(
    column: pa.Array, owners: Codes, names: pa.Array, items: Ragged, deleted: Mask, rule: Matching
) -> Counts:
    """`owners` gives each row's transaction; `items` holds places in `names`, before deletion."""
    tally = np.zeros(TALLIES, np.int64)
    cells = items.owners.astype(np.int64) << 32 | items.values
    # An item of which one event is left may still be named.
    gone, everything = np.unique(cells[deleted]), np.sort(cells)
    gone = gone[~_within(np.sort(cells[~deleted]), gone)]
    if not len(gone):
        return tally
    # Some unchanged rows show how often the column names an item at all.
    changed = np.flatnonzero(np.isin(owners, gone >> 32) | (np.arange(len(owners)) < OTHER_ROWS))
    plain = Matching(
        rule.fold_case, collapse_spaces=rule.collapse_spaces
    )  # without SPMF's names for numbers
    names = plain.names(names)
    numeric = np.append(to_mask(pc.utf8_is_digit(names)), [False, False])

    def is_item(text: str) -> bool:
        return bool(pc.index(names, rule.typed([text])[0]).as_py() >= 0)

    def compare(values: pa.Array, transactions: Codes, as_numbers: bool) -> Mask:
        place = pc.index_in(rule.names(values), names).fill_null(len(names) + 1).to_numpy()
        pairs = transactions.astype(np.int64) << 32 | place
        equal, own = _within(gone, pairs), _within(everything, pairs)
        numbers = (equal & (numeric[place] | as_numbers)).sum()
        tally[:] += np.array([equal.sum() - numbers, numbers, own.sum(), len(values)])
        return own

    for values, transactions in _leaves(column.take(changed), owners[changed], is_item):
        own = compare(values, transactions, not is_text(values.type))
        if not is_text(values.type):
            continue
        texts, transactions = plain.names(values.filter(~own)), transactions[~own]
        for decoded, owned in _decodings(texts, transactions, plain):
            tally[NAMED] += _embedded(decoded, owned, names, gone)
        for pattern in NUMBERS_IN_TEXT if numeric.any() else ():
            numbers = _numbers(texts, pattern)
            tally[VALUES] -= len(numbers) - numbers.null_count  # they count by their numbers
            compare(*_flattened(numbers, transactions), as_numbers=True)
    return tally


def _decodings(texts: pa.Array, owners: Codes, rule: Matching) -> Iterator[tuple[pa.Array, Codes]]:
    """The texts, then those with percent-encoding decoded, as often as URLs are nested."""
    for _ in range(MOST_DECODINGS):
        yield texts, owners
        encoded = to_mask(pc.match_substring_regex(texts, r"%[0-9a-fA-F]{2}|\w\+\w"))
        if not encoded.any():
            return
        coded, owners = texts.filter(encoded).dictionary_encode(), owners[encoded]
        decoded = rule.typed(map(unquote_plus, coded.dictionary.to_pylist()))
        texts = pa.array(decoded).take(coded.indices)


def _numbers(texts: pa.Array, pattern: str) -> pa.Array:
    """For each text, null or the numbers in the part that `pattern` captures."""
    # Matching is several times faster than capturing, and most columns have no match.
    matched = pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)
    (captured,) = pc.extract_regex(matched, pattern).flatten()
    return pc.split_pattern_regex(captured, r"\D+")


def _flattened(lists: pa.Array, owners: Codes) -> tuple[pa.Array, Codes]:
    return lists.flatten(), np.repeat(owners, lengths_of(lists))


def _within(ascending: Counts, wanted: Counts) -> Mask:
    return np.searchsorted(ascending, wanted, "right") > np.searchsorted(ascending, wanted)


def _leaves(
    column: pa.Array, owners: Codes, is_item: Callable[[str], bool]
) -> Iterator[tuple[pa.Array, Codes]]:
    """The texts and numbers at any depth of a column, each with its transaction."""
    owners, column = owners[to_mask(column.is_valid())], column.drop_null()
    if pa.types.is_map(column.type):
        column = column.cast(pa.list_(pa.struct([column.type.key_field, column.type.item_field])))
    if pa.types.is_list(column.type):
        yield from _leaves(*_flattened(column, owners), is_item)
    elif pa.types.is_struct(column.type):
        for field, values in zip(column.type, column.flatten()):
            # Spark reads a JSON object such as {"milk": 2} as a struct.
            if is_item(field.name):
                yield from _leaves(pc.if_else(values.is_valid(), field.name, None), owners, is_item)
            yield from _leaves(values, owners, is_item)
    elif pa.types.is_decimal(column.type):
        yield from _leaves(column.cast(pa.float64(), safe=False), owners, is_item)
    elif len(column) and any(is_kind(column.type) for is_kind in LEAF_KINDS):
        yield column, owners


def _embedded(texts: pa.Array, transactions: Codes, names: pa.Array, gone: Counts) -> int:
    """Texts with a deleted item inside as a whole word or path, as a URL has its page."""
    found = 0
    starts = np.searchsorted(transactions, np.arange((gone[-1] >> 32) + 2))
    rows = Ragged(starts, np.arange(len(transactions), dtype=np.int32))
    places = gone & 0xFFFFFFFF
    for place in np.unique(places):
        name = names[place].as_py()
        if name.isdigit() and len(name) < SHORTEST_NUMBER_IN_TEXT:
            continue
        near = texts.take(rows.take(gone[places == place] >> 32).values)
        before = r"(?<![\w-])" if name[0].isalnum() else ""
        whole = re.compile(rf"{before}{re.escape(name)}(?![\w-]|/\w)")
        for text in near.filter(pc.match_substring(near, name)).unique().to_pylist():
            # Digits within a date or a price are not an item.
            wordy = not name.isdigit() or text.startswith(("/", "[")) or re.search("[a-z]{2}", text)
            found += bool(wordy and whole.search(text))
    return found
