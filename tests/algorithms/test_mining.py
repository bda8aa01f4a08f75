import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcrs_spark.algorithms import counting, eclat, mining
from hcrs_spark.algorithms.corpus import Rows
from hcrs_spark.algorithms.trie import from_itemsets
from hcrs_spark.errors import InputError
from scripts.in_memory import LocalData
from scripts.quest import Quest
from tests import oracle
from tests.instances import baskets, itemsets_of, random_baskets, secrets


@given(baskets, st.integers(1, 8), st.sampled_from([1, 10, 40, 10**6]), st.integers(1, 5))
def test_exact_whatever_the_sample(rows, min_count, sample_cells, chunks):
    data = LocalData.of(sorted(rows, key=sorted), chunks)
    patterns = mining.mine(data.corpus, min_count, sample_cells=sample_cells)
    assert itemsets_of(data, patterns) == oracle.frequent(rows, min_count)


def test_exact_when_the_sample_is_wholly_misleading(monkeypatch):
    rows = [frozenset("abc")] * 300 + [frozenset("uvwxyz")] * 100
    data = LocalData.of(rows, chunks=4)

    def first_rows(share, chunk):
        return chunk.items.take(np.flatnonzero(chunk.ordinal < 100))

    monkeypatch.setattr(mining, "_draw", first_rows)
    patterns = mining.mine(data.corpus, 100, sample_cells=400)
    assert itemsets_of(data, patterns) == oracle.frequent(rows, 100)


@pytest.mark.parametrize("dense_width", [0, 100])
def test_pairs_with_few_and_with_many_items(monkeypatch, dense_width):
    monkeypatch.setattr(eclat, "DENSE_PAIRS_WIDTH", dense_width)
    rows = random_baskets(9, 100)
    data = LocalData.of(rows)
    pairs = eclat.frequent_pairs(data.corpus.chunks[0].items, 20).tolist()
    found = {frozenset({data.names[pair >> 32], data.names[pair % 2**32]}) for pair in pairs}
    assert found == {itemset for itemset in oracle.frequent(rows, 20) if len(itemset) == 2}


def test_a_border_too_large_for_one_pass_takes_several(monkeypatch):
    monkeypatch.setattr(mining, "CANDIDATES_PER_PASS", 3)
    rows = random_baskets(1, 200)
    data = LocalData.of(rows, chunks=3)
    patterns = mining.mine(data.corpus, 8, sample_cells=30)
    assert itemsets_of(data, patterns) == oracle.frequent(rows, 8)


@given(baskets, secrets)
def test_counts_any_itemsets(rows, itemsets):
    data = LocalData.of(rows)
    trie, nodes = from_itemsets(data.encode(itemsets))
    counts = mining.supports_in(data.corpus, trie)[nodes]
    assert counts.tolist() == [oracle.support(rows, itemset) for itemset in itemsets]


def test_counting_agrees_with_mining_across_tiles(monkeypatch):
    monkeypatch.setattr(counting, "TILE_CELLS", 5000)
    data = LocalData.of(random_baskets(2, 3000, "abcdefghijkl"))
    patterns = data.mine(60)
    items = Rows.concat(data.corpus.chunks).items
    assert np.array_equal(counting.count(patterns.trie, items), patterns.support)


@pytest.mark.parametrize("sample_cells", [10**6, 2000])
def test_an_explosion_is_refused_with_a_support_that_works(sample_cells):
    long_row = frozenset(map(str, range(60)))
    data = LocalData.of([long_row] * 50 + random_baskets(3, 500))
    with pytest.raises(InputError, match="would work") as refusal:
        mining.mine(data.corpus, 20, limit=1000, sample_cells=sample_cells)
    workable = int(re.search(r"min_count: (\d+)", str(refusal.value))[1])
    assert 50 < workable < 120
    assert mining.mine(data.corpus, workable, 1000, sample_cells).trie.size > 1


def test_quest_follows_its_parameters_and_seed():
    rows = Quest(10, 4, 200, seed=1).baskets(3000)
    assert len(rows) == 3000
    assert 9 < rows.lengths.mean() < 11
    assert rows.values.max() < 200
    assert np.array_equal(rows.values, Quest(10, 4, 200, seed=1).baskets(3000).values)
    assert not np.array_equal(rows.values, Quest(10, 4, 200, seed=2).baskets(3000).values)
