"""Check the items that the user named against the data's. A misspelt one would keep its secret."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from hcrs_spark.config.model import Config, Input
from hcrs_spark.data import separators
from hcrs_spark.data.matching import SITE, Matching
from hcrs_spark.errors import InputError
from hcrs_spark.steps.census import nearest_item
from hcrs_spark.steps.named_items import NamedItems
from hcrs_spark.steps.scan import Scan

MARKS = f"[{separators.MARKS}\n]"
LOOKS_LIKE_URL = re.compile(
    r"^/|://|\?\S*=|%[0-9a-fA-F]{2}|^\S+/$|^\S*[^\s\d]#[^\s\d]\S*$|^\S+/\S*[?#]|\.\w+[?#]"
)


def loosest_matching(spec: Input) -> Matching:
    """Takes together all spellings that the config has not declared to be different."""
    urls = None if spec.urls == "exact" else "one_site"
    return Matching(spec.case != "sensitive", urls, collapse_spaces=spec.spaces != "exact")


def misreadings(named: NamedItems) -> list[str]:
    """What the items would be had the list meant another separator."""
    parts = {part for item in named.items for way in _splits(item) for part in way}
    return sorted(parts.union(*(entry.unsplit for _, entry in named.labelled())))


def check_spelling(
    named: NamedItems, scan: Scan, supports: Mapping[str, int], config: Config
) -> None:
    for position, item, other in _other_spellings(named, supports, config.input):
        if remedy := _remedy(item, other, config.input):
            # A query may name further pages, so only the start of one is shown.
            shown = re.sub(r"(?s)(?<=.)([?#]).+", r"\1...", other)
            raise InputError(
                f"Sensitive itemset {position} has {item!r}, and the data has {shown!r}. {remedy}"
            )
    for label, entry in named.labelled():
        if entry.unsplit & supports.keys():
            raise InputError(
                f"{label} can be read as one item or as several. Put each item in double quotes."
            )
    _check_no_joined_secret(named, scan, supports)
    if any("" in entry.items for _, entry in named.labelled()):
        raise InputError(
            "An item of the lists is also in input.missing, which says that it is none."
        )
    absent = [(label, e) for label, e in named.labelled() if not e.items <= supports.keys()]
    for label, entry in absent:
        item = min(entry.items - supports.keys())
        if any(re.search(r"[=-]>|\u2192", each) for each in entry.items - supports.keys()):
            raise InputError(
                f"{label} seems to have an arrow. A rule is written `a b ==> c`, and an ordered "
                "pattern `a -> b` or {sequence: [a, b]}. Each arrow needs spaces around it."
            )
        # Such an "item" may be a whole itemset, so it is not shown.
        several = re.search(MARKS, item) or (" " in item and len(entry.items) == 1)
        splits = any(all(part in supports for part in way) for way in _splits(item))
        if splits or (several and not config.sensitive.allow_absent):
            raise InputError(
                f"{label} has an item that is not in the data and may be several. Separate items "
                "as in the input, or write a YAML list such as [[a, b]]. If it is one item, check "
                "its spelling, input.layout and input.separator."
            )
        if item.startswith("@") and named.groups:
            raise InputError(f"{label}: {item!r} is no item of the data, and not among the groups.")
        if not config.sensitive.allow_absent:
            nearest = nearest_item(scan, item)
            raise InputError(
                f"{label}: the item {item!r} occurs nowhere in the data."
                + (f" Did you mean {nearest!r}?" if nearest else "")
                + (f" {len(absent) - 1} more entries have such items." if absent[1:] else "")
                + " If that is expected, set sensitive.allow_absent: true."
            )


def _check_no_joined_secret(named: NamedItems, scan: Scan, supports: Mapping[str, int]) -> None:
    """Lines far into a file may have another separator, and then pass for one item each."""
    description = scan.roles.description
    if not scan.roles.separator or description.spec.separator or description.spec.option("sep"):
        return
    joined = [
        {part.strip() for part in re.split(MARKS, name)}
        for name in supports
        if re.search(MARKS, name)
    ]
    for entry in named.sensitive if joined else ():
        if len(entry.items) > 1 and any(entry.items <= parts for parts in joined):
            raise InputError(
                f"Sensitive itemset {entry.position} stands within one item of the data, so some "
                "rows seem to have another separator. Mend them or, if that is one item's name, "
                "state input.separator."
            )


def _other_spellings(
    named: NamedItems, supports: Mapping[str, int], spec: Input
) -> Iterator[tuple[int, str, str]]:
    names = sorted({*supports, *named.items})
    loose, spellings = dict(zip(names, loosest_matching(spec).typed(names))), defaultdict(list)
    for name in sorted(supports):
        spellings[loose[name]].append(name)
    first = {item: entry.position for entry in named.sensitive[::-1] for item in entry.items}
    for item, position in sorted(first.items(), key=lambda pair: pair[::-1]):
        yield from ((position, item, other) for other in spellings[loose[item]] if other != item)


def _remedy(item: str, other: str, spec: Input) -> str | None:
    def same(urls: str | None, collapse_spaces: bool = spec.spaces != "exact") -> bool:
        matching = Matching(spec.case != "sensitive", urls, collapse_spaces=collapse_spaces)
        return len(set(matching.typed([item, other]))) == 1

    if same(None, collapse_spaces=spec.spaces == "collapse"):
        return "Set input.case: insensitive if they are one item, else input.case: sensitive."
    if same(None):
        return "Set input.spaces: collapse if they are one item, else input.spaces: exact."
    if not (LOOKS_LIKE_URL.search(item) or LOOKS_LIKE_URL.search(other)):
        return None
    if same("path"):
        return (
            "Set input.urls: path if they are the same page, or input.urls: exact if they are not."
        )
    if len({_host(item), _host(other)} - {None}) > 1:
        return None
    return (
        "Set input.urls: one_site if they are the same page, or input.urls: exact if they are not."
    )


def _host(url: str) -> str | None:
    if not (site := re.match(SITE, url)):
        return None
    return str(urlsplit("//" + re.sub(r"[][]", "", site[0]).split("//")[-1]).hostname).removeprefix(
        "www."
    )


def _splits(item: str) -> list[list[str]]:
    ways = (re.split(marks, item) for marks in (MARKS, r"\s", r"[+&]"))
    return [[part.strip() for part in way if part.strip()] for way in ways if len(way) > 1]
