"""The suspects: the infrequent itemsets, of two items or more, whose subsets are all frequent."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Mask, Ragged
from hcrs_spark.algorithms.border import missing_border
from hcrs_spark.algorithms.corpus import Corpus, Rows
from hcrs_spark.algorithms.counting import count
from hcrs_spark.algorithms.eclat import frequent_pairs
from hcrs_spark.algorithms.exposure.expectation import (
    Expected,
    PairForecast,
    as_ragged,
    by_length,
    items_of,
    nodes_without,
)
from hcrs_spark.algorithms.hashing import uniform
from hcrs_spark.algorithms.mining import sample_size, supports_in
from hcrs_spark.algorithms.problem import Patterns
from hcrs_spark.algorithms.trie import Trie, from_itemsets

# Of the min count. Itemsets with less support than this, seen and expected, are past counting.
FAINTEST = 0.1
# Of the min count: two items that meet this often are taken to keep each other company.
COMPANY = 0.5
MOST_GENERATED = 1_000_000
MOST_OF_A_LENGTH = 100_000
LONGEST = 30


@dataclass(frozen=True)
class Suspects:
    """Those of one length."""

    items: Codes  # a row each
    seen: Counts
    expected: Expected


@dataclass(frozen=True)
class Survey:
    suspects: list[Suspects]  # by ascending length
    forecast: PairForecast


def survey(corpus: Corpus, patterns: Patterns, nominees: Ragged) -> Survey:
    """In two passes. No limit on the number of suspects leaves out one of the `nominees`."""
    trie = patterns.trie
    singles = slice(1, trie.first_child[1])
    share = min(
        1.0, sample_size(patterns.is_ordered) / max(int(patterns.support[singles].sum()), 1)
    )
    sample = Ragged.concat(corpus.collect(partial(_sample, share)))
    sample = sample.keep(np.isin(sample.values, trie.item[singles]))
    forecast = PairForecast.of(_company(sample, share, patterns), FAINTEST * patterns.min_count)
    groups = [
        _pairs(sample, share, patterns, forecast),
        *_longer(patterns, forecast),
        *(_in_border(trie, items) for _, items in by_length(nominees) if items.shape[1] > 1),
    ]
    candidates = Ragged.concat([as_ragged(items) for items in groups])
    return Survey(_counted(corpus, candidates, patterns, forecast), forecast)


def _counted(
    corpus: Corpus, candidates: Ragged, patterns: Patterns, forecast: PairForecast
) -> list[Suspects]:
    """Each candidate once, unless it is too faint."""
    if not len(candidates):
        return []
    listed, repeated = from_itemsets(candidates)
    nodes, support, suspects = (
        np.flatnonzero(np.bincount(repeated)),
        supports_in(corpus, listed),
        [],
    )
    for places, items in by_length(listed.itemsets(nodes)):
        seen, expected = support[nodes[places]], Expected.of(items, patterns, forecast)
        if (kept := ~is_faint(seen, expected, patterns.min_count)).any():
            suspects.append(Suspects(items[kept], seen[kept], expected.take(kept)))
    return suspects


def is_faint(seen: Counts, expected: Expected, min_count: int) -> Mask:
    return np.maximum(seen, expected.most) < FAINTEST * min_count


def _in_border(trie: Trie, items: Codes) -> Codes:
    return items[(trie.find(as_ragged(items)) < 0) & (nodes_without(trie, items, 1) >= 0).all(1)]


def _sample(share: float, rows: Rows) -> Ragged:
    return rows.items.take(np.flatnonzero(uniform(rows.identity) < share))


def _shown(sample: Ragged, lowest: float, most: int) -> Counts:
    """The pairs that the sample holds at least so often, or the commonest if they are too many."""
    while len(pairs := frequent_pairs(sample, max(2, math.ceil(lowest)))) > most:
        lowest = 1.5 * max(2, lowest)
    return pairs


def _company(sample: Ragged, share: float, patterns: Patterns) -> Patterns:
    """The frequent items and pairs, and with estimated supports the pairs that come close."""
    frequent, old = patterns.trie.prune(patterns.trie.depths() <= 2)
    lowest = COMPANY * share * patterns.min_count
    pairs = items_of(_shown(sample, lowest, MOST_OF_A_LENGTH + frequent.size))
    trie, number = frequent.extend(frequent.find(as_ragged(pairs[:, :1])), pairs[:, 1])
    support = (count(trie, sample) / share).astype(np.int64)
    support[number[: frequent.size]] = patterns.support[old]
    return Patterns(trie, support, 0, patterns.is_ordered)


def _pairs(sample: Ragged, share: float, patterns: Patterns, forecast: PairForecast) -> Codes:
    """The infrequent pairs that the sample shows, and those that one would expect it to show."""
    most = MOST_OF_A_LENGTH + patterns.trie.size
    shown = _shown(sample, FAINTEST * share * patterns.min_count, most)
    likeliest = np.argsort(-forecast.support, kind="stable")[:most]
    keys = np.sort(np.append(shown, forecast.pairs[likeliest]))
    items = items_of(keys[np.diff(keys, prepend=-1) > 0])
    return items[patterns.trie.find(as_ragged(items)) < 0]


def _longer(patterns: Patterns, forecast: PairForecast) -> list[Codes]:
    trie = patterns.trie
    parents, lasts = missing_border(
        trie, trie.depths() < LONGEST, MOST_GENERATED, patterns.is_ordered
    )
    groups = []
    for places, stems in by_length(trie.itemsets(parents)):
        items = np.column_stack([stems, lasts[places]])
        if len(items) > MOST_OF_A_LENGTH:
            most = Expected.of(items, patterns, forecast).most
            items = items[np.sort(np.argsort(-most, kind="stable")[:MOST_OF_A_LENGTH])]
        groups.append(items)
    return groups
