"""What only Spark reads and writes: tables, Hadoop's file systems and codecs."""

import re
import shutil
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality

from hcrs_spark.config.model import Input, Output
from hcrs_spark.data.roles import Description
from hcrs_spark.engines.filesystem import LocalFileSystem
from hcrs_spark.engines.spark import catalog
from hcrs_spark.engines.spark.path_table import DeltaPath, IcebergPath
from hcrs_spark.engines.spark.session import borrowed
from hcrs_spark.publish.lease import hold_lease
from tests.instances import shopping

SLOW = pytest.mark.deployment
EVENTS = {"layout": "events", "id": "id", "items": "item"}


@SLOW
def test_catalog_tables_in_and_out(here, spark):
    schema = "id int, items array<string>, day string"
    rows = [(1, ["a", "b"], "mon"), (2, ["b"], "tue")]
    spark.sql("CREATE DATABASE shop")
    spark.createDataFrame(rows, schema).write.partitionBy("day").saveAsTable("shop.clicks")
    spark.range(1).write.saveAsTable("shop.other")
    source = {"path": None, "table": "shop.clicks", "id": "id"}
    for _ in range(2):
        here.sanitize(
            None, input=source, output={"path": None, "table": "shop.out", "overwrite": True}
        )
    expected = spark.createDataFrame([(1, ["b"], "mon"), rows[1]], schema)
    assert_df_equality(spark.table("shop.out"), expected, ignore_row_order=True)
    assert [c.name for c in spark.catalog.listColumns("shop.out") if c.isPartition] == ["day"]
    assert here.run("verify") == 0
    for table, message in [
        ("shop.other", "not an earlier release"),
        ("SHOP.clicks", "the input table"),
    ]:
        assert here.run("sanitize", "--set", f"output.table={table}") == 2
        assert message in here.err
    assert sorted(t.name for t in spark.catalog.listTables("shop")) == ["clicks", "other", "out"]


@SLOW
@pytest.mark.parametrize("has_fingerprint", [True, False])
def test_rows_inserted_into_a_catalog_table_are_never_dropped(here, spark, has_fingerprint):
    schema = f"inserted_{has_fingerprint}".lower()
    spark.sql(f"CREATE DATABASE {schema} LOCATION '{here.folder}/partner'")
    here.write("in.jsonl", '{"items": ["a", "b"]}\n{"items": ["b"]}\n')
    output = {"path": None, "table": f"{schema}.out", "overwrite": True}
    for _ in range(2):
        here.sanitize("in.jsonl", output=output)
        if not has_fingerprint:  # as version 0.4.0 wrote it
            spark.sql(f"ALTER TABLE {schema}.out UNSET TBLPROPERTIES ('release.fingerprint')")
    spark.sql(f"INSERT INTO {schema}.out SELECT array('theirs')")
    assert here.run() == 2
    assert "was changed since" in here.err
    assert spark.table(f"{schema}.out").count() == 3


@SLOW
@pytest.mark.parametrize("name", ["clicks", "recent"])
def test_overlap_is_found_without_input_files(here, spark, monkeypatch, name):
    spark.sql(f"CREATE DATABASE overlap_{name} LOCATION '{here.folder}/lake'")
    spark.sql(f"CREATE TABLE overlap_{name}.clicks USING parquet AS SELECT array('a', 'b') items")
    spark.sql(f"CREATE VIEW overlap_{name}.recent AS SELECT * FROM overlap_{name}.clicks")
    monkeypatch.setattr(type(spark.range(1)), "inputFiles", lambda _: [])
    source = {"path": None, "table": f"overlap_{name}.{name}"}
    here.configure(None, input=source, output={"path": "lake/clicks/out"})
    assert here.run() == 2
    assert "overlaps the input" in here.err


@pytest.fixture
def replacements(spark, monkeypatch):
    """Stands in for Iceberg's jars. Spark parses each replacement, then makes a plain table."""
    statements, sql = [], spark.sql

    def run(statement):
        if statement.startswith("CREATE OR REPLACE TABLE"):
            plan = spark._jsparkSession.sessionState().sqlParser().parsePlan(statement)
            statements.append(plan.partitioning().mkString("; "))
            plain = re.sub(r"iceberg PARTITIONED BY .* TBL", "parquet TBL", statement)
            sql(f"DROP TABLE IF EXISTS {statement.split()[4]}")
            return sql(plain.replace("OR REPLACE ", ""))
        assert "RENAME" not in statement
        return sql(statement)

    described = [("ts", "timestamp"), ("", ""), ("# Partitioning", "")]
    described += [("Part 0", "days(ts)"), ("Part 1", "bucket(4, id)"), ("Part 2", "shop")]
    monkeypatch.setattr(spark, "sql", run)
    monkeypatch.setattr(
        catalog, "partitions_in", lambda _, own=catalog.partitions_in: own(described)
    )
    monkeypatch.setattr(catalog.Catalog, "provider", lambda *_: "iceberg")
    return statements


@SLOW
def test_an_iceberg_table_is_replaced_once_verified(here, spark, replacements):
    spark.sql(f"CREATE DATABASE lake LOCATION '{here.folder}/lake'")
    rows = "SELECT id, array('a', 'b', 'c') items, current_timestamp() ts, 'x' shop FROM range(4)"
    spark.sql(f"CREATE TABLE lake.clicks USING parquet AS {rows}")
    output = {"path": None, "table": "lake.partner", "keep": "ts", "overwrite": True}
    for _ in range(2):
        report = here.sanitize(None, input={"table": "lake.clicks", "id": "id"}, output=output)
    assert here.run("sanitize", "--set", "max_misses_cost=0") == 3
    assert replacements == ["days(ts); bucket(4, id); identity(shop)"] * 2
    assert [len(row.items) for row in spark.table("lake.partner").collect()] == [2] * 4
    assert (here.folder / "audit/releases" / report["release_id"]).exists()
    assert sorted(table.name for table in spark.catalog.listTables("lake")) == ["clicks", "partner"]


@SLOW
@pytest.mark.parametrize("kind", [DeltaPath, IcebergPath])
def test_a_connectors_rows_are_staged_outside_the_table(here, spark, kind):
    with borrowed(spark, memory_mb=2048) as engine:
        frame = spark.createDataFrame([(1, ["a"]), (2, [])], "id long, items array<string>")
        source = engine.open_frame(frame, Description(Input(), pa.schema([])))
        table, columns = kind(engine, str(here.release), Output()), list(source.description.names)
        schema, folder = source.description.schema, str(here.folder / "staged")
        staged = table.stage(source.read(columns), schema, source, folder)
        assert_df_equality(staged.frame, frame, ignore_row_order=True)
        assert table.read_release_metadata() is None and not here.release.exists()


@SLOW
def test_a_table_without_ids_and_its_lock(here, spark):
    spark.sql(f"CREATE DATABASE partner LOCATION '{here.folder}/partner'")
    baskets = spark.createDataFrame([(basket,) for basket in shopping(1)], ["items"])
    baskets.write.saveAsTable("partner.source")
    baskets.selectExpr("array_remove(items, 'a') items").repartition(3).write.saveAsTable(
        "partner.theirs"
    )
    here.configure(
        None, input={"table": "partner.source"}, output={"path": None, "table": "partner.theirs"}
    )
    assert here.run("verify") == 0, here.err
    with hold_lease(LocalFileSystem(), f"{here.folder}/partner/.theirs.hcrs"):
        assert here.run() == 1
    assert "Another run is writing" in here.err


@SLOW
@pytest.mark.parametrize("name", ["parquet", "orc", "json"])
def test_sparks_own_files_keep_types_partitions_and_parallel_arrays(here, spark, name):
    schema = "`the.id` string, items array<long>, prices array<double>, at timestamp, day string"
    at = datetime(2026, 3, 1, 12, 30)
    rows = [("x", [2, 1, 3], [0.2, 0.1, 0.3], at, "007"), ("y", [2], [0.2], at, "8/1")]
    writer = spark.createDataFrame(rows, schema).write.partitionBy("day")
    writer.format(name).save(str(here.folder / "in"))
    keys = {"input": {"id": "the.id"}, "output": {"keep": "all"}, "sensitive": [[1, 2]]}
    here.sanitize("in/day=*", engine="local", **keys)
    assert sorted(part.parent.name for part in here.parts) == ["day=007", "day=8%2F1"]
    rows[0] = ("x", [2, 3], [0.2, 0.3], at, "007")
    release = spark.read.schema(schema).format(name).load(str(here.release))
    assert sorted(map(tuple, release.collect())) == rows


@pytest.fixture
def remote(here, spark):
    """The workspace as a file system that only Hadoop can reach."""
    link = f"fs.viewfs.mounttable.{here.folder.name.replace('_', '')}.link./top"
    spark.conf.set(link, here.folder.as_uri())
    yield f"viewfs://{here.folder.name.replace('_', '')}/top"
    spark.conf.unset(link)


def run_remotely(here, remote, source):
    settings = [f"input.path={remote}/{source}", f"output.path={remote}/release"]
    return here.run("sanitize", "--set", *settings, f"report.path={remote}/audit")


@pytest.mark.parametrize("encoding", ["utf-8", pytest.param("utf-16", marks=SLOW)])
def test_csv_on_a_hadoop_file_system(here, remote, encoding):
    here.write("in/day=1/x.csv", 'id,item,note\r\n1,a,\r\n1,b,"two\nlines"\r\n'.encode(encoding))
    here.write("in/day=2/x.csv", ("id,item,note\n" + "2,b,é\n" * 9).encode(encoding))
    here.configure("in", input={**EVENTS, "encoding": encoding}, output={"keep": "all"})
    assert run_remotely(here, remote, "in") == 0, here.err
    assert here.table() == [
        ["id", "item", "note"],
        ["1", "b", "two\nlines"],
        *[["2", "b", "é"]] * 9,
    ]
    assert [(part.parent.name, part.suffix) for part in here.parts] == [
        ("day=1", ".csv"),
        ("day=2", ".csv"),
    ]


@SLOW
def test_odd_names_and_archives_on_a_hadoop_file_system(here, remote, monkeypatch):
    for refused in ("input_file_name", "input_file_block_start"):  # by Unity Catalog
        monkeypatch.delattr(f"pyspark.sql.functions.{refused}")
    here.write("in/a b%é.txt", "a b\n")
    here.write("in/a+b.txt", "b c\n")
    shutil.make_archive(here.folder / "in", "zip", here.folder / "in")
    here.write("in.txt.zst", pa.compress(b"a b\nb c\n", "zstd", asbytes=True))
    here.configure("in", input={"options": {"member": "*"}}, output={"overwrite": True})
    for source in ("in", "in.zip", "in.txt.zst"):
        assert run_remotely(here, remote, source) == 0, here.err
        assert here.text == "b\nb c\n"


@SLOW
def test_parquet_on_a_hadoop_file_system(here, remote, spark):
    times = pa.array([datetime(2026, 1, 1, tzinfo=UTC)] * 60, pa.timestamp("ns", "UTC"))
    for name, size in [("a", 9), ("b", 60)]:
        table = pa.table({"items": shopping(1), "at": times})[:size]
        pq.write_table(table, path := here.write(f"in/{name}.parquet", ""))
    here.sanitize("in", engine="local", output={"keep": "all", "overwrite": True})
    expected = here.parquet().to_pylist()
    assert run_remotely(here, remote, "in") == 2  # engine: local
    here.configure("in", output={"keep": "all", "overwrite": True})
    assert run_remotely(here, remote, "in") == 0, here.err
    assert here.parquet()["items"].to_pylist() == [row["items"] for row in expected]
    path.write_bytes(b"PAR1" + bytes(100) + path.read_bytes()[104:])
    spark.conf.set("spark.sql.files.ignoreCorruptFiles", "true")
    try:
        assert run_remotely(here, remote, "in") == 2
    finally:
        spark.conf.unset("spark.sql.files.ignoreCorruptFiles")
    assert "b.parquet" in here.err


@SLOW
def test_auto_turns_to_spark_for_hadoops_codecs_and_unknown_formats(here, spark):
    lines = spark.createDataFrame([("a b",), ("b",)]).coalesce(1)
    lines.write.text(str(here.folder / "in"), compression="deflate")
    here.sanitize("in", engine="auto", output={"options": {"compression": "deflate"}})
    assert "Starting Spark" in here.err
    assert [line for (line,) in spark.read.text(str(here.release)).collect()] == ["b", "b"]
    assert here.run("sanitize", "--set", "input.format=nonesuch", "output.overwrite=true") == 2
    assert "input.format" in here.err
