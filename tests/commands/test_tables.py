"""Delta and Iceberg tables, made and read here by their own libraries."""

import json
import shutil
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog import load_catalog
from pyiceberg.table import StaticTable
from pyiceberg.transforms import BucketTransform, DayTransform, IdentityTransform

from hcrs_spark.engines.filesystem import LocalFileSystem
from hcrs_spark.engines.tables.delta import DeltaFolder
from hcrs_spark.engines.tables.iceberg import IcebergTable
from hcrs_spark.engines.tables.partitioning import Partition
from hcrs_spark.publish.commit import Commit
from tests.instances import shopping

BASKETS = [*shopping(1), *[["gone", "c"]] * 5]
START = datetime(2026, 3, 1, 8, tzinfo=UTC)
KEPT = len(BASKETS) - 5
ROWS = pa.Table.from_pylist(
    [
        {
            "id": number,
            "items": basket,
            "ts": START + timedelta(hours=number),
            "local": datetime(2026, 1, 1, number % 2),
            "shop": ["x/y z", "100%", None][number % 3],
            "day": date(2026, 3, 1 + number % 2),
            "total": Decimal("1.50"),
        }
        for number, basket in enumerate(BASKETS)
    ]
)


class Delta:
    """Each kind of table has a source with deleted rows, and gives the versions of the release."""

    format, partitioned_by = "delta", ("shop", "day")

    def __init__(self, here):
        self.here, self.place = here, here.release
        self.source, self.output = {"path": "in"}, {}
        write_deltalake(here.folder / "in", ROWS, partition_by=list(self.partitioned_by))
        DeltaTable(here.folder / "in").delete(f"id >= {KEPT}")

    def configure(self, output=(), **keys):
        source = {"format": self.format, "id": "id", "items": "items", **self.source}
        output = {"keep": "all", "overwrite": True, **self.output, **dict(output)}
        self.here.configure(None, input=source, output=output, **keys)

    def run(self, **keys):
        self.configure(**keys)
        return self.here.run()

    def versions(self):
        numbers = range(DeltaTable(self.place).version() + 1)
        return [pa.table(DeltaTable(self.place, number).scan()) for number in numbers]

    def partitioning(self):
        return tuple(DeltaTable(self.place).metadata().partition_columns)

    def append(self):
        write_deltalake(self.place, ROWS[-1:], mode="append")


class IcebergInCatalog(Delta):
    format = "iceberg"
    partitioned_by = (("ts", "day"), ("shop", "identity"), ("id", "bucket[2]"))

    def __init__(self, here):
        self.here, self.catalog = here, load_catalog("lake", **catalog_settings(here))
        self.catalog.create_namespace("shop")
        table = self.catalog.create_table("shop.clicks", ROWS.schema)
        with table.update_spec() as spec:
            spec.add_field("ts", DayTransform()).add_field("shop", IdentityTransform())
            spec.add_field("id", BucketTransform(2))
        table.append(ROWS)
        table.delete(f"id >= {KEPT}")
        self.metadata = table.metadata_location
        self.source = {"path": None, "table": "lake.shop.clicks"}
        self.output = {"path": None, "table": "lake.shop.partner"}

    def release(self):
        return self.catalog.load_table("shop.partner")

    def versions(self):
        table = self.release()
        return [table.scan(snapshot_id=s.snapshot_id).to_arrow() for s in table.snapshots()]

    def partitioning(self):
        name_of, fields = self.release().schema().find_column_name, self.release().spec().fields
        return tuple((name_of(field.source_id), str(field.transform)) for field in fields)

    def append(self):
        self.release().append(ROWS[-1:])


class IcebergInFolder(IcebergInCatalog):
    def __init__(self, here):
        super().__init__(here)
        self.source, self.output = {"path": self.metadata.removeprefix("file://")}, {}

    def release(self):
        return StaticTable.from_metadata(str(self.here.release))


def catalog_settings(here):
    return {"uri": f"sqlite:///{here.folder}/lake.db", "warehouse": f"file://{here.folder}/lake"}


@pytest.fixture(params=[Delta, IcebergInCatalog, IcebergInFolder])
def table(request, here, monkeypatch):
    for key, value in catalog_settings(here).items():
        monkeypatch.setenv(f"PYICEBERG_CATALOG__LAKE__{key.upper()}", value)
    return request.param(here)


def only(*kinds):
    return pytest.mark.parametrize("table", kinds, indirect=True)


def in_order(rows, columns=ROWS.column_names):
    return sorted(rows.select(columns).to_pylist(), key=lambda row: row["id"])


def is_sanitized(rows):
    baskets = [row["items"] for row in in_order(rows, ["id", "items"])]
    return len(baskets) == KEPT and all(
        set(basket) <= set(before) and not {"a", "b"} <= set(basket)
        for basket, before in zip(baskets, BASKETS)
    )


def test_each_release_is_one_commit_with_the_sources_partitioning(here, table):
    for releases in (1, 2):
        assert table.run() == 0, here.err
        assert len(table.versions()) == releases
    others = [name for name in ROWS.column_names if name != "items"]
    for rows in table.versions():
        assert is_sanitized(rows)
        assert in_order(rows, others) == in_order(ROWS[:KEPT], others)
    assert table.partitioning() == table.partitioned_by
    assert here.run("verify") == 0, here.err
    assert not list(here.folder.rglob("*.hcrs"))


def test_a_later_release_may_have_other_columns(here, table):
    for keep in (["ts", "local"], ["ts", "total"]):
        assert table.run(output={"keep": keep}) == 0, here.err
    latest = table.versions()[-1]
    assert is_sanitized(latest)
    assert {"local", "total"} & set(latest.column_names) == {"total"}


def test_rows_that_fail_verification_never_reach_the_table(here, table):
    assert table.run() == 0, here.err
    files = set(here.folder.rglob("*.parquet"))
    assert table.run(max_misses_cost=0) == 3
    assert len(table.versions()) == 1
    assert set(here.folder.rglob("*.parquet")) == files


@pytest.mark.parametrize("dies", [False, True])
def test_a_failed_commit_leaves_the_earlier_release_and_its_audit(here, table, monkeypatch, dies):
    def fail(*_, **__):
        raise OSError("the store is unreachable")

    def run_failing(**keys):
        with monkeypatch.context() as patch:
            patch.setattr(DeltaTable, "create_write_transaction", fail)
            patch.setattr("pyiceberg.table.Table._do_commit", fail)
            patch.setattr(
                DeltaFolder,
                "_create",
                lambda *a, create=DeltaFolder._create: fail() if a[2:] else create(*a),
            )
            if dies:
                patch.setattr(Commit, "recover", lambda *_: None)
            assert table.run(**keys) == 1

    run_failing()
    assert table.run() == 0, here.err
    report = here.report
    run_failing(sensitive=[["c", "d"]], history="none")
    assert table.run(output={"overwrite": False}) == 2
    assert here.report["verdict"] == "failed"
    assert [path.name for path in (here.folder / "audit/releases").iterdir()] == [
        report["release_id"]
    ]
    assert [is_sanitized(rows) for rows in table.versions()] == [True]


@only(Delta, IcebergInCatalog)
def test_only_an_untouched_release_is_replaced(here, table):
    assert table.run() == 0, here.err
    table.append()
    assert table.run() == 2
    assert "not an earlier release" in here.err
    assert table.run(output=table.source) == 2
    assert "source is never changed" in here.err


@only(Delta, IcebergInCatalog)
def test_a_writer_who_gets_in_first_is_not_overwritten(here, table, monkeypatch):
    assert table.run() == 0, here.err
    kind = DeltaFolder if table.format == "delta" else IcebergTable
    commit = kind.commit
    monkeypatch.setattr(kind, "commit", lambda *given: (table.append(), commit(*given)))
    assert table.run() == 1
    assert [len(rows) for rows in table.versions()] == [KEPT, KEPT + 1]


@only(Delta)
def test_vacuum_and_log_cleanup_do_not_disown_a_release(here, table):
    assert table.run() == table.run() == 0
    DeltaTable(here.release).alter.set_table_properties({"delta.checkpointInterval": "5"})
    DeltaTable(here.release).vacuum(0, dry_run=False, enforce_retention_duration=False)
    DeltaTable(here.release).create_checkpoint()
    for version in (0, 1):
        (here.release / f"_delta_log/{version:020}.json").unlink()
    assert table.run() == 0, here.err


@only(IcebergInCatalog)
def test_expired_snapshots_do_not_hide_foreign_rows(here, table):
    assert table.run() == 0, here.err
    first_id = table.release().current_snapshot().snapshot_id
    table.append()
    table.release().maintenance.expire_snapshots().by_id(first_id).commit()
    assert table.run() == 2
    assert len(table.versions()[-1]) == KEPT + 1


@only(Delta, IcebergInCatalog)
@pytest.mark.parametrize(("is_changed", "status"), [(False, 0), (True, 2)])
def test_release_without_a_fingerprint_is_recognised(here, table, is_changed, status):
    assert table.run() == 0, here.err
    if table.format == "delta":
        shutil.rmtree(here.release / "_release")
    else:
        table.release().transaction().remove_properties("release.fingerprint").commit_transaction()
    if is_changed:
        table.append()
    assert table.run() == status, here.err


@only(IcebergInFolder)
def test_iceberg_directory_commit_keeps_a_concurrent_one(here, table, monkeypatch):
    assert table.run() == 0, here.err
    metadata, write = here.release / "metadata", LocalFileSystem.write
    theirs = (metadata / "v1.metadata.json").read_text()

    def commit_concurrently(self, path, text, **options):
        if "/metadata/." in path and not (metadata / "v2.metadata.json").exists():
            changed = json.loads(theirs)
            changed["properties"]["owner"] = "partner"
            (metadata / "v2.metadata.json").write_text(json.dumps(changed))
        write(self, path, text, **options)

    monkeypatch.setattr(LocalFileSystem, "write", commit_concurrently)
    table.run()
    assert json.loads((metadata / "v2.metadata.json").read_text())["properties"]["owner"]


def rewrite_delta_log(directory, protocol, configuration):
    path = directory / f"_delta_log/{0:020}.json"
    actions = list(map(json.loads, path.read_text().splitlines()))
    for action in actions:
        action.get("protocol", {}).update(protocol)
        action.get("metaData", {}).get("configuration", {}).update(configuration)
    path.write_text("\n".join(map(json.dumps, actions)))


@only(Delta)
@pytest.mark.parametrize(
    ("protocol", "configuration", "cause"),
    [
        ({}, {}, "timestampNtz"),
        (
            {"minWriterVersion": 7, "writerFeatures": ["domainMetadata", "rowTracking"]},
            {},
            "feature",
        ),
        ({}, {"delta.columnMapping.mode": "name"}, "delta.columnMapping.mode"),
        ({"minWriterVersion": 3}, {"delta.constraints.c": "id > 0"}, "delta.constraints.c"),
    ],
)
def test_unwritable_delta_table_is_refused_first(here, table, protocol, configuration, cause):
    assert table.run(output={"keep": ["ts"]}) == 0, here.err
    rewrite_delta_log(here.release, protocol, configuration)
    table.configure(output={"keep": ["ts", "local"]})
    for options in ([], ["--dry-run"]):
        assert here.run("sanitize", *options) == 2
        assert cause in here.err and "hcrs: read" not in here.err
    assert len(list(here.release.glob("_delta_log/*.json"))) == 1


@only(IcebergInFolder)
def test_iceberg_version_3_is_refused_first(here, table):
    assert table.run() == 0, here.err
    path = here.release / "metadata/v1.metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format-version": 3}))
    assert table.run() == 2
    assert "format version 3" in here.err and "hcrs: read" not in here.err


@only(Delta, IcebergInFolder)
def test_other_files_at_the_output_are_left_alone(here, table):
    here.write("release/theirs.txt", "x")
    assert table.run() == 2
    assert "holds files, but no table" in here.err


@only(IcebergInCatalog)
@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ({"table": "lake"}, "catalog.namespace.table"),
        ({"table": "lake.nowhere.partner"}, "namespace"),
        ({"table": "other.shop.partner"}, "the catalog other"),
        ({"table": None, "path": "a#b"}, "cannot have #"),
        ({"table": None, "path": "lake/shop/clicks/data/x"}, "overlaps the input"),
    ],
)
def test_a_bad_place_for_an_iceberg_table(here, table, output, cause):
    assert table.run(output=output, engine="local") == 2
    assert cause in here.err


@only(IcebergInFolder)
def test_a_transforms_column_is_released_only_on_request(here, table):
    assert table.run(output={"keep": []}) == 2
    assert "days(`ts`)" in here.err and not here.release.exists()
    assert table.run(output={"keep": [], "drop": ["ts"]}) == 0, here.err
    assert table.partitioning() == table.partitioned_by[1:]
    assert table.run() == 2
    assert "not partitioned as this release is" in here.err


@only(IcebergInFolder)
def test_an_iceberg_folder_is_read_only_if_it_says_what_is_current(here, table):
    assert table.run() == 0, here.err
    table.source, table.output = {"path": "release"}, {"path": "again"}
    assert table.run(sensitive=[["c", "d"]]) == 0, here.err
    assert here.report["transactions"] == KEPT
    table.source = {"path": str(Path(table.metadata.removeprefix("file://")).parents[1])}
    assert table.run() == 2
    assert "Only its catalog knows" in here.err


@only(Delta, IcebergInFolder)
def test_a_missing_library_or_data_file_is_named(here, table, monkeypatch):
    for file in here.folder.rglob("*.parquet"):
        file.unlink()
    assert table.run() == 2
    assert "a data file is missing" in here.err
    monkeypatch.setattr("hcrs_spark.engines.tables.choice.find_spec", lambda _: None)
    assert table.run(engine="local") == 2
    assert f"extra [{table.format}]" in here.err


@pytest.mark.parametrize(
    "feature", [{"delta.enableDeletionVectors": "true"}, {"delta.columnMapping.mode": "name"}]
)
def test_delta_features_that_databricks_turns_on(here, feature):
    write_deltalake(here.folder / "in", ROWS, configuration=feature)
    DeltaTable(here.folder / "in").delete(f"id >= {KEPT}")
    here.sanitize("in", input={"format": "delta", "id": "id", "items": "items"})
    assert is_sanitized(pa.table(DeltaTable(here.release).scan()))


@pytest.mark.deployment
@only(Delta, IcebergInFolder)
def test_spark_without_connectors_uses_the_libraries(spark, here, table):
    assert table.run(engine="local") == table.run(engine="spark") == 0, here.err
    first, second = map(in_order, table.versions())
    assert first == second


@pytest.mark.parametrize(
    ("described", "partition"),
    [
        ("shop", Partition("shop")),
        ("days(ts)", Partition("ts", "day")),
        ("bucket(16, `the id`)", Partition("the id", "bucket[16]")),
        ("truncate(page, 4)", Partition("page", "truncate[4]")),
    ],
)
def test_sparks_spelling_of_a_transform(described, partition):
    assert Partition.from_sql(described) == Partition.from_sql(partition.sql) == partition
