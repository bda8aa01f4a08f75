"""The itemsets and items that the user named, as the data spells them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from hcrs_spark.algorithms.targets import Disclosure
from hcrs_spark.config import itemset_file
from hcrs_spark.config.model import Config, Itemset, ItemsetList
from hcrs_spark.data.roles import Roles
from hcrs_spark.engines.base import Engine
from hcrs_spark.engines.file_access import reading
from hcrs_spark.engines.filesystem import name_of, on_driver
from hcrs_spark.errors import InputError
from hcrs_spark.formats.chunks import as_chunks

LONGEST_ITEMSET = 10_000

type Pattern = frozenset[str] | tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Entry:
    position: int  # in the user's list, from 1
    items: frozenset[str]
    disclosure: Disclosure | None = None
    unsplit: frozenset[str] = frozenset()  # its line as one item, if the separator was a guess
    left: frozenset[str] | None = None  # of a rule
    sequence: tuple[str, ...] = ()  # of an ordered pattern

    @property
    def pattern(self) -> Pattern:
        return self.sequence or self.items


@dataclass(frozen=True, repr=False)
class NamedItems:
    sensitive: list[Entry]
    protect: list[Entry]
    never_delete: list[Entry]
    groups: dict[str, str] = field(default_factory=dict)  # as an item -> its key in the config

    def labelled(self) -> Iterator[tuple[str, Entry]]:
        yield from ((f"Sensitive itemset {each.position}", each) for each in self.sensitive)
        yield from ((f"Protect itemset {each.position}", each) for each in self.protect)
        yield from (("never_delete", each) for each in self.never_delete)

    @property
    def items(self) -> list[str]:
        return sorted({item for _, entry in self.labelled() for item in entry.items})


def read_named_items(engine: Engine, roles: Roles, config: Config) -> NamedItems:
    aliases = dict(
        zip(roles.matching.aliases, roles.matching.typed(roles.matching.aliases.values()))
    )
    names = set(aliases.values())

    def resolved(name: str) -> str:
        if name in names and aliases.get(name, name) != name:
            raise InputError(f"{name!r} is the name of one SPMF item and the number of another.")
        return aliases.get(name, name)

    def entries(listed: list[tuple[Itemset, list[str]]]) -> list[Entry]:
        if any(len(itemset.items) > LONGEST_ITEMSET for itemset, _ in listed):
            raise InputError(f"An itemset may have at most {LONGEST_ITEMSET:,} items.")
        typed = list(
            {
                item
                for itemset, unsplit in listed
                for item in [*itemset.items, *itemset.then, *unsplit]
            }
        )
        name = dict(zip(typed, roles.matching.typed(typed)))
        return [
            Entry(
                position,
                frozenset(resolved(name[item]) for item in [*itemset.items, *itemset.then]),
                itemset.disclosure,
                frozenset(name[line] for line in unsplit),
                frozenset(resolved(name[item]) for item in itemset.items) if itemset.then else None,
                tuple(resolved(name[item]) for item in itemset.items)
                if itemset.ordered and itemset.items[1:]
                else (),
            )
            for position, (itemset, unsplit) in enumerate(listed, 1)
        ]

    sensitive = entries(_listed(engine, roles, "sensitive", config.sensitive))
    if not sensitive:
        raise InputError("The sensitive list is empty.")
    for entry in (entry for entry in sensitive if entry.left):
        if not config.min_confidence:
            raise InputError(f"Sensitive itemset {entry.position} is a rule. Set min_confidence.")
        if entry.left == entry.items:
            raise InputError(f"Sensitive rule {entry.position} has nothing new on its right side.")
    marked = (f"@{key.removeprefix('@')}" for key in config.groups)
    groups = dict(zip(roles.matching.typed(list(marked)), config.groups))
    if len(groups) < len(config.groups):
        raise InputError("groups: two names are the same by the rules for matching items.")
    protect = entries(_listed(engine, roles, "protect", config.protect))
    never_delete = entries([(Itemset(items=[i]), []) for i in config.never_delete])
    named = NamedItems(sensitive, protect, never_delete, groups)
    for label, entry in named.labelled():
        if entry.sequence and not roles.is_ordered:
            raise InputError(
                f"{label} is an ordered pattern. Set input.order to the column that orders the "
                "events, or to true if items are listed in order. If the arrow is part of an item, "
                "put that in double quotes."
            )
    return named


def _listed(
    engine: Engine, roles: Roles, key: str, section: ItemsetList
) -> list[tuple[Itemset, list[str]]]:
    """Each itemset, with what its line would be as one item."""
    typed: list[tuple[Itemset, list[str]]] = [(itemset, []) for itemset in section.itemsets]
    if not section.path:
        return typed
    text = _read(engine, key, section.path, section.encoding)
    separator = roles.separator or itemset_file.guess_separator(
        text, roles.description.spec.option("sep")
    )
    lines = {line.partition(" #")[0].strip() for line in text.splitlines()}

    def unsplit(items: list[str]) -> list[str]:
        joined = [joint.join(items) for joint in (separator, f"{separator} ")]
        return [line for line in joined if not roles.separator and items[1:] and line in lines]

    itemsets = itemset_file.parse(text, separator, section.path)
    return [*((itemset, unsplit(itemset.items)) for itemset in itemsets), *typed]


def _read(engine: Engine, key: str, path: str, encoding: str) -> str:
    system, full = engine.locate(on_driver(path))
    if not system.exists(full):
        if not (shipped := engine.shipped_copy(name_of(path))):
            # Without a file's ending, the "path" may be an itemset typed in the wrong place.
            name = path if re.fullmatch(r"[^\s,;]*\.(txt|csv|tsv|dat)", path) else "the file"
            raise InputError(f"{key}.path: {name} does not exist.")
        system, full = engine.locate(on_driver(shipped))
    with reading(path):
        return b"".join(as_chunks([system.read(full)], encoding, f"{key}.encoding")).decode()
