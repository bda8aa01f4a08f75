from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcrs_spark.algorithms.corpus import Rows
from hcrs_spark.algorithms.greedy import STRATEGIES, Greedy
from hcrs_spark.errors import InputError
from tests import oracle
from tests.instances import baskets, disclosures, problem_of, released, secrets

EXAMPLE = [frozenset(row) for row in ("abc", "abd", "ab", "ac", "ac", "bd", "bd")]


def run(rows, sensitive, min_count, disclosure, algorithm="hcrs", chunks=1):
    data, problem = problem_of(rows, sensitive, min_count, disclosure, chunks)
    return released(data, Greedy(problem, STRATEGIES[algorithm]).plan(data.corpus))


def test_worked_example():
    """At min count 2 the non-sensitive itemsets are a, b, c, d, ac and bd.

    abc: a is in a and ac, so ICR 1/2; b is in b alone, so ICR 1. b goes.
    abd: the mirror image, so a goes.
    ab:  both have ICR 1 and support 5, so text order decides. a goes.
    """
    assert run(EXAMPLE, ["ab"], 2, Fraction(0))[:3] == [{"a", "c"}, {"b", "d"}, {"b"}]


def test_worked_example_changes_the_highest_tcr_first():
    """ab has TCR 1/2, and abc and abd 1/4. The target is floor(0.7 x 3) = 2."""
    assert run(EXAMPLE, ["ab"], 2, Fraction(7, 10)) == [*EXAMPLE[:2], {"b"}, *EXAMPLE[3:]]


@given(baskets, secrets, st.integers(1, 6), disclosures, st.integers(1, 4))
def test_agrees_with_the_oracle(rows, sensitive, min_count, disclosure, chunks):
    data, _ = problem_of(rows, sensitive, min_count, disclosure)
    tie_order = Rows.concat(data.corpus.chunks).canonical_order().tolist()
    expected = oracle.hcrs(rows, sensitive, min_count, disclosure, tie_order)
    assert run(rows, sensitive, min_count, disclosure, chunks=chunks) == expected


@given(baskets, secrets, disclosures, st.sampled_from(sorted(STRATEGIES)))
def test_every_strategy_meets_every_target(rows, sensitive, disclosure, algorithm):
    release = run(rows, sensitive, 3, disclosure, algorithm)
    for secret in sensitive:
        allowed = oracle.target(oracle.support(rows, secret), disclosure, 3)
        assert oracle.support(release, secret) <= allowed


@pytest.mark.parametrize(
    ("algorithm", "left"), [("minfia", "bc"), ("maxfia", "ad"), ("micf", "acd")]
)
def test_victims_of_the_baselines(algorithm, left):
    """Supports: a 1, d 1, b 2, c 3. Only b is in both sensitive itemsets."""
    rows = [frozenset(row) for row in ("abcd", "b", "c", "c")]
    release = run(rows, ["abc", "bd"], 1, Fraction(0), algorithm)
    assert release[0] == set(left)


@pytest.mark.parametrize(("algorithm", "changed"), [("minfia", 1), ("micf", 0)])
def test_which_transactions_the_baselines_take_first(algorithm, changed):
    rows = [frozenset(row) for row in ("abcd", "ab")]
    release = run(rows, ["ab", "cd"], 2, "below_support", algorithm)
    assert [number for number in (0, 1) if release[number] != rows[number]] == [changed]


def test_undeletable_items_are_spared():
    data, problem = problem_of(EXAMPLE, ["ab"], 2, Fraction(0))
    problem = replace(problem, deletable=np.array([name != "a" for name in data.names]))
    release = released(data, Greedy(problem, STRATEGIES["hcrs"]).plan(data.corpus))
    assert release[:3] == [{"a", "c"}, {"a", "d"}, {"a"}]


def test_too_many_rows_for_the_driver_are_refused():
    data, problem = problem_of(EXAMPLE, ["ab"], 2, "below_support")
    with pytest.raises(InputError, match=r"limits\.driver_items"):
        Greedy(problem, STRATEGIES["hcrs"]).plan(data.corpus, driver_cells=7)
