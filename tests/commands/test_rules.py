"""Secrets that are rules."""

from fractions import Fraction
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcrs_spark import InputError, mine, sanitize, verify
from hcrs_spark.config import itemset_file
from tests.instances import random_baskets
from tests.oracle import support

ITEMS, HALF = "abcdefg", Fraction(1, 2)
ROWS = [sorted(row | {"z"}) for row in random_baskets(3, 400, ITEMS, 0.5)]
SETTINGS = {"min_count": 30, "min_confidence": 0.5, "effort": "low"}


def minable(rows, min_count=30):
    sets = [set(row) for row in rows]
    every = (frozenset(c) for n in range(1, 6) for c in combinations([*ITEMS, "z"], n))
    counts = {itemset: support(sets, itemset) for itemset in every}
    return {
        (whole - {item}, item)
        for whole, n in counts.items()
        for item in whole
        if len(whole) > 1 and n >= min_count and n >= HALF * counts[whole - {item}]
    }


BEFORE = minable(ROWS)
SECRETS = sorted(
    (r for r in BEFORE if "z" not in {*r[0], r[1]}), key=lambda r: (sorted(r[0]), r[1])
)[::9]
LISTED = [{"if": sorted(left), "then": [then]} for left, then in SECRETS]


@pytest.mark.parametrize("disclosure", ["below_support", "blend", 0])
@pytest.mark.parametrize(
    "more", [{}, {"algorithm": "hcrs"}, {"algorithm": "minfia"}, {"search": "executors"}]
)
def test_no_secret_rule_can_be_mined_and_the_losses_are_counted(disclosure, more):
    result = sanitize(ROWS, LISTED, disclosure=disclosure, **SETTINGS, **more)
    after, report = minable(result.df), result.report
    assert not after & set(SECRETS)
    assert report["lost_rules"] == len(BEFORE - after - set(SECRETS))
    assert report["ghost_rules"] == len(after - BEFORE)
    assert report["sensitive_still_frequent"] == 0
    assert (
        verify(ROWS, result.df, LISTED, disclosure=disclosure, **SETTINGS).report["failures"] == []
    )
    assert "⇒" in result.html()


def test_a_frequent_rule_is_hidden_by_its_confidence():
    rows = [["a", "b", "z"]] * 300 + [["a", "z"]] * 100
    report = sanitize(
        rows, [{"if": ["a"], "then": "b"}], disclosure="below_support", **SETTINGS
    ).report
    (secret,) = report["sensitive"]
    assert secret["after"] > 100
    assert 0.48 < secret["rules"][0]["confidence"] < 0.5


def test_pricing_rules_loses_fewer_of_them():
    def harm(listed, **more):
        after = minable(sanitize(ROWS, listed, min_count=30, disclosure="below_support", **more).df)
        return len(BEFORE ^ after)

    itemsets = [[*left, then] for left, then in SECRETS]
    assert harm(LISTED, min_confidence=0.5) < min(
        harm(LISTED, min_confidence=0.5, algorithm="hcrs"), harm(itemsets)
    )


def test_windows_and_their_union_keep_rules_hidden(tmp_path):
    import pandas as pd

    union, keys = {}, {"id": "id", "history": tmp_path, "min_confidence": 0.5, "effort": "low"}
    for start in range(0, 160, 40):
        frame = pd.DataFrame({"id": range(start, start + 250), "items": ROWS[start : start + 250]})
        release = sanitize(frame, LISTED, 0.08, **keys).df
        assert all(
            union.setdefault(n, set(r)) == set(r) for n, r in zip(release["id"], release["items"])
        )
        assert not minable(release["items"], 20) & set(SECRETS)
        assert not minable(union.values(), 0.08 * len(union)) & set(SECRETS)


@pytest.mark.parametrize("name", ["rules.txt", "rules.csv"])
def test_mined_rules_are_a_valid_list(here, name):
    here.write("in.txt", "".join(" ".join(row) + "\n" for row in ROWS))
    keys = {**SETTINGS, "disclosure": "below_support"}
    here.configure("in.txt", **keys)
    assert here.run("mine", "--rules", "--top", "3", "--export", name) == 0
    assert f"3 of {len(BEFORE):,}" in here.err
    assert here.sanitize("in.txt", sensitive=name, **keys)["sensitive_hidden"] == 3


def test_the_library_mines_rules():
    rules = mine(ROWS, min_count=30, min_confidence=0.5, rules=True)
    assert {(frozenset(rule.left), rule.then) for rule in rules} == BEFORE
    with pytest.raises(InputError, match="min_confidence"):
        sanitize(ROWS, rules[:1], min_count=30)


NAMES = st.sampled_from(["a", "b c", "==>", "a ==> b", '"', "=1", "#", "x,y", "a\nb"])


@given(st.lists(NAMES, min_size=1, max_size=3), NAMES, st.sampled_from(" ,\t;"))
def test_exported_rules_read_back(left, then, separator):
    rules = [(left, then, 5, 0.5, 2.0)]
    for lines in (itemset_file.rule_lines(rules, separator), itemset_file.rule_table(rules)):
        (read,) = itemset_file.parse("".join(lines), separator, "list")
        assert (read.items, read.then) == (left, [then])


@pytest.mark.parametrize("line", ["a ==>", "a ==> b ==> c", "a ==> \t"])
def test_half_a_rule_is_refused(line):
    with pytest.raises(InputError, match="one arrow"):
        itemset_file.parse(line, " ", "list")
