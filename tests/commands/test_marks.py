"""Nothing in a release may show which rows were changed."""

import json
import random
from itertools import accumulate
from urllib.parse import quote

import pandas as pd
import pytest

from tests.instances import shopping

BASKETS = shopping(2)
EVENTS = {"layout": "events", "id": "id", "items": "item"}


@pytest.fixture(scope="module")
def orders():
    """Harmless columns, in sessions that overlap."""
    draws, rows = random.Random(0), []
    for number, basket in enumerate(BASKETS):
        steps = accumulate(draws.randint(3, 400) for _ in basket)
        rows += [
            (number, item, 1_700_000_000 + 50 * number + step, draws.randint(99, 999) / 100)
            for item, step in zip(basket, steps)
        ]
    frame = pd.DataFrame(rows, columns=["id", "item", "time", "price"])
    frame["quantity"] = [draws.choice([1, 1, 1, 2, 3]) for _ in rows]
    frame["shop"], frame["title"] = 1 + frame.id % 2, "Product " + frame.item.map(ord).astype(str)
    frame["milliseconds"], frame["customer"] = 1000 * frame.time, 7919 * frame.id % 1009
    return frame.sort_values("time", ignore_index=True)


def of_order(frame, values, how):
    return values.groupby(frame.id).transform(how)


TELLTALES = {
    "line": lambda f: f.groupby("id").cumcount() + 1,
    "line in tens": lambda f: 10 * f.groupby("id").cumcount() + 10,
    "line in a name": lambda f: (
        "L" + f.id.astype(str) + "-" + f.groupby("id").cumcount().astype(str)
    ),
    "steps left": lambda f: f.groupby("id").cumcount(ascending=False),
    "row": lambda f: f.index + 5000,
    "shuffled row": lambda f: random.Random(0).sample(range(len(f)), len(f)),
    "count": lambda f: of_order(f, f.price, "size"),
    "units": lambda f: of_order(f, f.quantity, "sum"),
    "total": lambda f: of_order(f, f.price, "sum").round(2),
    "total with a comma": lambda f: (
        of_order(f, f.price, "sum").map("{:.2f} €".format).str.replace(".", ",")
    ),
    "total with tax": lambda f: (1.2 * of_order(f, f.price * f.quantity, "sum")).round(2),
    "total on one row": lambda f: of_order(f, f.price, "sum").where(~f.id.duplicated()),
    "running total": lambda f: (100 * f.price).round().groupby(f.id).cumsum(),
    "total, else zero": lambda f: of_order(f, f.price, "sum").where(~f.id.duplicated(), 0),
    "row in tens": lambda f: 10 * f.index,
    "first row": lambda f: (~f.id.duplicated()).astype(int),
    "start": lambda f: of_order(f, f.time, "min"),
    "duration": lambda f: of_order(f, f.time, "max") - of_order(f, f.time, "min"),
    "dwell": lambda f: -f.groupby("id").time.diff(-1),
    "milliseconds since": lambda f: 1000 * f.groupby("id").time.diff(),
    "previous title": lambda f: f.groupby("id").title.shift(),
    "next item": lambda f: f.groupby("id").item.shift(-1),
}


def save(here, frame, name):
    getattr(frame, f"to_{name}")(here.folder / f"in.{name}", index=False)
    return f"in.{name}"


@pytest.mark.parametrize("name", ["csv", "parquet"])
@pytest.mark.parametrize("telltale", TELLTALES)
def test_a_column_computed_from_the_rows_stops_the_run(here, orders, name, telltale):
    frame = orders.assign(extra=TELLTALES[telltale](orders))
    if name == "csv":
        frame["time"] = pd.to_datetime(frame.time - 1_699_990_000, unit="s")
        if telltale == "start":
            frame["extra"] = of_order(frame, frame.time, "min")
    message = here.refusal(save(here, frame, name), input=EVENTS, output={"keep": "all"})
    assert "'extra'" in message
    assert "output.unrelated" in message


@pytest.mark.parametrize("name", ["csv", "parquet"])
def test_harmless_columns_raise_no_alarm(here, orders, name):
    source = save(here, orders.assign(line=TELLTALES["line"](orders)), name)
    report = here.sanitize(source, input=EVENTS, output={"keep": "all", "drop": "line"})
    assert report["columns_left_out"] == ["line"]
    assert here.run("verify") == 0
    here.sanitize(
        source, input=EVENTS, output={"keep": "all", "unrelated": "line", "overwrite": True}
    )


def test_a_total_shows_deletions_without_its_prices(here, orders):
    source = save(here, orders.assign(total=TELLTALES["total"](orders)), "csv")
    assert "sums 'price'" in here.refusal(source, input=EVENTS, output={"keep": "total"})


@pytest.mark.parametrize(
    "extra",
    [
        lambda prices: len(prices),
        lambda prices: sum(prices),
        lambda prices: list(range(len(prices))),
        lambda prices: {"count": len(prices)},
        lambda prices: [*prices, 0, 0, 0][:5],
        lambda prices: ";".join([*map(str, prices), "0", "0", "0"][:5]),
    ],
)
def test_a_column_computed_from_a_basket_stops_the_run(here, extra):
    draws = random.Random(0)
    priced = [(basket, [draws.randint(10, 99) for _ in basket]) for basket in BASKETS]
    rows = (
        {"items": basket, "prices": prices, "extra": extra(prices)} for basket, prices in priced
    )
    here.write("in.json", "\n".join(map(json.dumps, rows)))
    assert "'extra" in here.refusal("in.json", input={"items": "items"}, output={"keep": "all"})


def test_a_count_beside_one_hot_columns(here):
    rows = (",".join(map(str, [len(b), *(int(i in b) for i in "abcdefgh")])) for b in BASKETS)
    here.write("in.csv", "\n".join(["n,a,b,c,d,e,f,g,h", *rows]))
    assert "counts" in here.refusal("in.csv", input={"layout": "onehot"}, output={"keep": "n"})


@pytest.mark.parametrize("times", [1, 2])
def test_an_encoded_url_of_a_deleted_item(here, times):
    link = "https://shop.example/a"
    for _ in range(times):
        link = f"https://out.example/?from={quote(link, safe='')}"
    here.write("in.csv", f"id,item,link\n1,/a,\n1,/b,{link}\n2,/b,\n")
    here.configure("in.csv", input=EVENTS, output={"keep": "link"}, sensitive=[["/a", "/b"]])
    assert here.run() == 3
    assert "'link' still names" in here.err


@pytest.mark.parametrize("status", ["not paid", [48.1, 11.6]], ids=["text", "array"])
def test_two_of_something_beside_two_items_are_not_cut(here, status):
    items = "a b" if isinstance(status, str) else ["a", "b"]
    here.write("in.json", (json.dumps({"items": items, "status": status}) + "\n") * 9)
    source = {"items": "items", "separator": " "}
    assert "output.parallel" in here.refusal("in.json", input=source, output={"keep": "all"})
    here.sanitize("in.json", input=source, output={"keep": "all", "unrelated": "status"})
    assert [json.loads(line)["status"] for line in here.text.splitlines()] == [status] * 9


@pytest.mark.parametrize("pad", [None, "", "PAD"])
def test_padding_goes_from_every_basket(here, pad):
    rows = ({"items": [*basket, pad, pad, pad][:5]} for basket in BASKETS)
    here.write("in.json", "\n".join(map(json.dumps, rows)))
    if pad:
        assert 'input.missing: ["PAD"]' in here.refusal("in.json")
    here.sanitize("in.json", input={"missing": [pad] if pad else None})
    assert not any(pad in json.loads(line)["items"] for line in here.text.splitlines())


@pytest.mark.parametrize("row", ["a ,b", "b ,a", "a, b", "a,b   ", "a\t,b"])
def test_no_space_is_left_at_the_end_of_a_changed_row(here, row):
    here.write("in.csv", f"{row}\nc ,d ,a\n")
    here.sanitize("in.csv", input={"separator": ","}, never_delete=["a"])
    assert here.text == "a\nc ,d ,a\n"


@pytest.mark.parametrize(("blank", "removed"), [("", 2), ("\n", 0)])
def test_an_emptied_basket_goes_unless_the_source_has_empty_ones(here, blank, removed):
    here.write("in.txt", f"a\nb\na c\na\n{blank}")
    assert here.sanitize("in.txt", sensitive=[["a"]])["transactions_removed"] == removed
    assert here.text == ("b\nc\n" if removed else "\nb\nc\n\n\n")
    assert here.run("verify") == 0


@pytest.mark.parametrize("disclosure", ["below_support", "blend", 0.3])
def test_dropped_baskets_do_not_lower_the_recipients_threshold(here, disclosure):
    here.write("in.txt", "a\n" * 60 + "b\n" * 40)
    here.sanitize(
        "in.txt", sensitive=[["a"]], min_count=None, min_support=0.2, disclosure=disclosure
    )
    rows = here.text.splitlines()
    assert "" not in rows
    assert rows.count("a") < 0.2 * len(rows)


def test_a_total_beside_baskets_shows_deletions_without_its_prices(here):
    prices = [random.Random(n).sample(range(99), len(basket)) for n, basket in enumerate(BASKETS)]
    frame = pd.DataFrame({"items": BASKETS, "prices": prices, "total": map(sum, prices)})
    assert "sums 'prices'" in here.refusal(save(here, frame, "parquet"), output={"keep": "total"})


def test_fields_beside_the_item_in_an_array_of_structs_are_checked(here):
    rows = (
        {"e": [{"n": item, "step": at} for at, item in enumerate(basket)]} for basket in BASKETS
    )
    here.write("in.json", "\n".join(map(json.dumps, rows)))
    assert "'e.step' numbers" in here.refusal("in.json", input={"items": "e.n"})


def test_a_printed_list_is_filtered_in_step_as_a_list(here):
    here.write("in.csv", 'items,prices\na b c,"[1, 2, 3]"\nb c,"[2, 3]"\n')
    here.sanitize("in.csv", input={"items": "items"}, output={"keep": "all", "parallel": "prices"})
    assert here.table()[1:] == [["b c", "[2, 3]"]] * 2


def test_bytes_as_ids_and_in_kept_columns(here):
    ids = [bytes([255, n]) for n in range(len(BASKETS))]
    frame = pd.DataFrame({"id": ids, "items": BASKETS, "token": ids[::-1]})
    here.sanitize(save(here, frame, "parquet"), input={"id": "id"}, output={"keep": "all"})
    assert here.parquet()["token"].to_pylist() == ids[::-1]
