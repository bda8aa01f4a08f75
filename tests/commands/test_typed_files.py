"""Folders of files whose schemas, types and partitions are not tidy."""

import json
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

EVENTS = {"layout": "events", "id": "id", "items": "item"}
ALL = {"keep": "all"}


def write(here, name, **columns):
    table = pa.table({"id": [1, 1, 2], "item": ["a", "b", "b"], **columns})
    (orc if name.endswith("orc") else pq).write_table(table, str(here.write(name, b"")))


@pytest.mark.parametrize("path", ["in", "in/*", "in/*/*/*.parquet"])
def test_partitions_are_kept_under_globs_and_above_subfolders(here, path):
    write(here, "in/day=1/batch/x.parquet")
    write(here, "in/day=2/batch/x.parquet", day=["2"] * 3)
    assert here.sanitize(path, input={**EVENTS, "id": ["id", "day"]})["transactions"] == 4
    assert [part.parent.name for part in here.parts] == ["day=1", "day=2"]


def test_a_csv_partition_can_be_an_id(here):
    for day in (1, 2):
        here.write(f"in/day={day}/x.csv", "id,item\n1,a\n1,b\n")
    assert here.sanitize("in", input={**EVENTS, "id": ["day", "id"]})["deleted_items"] == 2


def test_a_file_beside_the_partitions_is_not_skipped(here):
    write(here, "in/day=1/x.parquet")
    write(here, "in/old.parquet", id=[7, 7, 8])
    assert "not partitioned in the same way" in here.refusal("in", input=EVENTS)
    flat = {**EVENTS, "options": {"recursiveFileLookup": True}}
    assert here.sanitize("in", input=flat)["transactions"] == 4


def test_a_later_files_column_is_kept(here):
    write(here, "in/1.parquet")
    write(here, "in/2.parquet", id=[7, 7, 8], price=[1, 2, 3])
    here.sanitize("in", input=EVENTS, output=ALL)
    assert here.parquet()["price"].to_pylist() == [None, None, 2, 3]


@pytest.mark.parametrize("name", ["orc", "parquet"])
def test_values_are_never_cast_to_another_files_type(here, name):
    write(here, f"in/1.{name}", price=[1, 2, 3])
    write(here, f"in/2.{name}", id=[7, 7, 8], price=[1.5, 2.5, 3.5])
    assert "disagree on the type" in here.refusal("in", input=EVENTS, output=ALL)
    if name == "parquet":
        assert here.sanitize("in", input=EVENTS)["transactions"] == 4


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_the_nanosecond_times_that_pandas_writes(here, zone):
    times = pa.array([0, 1_700_000_000_123_457_000, -1000], pa.timestamp("ns", zone))
    write(here, "in.parquet", time=times, fine=pa.array([1, 2, 3], times.type))
    here.sanitize("in.parquet", input=EVENTS, output=ALL)
    assert here.parquet()["time"].combine_chunks() == times[1:]
    assert here.parquet()["fine"].cast("int64").to_pylist() == [2, 3]


def test_times_as_ids_stay_apart_when_the_clocks_go_back(here):
    hours = [datetime(2023, 11, 5, hour, 30, tzinfo=UTC) for hour in (5, 5, 6)]
    write(here, "in.parquet", id=pa.array(hours, pa.timestamp("s", "America/New_York")))
    assert here.sanitize("in.parquet", input=EVENTS)["transactions"] == 2


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ({"id": float("nan"), "item": "a"}, "'id' has NaN"),
        ({"id": 2, "item": ["a", "b"]}, "disagree on the type of the column 'item'"),
    ],
)
def test_json_values_that_would_merge(here, last, message):
    rows = [{"id": 1.5, "item": "a", "x": [{"y": float("nan")}, {}]}, last]
    here.write("in.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    assert message in here.refusal("in.jsonl", input=EVENTS)


def test_long_json_ids_stay_apart_beside_fractions(here):
    rows = [{"id": 1.5, "item": "a"}, {"id": 1.5, "item": "b"}]
    rows += [{"id": 2**53 + offset, "item": "b"} for offset in (0, 1)]
    here.write("in.jsonl", "\n".join(map(json.dumps, rows)))
    assert here.sanitize("in.jsonl", input=EVENTS)["transactions"] == 3
    assert list(map(json.loads, here.text.splitlines())) == rows[1:]


def test_nothing_of_the_source_travels_in_parquet_metadata(here):
    frame = pd.DataFrame({"id": [1, 1, 2], "item": pd.Categorical(["a", "b", "b"]), "cost": 1})
    frame.to_parquet(here.folder / "in.parquet")
    here.sanitize("in.parquet", input=EVENTS)
    assert here.parquet().to_pydict() == {"id": [1, 2], "item": ["b", "b"]}
    assert here.parquet().schema == pa.schema({"id": pa.int64(), "item": pa.string()})
    assert not here.parquet().schema.metadata
