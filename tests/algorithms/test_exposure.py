from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import binomtest

from hcrs_spark.algorithms.exposure.assessment import assess
from hcrs_spark.algorithms.exposure.expectation import PairForecast
from hcrs_spark.algorithms.exposure.learning import rank_by_classifier
from hcrs_spark.algorithms.exposure.suspects import survey
from hcrs_spark.algorithms.greedy import STRATEGIES, Greedy
from hcrs_spark.algorithms.recount import recount
from hcrs_spark.algorithms.significance import SignificanceTest
from scripts.in_memory import LocalData
from tests import oracle
from tests.instances import problem_of, random_baskets

ROWS = random_baskets(6, 1000, "abcdefgh", 0.4)


def assess_hcrs_release(data, problem, uncoded_items=0):
    plan = Greedy(problem, STRATEGIES["hcrs"]).plan(data.corpus)
    with data.corpus.select(lambda rows: rows.keep(~plan(rows))) as release:
        counted = recount(release, problem, SignificanceTest.build(problem.sensitive))
        is_minable = counted.sensitive >= problem.patterns.min_count
        return assess(release, counted, is_minable, uncoded_items)


def exposure_at(disclosure, secrets=("ab",), uncoded_items=0):
    return assess_hcrs_release(*problem_of(ROWS, secrets, 100, disclosure), uncoded_items)


@pytest.mark.parametrize("min_count", [60, 160])
def test_the_suspects_are_the_negative_border(min_count):
    data = LocalData.of(ROWS, 3)
    patterns = data.mine(min_count)
    suspects = {
        frozenset(data.names[code] for code in items): seen
        for each in survey(data.corpus, patterns, data.encode([])).suspects
        for items, seen in zip(each.items, each.seen)
    }
    frequent = {frozenset(), *oracle.frequent(ROWS, min_count)}
    assert suspects == {
        itemset: oracle.support(ROWS, itemset)
        for itemset in oracle.subsets("abcdefgh")
        if itemset not in frequent and all(itemset - {item} in frequent for item in itemset)
    }


def test_a_sample_and_a_limit_leave_out_no_secret(monkeypatch):
    monkeypatch.setattr("hcrs_spark.algorithms.mining.SAMPLE_CELLS", 20)
    monkeypatch.setattr("hcrs_spark.algorithms.exposure.suspects.MOST_OF_A_LENGTH", 1)
    data, problem = problem_of(ROWS, ["ab", "cde", "fgh"], 40, "below_support", chunks=3)
    exposure = assess_hcrs_release(data, problem)
    assert exposure.suspects < 10
    assert (exposure.ranks["nearness"] > 0).all()


def test_a_third_item_raises_what_is_expected_of_a_pair():
    data = LocalData.of([set("ac")] * 30 + [set("bc")] * 20 + [set("d")] * 950)
    forecast = PairForecast.of(data.mine(10), floor=5)
    pairs = data.encode(["ab", "ad"]).values.reshape(2, 2)
    assert forecast(pairs).tolist() == pytest.approx([30 * 20 / 50, 30 * 950 / 1000])


def test_hiding_just_below_the_support_is_given_away_by_nearness():
    assert exposure_at("below_support").ranks["nearness"].tolist() == [1]


def test_hiding_everywhere_is_given_away_by_shortfall():
    exposure = exposure_at(Fraction(0))
    assert exposure.ranks["shortfall"].tolist() == [1]
    assert exposure.ranks["nearness"].tolist() == [exposure.suspects]
    assert (exposure.found, exposure.found_by["nearness"]) == (1, 0)


def test_a_secret_is_found_through_a_part():
    assert exposure_at(Fraction(0), ["ab", "abc"]).ranks["shortfall"].tolist() == [1, 1]


def test_a_single_item_hides_among_the_rare_items_or_by_vanishing():
    assert exposure_at("below_support", ["a"]).found == 1
    assert exposure_at("below_support", ["a"], uncoded_items=199).found == pytest.approx(0.1)
    assert exposure_at(Fraction(0), ["a"]).found == 0


def test_the_model_learns_what_no_single_trait_shows_and_nothing_from_noise():
    draws = np.random.default_rng(0)
    traits = list(draws.random((3, 20_000)))
    inside = (abs(traits[0] - 0.5) < 0.03) & (abs(traits[1] - 0.3) < 0.03)
    features = np.column_stack(traits)
    assert np.median(rank_by_classifier(features, traits, inside)[0]) < 200
    assert np.median(rank_by_classifier(features, traits, draws.permutation(inside))[0]) > 5000


def test_interval_is_wilson_score_interval():
    exposure = exposure_at(Fraction(0), ["ab", "cd", "ef"])
    interval = binomtest(round(3 * exposure.found), 3).proportion_ci(method="wilson")
    assert exposure.interval == pytest.approx(tuple(interval), abs=1e-4)
