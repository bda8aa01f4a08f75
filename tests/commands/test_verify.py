"""Releases that another tool made."""

import json
import random
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcrs_spark.algorithms.arrays import Ragged
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.verification.matching import match_subsets
from tests.instances import shopping

EVENTS = {"layout": "events", "id": "id", "items": "item"}


@pytest.mark.parametrize(
    ("release", "fault"),
    [
        ("id,item,price\n2,b,7\n1,b,6\n", None),
        ("id,item\n1,b\n2,b\n", None),
        ("id,item,price\n1,b,1\n2,b,7\n", "'price' is not as in the source"),
        ("id,item,price\n1,b,7\n2,b,6\n", "'price' is not as in the source"),
        ("id,item,changed\n1,b,yes\n2,b,no\n", "'changed' that the source lacks"),
        ("id,item,\n1,b,a\n2,b,\n", "without a name"),
        ("id,item\n1,b\n3,b\n", "added, lost or moved"),
    ],
)
def test_other_columns_must_be_the_sources(here, release, fault):
    here.write("in.csv", "id,item,price\n1,a,5\n1,b,6\n2,b,7\n")
    here.write("release/1.csv", release)
    here.configure("in.csv", input=EVENTS)
    assert here.run("verify") == (3 if fault else 0)
    assert not fault or fault in here.err


@pytest.mark.parametrize(("kept", "status"), [(100, 3), (160, 0)])
def test_the_recipients_threshold_counts(here, kept, status):
    rows = [f"{n},a\n{n},b\n" if n < 30 else f"{n},c\n" for n in range(200)]
    here.write("in.csv", "id,item\n" + "".join(rows))
    here.write("release/1.csv", "id,item\n" + "".join(rows[:kept]))
    here.configure(
        "in.csv", input=EVENTS, min_count=None, min_support=0.2, disclosure="below_support"
    )
    assert here.run("verify") == status


@pytest.mark.parametrize(("spoilt", "status"), [(None, 0), ("gained", 3), ("doubled", 3)])
def test_rows_without_ids_or_an_order_are_paired_by_content(here, spoilt, status):
    rows = [{"items": basket, "prices": random.Random(n).sample(range(99), len(basket))}
            for n, basket in enumerate(shopping(3))]  # fmt: skip
    here.write("in/day=1/x.json", "\n".join(map(json.dumps, rows)))
    for row in (row for row in rows if {"a", "b"} <= set(row["items"])):
        del row["prices"][row["items"].index("a")], row["items"][row["items"].index("a")]
    random.Random(0).shuffle(rows)
    if spoilt:
        rows[0] = rows[1] if spoilt == "doubled" else {"items": list("cdefgh"), "prices": [1] * 6}
    here.write("release/day=1/x.json", "\n".join(map(json.dumps, rows)))
    here.configure("in", input={"items": "items"})
    assert here.run("verify") == status


def test_emptied_baskets_show_the_changed_rows(here):
    here.write("in.txt", "a\nb\n")
    here.write("release/1.txt", "\nb\n")
    here.configure("in.txt", sensitive=[["a"]])
    assert here.run("verify") == 3
    assert "empty baskets" in here.err


SETS = st.lists(st.frozensets(st.integers(1, 3)), min_size=1, max_size=5)


@given(SETS, SETS)
def test_a_matching_is_found_whenever_there_is_one(source, release):
    def side(sets):
        coded = Ragged.of(map(sorted, sets))
        return coded.offsets, scramble(coded.values), np.zeros(len(sets), np.uint64), None

    release = release[: len(source)]
    may_vanish = np.array([basket <= {1} for basket in source])

    def is_whole(partners):
        fits = [release[p] <= s if p >= 0 else v for s, p, v in zip(source, partners, may_vanish)]
        return all(fits) and sorted(p for p in partners if p >= 0) == list(range(len(release)))

    ways = permutations([*range(len(release)), *[-1] * (len(source) - len(release))])
    found = match_subsets(side(source), side(release), may_vanish).tolist()
    assert is_whole(found) == any(map(is_whole, ways))
