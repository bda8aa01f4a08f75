"""Split a line into its items as they were written, and join what is left."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.data.arrow import bytes_of, changed_where
from hcrs_spark.errors import InputError

WHITESPACE = " "
# In the place of a separator: the text is a list as Python or JSON prints it, or an array or a set
# as PostgreSQL or Python does.
BRACKETS = ("[]", "{}")
QUOTED_ENTRY = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


@dataclass(frozen=True)
class Delimiter:
    separator: str = WHITESPACE
    quote: str | None = None  # where cells follow CSV's quoting

    def split(self, lines: pa.Array) -> pa.Array:
        """The cells keep their quotes and spaces, so that every row stays in its own style."""
        if self.quote and _has(lines, self.quote):
            quote, mark = re.escape(self.quote), re.escape(self.separator)
            cell = rf" *{quote}(?:[^{quote}]|{quote}{quote})*{quote} *|(?! *{quote})[^{mark}]*"
            fault = (
                "a quote is not closed on its line, or has text after it; where a line is a "
                "basket, each must stand on one line"
            )
            return _split_by_cell(lines, self.separator, cell, fault)
        if self.separator == WHITESPACE:
            return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines))
        return pc.split_pattern(lines, self.separator)

    def unquote(self, cells: pa.Array) -> pa.Array:
        def inner(some: pa.Array) -> pa.Array:
            bare = pc.utf8_slice_codeunits(pc.utf8_trim(some, " "), 1, -1)
            return pc.replace_substring(bare, 2 * quote, quote)

        if not (quote := self.quote or "") or not _has(cells, quote):
            return cells
        return changed_where(cells, pc.starts_with(pc.utf8_ltrim(cells, " "), quote), inner)

    def join(self, lists: pa.Array, source: pa.Array) -> pa.Array:
        """No row keeps a space at either end, where it could show that a neighbour was deleted."""
        joined = pc.binary_join(lists, self.separator)
        if self.separator != WHITESPACE:
            return pc.utf8_trim_whitespace(joined)
        tabbed = pc.and_not(pc.match_substring(source, "\t"), pc.match_substring(source, " "))
        return changed_where(joined, tabbed, lambda some: pc.replace_substring(some, " ", "\t"))

    def quoted_where_needed(self, cells: pa.Array, escape: str | None = None) -> pa.Array:
        if not (quote := self.quote):
            return cells
        marks, content = (
            self.separator + quote + (escape or "") + "\r\n",
            bytes_of(cells)[1].tobytes(),
        )
        if not any(mark.encode() in content for mark in marks):
            return cells
        needed = pc.match_substring_regex(cells, "|".join(f"\\x{{{ord(m):x}}}" for m in marks))
        return changed_where(cells, needed, lambda some: quoted(some, quote, escape or quote))


class PrintedList(Delimiter):
    """As in ['a', "b's"], [1,2] and {a,"b c"}. `separator` is one of `BRACKETS`."""

    def split(self, lines: pa.Array) -> pa.Array:
        opening, closing = map(re.escape, self.separator)
        lines = pc.utf8_trim_whitespace(lines)
        fault = f"a cell is not a flat list such as {self.separator[0]}'a', 'b'{self.separator[1]}"
        if pc.match_substring_regex(lines, rf"(?s)^({opening}.*{closing})?$").false_count:
            raise InputError(fault)
        inner = pc.utf8_slice_codeunits(lines, 1, -1)
        # PostgreSQL quotes only where it must, so a bare entry may have an apostrophe inside.
        bare = r"""[^\s'",\[\]]*""" if self.separator == "[]" else r"""(?:[^\s'",{}][^",{}]*)?"""
        plain = rf"""\s*('[^',\\]*'|"[^",\\]*"|{bare})\s*"""
        if not pc.match_substring_regex(inner, f"^{plain}(,{plain})*$").false_count:
            return pc.split_pattern(inner, ",")
        return _split_by_cell(inner, ",", rf"\s*(?:{QUOTED_ENTRY}|{bare})\s*", fault)

    def unquote(self, cells: pa.Array) -> pa.Array:
        cells = pc.utf8_trim_whitespace(cells)
        cells = pc.if_else(pc.is_in(cells, pa.array(["None", "null", "NULL", "nan"])), "", cells)
        is_escaped, is_quoted = (pc.match_substring_regex(cells, p) for p in (r"\\", "^['\"]"))
        bare = pc.if_else(is_quoted, pc.utf8_slice_codeunits(cells, 1, -1), cells)
        return pc.coalesce(
            changed_where(pc.if_else(is_escaped, cells, None), is_escaped, _unescaped), bare
        )

    def join(self, lists: pa.Array, source: pa.Array) -> pa.Array:
        inner = pc.utf8_trim_whitespace(pc.binary_join(lists, ","))
        printed = pc.binary_join_element_wise(self.separator[0], inner, self.separator[1], "")
        return pc.if_else(pc.equal(pc.utf8_trim_whitespace(source), ""), source, printed)


def delimiter_of(separator: str) -> Delimiter:
    return PrintedList(separator) if separator in BRACKETS else Delimiter(separator)


def _has(texts: pa.Array, mark: str) -> bool:
    return mark.encode() in bytes_of(texts)[1].tobytes()


def _unescaped(cells: pa.Array) -> list[str]:
    def read(cell: str) -> str:
        with suppress(ValueError):
            return str(json.loads(cell))
        with suppress(ValueError, SyntaxError):
            return str(ast.literal_eval(cell))
        return cell

    return list(map(read, cells.to_pylist()))


def _split_by_cell(lines: pa.Array, separator: str, cell: str, fault: str) -> pa.Array:
    mark = re.escape(separator)
    pattern, texts = re.compile(rf"{mark}({cell})(?={mark}|$)"), lines.fill_null("").to_pylist()
    rows = [pattern.findall(separator + text) for text in texts]
    if list(map(separator.join, rows)) != texts:
        raise InputError(fault)
    return pa.array(rows, pa.list_(pa.string()))


def quoted(cells: pa.Array, quote: str, escape: str) -> pa.Array:
    if escape != quote:
        cells = pc.replace_substring(cells, escape, escape * 2)
    inner = pc.replace_substring(cells, quote, escape + quote)
    return pc.binary_join_element_wise(quote, inner, quote, "")
