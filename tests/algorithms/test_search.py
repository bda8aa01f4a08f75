import random
from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hcrs_spark import sanitize
from hcrs_spark.algorithms.arrays import Ragged
from hcrs_spark.algorithms.counting import held_in, supports
from hcrs_spark.algorithms.outcome import outcome_of
from hcrs_spark.algorithms.solving import Settings, Solver
from tests import oracle
from tests.instances import baskets, disclosures, problem_of, random_baskets, released, secrets

PLACES = pytest.mark.parametrize("on_executors", [False, True])
SECRETS = [frozenset(s) for s in ("abc", "cd", "efg", "ah", "bij")]


def search(data, problem, **options):
    with Solver(problem, data.corpus, Settings(effort="low", **options)).solving() as planned:
        return released(data, planned.plan), planned


def meets_targets(source, release, sensitive, min_count, disclosure):
    return all(
        oracle.support(release, s)
        <= oracle.target(oracle.support(source, s), disclosure, min_count)
        for s in sensitive
    )


def score(source, release, sensitive, min_count):
    deletions = sum(map(len, source)) - sum(map(len, release))
    return len(oracle.misses(source, release, sensitive, min_count)), deletions


@pytest.mark.parametrize("disclosure", [Fraction(0), Fraction(1, 2), "below_support"])
@pytest.mark.parametrize("seed", range(8))
def test_finds_the_optimum_of_tiny_instances(seed, disclosure):
    sensitive = [frozenset("ab"), frozenset("bc")]
    others = [
        row for row in random_baskets(seed, 12, "abcde") if not any(s <= row for s in sensitive)
    ]
    held = [row | s for row, s in zip(random_baskets(seed + 50, 4, "abcde"), sensitive * 2)]
    rows = held + others
    ways = [
        [row - gone for gone in [frozenset(), *oracle.subsets(row & set("abc"))]] for row in held
    ]
    optimum = min(
        score(rows, [*way, *others], sensitive, 2)
        for way in product(*ways)
        if meets_targets(rows, [*way, *others], sensitive, 2, disclosure)
    )
    release, _ = search(*problem_of(rows, sensitive, 2, disclosure))
    assert score(rows, release, sensitive, 2) == optimum


@PLACES
@settings(max_examples=40)
@given(baskets, secrets, st.integers(1, 6), disclosures)
def test_meets_the_targets_with_no_needless_deletion(
    on_executors, rows, sensitive, min_count, disclosure
):
    data, problem = problem_of(rows, sensitive, min_count, disclosure)
    release, planned = search(data, problem, on_executors=on_executors)
    plain, _ = search(data, problem, algorithm="hcrs")
    assert meets_targets(rows, release, sensitive, min_count, disclosure)
    assert score(rows, release, sensitive, min_count) <= score(rows, plain, sensitive, min_count)
    assert (planned.hcrs.misses, planned.hcrs.deleted_items) == score(
        rows, plain, sensitive, min_count
    )
    for number, row in enumerate(rows):
        for item in row - release[number]:
            restored = [*release[:number], release[number] | {item}, *release[number + 1 :]]
            assert not meets_targets(rows, restored, sensitive, min_count, disclosure)


@PLACES
@pytest.mark.parametrize("disclosure", [Fraction(0), "below_support"])
def test_beats_hcrs_and_repeats_itself_under_any_chunking(on_executors, disclosure):
    rows = random_baskets(4, 400, "abcdefghij")
    data, problem = problem_of(rows, SECRETS, 16, disclosure)
    release, planned = search(data, problem, on_executors=on_executors)
    assert planned.search == ("executors" if on_executors else "driver")
    assert outcome_of(problem, data.corpus, planned.plan).misses < planned.hcrs.misses
    assert planned.outcome == outcome_of(problem, data.corpus, planned.plan)
    again, _ = search(*problem_of(rows, SECRETS, 16, disclosure, 7), on_executors=on_executors)
    assert again == release
    assert search(data, problem, on_executors=on_executors, seed=1)[0] != release


@PLACES
def test_protected_itemsets_are_kept_where_hiding_allows(on_executors):
    rows = random_baskets(4, 400, "abcdefghij")
    data, problem = problem_of(rows, SECRETS, 16, Fraction(0))
    lost = oracle.misses(rows, search(data, problem, on_executors=on_executors)[0], SECRETS, 16)
    avoidable = [itemset for itemset in lost if not any(s <= itemset for s in SECRETS)]
    for wanted in sorted(avoidable, key=sorted)[:5]:
        protected = np.zeros_like(problem.protected)
        protected[problem.patterns.trie.find(data.encode([wanted, "abcd"])).clip(0)] = True
        protected[0] = False
        release, _ = search(data, replace(problem, protected=protected), on_executors=on_executors)
        assert oracle.support(release, wanted) >= 16


@PLACES
def test_undeletable_items_are_spared(on_executors):
    rows = random_baskets(5, 200, "abcdefghij")
    data, problem = problem_of(rows, SECRETS, 10, "below_support")
    problem = replace(problem, deletable=np.array([name not in "ce" for name in data.names]))
    release, _ = search(data, problem, on_executors=on_executors)
    assert meets_targets(rows, release, SECRETS, 10, "below_support")
    assert all(not (row - left) & set("ce") for row, left in zip(rows, release))


@pytest.mark.parametrize(
    ("disclosure", "place"), [(0, "sample"), ("blend", "sample"), ("below_support", "executors")]
)
@pytest.mark.parametrize("order", [False, True])
def test_prices_from_a_sample_meet_the_targets_and_beat_hcrs(
    sampled_search, monkeypatch, order, disclosure, place
):
    draws = random.Random(1)
    rows = [draws.sample("abcdefghijkl", draws.randint(2, 8)) for _ in range(6000)]
    chosen = [{"sequence": list(s)} if order else list(s) for s in ("abc", "cd", "efg", "ah")]
    given = {"min_count": 85 if order else 420, "disclosure": disclosure, "order": order}
    result = sanitize(rows, chosen, exposure=False, **given)
    plain = sanitize(rows, chosen, exposure=False, algorithm="hcrs", **given)
    assert result.report["search"] == place
    assert result.report["sensitive_above_target"] == 0
    assert result.report["misses"] < plain.report["misses"]
    monkeypatch.setattr("hcrs_spark.engines.dataset.PIECE_ROWS", 700)
    assert sanitize(rows, chosen, exposure=False, **given).df == result.df


@pytest.mark.parametrize("width", [300, 2000])
def test_counting_agrees_with_sets_for_few_and_for_many_items(width):
    draws = random.Random(width)
    codes = [*draws.sample(range(width - 1), 11), width - 1]
    rows, itemsets = (
        [sorted(draws.sample(codes, draws.randint(1, n))) for _ in range(count)]
        for n, count in ((9, 1500), (4, 60))
    )
    held = held_in(Ragged.of(itemsets), Ragged.of(rows))
    expected = [[n for n, s in enumerate(itemsets) if set(s) <= set(row)] for row in rows]
    assert [sorted(held[number].tolist()) for number in range(len(rows))] == expected
    assert (
        supports(Ragged.of(itemsets), Ragged.of(rows)).tolist()
        == np.bincount(held.values, minlength=60).tolist()
    )
