"""The codes and supports of patterns that the user named."""

from collections.abc import Sequence

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Ragged
from hcrs_spark.algorithms.mining import counted_in
from hcrs_spark.steps.named_items import Pattern
from hcrs_spark.steps.source import Mined


def coded(mined: Mined, patterns: Sequence[Pattern]) -> Ragged:
    code = {name: index for index, name in enumerate(mined.vocabulary.names.to_pylist())}
    is_sequence = np.array([isinstance(each, tuple) for each in patterns], np.bool_)
    listed = ([code[item] for item in each] for each in patterns)
    lists = Ragged.of(own if keep else sorted(own) for own, keep in zip(listed, is_sequence))
    return (
        lists.in_order(lists.places * is_sequence[lists.owners])
        if mined.patterns.is_ordered
        else lists
    )


def supports_of(mined: Mined, itemsets: Ragged) -> Counts:
    nodes = mined.patterns.trie.find(itemsets)
    support = mined.patterns.support[nodes]
    support[nodes < 0] = counted_in(mined.corpus, itemsets.take(np.flatnonzero(nodes < 0)))
    return support
