"""Input past a stated limit is refused, and a type or a value is never changed in silence."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hcrs_spark.formats.chunks import RecordBuffer

EVENTS = {"layout": "events", "id": "id", "items": "item"}


def write_workbook(here, **cells):
    workbook = openpyxl.Workbook()
    for row in [("id", "item", "note"), (1, "a", "x"), (1, "b", "y"), (2, "b", "z"), (3, "c", "z")]:
        workbook.active.append(row)
    for address, value in cells.items():
        workbook.active[address] = value
    workbook.save(here.folder / "in.xlsx")


def test_spreadsheet_errors_do_not_become_blanks(here):
    write_workbook(here, B5="#REF!")
    assert "spreadsheet error #REF!" in here.refusal("in.xlsx", input=EVENTS)
    write_workbook(here, C5="#N/A")
    here.sanitize("in.xlsx", input=EVENTS, output={"keep": "note"})
    assert here.table()[-1] == ["3", "c", "#N/A"]


@pytest.mark.parametrize("address", ["A1048576", "XFD1048576", "A20000"])
def test_stray_cell_in_a_workbook_is_refused(here, address):
    write_workbook(here, **{address: "x"})
    assert "stray cells" in here.refusal("in.xlsx", input=EVENTS)


def test_quoted_line_break_in_a_wide_table(here):
    here.write("in.csv", 'id,note,p1,p2\n1,"ring\ntwice",a,b\n2,x,b,c,d\n')
    report = here.sanitize("in.csv", input={"layout": "wide", "id": "id"}, output={"keep": "note"})
    assert (report["transactions"], here.table()[1][:3]) == (2, ["1", "ring\ntwice", "b"])


def test_nested_int96_timestamps_stay_instants(here):
    time = datetime(2026, 3, 1, 8, tzinfo=UTC)
    rows = pa.table({"items": [["a", "b"], ["b"]], "visit": [{"start": time}] * 2})
    pq.write_table(
        rows, here.folder / "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    here.sanitize("in.parquet", output={"keep": "visit"})
    assert here.parquet()["visit"].to_pylist() == [{"start": time}] * 2


def test_parquet_keeps_required_fields_and_comments(here):
    fields = [pa.field("id", pa.int64(), False, {"comment": "The order's number"})]
    schema = pa.schema([*fields, pa.field("items", pa.list_(pa.string()))])
    pq.write_table(
        pa.table([[1, 2], [["a", "b"], ["b"]]], schema=schema), here.folder / "in.parquet"
    )
    here.sanitize("in.parquet", input={"id": "id"})
    assert here.parquet().schema.field("id").equals(fields[0], check_metadata=True)


def test_integer_overflow_in_sparks_writer_is_named(here, spark):
    rows = pa.table({"items": [["a", "b"]], "hash": pa.array([2**64 - 1], pa.uint64())})
    pq.write_table(rows, here.folder / "in.parquet")
    message = here.refusal(
        "in.parquet", output={"keep": "hash", "options": {"maxRecordsPerFile": 9}}
    )
    assert "'hash'" in message and "out of range" in message


def test_long_record_is_parsed_a_logarithmic_number_of_times():
    buffer, sizes = RecordBuffer([b"x" * 100] * 1000, "it does not end"), []
    for data in buffer:
        sizes.append(len(data))
        buffer.hand_back(data)
    assert sizes[-1] == 100_000 and sum(sizes) <= 300_000


def test_line_past_the_limit_is_refused(here, monkeypatch):
    monkeypatch.setattr("hcrs_spark.formats.chunks.LONGEST_RECORD", 1000)
    here.write("in.txt", "a b " * 1000)
    here.configure("in.txt", engine="local")
    assert here.run() == 2
    assert "a line does not end" in here.err


def test_deep_nesting_is_refused(here):
    nested = "[" * 5000 + "]" * 5000
    here.write("in.jsonl", f'{{"items": ["a", "b"], "more": {nested}}}\n')
    assert "levels deep" in here.refusal("in.jsonl")
    here.write("conf.yaml", f"sensitive: {nested}")
    assert here.run() == 2
    assert "levels deep" in here.err


def test_accented_items_are_listed_in_an_ascii_locale(here):
    here.write("in.txt", "café thé\n" * 2)
    here.write("conf.yaml", json.dumps({"input": {"path": "in.txt"}, "min_count": 2}))
    ascii_locale = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    program = "from hcrs_spark.cli import main; exit(main(['mine', '--conf', 'conf.yaml']))"
    listing = subprocess.check_output([sys.executable, "-c", program], env=ascii_locale)
    assert "café thé".encode() in listing
