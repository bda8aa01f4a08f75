"""Groups, rows that must stay, value, and columns that are rebuilt."""

import random
import re

import pandas as pd
import pyarrow as pa
import pytest
import yaml

from hcrs_spark import InputError, VerificationError, sanitize, verify
from tests.conftest import ROOT

CATEGORIES = {
    "Baby": ["baby/nappies", "baby/wipes", "baby/rare"],
    "Wine": ["wine/red", "wine/white"],
    "Food": ["bread", "milk", "eggs", "tea", "jam"],
}
EVENTS = {"layout": "events", "id": "order", "items": "product"}
GROUPS = {"baby": {"column": "category", "value": "Baby"}, "wine": {"like": "wine/*"}}
SECRET = [["@baby", "@wine"]]
KEYS = {**EVENTS, "groups": GROUPS, "keep": "category", "effort": "low"}


@pytest.fixture(scope="module")
def lines():
    draws, rows = random.Random(0), []
    for order in range(600):
        chances = {"Baby": 0.15, "Wine": 0.15, "Food": 0.4} | dict.fromkeys(
            ["Baby", "Wine"] * (order % 5 == 0), 0.6
        )
        held = [
            (p, c)
            for c in CATEGORIES
            for p in CATEGORIES[c]
            if draws.random() < chances[c] * (0.05 if "rare" in p else 1)
        ]
        draws.shuffle(held)
        prices = [draws.choice([1.5, 2.25, 4, 40]) for _ in held]
        for place, ((product, category), price) in enumerate(zip(held, prices)):
            status = "paid" if draws.random() < 0.15 else "viewed"
            before = held[place - 1][0] if place else "advert"
            rows.append(
                (
                    order,
                    order // 2,
                    place + 1,
                    product,
                    category,
                    price,
                    status,
                    before,
                    len(held),
                    sum(prices),
                )
            )
    columns = "order customer line product category price status came_from lines total"
    return pd.DataFrame(rows, columns=columns.split())


def holders(frame, by="order"):
    return int(frame.groupby(by).category.agg(lambda own: {"Baby", "Wine"} <= set(own)).sum())


@pytest.mark.parametrize("disclosure", [0, "below_support", "blend"])
@pytest.mark.parametrize("more", [{}, {"algorithm": "hcrs"}, {"search": "executors"}])
def test_a_secret_of_groups(lines, disclosure, more):
    listed, keys = (
        [*SECRET, ["@wine", "tea"], ["jam", "wine/red"]],
        {**KEYS, "disclosure": disclosure},
    )
    result = sanitize(lines, listed, 0.08, **keys, **more)
    first, min_count = result.report["sensitive"][0], 0.08 * result.df.order.nunique()
    assert (first["before"], first["after"]) == (holders(lines), holders(result.df))
    assert first["after"] < min_count if disclosure else not first["after"]
    assert (
        verify(lines, result.df, listed, 0.08, **keys).report["misses"] == result.report["misses"]
    )


def test_overlapping_groups_in_baskets_and_other_spellings():
    rows = [["A", "b", "x"], ["a", "c", "x"], ["c", "x"], ["d", "x"]] * 3
    groups = {"one": {"items": ["a", "b"]}, "two": {"items": ["b", "c", "unsold"]}}
    keys = {"min_count": 2, "groups": groups, "disclosure": 0, "never_delete": ["A", "c"]}
    assert sanitize(rows, [["@one", "@two"]], **keys).df[:4] == [["A", "x"], ["c", "x"], *rows[2:4]]


def test_groups_stay_hidden_with_a_history_and_regrouped(lines, tmp_path):
    seen, keys = (
        {},
        {**KEYS, "history": tmp_path, "also_by": "customer", "keep": ["category", "customer"]},
    )
    for start in (0, 100, 200):
        result = sanitize(lines[lines.order.between(start, start + 399)], SECRET, 0.08, **keys)
        assert 3 < holders(result.df, "customer") < 0.08 * result.df.customer.nunique()
        orders = result.df.groupby("order")["product"].agg(set)
        assert all(seen.setdefault(order, items) == items for order, items in orders.items())
    both = sum(
        len({item[:5] for item in items} & {"baby/", "wine/"}) == 2 for items in seen.values()
    )
    assert result.report["history"]["sensitive"][0]["union"] == both < 0.08 * len(seen)


def test_groups_in_never_delete_and_protect(lines):
    release = sanitize(
        lines, SECRET, 0.08, never_delete="@wine", protect=[["@baby", "tea"]], **KEYS
    )
    assert (release.df.category == "Wine").sum() == (lines.category == "Wine").sum()
    assert release.report["protected"] == 1


def test_listed_pairs_leave_their_groups_pattern_standing(lines):
    result = sanitize(lines, [["baby/wipes", "wine/red"]], 0.08, disclosure=0, **KEYS)
    (standing,) = result.report["categories_standing"]
    assert (standing["items"], standing["after"]) == (SECRET[0], holders(result.df))
    assert "still stand" in result.html()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"groups": {**GROUPS, "baby": {"like": "babe/*"}}}, "groups.baby: no item"),
        ({"groups": {"wine": GROUPS["wine"]}}, "not among the groups"),
        ({"groups": {**GROUPS, "x": {"column": "category"}}}, "both column and value"),
        ({"never_delete_rows": {"status": "payed"}}, "no row has .payed."),
        ({"never_delete_rows": {"status": "paid"}, "disclosure": 0}, "keep it at [1-9]"),
        ({"never_delete_rows": {"status": ["paid", "shiped"]}}, "shiped"),
        ({"groups": {**GROUPS, "baby": {"items": ["baby/rare", "baby/wipez"]}}}, "Did you mean"),
        ({"groups": {**GROUPS, "baby": {"like": ["baby/*", "toys/*"]}}}, "entry 2 of its like"),
        ({"cost": "category"}, "no numbers"),
        ({"rebuild": {"total": "count"}}, "does not hold"),
        ({"rebuild": {"price": "position"}}, "does not hold"),
        ({"rebuild": {"status": "previous_item"}}, "does not hold"),
        ({"rebuild": {"total": "add"}}, "write position, count"),
    ],
)
def test_refusals(lines, more, message):
    with pytest.raises(InputError, match=message):
        sanitize(lines, SECRET, 0.08, **{**KEYS, **more})


@pytest.mark.parametrize("more", [{}, {"algorithm": "maxfia"}, {"search": "executors"}])
def test_rows_that_must_stay(lines, more):
    listed, keys = [*SECRET, ["tea", "jam"]], {**KEYS, "keep": ["category", "status"]}
    paid = {"never_delete_rows": {"status": ["paid"]}}
    result = sanitize(lines, listed, 0.08, **keys, **paid, **more)
    assert (result.df.status == "paid").sum() == (lines.status == "paid").sum()
    with pytest.raises(VerificationError, match="never_delete_rows"):
        verify(lines, sanitize(lines, listed, 0.08, **keys).df, listed, 0.08, **keys, **paid)


@pytest.mark.parametrize("disclosure", ["below_support", "blend"])
def test_cost_spares_value_and_the_report_counts_it(lines, disclosure):
    def removed(**more):
        keys = {**EVENTS, "keep": ["price", "status"], "disclosure": disclosure}
        result = sanitize(lines, [["tea", "jam"], ["milk", "eggs"]], 0.08, **keys, **more)
        figures = {
            (r["column"], r["value"]): r["removed"] for r in result.report["removed_by_column"]
        }
        assert figures["price", None] == pytest.approx(lines.price.sum() - result.df.price.sum())
        assert (
            figures["status", "paid"]
            == (lines.status == "paid").sum() - (result.df.status == "paid").sum()
        )
        return figures["price", None]

    assert removed(cost="price") < (0.85 if disclosure == "blend" else 0.6) * removed()


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl", "in.parquet"])
def test_the_lines_that_the_stop_message_offers_rebuild_the_columns(here, lines, name):
    write, read = {
        "in.csv": (
            lambda p: lines.to_csv(p, index=False, sep=";", decimal=",", float_format="%.2f"),
            lambda p: pd.read_csv(p, sep=";", decimal=","),
        ),
        "in.jsonl": (
            lambda p: lines.to_json(p, orient="records", lines=True),
            lambda p: pd.read_json(p, lines=True),
        ),
        "in.parquet": (lines.to_parquet, pd.read_parquet),
    }[name]
    write(here.folder / name)
    keys = {"input": EVENTS, "groups": GROUPS, "sensitive": SECRET, "min_count": 48}
    output = {"keep": "all", "drop": "customer"}
    offered = yaml.safe_load(
        "\n".join(re.findall("`(.*)`", here.refusal(name, output=output, **keys)))
    )
    assert len(offered) == 4
    here.sanitize(name, output={**output, "rebuild": offered}, **keys)
    release = pd.concat(map(read, here.parts))
    orders = release.groupby("order")
    assert len(release) < len(lines)
    assert (release.line == orders.cumcount() + 1).all()
    assert (release.lines == orders.line.transform("size")).all()
    assert (release.total == orders.price.transform("sum")).all()
    assert (release.came_from == orders["product"].shift().fillna("advert")).all()
    assert here.run("verify") == 0


def test_counts_and_sums_beside_baskets():
    frame = pd.DataFrame(
        {
            "items": [["a", "b"], ["b"]],
            "prices": [[1.5, 2], [2]],
            "n": [2, 1],
            "total": ["3.50", "2.00"],
        }
    )
    rebuild = {"n": "count", "total": {"sum": "prices"}}
    result = sanitize(
        frame, [["a", "b"]], min_count=1, disclosure=0, rebuild=rebuild, cost="prices"
    )
    assert result.df[["n", "total"]].values.tolist() == [[1, "1.50"], [1, "2.00"]]


def test_the_worked_example(here, lines):
    config, secrets = re.findall(r"```\w*\n(.*?)```", (ROOT / "docs/secrets.md").read_text(), re.S)[
        :2
    ]
    lines.assign(quantity=1).to_csv(here.folder / "orders.csv", index=False)
    here.write("conf.yaml", config)
    here.write("secrets.txt", secrets)
    assert here.run() == 0, here.err
    release = pd.concat(map(pd.read_csv, here.parts))
    assert holders(release) < 0.08 * release.order.nunique() < holders(lines)
    assert here.run("verify") == 0


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("line", lambda frame: range(len(frame)), "does not hold"),
        ("line", lambda frame: frame.line - frame.lines, "does not hold"),
        ("total", lambda frame: frame.total.map("${:,.2f}".format), "plain numbers"),
    ],
)
def test_what_cannot_be_rebuilt_without_a_mark_is_refused(lines, name, change, message):
    rebuild = {"line": "position", "total": {"sum": "price"}}
    with pytest.raises(InputError, match=message):
        sanitize(lines.assign(**{name: change}), SECRET, 0.08, rebuild=rebuild, **KEYS)


def test_orders_that_grow_or_get_paid_after_a_release(lines, tmp_path):
    keys = {**KEYS, "history": tmp_path, "never_delete_rows": {"status": "paid"}}
    for day in (lines[lines.line <= 2], lines[lines.line <= 3], lines):
        release = sanitize(day, SECRET, 0.08, **keys).df
    again = sanitize(
        lines.assign(status=lines.status.where(lines.order > 50, "paid")), SECRET, 0.08, **keys
    )
    assert again.df.equals(release)


@pytest.mark.parametrize("typed", [["tea==>jam"], ["tea", "=>", "jam"], ["tea", "->", "jam"]])
def test_a_mistyped_arrow_is_not_taken_for_an_absent_item(lines, typed):
    with pytest.raises(InputError, match="arrow"):
        sanitize(lines, [typed], 0.08, allow_absent=True, **EVENTS)


def test_arrays_of_other_types_are_no_units():
    ids = pa.ListArray.from_arrays([0, 2], pa.array([b"x" * 16, b"y" * 16], pa.uuid()))
    report = sanitize(
        pa.table({"items": [["a", "b"]], "tag": ids}), [["a", "b"]], min_count=1
    ).report
    assert report["removed_by_column"] == []
