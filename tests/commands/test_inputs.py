"""Data as owners keep it and as people save it."""

import gzip
import math
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

EVENTS = {"layout": "events", "id": "id", "items": "item"}
TABLE = "id,item,note\n007,a,x\n8,a,y\n007,b,z\n8,c,w\n007,a,v\n9,b,u\n9,c,t\n10,b,s\n"
EXPECTED = [
    ["id", "item"],
    ["8", "a"],
    ["007", "b"],
    ["8", "c"],
    ["9", "b"],
    ["9", "c"],
    ["10", "b"],
]
SAVED = {
    "clean": TABLE,
    "windows": TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
    "title, case, blank rows": "Sales, May\n\n"
    + TABLE.replace("id,item", "ID, Item").replace("9,b", ",,\n\n9,b"),
    "padding": TABLE.replace("\n", ",,\n"),
    "mixed line ends": 'note,item,id\n5" x,a,007\r\n\r\n,a,8\n,b,"007"\r\n,c,8\r\n'
    ",a,007\n,b,9\n,c,9\r\n,b,10",
    "old Mac": TABLE.replace("\n", "\r").replace(",x", ',"x\ny"'),
    "quoted": TABLE.replace(",x", ',"x, ""y""\nz"').replace("8,a", '"8","a"'),
}


@pytest.mark.parametrize("variant", SAVED)
def test_saved_csv_gives_the_clean_result(here, variant):
    here.write("in.csv", SAVED[variant])
    report = here.sanitize("in.csv", input=EVENTS)
    assert [row[:: -1 if "mixed" in variant else 1] for row in here.table()[1:]] == EXPECTED[1:]
    assert (report["transactions"], report["deleted_items"]) == (4, 1)
    assert "columns left out      note" in here.out
    assert "rows removed          2 of 8" in here.out


@pytest.mark.parametrize(("mark", "encoding"), [(";", "cp1252"), ("\t", "utf-16")])
def test_values_are_released_as_written(here, mark, encoding):
    text = (
        TABLE.replace(",", mark)
        .replace("y", "2,55")
        .replace("w", " é ")
        .replace(f"{mark}u", f'{mark}"5"" \\"')
    )
    here.write("in.csv", text.encode(encoding))
    here.sanitize("in.csv", input={**EVENTS, "encoding": encoding}, output={"keep": "all"})
    assert [row[2] for row in here.table(delimiter=mark)] == [
        "note",
        "2,55",
        "z",
        " é ",
        '5" \\',
        "t",
        "s",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE.replace("x", "é").encode("cp1252"), "input.encoding"),
        ((TABLE + "1,q,r\n" * 30000 + "2,é,r\n").encode("cp1252"), "input.encoding"),
        (TABLE.encode("utf-16"), "input.encoding"),
        (
            TABLE.replace("8,c,w", "8,c,w,extra"),
            "row 5: the row does not have the header's 3 cells",
        ),
        (TABLE.replace("8,c,w", "8,c"), "header's 3 cells"),
        (TABLE.replace("8,c,w", '8,c,"w'), "a quote is not closed"),
        (TABLE.replace("8,c,w", " ,c,w"), "row 5: the id column 'id' is empty"),
        (TABLE.replace("item", "page"), "no header with 'item'"),
        (TABLE.replace("8,c,w", '8,c,"5\\" w"'), "input.options.escape"),
        (TABLE + "11,A,r\n", "input.case"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and "\n" not in value else "",
)
def test_faulty_csv_is_refused_by_cause(here, content, message):
    here.write("in.csv", content)
    assert message in here.refusal("in.csv", input=EVENTS)


@pytest.mark.parametrize("separator", [None, ";"])
def test_events_are_not_taken_for_baskets(here, separator):
    here.write("in.csv", "id;item\n1;a\n1;b\n2;ice tea\n2;c\n")
    source = {"id": "id", "items": "item", "separator": separator}
    secrets = {"itemsets": [["a", "b"], ["c"]]}
    assert "input.layout: events" in here.refusal("in.csv", input=source, sensitive=secrets)


def test_mixed_line_ends_when_multiline_is_asked_for(here):
    here.write("in.csv", "item,id\na,1\nb,1\r\nb,2\n")
    report = here.sanitize("in.csv", input={**EVENTS, "options": {"multiLine": True}})
    assert (report["transactions"], report["deleted_items"]) == (2, 1)


def test_a_header_cell_may_span_lines(here):
    here.write("in.csv", TABLE.replace("note", '"a\nnote"').replace("\n", "\r\n"))
    here.sanitize("in.csv", input=EVENTS)
    assert here.table() == EXPECTED


def test_backslashed_quotes_once_they_are_stated(here):
    here.write("in.csv", 'id,items\n1,"a;12\\" pizza;b"\n2,b\n')
    options = {"items": "items", "separator": ";", "options": {"escape": "\\"}}
    here.sanitize("in.csv", input=options)
    assert here.text == 'items\n"12\\" pizza;b"\nb\n'


def test_differing_headers_are_not_merged_by_position(here):
    here.write("in/1.csv", TABLE)
    here.write("in/2.csv", "item,id,note\na,20,x\n")
    assert "different headers" in here.refusal("in", input=EVENTS)


def test_a_fault_is_placed_in_its_file_whatever_the_name(here):
    here.write("in/1 é%20.csv", TABLE)
    here.write("in/2 #[b].csv", TABLE + ",a,x\n")
    assert "2 #[b].csv: row 10: the id column" in here.refusal("in", input=EVENTS)
    here.write("in/2 #[b].csv", (TABLE + "1,q,r\n" * 30000 + "2,é,r\n").encode("cp1252"))
    assert "2 #[b].csv: it is not UTF-8" in here.refusal("in", input=EVENTS)


def test_events_over_several_files_and_id_columns(here):
    here.write("in/1.csv.gz", gzip.compress(b"u,day,item\n1,1,a\n1,2,a\n"))
    here.write("in/2.csv", "u,day,item\n1,1,b\n2,2,b\n2,1,b\n")
    here.sanitize("in/*", input={**EVENTS, "id": ["u", "day"]})
    assert ["".join(row) for row in here.table()] == ["udayitem", "12a", "11b", "22b", "21b"]
    assert here.run("verify") == 0


def test_ragged_csv_keeps_its_spelling_and_shows_no_gap(here):
    here.write("in.csv", '\ufeffa, b, c\r\nb,,\r\n\r\nb,"x, ""y""",007 ,a,q\r\n')
    report = here.sanitize("in.csv")
    assert here.text == 'b, c\nb\n\nb,"x, ""y""",007 ,q\n'
    assert (report["transactions"], here.parts[0].suffix) == (4, ".csv")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.txt", "a,b\nwhole milk,a\n", 'input.separator: ","'),
        ("in.txt", "a, b\nc, a, b\n", 'input.separator: ","'),
        ("in.txt", "whole milk,a\nwhole milk\nb c\n", 'input.separator: ","'),
        ("in.txt", "whole milk\ta\nb\ta\n", 'input.separator: "\\t"'),
        ("in.txt", "['a', 'b']\n['b']\n", "printed lists"),
        ("in.txt", "1 2 3:30:5 10 15\n", "SPMF utility file"),
        ("in.txt", "a x\nb x\n", "nothing would be hidden"),
        ("in.csv", "a;b\nc;a;2,5\n", 'input.separator: ";"'),
        ("in.csv", 'a,b\n"c\nd",a\n', "a quote is not closed"),
        ("in.txt", "<0> 1 -1 <1> 2 3 -1 -2\n", "times or values"),
        ("in.txt", b"a b\n" * 40000 + b"\xff\n", "input.encoding"),
        ("in.dat.gz", gzip.compress(b"a b\n" * 90000)[:-9], "cut short"),
        ("in.json", '{"items": ["a", "b"]}\n{"items": [\n', "not a JSON object"),
        ("in.xlsx", "a b\n", "input.format"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_faulty_baskets_are_refused_by_cause(here, name, content, message):
    here.write(name, content)
    assert message in here.refusal(name)


def test_every_file_has_its_separator_checked(here):
    here.write("in/1.csv", "a,b\n")
    here.write("in/2.csv", "a;b\n")
    assert "semicolons" in here.refusal("in")


def test_columns_are_not_taken_for_items_of_a_text_line(here):
    here.write("in.txt", "email\tpages\nx@example.org\ta\tb\n")
    assert "input.format: csv" in here.refusal("in.txt", input={"items": "pages"})


def test_a_file_that_lacks_the_item_column_is_not_released_empty(here):
    here.write("in/1.json", '{"items": ["a", "b"]}\n')
    here.write("in/2.json", '{"items": null}\n')
    here.write("in/3.json", '{"pages": ["a", "b"]}\n')
    assert "3.json has no column 'items'" in here.refusal("in")


def test_no_row_starts_with_a_space(here):
    here.write("in.csv", '"b", "a", "c"\n a,b\n b,c\n')
    here.sanitize("in.csv")
    assert here.text == '"b", "c"\nb\nb,c\n'


def test_changed_rows_keep_the_spacing_of_the_others(here):
    here.write("in.csv", 'b, "x,y", a, d\nc ,b ,a\nb\n')
    here.sanitize("in.csv", input={"separator": ","})
    assert here.text == 'b, "x,y", d\nc ,b\nb\n'


def test_a_list_line_that_is_one_item_or_two(here):
    here.write("in.csv", "id,item\n" + "1,ice\n1,tea\n2,ice tea\n3,ice tea\n")
    here.write("secrets.txt", "ice tea\n")
    keys = {"input": EVENTS, "sensitive": {"path": "secrets.txt"}}
    assert "one item or as several" in here.refusal("in.csv", **keys)
    assert here.run("mine", "--export", "found.txt") == 0
    report = here.sanitize("in.csv", input=EVENTS, sensitive={"path": "found.txt"})
    assert report["sensitive"][0]["items"] == ["ice tea"]


def test_one_hot_rows_of_blanks_are_empty_transactions(here):
    here.write("in.csv", "a,b\n1,\n,\n1,1\n")
    here.sanitize("in.csv", input={"layout": "onehot"}, sensitive={"itemsets": [["a"]]})
    assert here.text == "a,b\n,\n,\n,1\n"


def test_one_hot_numbers_of_any_type(here):
    table = pa.table({"a": [Decimal(1), Decimal(1)], "b": [1.0, math.nan]})
    pq.write_table(table, here.folder / "in.parquet")
    here.sanitize("in.parquet", input={"layout": "onehot"}, sensitive={"itemsets": [["a"]]})
    assert here.parquet()["a"].to_pylist() == [0]


def test_spellings_cannot_slip_past(here):
    here.write("in.txt", "café; milk\ncafe\u0301 ;milk\u00a0\nCAFÉ;milk;\u200bcafé\nmilk\n")
    here.write("secrets.txt", "\ufeffCafé ; milk\r\n")
    keys = {
        "input": {"separator": ";", "case": "insensitive"},
        "sensitive": {"path": "secrets.txt"},
    }
    assert here.sanitize("in.txt", **keys)["items"] == 2
    assert here.text == "milk\n" * 4


def test_a_case_twin_can_be_declared_another_item(here):
    here.write("in.txt", "a\tb\nA\tb\n")
    here.sanitize("in.txt", input={"case": "sensitive"})
    assert here.text == "b\nA\tb\n"


def test_text_in_a_stated_encoding(here):
    here.write("in.txt", "a b é\r\n\r\n#b b\r\n".encode("utf-16"))
    here.sanitize("in.txt", input={"encoding": "utf-16"})
    assert here.text == "b é\n\n#b b\n"


def test_spmf_names_and_comments(here):
    header = "@CONVERTED_FROM_TEXT\n@ITEM=1=whole milk\n@ITEM=2=tea\n"
    here.write("in.txt", header + "# a note\n1 2 3\n% another\n2 3\n")
    here.write("secrets.txt", '"whole milk" 2\n')
    report = here.sanitize("in.txt", sensitive={"path": "secrets.txt"})
    assert here.text == header + "2 3\n2 3\n"
    assert (report["transactions"], report["sensitive"][0]["items"]) == (2, ["tea", "whole milk"])


@pytest.mark.parametrize(("yes", "no"), [("TRUE", "FALSE"), ("1", "")])
def test_one_hot_deletions_are_spelled_like_the_other_absences(here, yes, no):
    here.write("in.csv", f",a,b,c\n0,{yes},{yes},{no}\n1,{no},{yes},{yes}\n")
    assert here.sanitize("in.csv", input={"layout": "onehot"})["items"] == 3
    assert here.table() == [["", "a", "b", "c"], ["0", no, yes, no], ["1", no, yes, yes]]


def test_one_hot_files_each_keep_their_own_spelling(here):
    here.write("in/1.csv", "a,b\n0,0\n0,0\n1,1\n")
    here.write("in/2.csv", "a,b\nTrue,True\nFalse,True\n")
    here.sanitize("in", input={"layout": "onehot"})
    assert here.table()[3:] == [["0", "1"], ["False", "True"], ["False", "True"]]


def test_one_hot_refuses_other_values(here):
    here.write("in.csv", "a,b,age\n1,1,37\n")
    assert "column 'age'" in here.refusal("in.csv", input={"layout": "onehot"})
