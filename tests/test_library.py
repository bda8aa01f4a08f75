import random
import re
from fractions import Fraction

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hcrs_spark
from hcrs_spark import InputError, VerificationError, mine, sanitize, verify
from hcrs_spark.algorithms.greedy import Greedy
from hcrs_spark.data.layouts.baskets import Baskets
from tests import oracle
from tests.conftest import ROOT
from tests.instances import random_baskets

ROWS = random_baskets(7, 300, "abcdefgh")
SECRETS = [frozenset("abc"), frozenset("cd"), frozenset("cde"), frozenset("fg")]
QUICK = {"exposure": False, "algorithm": "hcrs", "disclosure": 0}
EVENTS = {**QUICK, "layout": "events", "id": "id", "items": "item"}


@pytest.fixture(scope="module")
def frame():
    return pa.table({"id": range(len(ROWS)), "items": list(map(sorted, ROWS))})


def sets_of(result):
    return list(map(set, result.df["items"].to_pylist()))


def test_the_readme_example():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    exec(example, names := {})
    assert names["result"].report["hiding_failure"] == 0
    assert len(names["result"].df) == len(names["baskets"])


BEFORE = [list("cbab"), list("abd"), list("ab"), *map(list, ["ac", "ac", "bd", "bd"]), [], None]
AFTER = [list("ca"), list("bd"), list("b"), *BEFORE[3:]]
KINDS = {
    "list": list,
    "sets": lambda rows: [row if row is None else set(row) for row in rows],
    "lines": lambda rows: [row if row is None else " ".join(row) for row in rows],
    "arrow": lambda rows: pa.table({"items": rows}),
    "batch": lambda rows: pa.record_batch({"items": pa.array(rows, pa.large_list(pa.string()))}),
    "pandas": lambda rows: pd.DataFrame({"items": rows}, index=range(10, 19)),
    "polars": lambda rows: pl.DataFrame({"items": rows}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_release_is_of_the_sources_kind(kind):
    source, expected = KINDS[kind](BEFORE), KINDS[kind](AFTER)
    result = sanitize(source, [["a", "b"]], min_count=2, **QUICK)
    assert type(result.df) is type(source)
    assert result.df == expected if isinstance(expected, list) else result.df.equals(expected)
    assert (result.report["transactions"], result.report["deleted_items"]) == (9, 3)
    assert verify(source, result.df, [["a", "b"]], min_count=2, **QUICK).report["misses"] == 0
    with pytest.raises(VerificationError, match="above their target"):
        verify(source, source, [["a", "b"]], min_count=2, **QUICK)


def test_pandas_keeps_its_types_but_no_trace_of_removed_rows():
    source = pd.DataFrame({"id": [1, 1, 2], "item": pd.Categorical(list("abb")), 7: [1.5, 2, 3]})
    release = sanitize(source, [["a"]], min_count=1, keep="all", **EVENTS).df
    expected = pd.DataFrame({"id": [1, 2], "item": pd.Categorical(list("bb")), 7: [2.0, 3]})
    pd.testing.assert_frame_equal(release, expected)


def test_pandas_keeps_long_whole_numbers_and_releases_no_unchecked_index():
    big = pd.array([2**60 + 1, None], "Int64")
    source = pd.DataFrame({"items": [["a", "b"], ["b"]], "n": big}, index=["a and b", "b"])
    release = sanitize(source, [["a", "b"]], min_count=1, keep="n", **QUICK).df
    pd.testing.assert_frame_equal(release, pd.DataFrame({"items": [["b"], ["b"]], "n": big}))


def test_a_pandas_index_can_be_the_id():
    source = pd.crosstab(pd.Series([1, 1, 2], name="id"), pd.Series(list("abb"), name=None)) > 0
    release = sanitize(source, [["a", "b"]], min_count=1, layout="onehot", id="id", **QUICK).df
    assert release.to_dict("index") == {1: {"a": False, "b": True}, 2: {"a": False, "b": True}}


@pytest.mark.parametrize("data", ["a b", [1, 2], [["a", 1]], {"items": []}, []])
def test_data_that_is_no_baskets(data):
    with pytest.raises(InputError):
        sanitize(data, [["a"]], 0.5)


def test_mined_itemsets_are_a_sensitive_list():
    found = mine(ROWS, min_count=21)
    assert {frozenset(items): n for items, n in found} == oracle.frequent(ROWS, 21)
    chosen = mine(ROWS, min_count=21, containing="a", min_length=3, top=2)
    assert chosen == [each for each in found if "a" in each.items and each.items[2:]][:2]
    assert sanitize(ROWS, chosen, min_count=21, **QUICK).report["sensitive_hidden"] == 2


@pytest.mark.parametrize("disclosure", ["below_support", "blend"])
@pytest.mark.parametrize("search", ["auto", "executors"])
def test_blocks_cores_and_memory_change_nothing(frame, monkeypatch, disclosure, search):
    options = {"disclosure": disclosure, "effort": "low", "search": search, "exposure": False}
    whole = sanitize(frame, SECRETS, 0.05, **options)
    monkeypatch.setattr("hcrs_spark.engines.dataset.PIECE_ROWS", 7)
    monkeypatch.setattr("hcrs_spark.engines.base.SUMS_TO_DRIVER", 2)
    monkeypatch.setattr("hcrs_spark.steps.directory.FEWEST_CELLS", 1)
    monkeypatch.setattr("hcrs_spark.steps.census.NAMES_PER_TASK", 50)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(9), raising=False)
    assert sanitize(frame, SECRETS, 0.05, limits={"memory_mb": 0}, **options).df == whole.df
    if disclosure == "below_support":
        assert whole.report["search"] == search.replace("auto", "driver")
        assert whole.report["misses"] < whole.report["hcrs"]["misses"]


def test_a_rewrite_that_deletes_too_little_is_stopped(frame, monkeypatch):
    careful = Greedy.hide_everywhere

    def careless(self, rows):
        return careful(self, rows) & (rows.ordinal[rows.items.owners] % 9 > 0)

    monkeypatch.setattr(Greedy, "hide_everywhere", careless)
    with pytest.raises(VerificationError, match="above their target") as error:
        sanitize(frame, SECRETS, 0.05, **QUICK)
    assert error.value.report["sensitive_above_target"] > 0


def test_a_rewrite_that_moves_rows_is_stopped(frame, monkeypatch):
    without = Baskets.without
    monkeypatch.setattr(Baskets, "without", lambda *given: without(*given)[::-1])
    with pytest.raises(VerificationError, match="not in the source's order"):
        sanitize(frame, SECRETS, 0.05, **QUICK)


def test_rows_of_five_thousand_items():
    draws = random.Random(0)
    rows = [draws.sample(range(100_000), 5000) for _ in range(3)]
    rows += [[item] for item in rows[0]] * 3 + [[1, 2]] * 4
    report = sanitize(rows, [[1, 2]], min_count=4, algorithm="hcrs").report
    assert (report["hiding_failure"], report["frequent"] > 5000) == (0, True)


def test_vanishing_event_transactions_do_not_lower_the_recipients_threshold():
    events = pd.DataFrame({"id": range(100), "item": ["a"] * 60 + ["b"] * 40})
    release = sanitize(events, [["a"]], 0.2, **{**EVENTS, "disclosure": "below_support"}).df
    assert 0 < (release.item == "a").sum() < 0.2 * len(release)


def test_events_return_to_their_order_from_many_bins(monkeypatch):
    monkeypatch.setattr("hcrs_spark.steps.grouping.SMALL_BIN_BYTES", 2000)
    monkeypatch.setattr("hcrs_spark.steps.grouping.PARTITION_BYTES", 10_000)
    rows = [(number, item) for number, row in enumerate(ROWS) for item in sorted(row)]
    random.Random(0).shuffle(rows)
    release = sanitize(pd.DataFrame(rows, columns=["id", "item"]), SECRETS, min_count=21, **EVENTS)
    expected = oracle.hcrs(ROWS, SECRETS, 21, Fraction(0), range(300))
    assert list(map(tuple, release.df.values)) == [(n, i) for n, i in rows if i in expected[n]]


def test_draws_depend_on_the_source_and_not_only_on_the_seed(frame):
    options = {**QUICK, "disclosure": "below_support", "margin": 0.9, "min_count": 20}
    first, second = (sanitize(rows, SECRETS, **options).report for rows in (frame, frame[1:]))
    assert [each["target"] for each in first["sensitive"]] != [
        e["target"] for e in second["sensitive"]
    ]


def test_too_much_exposure_fails_the_run(frame):
    with pytest.raises(VerificationError, match="max_exposure") as error:
        sanitize(frame, SECRETS, 0.05, max_exposure="10%", **QUICK)
    assert error.value.report["exposure"]["found"] > 0.1


@pytest.mark.parametrize("disclosure", [Fraction(0), Fraction(1, 2), "below_support"])
def test_the_report_agrees_with_the_oracle(frame, disclosure):
    listed = [*SECRETS, SECRETS[0], frozenset("abcdefgh")]
    result = sanitize(frame, listed, 0.07, id="id", **{**QUICK, "disclosure": disclosure})
    release, report = sets_of(result), result.report
    lost = oracle.misses(ROWS, release, SECRETS, 21)
    still = sum(oracle.support(release, s) >= 21 for s in SECRETS)
    assert report["min_count"] == 21
    assert report["frequent"] == len(oracle.frequent(ROWS, 21))
    assert report["misses"] == len(lost)
    assert report["avoidable_misses"] == sum(not any(s <= x for s in SECRETS) for x in lost)
    assert report["hiding_failure"] == still / sum(oracle.support(ROWS, s) >= 21 for s in SECRETS)
    assert report["deleted_items"] == sum(map(len, ROWS)) - sum(map(len, release))
    assert [row["position"] for row in report["sensitive"]] == [1, 2, 3, 4, 6]
    for row in report["sensitive"]:
        assert row["after"] == oracle.support(release, set(row["items"]))
        assert row["after"] <= row["target"] == oracle.target(row["before"], disclosure, 21)
    if not disclosure:
        assert release == oracle.hcrs(ROWS, [*SECRETS, listed[-1]], 21, disclosure, range(300))


def test_owners_wishes(frame):
    sensitive = [{"items": ["c", "d"], "disclosure": 0.5}, ["f", "g"]]
    protect = [["a", "b", "f"], ["f", "g", "h"], list("abcdefgh")]
    options = {**QUICK, "algorithm": "hcrs+", "protect": protect, "never_delete": ["c"]}
    result = sanitize(frame, sensitive, min_count=25, id="id", **options)
    release = sets_of(result)
    assert oracle.support(release, {"c", "d"}) == oracle.support(ROWS, {"c", "d"}) // 2
    assert oracle.support(release, {"f", "g"}) == 0
    assert oracle.support(release, {"c"}) == oracle.support(ROWS, {"c"})
    assert oracle.support(release, {"a", "b", "f"}) >= 25
    assert [lost["position"] for lost in result.report["protected_lost"]] == [2, 3]
    with pytest.raises(InputError, match="itemset 1 cannot be hidden"):
        sanitize(frame, sensitive, min_count=25, never_delete=["c", "d"], **QUICK)


def test_a_margin_spreads_the_targets(frame):
    options = {**QUICK, "disclosure": "below_support", "margin": 0.5}
    targets = [
        row["target"]
        for row in sanitize(frame, SECRETS, min_count=20, **options).report["sensitive"]
    ]
    assert len(set(targets)) > 1
    assert all(9 < target < 20 for target in targets)


def test_public_names():
    assert all(hasattr(hcrs_spark, name) for name in hcrs_spark.__all__)
    assert not hasattr(hcrs_spark, "unknown")
