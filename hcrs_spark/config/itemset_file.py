"""Files of itemsets: the sensitive list, the protected list and the export of `hcrs mine`."""

import re
from collections.abc import Iterable, Iterator, Sequence

from hcrs_spark.algorithms.targets import Disclosure
from hcrs_spark.config.model import Itemset, parse_disclosure
from hcrs_spark.errors import InputError

ANNOTATION = re.compile(r"\s+#(SUP|CONF|LIFT|DISCLOSURE):\s*([^\s\0]+)\s*$", re.IGNORECASE)
TABLE_HEADER = re.compile(
    r'"?support"?([,;\t])"?(item 1|step 1|confidence"?\1"?lift"?\1"?then)\b', re.IGNORECASE
)
ARROW, THEN = "==>", "->"
ANY_THEN = "(?:->|\u2192)"  # word processors make the second of the first
# A spreadsheet runs cells that start like this; an apostrophe in front keeps them text.
FORMULA = re.compile(r"'*[=+\-@\t\r]")
QUOTED = r'"(?P<quoted>(?:[^"]|"")*)"'
LINE_BREAK = r"\r\n|\r|\n"

type Listed = Iterable[tuple[Sequence[str], int]]
ListedRules = Sequence[tuple[Sequence[str], str, int, float, float]]  # with confidence and lift


def guess_separator(text: str, of_fields: str | None) -> str:
    """A table's items have no separator of their own, so its lists may use the fields'."""
    plain = re.sub(r'"[^"]*"|^#.*|#(SUP|DISCLOSURE):.*', "", text, flags=re.MULTILINE)
    return next((mark for mark in ("\t", of_fields or ",", ",", ";") if mark in plain), " ")


def parse(text: str, separator: str, name: str) -> list[Itemset]:
    """An itemset a line. Items are separated as in the input and may be quoted."""
    text = text.removeprefix("\ufeff")
    table = TABLE_HEADER.match(text)
    between = r"[^\S\r\n]" if separator == " " else re.escape(separator)
    between = table[1] if table else between
    text, quoted = _set_quotes_aside(text, between, comments_follow=separator == " " and not table)
    itemsets = []
    for number, line in enumerate(re.split(LINE_BREAK, text), 1):
        try:
            line, disclosure = _without_annotations(line)
            if not table and (sequence := _sequence(line, between, quoted)):
                itemsets.append(Itemset(items=sequence, ordered=True, disclosure=disclosure))
                continue
            sides = (
                [line] if table else re.split(rf"(?:\s|{between}){ARROW}(?:\s|{between}|$)", line)
            )
            items, *right = (
                [_unquoted(cell, quoted) for cell in re.split(between, side.strip(" "))]
                for side in sides
            )
            if table:
                cells = [_unguarded(cell) for cell in items] if number > 1 else []
                is_rule = table[2].lower().startswith("confidence") and any(cells)
                items, right = (cells[4:], [cells[3:4]]) if is_rule else (cells[1:], [])
            items, *right = ([item for item in side if item.strip()] for side in (items, *right))
            if right and not (items and right[0] and len(right) == 1):
                raise ValueError("a rule has one arrow, with items on both sides")
        except ValueError as error:
            raise InputError(f"{name}, line {number}: {error}.") from None
        if items:
            then = right[0] if right else []
            ordered = bool(table and table[2].lower() == "step 1")
            itemsets.append(Itemset(items=items, then=then, ordered=ordered, disclosure=disclosure))
    return itemsets


def _sequence(line: str, between: str, quoted: list[str]) -> list[str]:
    """Empty if the line has no arrow. All that stands between two arrows is one item."""
    gap = rf"(?:\s|{between})"
    steps = re.split(rf"(?:{gap}+|^){ANY_THEN}(?={gap}|$)", line)
    if len(steps) == 1:
        return []
    items = [_unquoted(re.sub(rf"^{gap}+|{gap}+$", "", step), quoted) for step in steps]
    if not all(map(str.strip, items)) or re.search(rf"{gap}{ARROW}{gap}", line):
        raise ValueError(f"each {THEN} needs an item on both sides, and cannot be part of a rule")
    return items


def _set_quotes_aside(text: str, between: str, comments_follow: bool) -> tuple[str, list[str]]:
    """Drop the comments, and put a NUL and a number in the place of each quoted item.

    Where items may hold spaces, "size # 2" is an item and only a whole line is a comment.
    """
    line_start, quoted = r"(?<![^\r\n])", []
    comment_start = r"(?<!\S)" if comments_follow else rf"{line_start}[^\S\r\n]*"
    comment = rf"{comment_start}#(?!\S)[^\r\n]*"

    def replacement(found: re.Match[str]) -> str:
        if found["quoted"] is None:
            return ""
        quoted.append(found["quoted"].replace('""', '"'))
        return f"\0{len(quoted) - 1}\0"

    after_arrow = rf"(?<={ARROW} )|(?<={THEN} )|(?<=\u2192 )"
    pattern = rf"{comment}|(?:{line_start}|(?<={between})|{after_arrow}) *{QUOTED}"
    return re.sub(pattern, replacement, text), quoted


def _without_annotations(line: str) -> tuple[str, Disclosure | None]:
    disclosure = None
    while annotation := ANNOTATION.search(line):
        line = line[: annotation.start()]
        if annotation[1].upper() == "DISCLOSURE":
            try:
                disclosure = parse_disclosure(annotation[2])
            except ValueError as error:
                raise ValueError(f"disclosure {error}") from None
    return line, disclosure


def _unquoted(cell: str, quoted: list[str]) -> str:
    if found := re.fullmatch(r"\0(\d+)\0\s*", cell):
        return quoted[int(found[1])]
    if "\0" in cell or cell.lstrip().startswith('"'):
        raise ValueError("a quote is not closed, or has text after it")
    return cell.lstrip(" ")


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def _written(item: str, separator: str) -> str:
    """Quoted, unless no reader could take it for anything else."""
    marks = {*separator, *'"#,;', *(" " if separator.isspace() else "")}
    plain = item.isprintable() and not marks & set(item) and item.lower() != "support"
    plain = plain and not re.search(f"{ARROW}|{ANY_THEN}", item)
    return item if plain else '"' + item.replace('"', '""') + '"'


def as_lines(itemsets: Listed, separator: str, ordered: bool = False) -> Iterator[str]:
    # A tab on every line tells the reader that tabs separate, even if each itemset has one item.
    gap = "\t" if separator == "\t" else " "
    for items, support in itemsets:
        parts = [[item] for item in items] if ordered else [items]
        line = f" {THEN} ".join(_line(part, separator) for part in parts)
        yield f"{line}{gap}#SUP: {support}\n"


def rule_lines(rules: ListedRules, separator: str) -> Iterator[str]:
    gap = "\t" if separator == "\t" else " "
    for left, then, support, confidence, lift in rules:
        figures = f"#SUP: {support} #CONF: {confidence:.3f} #LIFT: {lift:.2f}"
        yield gap.join([_line(left, separator), ARROW, _line([then], separator), figures]) + "\n"


def _line(items: Sequence[str], separator: str) -> str:
    return separator.join(_written(item, separator.strip(" ") or " ") for item in items)


def as_table(itemsets: Listed, longest: int, ordered: bool = False) -> Iterator[str]:
    """CSV that a spreadsheet shows as text, and that `parse` reads back."""
    word = "step" if ordered else "item"
    yield ",".join(["support", *(f"{word} {place + 1}" for place in range(max(longest, 1)))]) + "\n"
    for items, support in itemsets:
        yield _row([str(support)], items, longest)


def rule_table(rules: ListedRules) -> Iterator[str]:
    longest = max((len(rule[0]) for rule in rules), default=1)
    yield f"support,confidence,lift,then,{','.join(f'if {n + 1}' for n in range(longest))}\n"
    for left, then, support, confidence, lift in rules:
        yield _row([str(support), f"{confidence:.3f}", f"{lift:.2f}"], [then, *left], longest + 1)


def _row(figures: list[str], items: Sequence[str], width: int) -> str:
    cells = [_written(f"'{item}" if FORMULA.match(item) else item, ",") for item in items]
    return ",".join([*figures, *cells, *[""] * (width - len(cells))]) + "\n"
