"""Choose among the frequent itemsets, so that an owner can decide what to hide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Counts
from hcrs_spark.algorithms.rules import Rules
from hcrs_spark.config.model import Config
from hcrs_spark.data.delimiter import WHITESPACE
from hcrs_spark.data.roles import assign_roles
from hcrs_spark.data.separators import check_not_phrases
from hcrs_spark.engines.dataset import Dataset
from hcrs_spark.errors import InputError
from hcrs_spark.progress import Clock
from hcrs_spark.steps.scan import Needs
from hcrs_spark.steps.source import Mined, mine_source, read_source


class FrequentItemset(NamedTuple):
    items: list[str]
    support: int

    @property
    def as_listed(self) -> list[str] | dict[str, list[str]]:
        return self.items


class FrequentSequence(FrequentItemset):
    @property
    def as_listed(self) -> dict[str, list[str]]:
        return {"sequence": self.items}


class Rule(NamedTuple):
    left: list[str]
    then: str
    support: int
    confidence: float
    lift: float

    @property
    def as_listed(self) -> dict[str, list[str]]:
        return {"if": self.left, "then": [self.then]}


@dataclass(frozen=True)
class Selection:
    mined: Mined
    nodes: Counts  # the most frequent first

    @staticmethod
    def of(
        dataset: Dataset,
        config: Config,
        clock: Clock,
        containing: Sequence[str],
        min_length: int,
        max_length: int | None,
    ) -> Selection:
        roles = assign_roles(dataset.description, config.output, dataset.head)
        if roles.separator == WHITESPACE and not config.input.separator:
            # `sanitize` notices such names when the sensitive list's items are not in the data.
            check_not_phrases(dataset.head(roles.items)[0].drop_null().to_pylist())
        mined = mine_source(read_source(dataset, roles, Needs(), clock), config, clock)
        trie, depths = mined.patterns.trie, mined.patterns.trie.depths()
        wanted = (depths >= max(min_length, 1)) & (depths <= (max_length or depths.max()))
        names = roles.matching.names(pa.array(containing, pa.string()))
        for item, code in zip(containing, mined.vocabulary.codes(names)):
            if code < 0:
                raise InputError(f"{item!r} is not a frequent item.")
            holds = (trie.item == code) & (depths > 0)
            for level in trie.levels():
                holds[level] |= holds[trie.parent[level]]
            wanted &= holds
        nodes = np.flatnonzero(wanted)
        return Selection(mined, nodes[np.argsort(-mined.patterns.support[nodes], kind="stable")])

    def top(self, count: int | None) -> list[FrequentItemset]:
        patterns, nodes = self.mined.patterns, self.nodes[:count]
        itemsets = self.mined.vocabulary.spell(patterns.trie.itemsets(nodes))
        kind = FrequentSequence if patterns.is_ordered else FrequentItemset
        return list(map(kind, itemsets, patterns.support[nodes].tolist()))

    def rules(self, config: Config, count: int | None) -> tuple[list[Rule], int]:
        """Those with the highest confidence, and the number of all."""
        if not config.min_confidence:
            raise InputError("Rules need min_confidence.")
        if self.mined.patterns.is_ordered:
            raise InputError("Rules come from itemsets. To list them, set input.order: false.")
        patterns, rules = self.mined.patterns, Rules.of(self.mined.patterns.trie)
        rules = rules.take(
            np.isin(rules.whole, self.nodes)
            & rules.minable(patterns.support, patterns.min_count, config.min_confidence)
        )
        return strongest(rules, self.mined, count), len(rules.whole)


def strongest(rules: Rules, mined: Mined, count: int | None) -> list[Rule]:
    """By confidence in the source, then by support."""
    support, vocabulary = mined.patterns.support, mined.vocabulary
    confidence = support[rules.whole] / support[rules.left]
    order = np.lexsort((-support[rules.whole], -confidence))[:count]
    rules, confidence = rules.take(order), confidence[order]
    columns = (
        vocabulary.spell(mined.patterns.trie.itemsets(rules.left)),
        vocabulary.names.take(rules.then).to_pylist(),
        support[rules.whole].tolist(),
        confidence.tolist(),
        (confidence * mined.scan.rows / vocabulary.support[rules.then]).tolist(),
    )
    return [Rule(*values) for values in zip(*columns)]
