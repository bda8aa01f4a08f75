"""The default disclosure through the library: significance, loss budgets, decoys and exposure."""

import random
import re
from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import poisson

from hcrs_spark import HcrsWarning, VerificationError, sanitize, verify
from hcrs_spark.algorithms.significance import compute_max_insignificant_support
from tests import oracle
from tests.instances import baskets, secrets

MIN_COUNT = 20
QUICK = {"min_count": MIN_COUNT, "effort": "low", "exposure": False}
BUNDLES = [[f"b{bundle}{letter}" for letter in "wxyz"] for bundle in range(40)]
SECRETS = [
    *(bundle[:2] for bundle in BUNDLES[:6]),
    *(bundle[:3] for bundle in BUNDLES[6:10]),
    [BUNDLES[0][1], BUNDLES[0][2]],
    ["i0", "i7"],
]


@cache
def generate_baskets(seed=1, row_count=6000):
    """A long tail of items, and bundles that are bought in part and in their order."""
    generator, items = random.Random(seed), [f"i{number}" for number in range(300)]
    weights = [1 / (rank + 2) for rank in range(len(items))]
    return [
        [
            *dict.fromkeys(generator.choices(items, weights, k=generator.randint(1, 5))),
            *(item for item in generator.choice(BUNDLES) if generator.random() < 0.7 * (n % 3 > 0)),
            *(generator.choice(BUNDLES)[generator.randrange(4)] for _ in range(n % 3 == 0)),
        ]
        for n in range(row_count)
    ]


def assert_blended(source, release, sensitive=SECRETS, min_count=MIN_COUNT):
    rows = list(map(set, release))
    assert all(oracle.support(rows, set(secret)) < min_count for secret in sensitive)
    assert oracle.list_significant(release, sensitive) == []
    assert oracle.list_items_over_budget(source, release, sensitive, min_count) == []


def test_max_insignificant_support_matches_definition():
    for expected, limit in zip(
        means := np.append(np.geomspace(0.001, 3000, 200), [2, 40]),
        compute_max_insignificant_support(means),
    ):
        is_significant = [
            n >= 3 and n >= 1.5 * expected and poisson.sf(n - 1, expected) < 0.01
            for n in (limit, limit + 1)
        ]
        assert is_significant == [False, True]


@pytest.mark.parametrize(
    "options",
    [{}, {"search": "executors"}, {"algorithm": "hcrs"}, {"algorithm": "minfia"}],
    ids=str,
)
def test_blend_removes_significance_within_budget(options):
    source = generate_baskets()
    assert len(oracle.list_significant(source, SECRETS)) >= 7
    result = sanitize(source, SECRETS, **QUICK, **options)
    assert_blended(source, result.df)
    assert result.report["blend"]["decoys"]


def test_price_based_search_removes_significance_within_budget(sampled_search):
    source = generate_baskets()
    result = sanitize(source, SECRETS, **QUICK)
    assert result.report["search"] == "sample"
    assert_blended(source, result.df)


@settings(max_examples=80)
@given(baskets, secrets, st.integers(1, 8), st.sampled_from(["hcrs+", "hcrs"]))
def test_blend_meets_constraints_on_tiny_data(rows, sensitive, min_count, algorithm):
    source, sensitive = [sorted(row) for row in rows * 3], list(map(sorted, sensitive))
    options = QUICK | {"min_count": min_count, "algorithm": algorithm, "missing": []}
    release = sanitize([*source, []], sensitive, **options).df
    assert_blended([*source, []], release, sensitive, min_count)


def test_blend_cuts_infrequent_secret_only_if_significant():
    source = [*generate_baskets(), *[["x", "y", "i0"]] * (MIN_COUNT - 2)]
    release = sanitize(source, [["x", "y"]], **QUICK).df
    assert_blended(source, release, [["x", "y"]])
    assert oracle.support(list(map(set, source)), {"i30", "i4"}) in range(3, MIN_COUNT)
    report = sanitize(source, [["i30", "i4"]], **QUICK).report
    assert (report["deleted_items"], report["blend"]["decoys"]) == (0, [])


def test_blend_removes_frequent_single_item():
    source = generate_baskets()
    expected = [kept for row in source if (kept := [item for item in row if item != "i20"])]
    assert sanitize(source, [["i20"]], **QUICK).df == expected


def test_blend_removes_significance_of_group_and_measures_it():
    source, members = generate_baskets(), {"b0w", "b0x"}
    groups = {"pair": {"items": sorted(members)}}
    result = sanitize(source, [["@pair", "b0y"]], groups=groups, **QUICK | {"exposure": True})
    before, after = (
        [{*row, *["@pair"] * bool(members & set(row))} for row in rows]
        for rows in (source, result.df)
    )
    assert oracle.list_significant(before, [["@pair", "b0y"]])
    assert not oracle.list_significant(after, [["@pair", "b0y"]])
    assert result.report["sensitive"][0]["context_rank"] is not None
    assert result.report["item_loss"]["over_budget"] == 0


def test_blend_hides_rule_as_its_itemset():
    source = generate_baskets()
    release = sanitize(source, [{"if": ["b0w"], "then": ["b0x"]}], min_confidence=0.4, **QUICK).df
    assert_blended(source, release, [["b0w", "b0x"]])


def test_blend_removes_significance_of_sequences():
    source, sequences = generate_baskets(), [("b0w", "b0x"), ("b1w", "b1y", "b1z")]
    release = sanitize(source, [{"sequence": s} for s in sequences], order=True, **QUICK).df

    def is_significant(sequence, rows):
        def count_support(terms):
            return sum(all(term in events for term in terms) for events in map(iter, rows))

        return oracle.is_significant(sequence, count_support)

    assert is_significant(sequences[0], source)
    assert not any(is_significant(sequence, release) for sequence in sequences)
    before, after = (Counter(item for row in rows for item in row) for rows in (source, release))
    assert max(1 - after[item] / n for item, n in before.items() if n >= MIN_COUNT) < 0.35


def test_blend_removes_significance_after_regrouping():
    source = generate_baskets()
    frame = pd.DataFrame({"items": source, "user": [n // 2 for n in range(len(source))]})
    release = sanitize(frame, SECRETS, also_by=["user"], keep=["user"], **QUICK).df
    by_user = defaultdict(set)
    for user, items in zip(release["user"], release["items"]):
        by_user[user].update(items)
    assert oracle.list_significant(by_user.values(), SECRETS) == []
    assert oracle.list_significant(release["items"], SECRETS) == []


def test_blend_keeps_union_of_releases_insignificant(tmp_path):
    source, union = generate_baskets(), []
    for start in range(0, len(source), 250):
        frame = pd.DataFrame({"id": range(start, start + 250), "items": source[start:][:250]})
        options = {"id": "id", "history": tmp_path, "allow_absent": True}
        union += list(sanitize(frame, SECRETS[:6], **QUICK, **options).df["items"])
        assert oracle.list_significant(union, SECRETS[:6]) == []


def test_published_rows_stay_and_are_reported(tmp_path):
    frame = pd.DataFrame({"id": range(6000), "items": generate_baskets()})
    options = QUICK | {"id": "id", "history": tmp_path}
    first = sanitize(frame[:4000], SECRETS[:1], disclosure="below_support", **options).df
    with pytest.warns(HcrsWarning, match="significant in rows that earlier releases published"):
        second = sanitize(frame, SECRETS[:1], **options)
    assert second.df[:4000].equals(first)
    assert oracle.support(list(map(set, second.df["items"][4000:])), set(SECRETS[0])) == 0
    assert second.report["sensitive"][0]["routes"][0]["route"] == "published"


def test_blend_fails_if_pinned_rows_keep_secret_significant():
    source = [*generate_baskets(), *[["x", "y"]] * 10]
    frame = pd.DataFrame({"items": source, "status": ["open"] * 6002 + ["paid"] * 8})
    with pytest.raises(VerificationError, match=r"still significant.*number 1"):
        sanitize(frame, [["x", "y"]], never_delete_rows={"status": "paid"}, **QUICK)


def test_verify_rejects_significant_secret_only_under_blend():
    source = generate_baskets()
    release = sanitize(source, SECRETS, disclosure="below_support", **QUICK).df
    with pytest.raises(VerificationError, match="still significant"):
        verify(source, release, SECRETS, **QUICK)
    assert verify(source, release, SECRETS, disclosure="below_support", **QUICK).report


@pytest.mark.parametrize("algorithm", ["hcrs+", "hcrs"])
@pytest.mark.parametrize("disclosure", ["blend", "below_support", 0])
def test_stated_max_item_loss_fails_with_a_limit_that_works(disclosure, algorithm):
    source, options = generate_baskets(), QUICK | {"disclosure": disclosure, "algorithm": algorithm}
    with pytest.raises(VerificationError, match=r"sensitive itemset \d+ needs") as error:
        sanitize(source, SECRETS, max_item_loss="3%", **options)
    assert "b0" not in str(error.value)
    needed = int(re.search(r"needs (\d+)%", str(error.value))[1])
    assert needed < 60
    release = sanitize(source, SECRETS, max_item_loss=f"{needed}%", **options).df
    assert oracle.list_items_over_budget(source, release, SECRETS, MIN_COUNT, needed / 100) == []


def test_default_budget_shifts_to_deletable_items():
    source = generate_baskets()
    release = sanitize(source, SECRETS[:1], never_delete=["b0w"], **QUICK).df
    assert oracle.list_significant(release, SECRETS[:1]) == []
    assert sum("b0w" in row for row in release) == sum("b0w" in row for row in source)


def test_protected_itemset_is_no_decoy():
    source = generate_baskets()
    decoys = sanitize(source, SECRETS, **QUICK).report["blend"]["decoys"]
    protect = [decoy["items"] for decoy in decoys if decoy["before"] >= MIN_COUNT][:3]
    assert protect
    assert sanitize(source, SECRETS, protect=protect, **QUICK).report["protected_lost"] == []


def test_release_depends_on_seed_and_not_on_chunking(monkeypatch):
    release = sanitize(generate_baskets(), SECRETS, **QUICK).df
    assert sanitize(generate_baskets(), SECRETS, seed=1, **QUICK).df != release
    monkeypatch.setattr("hcrs_spark.engines.dataset.PIECE_ROWS", 700)
    assert sanitize(generate_baskets(), SECRETS, **QUICK).df == release


def test_max_exposure_adds_decoys_until_it_is_met(monkeypatch):
    monkeypatch.setattr("hcrs_spark.algorithms.blend.decoys.COST_FRACTION", 0.02)
    monkeypatch.setattr("hcrs_spark.algorithms.blend.decoys.COST_PER_GUESS", 0.1)
    source, options = generate_baskets(), QUICK | {"exposure": True}
    default = sanitize(source, SECRETS, **options).report
    limit = round(default["exposure"]["found"] - 0.1, 2)
    stricter = sanitize(source, SECRETS, max_exposure=limit, **options)
    assert stricter.report["exposure"]["found"] <= limit
    assert len(stricter.report["blend"]["decoys"]) > len(default["blend"]["decoys"])
    assert_blended(source, stricter.df)


def test_exposure_counts_significant_secrets_and_library_warns():
    source, options = generate_baskets(), QUICK | {"exposure": True}
    with pytest.warns(HcrsWarning, match="could learn"):
        result = sanitize(source, SECRETS, disclosure="below_support", **options)
    exposure, significant = result.report["exposure"], oracle.list_significant(result.df, SECRETS)
    assert exposure["visible"] == len(significant) / len(SECRETS) > 0.5
    assert exposure["interval"][0] < exposure["found"] <= exposure["interval"][1]
    assert exposure["found"] >= exposure["visible"]
    rows = result.report["sensitive"]
    assert [row["items"] for row in rows if row["significant_after"]] == significant
    assert {row["status"] for row in rows if row["significant_after"]} == {"inferable"}
    assert "ranking by lift finds it" in result.html()


def test_max_exposure_ignores_absent_secrets():
    source = [list("ab")] * 30 + [list("acd"), list("bc")] * 30
    sensitive = [["a", "b"], *([f"absent{n}", "a"] for n in range(12))]
    with pytest.raises(VerificationError, match=r"could learn 100\.0%.*max_exposure"):
        sanitize(source, sensitive, min_count=10, max_exposure=0.6, allow_absent=True)
