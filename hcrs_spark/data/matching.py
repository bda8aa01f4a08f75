"""When two spellings are the same item."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Codes, tally
from hcrs_spark.data.arrow import changed_where
from hcrs_spark.data.values import as_name

# Byte-order marks, zero-width spaces, direction marks and soft hyphens show as nothing.
INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060\u200e\u200f\u00ad"))
HOST = r"(?:[a-z0-9-]+\.)+[a-z]{2,}|\d+(?:\.\d+){3}|localhost"
SITE = rf"(?i)^(?:https?://[^/]+|(?://)?(?:{HOST})(?::\d+)?/)/?"
# What a site does not tell apart: its own name, doubled slashes, session ids and index pages.
ON_ONE_SITE = [
    (SITE, "/"),
    (r"^([^/\s]+/)", r"/\1"),
    (r"//+", "/"),
    (r"(/[^;]*);\w+=.*", r"\1"),
    (r"(?i)/(index|default)\.(html?|php|aspx?|jsp)$", "/"),
]


@dataclass(frozen=True)
class Matching:
    """Items match after NFKC normalisation and trimming, and as the config's settings add."""

    fold_case: bool = False
    urls: str | None = None
    missing: Sequence[str] = ()  # spellings of "no item"
    aliases: Mapping[str, str] = field(default_factory=dict)  # SPMF number -> name
    collapse_spaces: bool = False

    def names(self, items: pa.Array) -> pa.Array:
        """Python is called only for the few that are not plain ASCII."""
        items = as_name(items)
        # Quotes that no reader took off, as after a space in a CSV.
        quoted = pc.match_substring_regex(items, r"""^("[^"]+"|'[^']+')$""")
        items = changed_where(
            items, quoted, lambda some: as_name(pc.utf8_slice_codeunits(some, 1, -1))
        )
        if self.missing:
            items = pc.if_else(pc.is_in(items, pa.array(self.missing, pa.string())), "", items)
        if self.aliases:
            items = pa.array([self.aliases.get(i, i) for i in items.to_pylist()], pa.string())
        items = self._normalised(items)
        if self.collapse_spaces:
            items = _replace(items, r"\s\s+|[^\S ]", " ")
        if self.urls not in ("path", "one_site"):
            return items
        items = _replace(items, r"(?s)^(.+?)[?#].*", r"\1")
        encoded = pc.match_substring(items, "%")
        items = changed_where(items, encoded, lambda some: map(_decoded, some.to_pylist()))
        for pattern, replacement in ON_ONE_SITE if self.urls == "one_site" else ():
            items = _replace(items, pattern, replacement)
        return self._normalised(_replace(items, r"(?s)^(.+?)[/\s]+$", r"\1"))

    def typed(self, items: Iterable[str]) -> list[str]:
        """The names of items that the user wrote, to which SPMF's numbers do not apply."""
        return list(replace(self, aliases={}).names(pa.array(items, pa.string())).to_pylist())

    def encode(self, values: pa.Array) -> tuple[pa.Array, Codes]:
        """The distinct names, and each value's place among them; blanks get the place after."""
        distinct, numbers = _spellings(values)
        names = self.names(distinct)
        named = pc.if_else(pc.equal(names, ""), None, names).dictionary_encode()
        blank = len(named.dictionary)
        place = np.append(named.indices.fill_null(blank), blank).astype(np.int32)
        return named.dictionary, place.take(numbers)

    def _normalised(self, items: pa.Array) -> pa.Array:
        def normalised(item: str) -> str:
            item = unicodedata.normalize("NFKC", item.translate(INVISIBLE)).strip()
            return unicodedata.normalize("NFKC", item.casefold()) if self.fold_case else item

        items = pc.ascii_lower(items) if self.fold_case else items
        unusual = pc.invert(pc.string_is_ascii(items))
        return changed_where(items, unusual, lambda some: map(normalised, some.to_pylist()))


def _spellings(values: pa.Array) -> tuple[pa.Array, NDArray[Any]]:
    """The distinct values, null for one that does not occur; and each value's place among them."""
    if pa.types.is_integer(values.type) and len(values) and not values.null_count:
        numbers = values.to_numpy()
        # Small numbers are their own places, which spares the hashing.
        if numbers.min() >= 0 and (width := int(numbers.max()) + 1) < len(numbers) // 16:
            is_absent = tally(own := numbers.astype(np.int32), width) == 0
            return pa.array(np.arange(width), mask=is_absent), own
    coded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
    return coded.dictionary, coded.indices.fill_null(len(coded.dictionary)).to_numpy()


def _replace(items: pa.Array, pattern: str, replacement: str) -> pa.Array:
    """Matching is several times faster than capturing."""
    found = pc.match_substring_regex(items, pattern)
    return changed_where(
        items, found, lambda some: pc.replace_substring_regex(some, pattern, replacement)
    )


def _decoded(path: str) -> str:
    """What would be read as a query or as an encoding the next time stays encoded."""
    decoded = unquote(path, errors="backslashreplace").strip() or path
    return re.sub(r"(?<!^)[?#]|%(?=[0-9a-fA-F]{2})", lambda found: quote(found[0]), decoded)
