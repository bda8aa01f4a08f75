"""Columns beside the items must not give a deletion away."""

import json
import re
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

EVENTS = {"layout": "events", "id": "id", "items": "item"}
ALL = {"keep": "all"}
PARALLEL = {**ALL, "parallel": "prices"}


def as_lines(*rows):
    return "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)


def test_parallel_arrays_in_structs_and_with_gaps(here):
    def rows(items, prices):
        gaps = [{"d": {"n": 1, "prices": each}, "items": ["b", "c"]} for each in ([], [], None)]
        return [{"d": {"n": 1, "prices": prices}, "items": items}, *gaps]

    here.write("in.jsonl", as_lines(*rows(["a", "b", "c"], [1, 2, 3])))
    here.sanitize("in.jsonl", output=ALL)
    assert here.text == as_lines(*rows(["b", "c"], [2, 3]))


def test_padding_does_not_hide_that_a_column_is_parallel(here):
    here.write("in.csv", "items,prices\na;b;c;,1;2;3\nb;c,2;3;\nb;a;c,2;1;\nb,2\n")
    here.sanitize("in.csv", input={"items": "items", "separator": ";"}, output=PARALLEL)
    assert here.text == "items,prices\nb;c,2;3\nb;c,2;3\nb;c,2;\nb,2\n"


def test_a_parallel_text_is_filtered_only_when_declared(here):
    here.write("in.csv", "items,prices\na b c,1.5;2.5;3.5\nb c,2.5;3.5\n")
    message = here.refusal("in.csv", input={"items": "items"}, output=ALL)
    assert "'prices' has an entry for each item between semicolons" in message
    assert "output.parallel" in message
    here.sanitize("in.csv", input={"items": "items"}, output=PARALLEL)
    assert here.text == "items,prices\nb c,2.5;3.5\nb c,2.5;3.5\n"


@pytest.mark.parametrize(("prices", "status"), [([1, 2, 3], 3), ([2, 3], 0)])
def test_verify_sees_an_array_that_another_tool_left_whole(here, prices, status):
    other = {"items": ["b", "c"], "prices": [2, 3]}
    here.write("in.jsonl", as_lines({"items": ["a", "b", "c"], "prices": [1, 2, 3]}, other))
    here.write("release/1.jsonl", as_lines({"items": ["b", "c"], "prices": prices}, other))
    here.configure("in.jsonl")
    assert here.run("verify") == status
    assert ("'prices' is not as in the source" in here.err) == bool(status)


def test_the_keys_of_a_json_object_can_name_a_deleted_item(here):
    here.write("in.jsonl", as_lines({"items": ["a", "b"], "quantity": {"a": 2, "b": 1}}))
    here.configure("in.jsonl", output=ALL)
    assert here.run() == 3
    assert "'quantity' still names" in here.err


@pytest.mark.parametrize("kind", [float, Decimal])
def test_a_referrer_stored_as_a_fraction(here, kind):
    code = 4006381333931
    events = {"id": [1, 1, 2], "item": [float(code), 5, 5], "last": [None, kind(code), None]}
    pq.write_table(pa.table(events), here.folder / "in.parquet")
    here.configure("in.parquet", input=EVENTS, output=ALL, sensitive={"itemsets": [[code, 5]]})
    assert here.run() == 3
    assert "'last' still names" in here.err


def test_a_delimited_column_with_a_parallel_one(here):
    here.write("in.csv", "id,pages,seconds\n1,a|b|c,5|6|7\n2,b|c,8|9\n3,,\n")
    here.sanitize(
        "in.csv", input={"items": "pages", "separator": "|"}, output={**ALL, "parallel": "seconds"}
    )
    assert here.text == "id,pages,seconds\n1,b|c,6|7\n2,b|c,8|9\n3,,\n"


def test_an_array_that_is_only_mostly_parallel_is_refused(here):
    rows = [{"items": ["a", "b"], "prices": [1, 2][:size]} for size in (2, 2, 1)]
    here.write("in.jsonl", "\n".join(map(json.dumps, rows)))
    assert "'prices'" in here.refusal("in.jsonl", output={"keep": "prices"})


@pytest.mark.parametrize(
    ("first", "second", "value", "status"),
    [
        ("/a", "/b", "/a", 3),
        ("/a", "/b", "https://shop.example/a?x=1", 3),
        ("/a", "/b", "/about", 0),
        ("101", "102", "101", 3),
        ("101", "102", "1/101/5", 0),
        ("101", "102", "101.0", 3),
        ("101", "102", "101|102", 3),
        ("12", "34", "/product/12", 3),
        ("beer", "milk", "Beer", 3),
    ],
)
def test_a_kept_column_that_names_a_deleted_item(here, first, second, value, status):
    here.write("in.csv", f"id,item,referrer\n1,{first},\n1,{second},{value}\n2,{second},{first}\n")
    keys = {"output": {"keep": "referrer"}, "sensitive": {"itemsets": [[first, second]]}}
    here.configure("in.csv", input=EVENTS, **keys)
    assert here.run() == status
    assert here.release.exists() == (status == 0)
    if status:
        assert re.search("column 'referrer' still names", here.err)
        assert here.run("sanitize", "--set", "output.unrelated=referrer") == 0
    assert here.run("verify", "--set", "output.keep=[]") == status


def test_a_quantity_that_happens_to_equal_an_item_is_no_leak(here):
    rows = ["1,1,9", "1,2,1", *(f"1,{item},9" for item in range(3, 8)), "2,2,9"]
    here.write("in.csv", "\n".join(["id,item,quantity", *rows]))
    keys = {"output": {"keep": "all"}, "sensitive": {"itemsets": [[1, 2]]}}
    assert here.sanitize("in.csv", input=EVENTS, **keys)["deleted_items"] == 1
