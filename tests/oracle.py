"""Plain-Python mining and HCRS, written from the definitions, to hold the product against."""

from collections import Counter
from fractions import Fraction
from itertools import combinations, permutations, product
from math import floor, inf

from scipy.stats import poisson


def subsets(row):
    return (frozenset(c) for size in range(len(row)) for c in combinations(sorted(row), size + 1))


def support(rows, itemset):
    return sum(itemset <= row for row in rows)


def frequent(rows, min_count):
    counts = Counter(itemset for row in rows for itemset in subsets(row))
    return {itemset: count for itemset, count in counts.items() if count >= min_count}


def target(count, disclosure, min_count):
    return min_count - 1 if disclosure == "below_support" else floor(disclosure * count)


def misses(source, release, sensitive, min_count):
    return set(frequent(source, min_count)) - set(sensitive) - set(frequent(release, min_count))


def hcrs(source, sensitive, min_count, disclosure, tie_order):
    """`tie_order` lists the row numbers in the order that breaks equal TCRs."""
    others = set(frequent(source, min_count)) - set(sensitive)
    item_support = Counter(item for row in source for item in row)

    def ratio(row, item=None):
        def inside(family):
            return sum(s <= row and (item is None or item in s) for s in family)

        return Fraction(inside(sensitive), inside(others)) if inside(others) else inf

    rows = [set(row) for row in source]
    ranked = sorted(tie_order, key=lambda number: -ratio(source[number]))
    for secret in sorted(sensitive, key=lambda s: support(source, s)):
        holders = [rows[number] for number in ranked if secret <= rows[number]]
        excess = len(holders) - target(support(source, secret), disclosure, min_count)
        for row in holders[: max(excess, 0)]:
            row.remove(min(secret, key=lambda i: (-ratio(row, i), item_support[i], i)))
    return rows


def orders_of(visit):
    """A visit is a list of steps, each a list of events at one time."""
    return {sum(way, ()) for way in product(*map(permutations, visit))}


def sequences_in(visit):
    return {c for o in orders_of(visit) for n in range(len(o)) for c in combinations(o, n + 1)}


def holds(visit, secret):
    """A secret is a tuple in order, or a set."""
    if isinstance(secret, tuple):
        return secret in sequences_in(visit)
    return secret <= {item for step in visit for item in step}


def frequent_sequences(visits, min_count):
    counts = Counter(sequence for visit in visits for sequence in sequences_in(visit))
    return {sequence: count for sequence, count in counts.items() if count >= min_count}


def is_significant(terms, count_support):
    """`terms` is a tuple, and `count_support` takes one; the empty tuple counts all rows."""
    observed = count_support(terms)

    def count_without(*dropped):
        return count_support(tuple(t for index, t in enumerate(terms) if index not in dropped))

    if len(terms) < 2 or observed < 3:
        return False
    expected = max(
        count_without(a) * count_without(b) / count_without(a, b)
        for a, b in combinations(range(len(terms)), 2)
    )
    return observed >= 1.5 * expected and poisson.sf(observed - 1, expected) < 0.01


def list_significant(rows, itemsets):
    rows = list(map(set, rows))
    return [
        itemset
        for itemset in itemsets
        if is_significant(tuple(itemset), lambda terms: support(rows, set(terms)))
    ]


def list_items_over_budget(source, release, itemsets, min_count, max_item_loss=None):
    """The default budget may be exceeded by one deletion, for rounding."""
    source = list(map(set, source))
    before, after = (Counter(i for row in rows for i in set(row)) for rows in (source, release))
    proportional_loss = Counter()
    for itemset in itemsets:
        for item in itemset:
            proportional_loss[item] += support(source, set(itemset)) / sum(map(before.get, itemset))

    def get_budget(item):
        if max_item_loss is not None:
            return max_item_loss * before[item]
        return max(0.2, 1.1 * proportional_loss[item]) * before[item] + 1

    return [i for i, n in before.items() if n >= min_count and n - after[i] > get_budget(i)]
