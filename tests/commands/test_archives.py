"""Zip archives, zstandard and workbooks as input."""

import gzip
import io
import zipfile
from datetime import date, datetime, time, timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

EVENTS = {"layout": "events", "id": "order", "items": "item"}
ROWS = [("order", "item"), (1, "a"), (1, "b"), (2, "b")]
CSV = "".join(f"{order},{item}\n" for order, item in ROWS)
RELEASED = [["order", "item"], ["1", "b"], ["2", "b"]]


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def book_of(**sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    book.save(content := io.BytesIO())
    return content.getvalue()


def open_document(rows):
    pd.DataFrame(rows).to_excel(content := io.BytesIO(), engine="odf", header=False, index=False)
    return content.getvalue()


CLUTTER = dict.fromkeys(["__MACOSX/d/._x.csv", "d/.DS_Store", "d/Thumbs.db", "d/~$x.xlsx"], "\0")
PACKED = {
    "clutter.zip": zipped({"d/": "", "d/x.csv": CSV, **CLUTTER}),
    "gzip.ZIP": zipped({"x.csv.gz": gzip.compress(CSV.encode())}, zipfile.ZIP_STORED),
    "zstandard.zip": zipped({"x.csv": CSV}, zipfile.ZIP_ZSTANDARD),
    "nested.zip": zipped({"x.zip": zipped({"x.csv": CSV}, zipfile.ZIP_BZIP2)}),
    "workbook.zip": zipped({"x.xlsx": saved(book_of(Orders=ROWS))}),
    "x.xlsx": saved(book_of(Orders=ROWS)),
    "x.ods": open_document(ROWS),
    "frames.csv.zst": b"".join(
        pa.compress(line, "zstd", asbytes=True) for line in CSV.encode().splitlines(True)
    ),
}


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_table_is_released_as_csv(here, name):
    here.write(name, PACKED[name])
    here.sanitize(name, input=EVENTS)
    assert here.table() == RELEASED
    assert [part.suffix for part in here.parts] == [".csv"]
    assert here.run("verify") == 0, here.err


@pytest.mark.deployment
@pytest.mark.parametrize("name", ["clutter.zip", "workbook.zip", "frames.csv.zst"])
def test_the_same_on_spark(spark, here, name):
    test_a_packed_table_is_released_as_csv(here, name)
    assert "Spark" in here.err


def test_of_several_members_the_user_chooses(here):
    members = {"day=1/x.txt": "a b\n", "day=2/x.txt": "b c\n", "README.txt": "About us\n"}
    here.write("in.zip", zipped(members))
    for options in ({}, {"member": "y.txt"}):
        message = here.refusal("in.zip", input={"options": options})
        assert "'README.txt', 'day=1/x.txt'" in message and "input.options.member" in message
    here.sanitize("in.zip", input={"options": {"member": "day=*"}})
    assert [(p.parent.name, p.read_text()) for p in here.parts] == [
        ("day=1", "b\n"),
        ("day=2", "b c\n"),
    ]


def test_a_folder_of_archives_with_parquet(here):
    pq.write_table(pa.table({"items": [["a", "b"], ["b"]]}), content := io.BytesIO())
    here.write("in/1.zip", zipped({"x.parquet": content.getvalue()}))
    here.write("in/2.parquet", content.getvalue())
    here.sanitize("in")
    assert here.parquet()["items"].to_pylist() == [["b"]] * 4


def test_a_member_of_many_chunks_is_read_whole(here):
    here.write("in.zip", zipped({"x.txt": "a b\n" + f"b {'c' * 200}\n" * 25_000}))
    assert here.sanitize("in.zip")["transactions"] == 25_001


def spoilt(content, at, value):
    return content[:at] + value + content[at + len(value) :]


STORED = zipped({"x.txt": "a b\nb c\n"}, zipfile.ZIP_STORED)
ZSTANDARD = zipped({"x.txt": "a b\nb c\n"}, zipfile.ZIP_ZSTANDARD)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cut.zip", STORED[:-30], "damaged"),
        ("checksum.zip", STORED.replace(b"b c", b"b d"), "damaged"),
        ("locked.zip", spoilt(STORED, STORED.index(b"PK\1\2") + 8, b"\1"), "encrypted"),
        ("frame.zip", ZSTANDARD.replace(b"\x28\xb5\x2f\xfd", b"XXXX"), "damaged"),
        ("empty.zip", zipped(CLUTTER), "no member with data"),
        ("cut.xlsx", PACKED["x.xlsx"][:-200], "damaged"),
        ("empty.xlsx", saved(book_of()), "no sheet with data"),
        ("cut.txt.zst", pa.compress(b"a b\n" * 99, "zstd", asbytes=True)[:-3], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_named(here, name, content, cause):
    here.write(name, content)
    message = here.refusal(name)
    assert name in message and cause in message


def test_of_several_sheets_the_user_chooses(here):
    book = book_of(Y2025=ROWS[:3], Y2026=[ROWS[0], ROWS[3]], Old=[*ROWS, (9, "c")])
    book["Old"].sheet_state = "hidden"
    here.write("in.xlsx", saved(book))
    message = here.refusal("in.xlsx", input=EVENTS)
    assert "are 'Y2025', 'Y2026'. Set input.options.sheet" in message
    for sheet, transactions in [("Old", 3), ("*", 2)]:
        source = {**EVENTS, "options": {"sheet": sheet}}
        report = here.sanitize("in.xlsx", input=source, output={"overwrite": True})
        assert report["transactions"] == transactions
    assert here.table() == RELEASED


def test_cells_are_released_as_their_values(here):
    cells = {
        "1234567890123": 1234567890123,
        "0.3": 0.1 + 0.2,
        "0.000015": 1.5e-05,
        "007": "007",
        "TRUE": True,
        "2026-03-01": date(2026, 3, 1),
        "2026-03-01 08:30:05": datetime(2026, 3, 1, 8, 30, 5),
        "08:30:00": time(8, 30),
        "26:00:09": timedelta(hours=26, seconds=9),
        'é; \\"x", y\nz': 'é; \\"x", y\nz',
        "": None,
    }
    rows = [(*ROWS[0], "note"), (1, "a"), *((1, "b", cell) for cell in cells.values()), (2, "b")]
    here.write("in.xlsx", saved(book_of(Orders=rows)))
    here.sanitize("in.xlsx", input={**EVENTS, "encoding": "cp1252"}, output={"keep": "note"})
    assert [row[2] for row in here.table()[1:-1]] == list(cells)


def test_a_sheet_laid_out_for_people(here):
    rows = [(), (None, "Orders in March"), (), *((None, *row) for row in ROWS)]
    book = book_of(Orders=rows)
    book["Orders"].merge_cells("B2:C2")
    book["Orders"].merge_cells("B5:B6")
    here.write("in/x.xlsx", saved(book))
    here.write("in/~$x.xlsx", "\0")
    here.sanitize("in", input=EVENTS)
    assert here.table() == RELEASED


@pytest.mark.parametrize(
    ("rows", "source", "released"),
    [
        ([("a", "b", "c"), ("b",)], {}, "b,c\nb\n"),
        ([("a;b;c",), ("b",)], {"separator": ";"}, "b;c\nb\n"),
        (
            [("id", "items"), (1, "a, b"), (2, "b")],
            {"id": "id", "items": "items", "separator": ","},
            "id,items\n1,b\n2,b\n",
        ),
    ],
)
def test_baskets_in_a_sheet(here, rows, source, released):
    here.write("in.xlsx", saved(book_of(Baskets=rows)))
    here.sanitize("in.xlsx", input=source)
    assert here.text == released
