"""Input that could be read as something it is not."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.instances import shopping

BASKETS = shopping(1)
NUMBERED = list(enumerate(BASKETS, 1))
SUPPORT = sum({"a", "b"} <= set(basket) for basket in BASKETS)
EVENTS = {"layout": "events", "id": "id", "items": "item"}


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def figures(report):
    return report["transactions"], report["items"], report["deleted_items"]


@pytest.mark.parametrize("name", ["in.csv", "in.txt"])
@pytest.mark.parametrize("order", ["grouped", "shuffled", "id last"])
def test_events_without_a_header(here, name, order):
    rows = [(f"r{n * 7919}", 1 + n % 3, item) for n, basket in NUMBERED for item in basket]
    if order == "shuffled":
        random.Random(0).shuffle(rows)
    rows = [row[::-1] for row in rows] if order == "id last" else rows
    separator = "," if name == "in.csv" else " "
    here.write(name, lines(rows, separator))
    assert "input.layout: events" in here.refusal(name, sensitive=[["a", "b"], ["a", "2"]])
    id, item = (3, 1) if order == "id last" else (1, 3)
    source = {**EVENTS, "header": False, "id": id, "items": item, "format": "csv"}
    report = here.sanitize(name, input={**source, "options": {"sep": separator}})
    assert figures(report) == (len(BASKETS), 8, SUPPORT)
    assert here.run("verify") == 0


@pytest.mark.parametrize("id_of", [str, "T{:04}".format, lambda n: f"u{n * 7919 % 1009}"])
def test_a_leading_id(here, id_of):
    here.write("in.csv", lines(([id_of(n), *basket] for n, basket in NUMBERED), ", "))
    assert "input.id: 1" in here.refusal("in.csv")
    report = here.sanitize("in.csv", input={"layout": "wide", "header": False, "id": 1})
    assert figures(report) == (len(BASKETS), 8, SUPPORT)
    assert [line.split(", ")[0] for line in here.text.splitlines()] == [
        id_of(n) for n, _ in NUMBERED
    ]
    assert here.run("verify") == 0


@pytest.mark.parametrize("header", ["products", "Item 1,Item 2,Item 3", "0,1,2,3,4", "Einkauf"])
def test_a_header_over_baskets(here, header):
    here.write("in.csv", f"{header}\n{lines(BASKETS)}")
    assert "input.header" in here.refusal("in.csv")
    assert figures(here.sanitize("in.csv", input={"header": True})) == (len(BASKETS), 8, SUPPORT)
    assert here.text.startswith(f"{header}\n")


def test_a_leading_count(here):
    rows = ([len(basket), *basket, *[""] * (5 - len(basket))] for basket in BASKETS)
    here.write("in.csv", f"Item(s),A,B,C,D,E\n{lines(rows)}")
    assert "output.drop" in here.refusal("in.csv", input={"layout": "wide"})
    assert "counts the items" in here.refusal(
        "in.csv", input={"layout": "wide"}, output={"keep": "Item(s)"}
    )
    here.sanitize("in.csv", input={"layout": "wide"}, output={"drop": "Item(s)"})
    assert here.table()[0] == list("ABCDE")
    assert all(
        len(row) == 5 and row == sorted(row, key=lambda cell: not cell) for row in here.table()
    )


def test_lines_can_be_declared_to_be_baskets(here):
    here.write("in.csv", lines([n, *basket] for n, basket in NUMBERED))
    report = here.sanitize("in.csv", input={"layout": "baskets", "header": False})
    assert report["items"] == len(BASKETS) + 8


def test_sorted_baskets_and_attribute_tables_raise_no_alarm(here):
    draws = random.Random(0)
    tables = {
        "sorted.dat": sorted(map(sorted, BASKETS)),
        "table.dat": [["a", "b", *(f"{c}{draws.randrange(9)}" for c in "xyz")] for _ in range(99)],
    }
    for name, rows in tables.items():
        here.write(name, lines(rows, " "))
        assert here.sanitize(name, output={"overwrite": True})["transactions"] == len(rows)


@pytest.mark.parametrize("before", [1, 3000])
@pytest.mark.parametrize("comment", ["", "# made by the shop\n"])
def test_baskets_that_start_with_a_mark_never_vanish(here, before, comment):
    here.write("in.txt", comment + "1 2\n2 3\n" * before + "@promo 3\n#7 3 4\n")
    keys = {"sensitive": [[1, 2]], "output": {"overwrite": True}}
    here.configure("in.txt", **keys)
    assert "input.format" in here.err if here.run() else here.text.endswith("@promo 3\n#7 3 4\n")
    here.sanitize("in.txt", input={"format": "text", "header": False}, **keys)
    assert here.text.endswith("@promo 3\n#7 3 4\n")


def test_a_row_that_equals_the_header(here):
    here.write("in.csv", "id,item\n1,a\n1,b\nid,item\n2,b\n")
    assert "input.repeated_header" in here.refusal("in.csv", input=EVENTS)
    for choice, transactions in [("drop", 2), ("keep", 3)]:
        keys = {"input": {**EVENTS, "repeated_header": choice}, "output": {"overwrite": True}}
        assert here.sanitize("in.csv", **keys)["transactions"] == transactions


@pytest.mark.parametrize("path", ["in", "in/data", "in/*/*.parquet", "in/data/a.parquet"])
@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Hudi", ".hoodie/x"),
        ("Iceberg", "metadata/v1.metadata.json"),
    ],
)
def test_the_files_of_a_table_are_not_read_without_its_log(here, path, kind, log):
    here.write(f"in/{log}", "{}")
    pq.write_table(pa.table({"items": BASKETS}), here.write("in/data/a.parquet", ""))
    assert kind in here.refusal(path, input={"format": "parquet"})


@pytest.mark.parametrize("options", [{}, {"multiLine": False}, {"multiLine": True}])
def test_every_json_object_is_read(here, options):
    first, second = json.dumps({"items": ["a", "b"]}, indent=1), '{"items": ["b"]}'
    here.write("in.json", f"{first}{second}\n[{second},\n{second}]")
    assert here.sanitize("in.json", input={"options": options})["transactions"] == 4


def test_a_damaged_file_is_never_skipped(here):
    for name in "ab":
        pq.write_table(pa.table({"items": BASKETS}), path := here.write(f"in/{name}.parquet", ""))
    path.write_bytes(b"PAR1" + bytes(100) + path.read_bytes()[104:])
    assert "b.parquet" in here.refusal("in", input={"options": {"ignoreCorruptFiles": True}})


def test_rows_without_an_id(here):
    here.write("in.csv", 'id,item\nNA,a\n"1",a\n"1",b\n,b\n')
    assert "input.missing: [NA]" in here.refusal("in.csv", input=EVENTS)
    assert "input.missing_id" in here.refusal("in.csv", input={**EVENTS, "missing": "NA"})
    report = here.sanitize("in.csv", input={**EVENTS, "missing": "NA", "missing_id": "drop"})
    assert (report["transactions"], report["rows_without_id"]) == (1, 2)


@pytest.mark.parametrize(
    ("spelling", "setting"),
    [
        *((f"/a{end}", "path") for end in ("?utm=x", "#top", "/", "/?x=1#y")),
        ("/%61", "path"),
        ("https://www.shop.example/a?x=1", "one_site"),
    ],
)
def test_one_page_under_several_spellings(here, spelling, setting):
    here.write("in.txt", f"/a /b\n{spelling} /b\n{spelling} /c\n")
    keys = {"sensitive": [["/a", "/b"]], "never_delete": ["/b"], "output": {"overwrite": True}}
    assert f"input.urls: {setting}" in here.refusal("in.txt", **keys)
    here.sanitize("in.txt", input={"urls": setting}, **keys)
    assert here.text == f"/b\n/b\n{spelling} /c\n"
    here.sanitize("in.txt", input={"urls": "exact"}, **keys)
    assert here.text == f"/b\n{spelling} /b\n{spelling} /c\n"


def test_names_that_only_resemble_urls_raise_no_alarm(here):
    here.write("in.txt", "C b\nC# b\nC? https://one.example/b\n")
    assert here.sanitize("in.txt", sensitive=[["C", "b"]])["deleted_items"] == 1


def test_an_exported_item_with_a_line_break(here):
    here.write(
        "in.csv",
        "id,item\n" + "".join(f'{n},"a\nb"\n{n},c\n{n + 5},a\n{n + 5},b\n' for n in (1, 2)),
    )
    here.configure("in.csv", input=EVENTS)
    assert here.run("mine", "--item", "c", "--min-length", "2", "--export", "found.txt") == 0
    report = here.sanitize("in.csv", input=EVENTS, sensitive={"path": "found.txt"})
    assert [each["items"] for each in report["sensitive"]] == [["a\nb", "c"]]


def test_an_absent_secret_is_not_counted_as_hidden(here):
    here.write("in.txt", "a b\nb c\n")
    report = here.sanitize("in.txt", sensitive=[["a", "b"], ["a", "c"]])
    assert (report["sensitive_hidden"], report["sensitive_absent"]) == (1, 1)
    assert "1 hidden, 1 absent" in here.out
    assert "<b>1 of 1</b>sensitive" in (here.folder / "audit/report.html").read_text()


@pytest.mark.parametrize(
    ("name", "content", "source"),
    [
        ("in.csv", "id,item\n1,7\n1.0,8.0\n2,8\n", EVENTS),
        ("in.csv", 'id,item\n1, 7\n1, "8"\n2, 8\n', EVENTS),
        ("in.csv", "'7','8'\n'8','x,y'\n", {"options": {"quote": "'"}}),
        ("in.csv", "items\n\"['7', 'it\\'s', '8']\"\n[8]\n", {"items": "items"}),
        (
            "in.json",
            '{"e":[{"n":7},{"n":8.0}],"x":1}\n{"e":[{"n":8}],"x":{"y":"\\ud83d"}}',
            {"items": "e.n"},
        ),
    ],
)
def test_other_ways_to_write_an_item_or_an_id(here, name, content, source):
    here.write(name, content)
    report = here.sanitize(name, input=source, sensitive=[[7, 8]])
    assert (report["transactions"], report["deleted_items"]) == (2, 1)
    assert "7" not in here.text
    assert here.run("verify") == 0


@pytest.mark.parametrize(
    ("name", "content", "keys", "message"),
    [
        ("in.txt", "a b\n" * 1200 + "c,a,b\n", {}, "another separator"),
        (
            "in.json",
            '{"items":["a","b"]}\n{"Items":["a","b"]}',
            {"input": {"items": "items"}},
            "'Items'",
        ),
        ("in.csv", "a,1\nb,1\nc,2\n", {"sensitive": [["a", "b"], ["c"]]}, "input.layout"),
        ("in.csv", "item1,item2,day\na,b,mon\n", {"input": {"layout": "wide"}}, "'day'"),
        ("in.txt", "a.php b\na.php?x b\n", {"sensitive": [["a.php", "b"]]}, "input.urls"),
        ("in.txt", "/x/a b\n//x/a/index.html b\n", {"sensitive": [["/x/a", "b"]]}, "one_site"),
    ],
)
def test_a_secret_in_another_form_stops_the_run(here, name, content, keys, message):
    here.write(name, content)
    assert message in here.refusal(name, **keys)
