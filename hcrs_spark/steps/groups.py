"""Find the members of the config's groups among the source's items."""

import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Mask
from hcrs_spark.config.model import Config, Group
from hcrs_spark.data.arrow import to_mask
from hcrs_spark.data.block import Block
from hcrs_spark.data.matching import Matching
from hcrs_spark.errors import InputError
from hcrs_spark.steps.census import nearest_item
from hcrs_spark.steps.named_items import NamedItems
from hcrs_spark.steps.scan import Scan
from hcrs_spark.steps.spelling import loosest_matching

MOST_TYPOS = 10  # more absent items than this are no slips

type Way = tuple[str, str, int]  # a group, one of its keys, and an entry there


def find_members(source: Scan, named: NamedItems, config: Config) -> dict[str, set[str]]:
    """Any spelling counts that the config has not declared to be another item."""
    if not named.groups:
        return {}
    find = partial(_members, config.groups, loosest_matching(config.input))
    parts = source.stored.light.map(find).collect()
    found = {way: {item for part in parts for item in part[way]} for way in parts[0]}
    members = {
        name: {item for way, own in found.items() if way[0] == key for item in own}
        for name, key in named.groups.items()
    }
    if not config.sensitive.allow_absent:
        for (key, kind, number), own in found.items():
            if not own:
                _refuse(key, f"no item of the data fits entry {number + 1} of its {kind}.")
        for name, key in named.groups.items():
            _check_typos(key, config.groups[key].items, members[name], source, config)
    return members


def _refuse(key: str, fault: str) -> None:
    raise InputError(
        f"groups.{key}: {fault} If that is expected, set sensitive.allow_absent: true."
    )


def _check_typos(
    key: str, listed: list[str], members: set[str], source: Scan, config: Config
) -> None:
    """A catalogue may have items that nobody bought, so only a near miss stops the run."""
    loosely = loosest_matching(config.input)
    present = set(loosely.typed(members))
    absent = [item for item, name in zip(listed, loosely.typed(listed)) if name not in present]
    for item in absent if len(absent) <= MOST_TYPOS else ():
        nearest = nearest_item(source, item) or item
        is_near = SequenceMatcher(None, item, nearest).ratio() >= 0.8
        if (
            is_near
            and nearest not in members
            and re.sub(r"\d", "", item) != re.sub(r"\d", "", nearest)
        ):
            _refuse(key, f"{item!r} occurs nowhere in the data. Did you mean {nearest!r}?")


def _members(
    groups: dict[str, Group], loosely: Matching, blocks: Iterable[Block]
) -> list[dict[Way, set[str]]]:
    found: dict[Way, set[str]] = defaultdict(set)
    listed = {key: pa.array(loosely.typed(g.items), pa.string()) for key, g in groups.items()}
    for block in blocks:
        spellings, fits = (block.names, loosely.names(block.names)), {}
        for key, group in groups.items():
            if group.items:
                fits[key, "items", 0] = to_mask(pc.is_in(spellings[1], listed[key]))
            for number, value in enumerate(group.value):
                fits[key, "value", number] = block.members[key, value]
            for number, pattern in enumerate(group.like):
                either = [_like(names, pattern, loosely.fold_case) for names in spellings]
                fits[key, "like", number] = either[0] | either[1]
        for way, mask in fits.items():
            found[way].update(block.names.filter(pa.array(mask)).to_pylist())
    return [found] if found else []


def _like(names: pa.Array, pattern: str, ignore_case: bool) -> Mask:
    """A star stands for any text."""
    escaped = re.sub(r"[%_\\]", r"\\\g<0>", pattern.strip()).replace("*", "%")
    return to_mask(pc.match_like(names, escaped, ignore_case=ignore_case))
