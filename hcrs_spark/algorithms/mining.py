"""Exact distributed mining: guess from a sample, then count the guesses and their border.

The method is Toivonen's (1996), except for pairs, whose border is quadratic in the number of
items. A frequent pair is frequent in at least one chunk, so the chunks name the possible pairs.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Mask, Ragged
from hcrs_spark.algorithms.border import missing_border
from hcrs_spark.algorithms.corpus import Corpus, Rows
from hcrs_spark.algorithms.counting import count, item_supports, supports
from hcrs_spark.algorithms.eclat import frequent_pairs, mine_rows
from hcrs_spark.algorithms.hashing import uniform
from hcrs_spark.algorithms.limits import MAX_ITEMSETS
from hcrs_spark.algorithms.problem import Patterns
from hcrs_spark.algorithms.trie import Trie, from_itemsets
from hcrs_spark.errors import InputError

LONGEST_PATTERN = 200
SAMPLE_CELLS, SAMPLE_EVENTS = 4_000_000, 1_000_000
CANDIDATES_PER_PASS = 8_000_000
# An itemset at the threshold falls this many deviations short in the sample once in 30,000 times.
DEVIATIONS = 4.0
# Below this count a sample holds mostly coincidences.
LOWEST_SAMPLE_COUNT = 6


def sample_size(is_ordered: bool) -> int:
    return SAMPLE_EVENTS if is_ordered else SAMPLE_CELLS


def supports_in(corpus: Corpus, trie: Trie) -> Counts:
    return corpus.sum(lambda rows: count(trie, rows.items))


def counted_in(corpus: Corpus, secrets: Ragged) -> Counts:
    if not (len(secrets) and corpus.rows):
        return np.zeros(len(secrets), np.int64)
    return corpus.sum(lambda rows: supports(secrets, rows.items))


def mine(
    corpus: Corpus, min_count: int, limit: int = MAX_ITEMSETS, sample_cells: int = SAMPLE_CELLS
) -> Patterns:
    """All frequent itemsets with their supports; an InputError if there are more than `limit`."""
    share = min(1.0, sample_cells / max(corpus.cells, 1))
    samples, singles, pairs = zip(*corpus.collect(partial(_survey, share, min_count, corpus.rows)))
    sample = Ragged.concat(samples)
    guess = _mine_sample(sample, share, min_count, limit)
    if share == 1:
        return guess
    nominated = _with_nominees(guess.trie, np.concatenate(singles), np.concatenate(pairs))
    counter = partial(supports_in, corpus)
    if (found := _completed(*nominated, counter, min_count, limit, guess.is_ordered)) is None:
        raise _too_many(sample, share, min_count, limit)
    return found


def _completed(
    trie: Trie,
    member: Mask,
    counter: Callable[[Trie], Counts],
    min_count: int,
    limit: int,
    is_ordered: bool,
) -> Patterns | None:
    """Count the trie and its members' border, until that border has nothing frequent."""
    support = np.full(trie.size, -1, np.int64)
    while True:
        parents, items = missing_border(trie, member, CANDIDATES_PER_PASS, is_ordered)
        trie, number = trie.extend(parents, items)
        known, support = support, np.full(trie.size, -1, np.int64)
        support[number[: len(known)]] = known
        if support.min() >= 0:
            break
        uncounted, nodes = trie.prune(support < 0)
        support[nodes] = counter(uncounted)
        member = support >= min_count
        if member[1:].sum() > limit or trie.depths()[member].max(initial=0) > LONGEST_PATTERN:
            return None
    trie, nodes = trie.prune(support >= min_count)
    return Patterns(trie, support[nodes], min_count, is_ordered)


def _mine_in_memory(rows: Ragged, min_count: int, limit: int) -> Patterns | None:
    """None if there are more than `limit`. Sequences are found one length after another."""
    if rows.order is None:
        return mine_rows(rows, min_count, limit)

    def counter(trie: Trie) -> Counts:
        return count(trie, rows)

    root = from_itemsets(Ragged.of([]))[0]
    trie, guessed = _with_nominees(root, *_nominees(rows, min_count))
    return _completed(trie, guessed, counter, min_count, limit, is_ordered=True)


def _lowest_count_within(rows: Ragged, too_low: int, limit: int) -> int:
    """A min count above `too_low`, within 5% of the lowest that gives at most `limit` patterns."""
    enough = 2 * too_low
    while _mine_in_memory(rows, enough, limit) is None:
        too_low, enough = enough, 2 * enough
    while enough - too_low > max(1, too_low // 20):
        middle = (too_low + enough) // 2
        if _mine_in_memory(rows, middle, limit) is None:
            too_low = middle
        else:
            enough = middle
    return enough


def check_few_enough(corpus: Corpus, min_count: int, limit: int) -> None:
    """An InputError if a sample shows more than `limit` frequent itemsets."""
    share = min(1.0, SAMPLE_CELLS / max(corpus.cells, 1))
    _mine_sample(Ragged.concat(corpus.collect(partial(_draw, share))), share, min_count, limit)


def _draw(share: float, rows: Rows) -> Ragged:
    return rows.items.take(np.flatnonzero(uniform(rows.ordinal) < share))


def _survey(share: float, min_count: int, total: int, rows: Rows) -> tuple[Ragged, Codes, Counts]:
    """A chunk's part of the sample, and the items and pairs that are frequent in the chunk."""
    if share == 1:
        return rows.items, np.empty(0, np.int32), np.empty(0, np.int64)
    return _draw(share, rows), *_nominees(rows.items, max(1, -(-min_count * len(rows) // total)))


def _nominees(rows: Ragged, min_count: int) -> tuple[Codes, Counts]:
    singles = np.flatnonzero(item_supports(rows, 0) >= min_count).astype(np.int32)
    return singles, frequent_pairs(rows, min_count)


def _sample_counts(share: float, min_count: int) -> tuple[int, int]:
    """The range of sample counts that an itemset just at the threshold is likely to have."""
    if share == 1:
        return min_count, min_count
    expected = share * min_count
    spread = DEVIATIONS * math.sqrt(expected * (1 - share))
    low = max(math.floor(expected - spread), min(LOWEST_SAMPLE_COUNT, min_count))
    return low, max(math.ceil(expected + spread), low)


def _mine_sample(sample: Ragged, share: float, min_count: int, limit: int) -> Patterns:
    low, high = _sample_counts(share, min_count)
    # A guess that is too high costs more passes, never exactness.
    for threshold in sorted({low, (3 * low + high) // 4, (low + high) // 2, high}):
        if (guess := _mine_in_memory(sample, threshold, limit)) is not None:
            return guess
    raise _too_many(sample, share, min_count, limit)


def _too_many(sample: Ragged, share: float, min_count: int, limit: int) -> InputError:
    # The advice leaves room, as a run at the very limit would be slow.
    in_sample = _lowest_count_within(sample, max(1, int(share * min_count)), limit // 4 + 1)
    workable = math.ceil(_sample_counts(share, math.ceil(in_sample / share))[1] / share)
    kind = (
        "itemsets" if sample.order is None else f"sequences, or one of over {LONGEST_PATTERN} items"
    )
    return too_many_itemsets(min_count, limit, f" min_count: {workable} would work.", kind)


def too_many_itemsets(
    min_count: int, limit: int, advice: str = "", kind: str = "itemsets"
) -> InputError:
    return InputError(
        f"At min count {min_count} there are more than {limit:,} frequent {kind}. "
        f"Raise the support, or limits.max_itemsets.{advice}"
    )


def _with_nominees(guess: Trie, singles: Codes, pairs: Counts) -> tuple[Trie, Mask]:
    """Add the chunks' items and pairs. The mask marks the nodes that were guessed."""
    trie, first_numbers = guess.extend(np.zeros_like(singles), singles)
    pairs = np.unique(pairs)
    tops = trie.find(Ragged(np.arange(len(pairs) + 1), (pairs >> 32).astype(np.int32)))
    trie, numbers = trie.extend(tops, (pairs & 0xFFFFFFFF).astype(np.int32))
    guessed = np.zeros(trie.size, np.bool_)
    guessed[numbers[first_numbers[: guess.size]]] = True
    return trie, guessed
