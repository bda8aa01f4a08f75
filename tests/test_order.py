"""Ordered patterns through the library, against brute force."""

import random
from collections import defaultdict
from itertools import pairwise, product

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hcrs_spark
from hcrs_spark.algorithms import mining
from hcrs_spark.data.times import as_times
from tests import oracle

EVENTS = {"layout": "events", "id": "visit", "items": "page", "order": "time"}
QUICK = {"exposure": False, "allow_absent": True, "effort": "low", "unrelated": ["time", "row"]}

pages = st.sampled_from("abcd")
steps = st.lists(pages, min_size=1, max_size=3)
visits = st.lists(
    st.lists(steps, min_size=1, max_size=5).filter(lambda visit: sum(map(len, visit)) <= 7),
    min_size=1,
    max_size=12,
)
sequences = st.lists(pages, min_size=2, max_size=3).map(tuple)
secrets = st.lists(
    sequences | st.frozensets(pages, min_size=1, max_size=2), min_size=1, max_size=3, unique=True
)


def table_of(source):
    rows = [
        {"visit": number, "time": time * time, "page": page}
        for number, visit in enumerate(source)
        for time, step in enumerate(visit)
        for page in step
    ]
    random.Random(0).shuffle(rows)
    return pa.Table.from_pylist([{**row, "row": n} for n, row in enumerate(rows)])


def visits_of(table):
    found = defaultdict(lambda: defaultdict(list))
    for row in table.to_pylist():
        found[row["visit"]][row["time"]].append(row["page"])
    return [[visit[time] for time in sorted(visit)] for visit in found.values()]


def listed(chosen):
    return [{"sequence": each} if isinstance(each, tuple) else sorted(each) for each in chosen]


def clicks(seed, count=300):
    draws = random.Random(seed)
    return [
        draws.choices("abcdef", [5, 4, 3, 2, 2, 1], k=draws.randint(1, 7)) for _ in range(count)
    ]


def support(rows, secret):
    return sum(oracle.holds([[page] for page in row], secret) for row in rows)


@given(visits, st.integers(1, 3))
def test_mining_equals_brute_force(source, min_count):
    found = hcrs_spark.mine(table_of(source), min_count=min_count, **EVENTS)
    assert {tuple(each.items): each.support for each in found} == oracle.frequent_sequences(
        source, min_count
    )


@settings(max_examples=12)
@given(visits)
def test_a_long_visit_holds_what_it_would_if_it_were_short(source):
    padded, chosen = [[*visit, *[["z"]] * 70] for visit in source], [{"sequence": ["a", "b"]}]
    given = {"min_count": 2, **EVENTS}
    found = hcrs_spark.mine(table_of(padded), **given)
    assert {
        tuple(each.items): each.support for each in found if "z" not in each.items
    } == oracle.frequent_sequences(source, 2)
    release = hcrs_spark.sanitize(
        table_of(padded), chosen, disclosure=0, **given, **{**QUICK, "unrelated": "time"}
    ).df
    left = [[step for step in visit if step != ["z"]] for visit in visits_of(release)]
    assert not any(oracle.holds(visit, ("a", "b")) for visit in left)


def test_mining_from_a_sample_is_exact(monkeypatch):
    rows, whole = clicks(1, 2000), mining.mine
    monkeypatch.setattr(mining, "mine", lambda *given: whole(*given[:3], sample_cells=400))
    found = hcrs_spark.mine(rows, min_count=25, order=True)
    expected = oracle.frequent_sequences([[[page] for page in row] for row in rows], 25)
    assert {tuple(each.items): each.support for each in found} == expected


@given(
    visits,
    secrets,
    st.sampled_from([0, 0.5, "below_support", "blend"]),
    st.sampled_from([{"algorithm": "hcrs"}, {"algorithm": "micf"}, {}, {"search": "executors"}]),
)
def test_hiding_equals_brute_force(source, chosen, disclosure, settings):
    table, given = table_of(source), {"min_count": 2, "disclosure": disclosure, **EVENTS, **QUICK}
    result = hcrs_spark.sanitize(table, listed(chosen), keep="row", **given, **settings)
    release, report = visits_of(result.df), result.report
    assert all(row in table.to_pylist() for row in result.df.to_pylist())
    for secret, row in zip(chosen, report["sensitive"]):
        before, after = (sum(oracle.holds(v, secret) for v in each) for each in (source, release))
        assert (row["before"], row["after"]) == (before, after)
        assert after <= (1 if isinstance(disclosure, str) else disclosure * before)
    singles = {tuple(each) for each in chosen if len(each) == 1}
    others = oracle.frequent_sequences(source, 2).keys() - {*chosen, *singles}
    missed = others - oracle.frequent_sequences(release, 2).keys()
    doomed = {p for p, s in product(missed, chosen) if oracle.holds([[i] for i in p], s)}
    assert (report["non_sensitive"], report["misses"]) == (len(others), len(missed))
    assert report["avoidable_misses"] == len(missed - doomed)
    assert report["deleted_items"] == len(table) - len(result.df)
    checked = hcrs_spark.verify(table, result.df, listed(chosen), **given).report
    assert checked["misses"] == report["misses"]


@given(visits, secrets, st.sampled_from(["hcrs", "hcrs+"]))
def test_no_event_is_deleted_without_need(source, chosen, algorithm):
    table, settings = table_of(source), {"algorithm": algorithm, **EVENTS, **QUICK}
    result = hcrs_spark.sanitize(
        table, listed(chosen), min_count=2, disclosure=0, keep="row", **settings
    )
    left = result.df.to_pylist()
    assert not any(oracle.holds(v, s) for v, s in product(visits_of(result.df), chosen))
    for row in (row for row in table.to_pylist() if row not in left):
        restored = visits_of(pa.Table.from_pylist([*left, row]))
        assert any(oracle.holds(visit, secret) for visit, secret in product(restored, chosen))


@given(visits, st.lists(st.sampled_from(["@g", "a", "c"]), min_size=2, max_size=2))
def test_an_event_fills_one_place_of_a_pattern_with_groups(source, terms):
    groups, members = {"g": {"items": ["a", "b"]}}, {"@g": "ab", "a": "a", "c": "c"}
    result = hcrs_spark.sanitize(
        table_of(source), [{"sequence": terms}], min_count=2, disclosure=0, groups=groups,
        keep="row", **EVENTS, **QUICK,
    )  # fmt: skip
    instances = set(product(*(members[term] for term in terms)))
    before, after = (
        sum(bool(instances & oracle.sequences_in(visit)) for visit in each)
        for each in (source, visits_of(result.df))
    )
    assert (result.report["sensitive"][0]["before"], after) == (before, 0)


def test_a_cut_that_makes_no_new_transition_is_preferred():
    rows = [list("xaybz")] * 10 + [list("yz"), list("xa"), list("ay"), list("bz")]
    for source, left in ((rows, "xayz"), ([*rows[:10], list("xy"), *rows[11:]], "xybz")):
        result = hcrs_spark.sanitize(
            source, [{"sequence": ["a", "b"]}], min_count=30, disclosure=0, order=True
        )
        assert result.df[:10] == [list(left)] * 10
        assert result.report["new_transitions"]["distinct"] == 0


def test_new_transitions_are_counted():
    rows = [
        [f"{page}{n % 7}" if page in "ef" else page for page in row]
        for n, row in enumerate(clicks(2))
    ]
    result = hcrs_spark.sanitize(rows, [["a"], ["b"]], min_count=20, disclosure=0, order=True)
    known = {pair for row in rows for pair in pairwise(row)}
    new = [pair for row in result.df for pair in pairwise(row) if pair not in known]
    found = result.report["new_transitions"]
    assert (found["distinct"], found["occurrences"]) == (len(set(new)), len(new)) > (0, 0)
    assert "never had" in result.html()


def test_protected_patterns_and_items_stay():
    rows = clicks(3)
    given = {"min_count": support(rows, ("a", "d")) - 3, "disclosure": 0, "order": True}
    secret = [{"sequence": ["a", "b"]}]
    kept = hcrs_spark.sanitize(rows, secret, never_delete="b", **given).df
    assert sum(row.count("b") for row in kept) == sum(row.count("b") for row in rows)
    assert support(kept, ("a", "d")) < given["min_count"]
    for protected in ({"sequence": ["a", "d"]}, ["d", "a"]):
        kept = hcrs_spark.sanitize(rows, secret, protect=[protected], **given).df
        assert support(kept, ("a", "d")) >= given["min_count"]


def test_a_rule_mixes_with_sequences():
    rows, rule = clicks(4), {"if": ["c"], "then": ["a"]}
    kept = hcrs_spark.sanitize(
        rows,
        [rule, {"sequence": ["b", "d"]}],
        min_count=20,
        min_confidence=0.5,
        order=True,
        disclosure="below_support",
    ).df
    assert support(kept, frozenset("ac")) < 0.5 * support(kept, frozenset("c"))
    assert support(kept, frozenset("ac")) >= 20 > support(kept, ("b", "d"))


def test_a_bot_is_cut_like_any_other_visit():
    bot = random.Random(5).choices("abcdef", k=50_000)
    chosen = [("a", "b"), ("c", "c", "d"), ("f", "e")]
    kept = hcrs_spark.sanitize(
        [*clicks(5), bot], listed(chosen), min_count=20, disclosure=0, order=True, effort="low"
    ).df
    for secret in chosen:
        rest = iter(kept[-1])
        assert not all(page in rest for page in secret)
    assert len(kept[-1]) > 20_000


def test_too_many_sequences_are_refused_with_a_count_that_works():
    rows, limits = clicks(6), {"max_itemsets": 100}
    with pytest.raises(hcrs_spark.InputError, match="frequent sequences") as refusal:
        hcrs_spark.mine(rows, min_count=2, order=True, limits=limits)
    advised = int(str(refusal.value).split("min_count: ")[1].split()[0])
    assert 0 < len(hcrs_spark.mine(rows, min_count=advised, order=True, limits=limits)) <= 100
    with pytest.raises(hcrs_spark.InputError, match="over 200 items"):
        hcrs_spark.mine([["a"] * 5000] * 2, min_count=2, order=True)


@pytest.mark.parametrize("release", [["b a c", "c a"], ["a b", "c a a"]])
def test_verify_finds_events_that_moved_or_were_added(release):
    with pytest.raises(hcrs_spark.VerificationError, match="not the source's less"):
        hcrs_spark.verify(
            ["a b c", "c a"], release, [{"sequence": ["b", "b"]}], min_count=1, order=True,
            allow_absent=True,
        )  # fmt: skip


def test_verify_pairs_visits_without_ids_when_some_have_gone():
    source, secret = ["a b c", "z", "c b a", "b a c"], [["z"], {"sequence": ["a", "b"]}]
    given = {"min_count": 1, "order": True, "disclosure": 0}
    assert (
        hcrs_spark.verify(source, ["b a c", "a c", "c b a"], secret, **given).report["misses"] > 0
    )
    with pytest.raises(hcrs_spark.VerificationError):
        hcrs_spark.verify(source, ["b a c", "c a", "c b a"], secret, **given)


@pytest.mark.parametrize(
    "texts",
    [
        ["-1", "2", "9.5", "10", "1e3"],
        ["9", "10", "1700000000000000001", "1700000000000000002"],
        ["2026-01-05 9:05", "2026-01-05T10:00:00.25", "2026-01-05 10:00:00,3", "2026-01-06"],
        ["2026-01-05T11:00:00+02:00", "2026-01-05 09:30:00 UTC", "2026-01-05T10:00Z"],
        ["12/31/2025 11:59 PM", "1/1/2026 12:01 AM", "1/1/2026 9:00 am", "1/1/2026 12:30 PM"],
        ["[30/Sep/2025:23:00:00 -0700]", "[01/Oct/2025:07:00:00 +0000]"],
        ["2026-10-25 02:50 CEST", "2026-10-25 02:10 CET", "Oct 25, 2026 3:00 GMT+1"],
        ["9:59:59", "10:00:00", "25:00:00"],
        ["2026-01-05", "2026-01-05 9am", "20260105T091500Z", "2026-01-05 1015"],
    ],
)
def test_times_sort_as_people_mean_them(texts):
    times = as_times(pa.array(texts), day_first=False).tolist()
    assert times == sorted(set(times))
    assert times == [as_times(pa.array([text]), False)[0] for text in texts]


@pytest.mark.parametrize(
    "texts",
    [
        ["971", "1,026"],
        ["59:52"],
        ["10:15", "1:00:46"],
        ["Dec 31 23:59:00"],
        ["2026-01-05 9:00 IST"],
    ],
)
def test_times_that_could_be_misread_are_refused(texts):
    with pytest.raises(hcrs_spark.InputError, match=r"input\.order has"):
        as_times(pa.array(texts), day_first=False)


@pytest.mark.parametrize(
    ("first", "second", "released"),
    [
        ("eebca", "caebc", "caec"),  # the window slid
        ("cadbe", "cxadbe", "cxade"),  # an event came late
        ("ca", "db", "d"),  # the visit went on
    ],
)
def test_a_changed_list_keeps_what_was_published(tmp_path, first, second, released):
    given = {
        "id": "id",
        "order": True,
        "min_count": 1,
        "disclosure": 0,
        "history": tmp_path / "past",
    }
    for visit in (first, second):
        table = pa.table({"id": [1], "items": [list(visit)]})
        result = hcrs_spark.sanitize(
            table,
            [{"sequence": ["a", "b"]}],
            never_delete="a" * (visit == "cadbe") or [],
            allow_absent=True,
            **given,
        )
    assert "".join(result.df["items"][0].as_py()) == released


def test_events_that_differ_only_in_a_kept_column_do_not_swap(tmp_path):
    rows = [{"visit": 1, "time": 5, "page": "a", "note": note} for note in "xy"]
    releases = [
        hcrs_spark.sanitize(
            pa.Table.from_pylist(each), [{"sequence": ["a", "a"]}], min_count=1, disclosure=0,
            keep="note", history=tmp_path / "past", **EVENTS,
        ).df
        for each in (rows, rows[::-1])
    ]  # fmt: skip
    assert releases[0] == releases[1]
    assert len(releases[0]) == 1
