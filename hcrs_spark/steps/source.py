"""Read, encode and mine: what every command must know of the source."""

from dataclasses import dataclass, replace

import numpy as np

from hcrs_spark.algorithms import mining
from hcrs_spark.algorithms.counting import item_supports
from hcrs_spark.algorithms.problem import Patterns
from hcrs_spark.config.model import Config
from hcrs_spark.data.roles import Roles
from hcrs_spark.data.vocabulary import Vocabulary
from hcrs_spark.engines.dataset import Dataset
from hcrs_spark.errors import InputError
from hcrs_spark.progress import Clock
from hcrs_spark.steps.census import take_census
from hcrs_spark.steps.corpus import StoredCorpus
from hcrs_spark.steps.groups import find_members
from hcrs_spark.steps.named_items import NamedItems
from hcrs_spark.steps.scan import Needs, Scan, scan
from hcrs_spark.steps.spelling import check_spelling, loosest_matching, misreadings

NOTHING_NAMED = NamedItems([], [], [])


@dataclass(frozen=True)
class Mined:
    scan: Scan
    distinct_items: int
    vocabulary: Vocabulary
    corpus: StoredCorpus
    patterns: Patterns
    miner: str

    @property
    def uncoded_items(self) -> int:
        return self.distinct_items - int(
            (self.vocabulary.support[self.vocabulary.groups :] > 0).sum()
        )


def read_source(dataset: Dataset, roles: Roles, needs: Needs, clock: Clock) -> Scan:
    source = scan(dataset, roles, needs)
    if not source.cells:
        raise InputError("The input is empty: it has no transaction with an item.")
    files = {each.place[0] for each in source.as_read}
    for file in sorted(files - {each.place[0] for each in source.as_read if each.has_items}):
        dataset.check_has_column(file, roles.items[0])
    clock.done("read", f"{source.rows:,} transactions")
    return source


def _check_pinned(source: Scan, config: Config) -> None:
    """A misspelt value would leave its rows unprotected."""
    matches = np.sum([summary.pinned for summary in source.summaries], axis=0)
    listed = [(name, value) for name, own in config.never_delete_rows.items() for value in own]
    for (column, value), count in zip(listed, matches):
        if not (count or config.sensitive.allow_absent):
            raise InputError(
                f"never_delete_rows: no row has {value!r} in {column!r}. If that is expected, "
                "set sensitive.allow_absent: true."
            )


def mine_source(
    source: Scan, config: Config, clock: Clock, named: NamedItems = NOTHING_NAMED
) -> Mined:
    min_count, limit = config.min_count_of(source.rows), config.limits.max_itemsets
    wanted = [*named.items, *misreadings(named), *named.groups]
    census = take_census(source, min_count, wanted, loosest_matching(config.input))
    if clashing := named.groups.keys() & census.supports.keys():
        raise InputError(f"The data has an item {min(clashing)!r}. Give the group another name.")
    members = find_members(source, named, config)
    check_spelling(named, source, census.supports | dict.fromkeys(members, 0), config)
    _check_pinned(source, config)
    pinned = {m for entry in named.never_delete for i in entry.items for m in members.get(i, [i])}
    frequent = {name: count for name, count in census.supports.items() if count >= min_count}
    vocabulary = Vocabulary.of(
        frequent | {name: census.supports.get(name, 0) for name in named.items},
        members,
        pinned,
        source.roles.is_ordered,
    )
    clock.done("encode", f"{census.distinct:,} distinct items")
    corpus, miner = (
        source.corpus(vocabulary.for_items_alone),
        config.miner.replace("auto", "bitset"),
    )
    if miner == "fpgrowth" and vocabulary.is_ordered:
        raise InputError("miner: fpgrowth finds no sequences. With input.order, leave miner out.")
    if miner == "fpgrowth":
        spark = source.dataset.engine.spark("miner: fpgrowth")
        mining.check_few_enough(corpus, min_count, limit)  # FPGrowth cannot be stopped at a limit
        patterns = spark.mine_with_fpgrowth(corpus.chunks, corpus.rows, min_count, limit)
    else:
        patterns = mining.mine(corpus, min_count, limit, mining.sample_size(vocabulary.is_ordered))
    if groups := vocabulary.groups:
        corpus = source.corpus(vocabulary)
        held = corpus.sum(lambda rows: item_supports(rows.items, groups)[:groups])
        vocabulary = replace(vocabulary, support=np.append(held, vocabulary.support[groups:]))
    found = patterns.trie.size - 1
    kind, miner = ("sequences", "trie") if patterns.is_ordered else ("itemsets", miner)
    clock.done("mine", f"{found:,} frequent {kind} at min count {min_count:,} ({miner})")
    return Mined(source, census.distinct, vocabulary, corpus, patterns, miner)
