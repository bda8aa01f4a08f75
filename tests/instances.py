"""Small random problems."""

import random
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from scripts.in_memory import LocalData

ITEMS = "abcdefg"
DISCLOSURES = [Fraction(0), Fraction(3, 10), Fraction(3, 4), Fraction(1), "below_support"]

baskets = st.lists(st.frozensets(st.sampled_from(ITEMS)), min_size=1, max_size=30).map(
    lambda rows: [*rows, frozenset(ITEMS)]
)
secrets = st.lists(
    st.frozensets(st.sampled_from(ITEMS), min_size=1, max_size=3),
    min_size=1,
    max_size=4,
    unique=True,
)
disclosures = st.sampled_from(DISCLOSURES)


def random_baskets(seed, rows, items=ITEMS, density=0.45):
    draws = random.Random(seed)
    return [frozenset(i for i in items if draws.random() < density) for _ in range(rows)]


def problem_of(rows, sensitive, min_count, disclosure, chunks=1):
    data = LocalData.of(rows, chunks)
    return data, data.problem(data.mine(min_count), data.encode(sensitive), disclosure)


def released(data, plan):
    return [set(row) for row in data.decode(data.release(plan))]


def itemsets_of(data, patterns):
    nodes = np.arange(1, patterns.trie.size)
    itemsets = map(frozenset, data.decode(patterns.trie.itemsets(nodes)))
    return dict(zip(itemsets, patterns.support[nodes].tolist()))


def shopping(seed, rows=60):
    """Baskets of two to five items, in no order."""
    draws = random.Random(seed)
    return [draws.sample("abcdefgh", draws.randint(2, 5)) for _ in range(rows)]
