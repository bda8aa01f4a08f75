"""Faults while publishing, on a file system whose renames copy, as an object store's do."""

import json
import os
import shutil
import stat
import time
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from hcrs_spark import pipeline
from hcrs_spark.config.model import Output
from hcrs_spark.config.redaction import without_credentials
from hcrs_spark.engines import release_files
from hcrs_spark.engines.filesystem import FileSystem, LocalFileSystem
from hcrs_spark.errors import HcrsError
from hcrs_spark.publish.audit import AuditFolder
from hcrs_spark.publish.folder import Folder
from hcrs_spark.publish.lease import EXPIRY_SECONDS, hold_lease
from hcrs_spark.steps.targets import Targets

OLD = {"part-0-old": "1", "day=1/part-1-old": "2"}
NEW = {"part-0-new": "3", "day=1/part-1-new": "4", "part-2-new": "5"}


class ObjectStore(LocalFileSystem):
    """Changes one object at a time, and fails at a chosen change: once, or from then on."""

    def __init__(self, watch, fail_at=None, dies=False):
        self.watch, self.fail_at, self.dies, self.changes = watch, fail_at, dies, 0

    def _change(self):
        self.watch()
        self.changes += 1
        if self.fail_at and (
            self.changes == self.fail_at or (self.dies and self.changes > self.fail_at)
        ):
            raise OSError("the store is unreachable")

    def exists(self, path):
        return bool(self.files(path))

    def copy_access(self, model, path):
        pass

    def make_folder(self, path, private=False):
        pass

    def has_directories(self, path):
        return False

    def write(self, path, text, private=False):
        self._change()
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)

    def copy_from(self, source_files, source, target):
        self.write(target, source_files.read(source).decode())

    def rename(self, source, target, create_parent=True):
        self.copy_from(self, source, target)
        self.delete(source)

    def delete(self, path, recursive=True):
        for file in self.files(path):
            if recursive or file.path == path:
                self._change()
                Path(file.path).unlink()


@pytest.fixture(autouse=True)
def sequential_requests(monkeypatch):
    """The tests number the requests, so their order must be deterministic."""
    for module in ("publish.folder", "engines.filesystem"):
        monkeypatch.setattr(f"hcrs_spark.{module}.CONCURRENT_REQUESTS", 1)


def visible(release):
    """What a reader who waits for _SUCCESS gets."""
    if not (release / "_SUCCESS").exists():
        return None
    parts = [path for path in release.rglob("part-*") if path.is_file()]
    return {str(path.relative_to(release)): path.read_text() for path in parts}


def publish(store, release, files):
    audit = AuditFolder(store, f"{release.parents[1]}/audit")
    engine = SimpleNamespace(locate=lambda path: (store, path))
    output = Output(path=str(release), overwrite=True)
    with Folder(engine, output, audit).acquire([(store, audit.path)]) as folder:
        for name, text in files.items():
            store.write(f"{folder.staging.path}/{name}", text)
        if files:
            folder.begin_publication({"report.json": "{}"})
            folder.publish({"report.json": json.dumps({"release_id": folder.release_id, **files})})


def has_its_own_audit(release):
    release_id = json.loads((release / "_SUCCESS").read_text())["id"]
    report = release.parents[1] / "audit/releases" / release_id / "report.json"
    return json.loads(report.read_text()) == {"release_id": release_id, **visible(release)}


def is_current_report_true(release):
    """It names no release, or the one that stands."""
    path = release.parents[1] / "audit/report.json"
    report = json.loads(path.read_text()) if path.exists() else {}
    return not report.pop("release_id", None) or report == visible(release)


@pytest.mark.parametrize("dies", [False, True])
@pytest.mark.parametrize("old", [OLD, None])
def test_a_fault_at_any_step_leaves_one_whole_release(tmp_path, monkeypatch, dies, old):
    monkeypatch.setattr("hcrs_spark.publish.lease._is_alive", lambda *_: False)
    release = tmp_path / "out/release"

    def watch():
        assert visible(release) in (None, old, NEW)
        assert not visible(release) or has_its_own_audit(release)
        assert is_current_report_true(release)

    for step in count(1):
        for folder in tmp_path.iterdir():
            shutil.rmtree(folder)
        publish(ObjectStore(watch), release, old or {})
        faulty = ObjectStore(watch, step, dies)
        try:
            publish(faulty, release, NEW)
            assert visible(release) == NEW
        except OSError, HcrsError:
            assert dies or visible(release) in (old, NEW)
        # The run that recovers may die too.
        for later in (2 + step % 9, None):
            with suppress(OSError, HcrsError):
                publish(ObjectStore(watch, later, dies=True), release, {})
        assert visible(release) in (old, NEW)
        publish(ObjectStore(watch), release, NEW)
        left = [path for path in release.parent.rglob("*") if path.is_file()]
        assert (visible(release), len(left)) == (NEW, len(NEW) + 1)
        if faulty.changes < step:
            break
    assert step > 15


class StallingDisk(LocalFileSystem):
    """Calls `stall` just before its request number `stall_at`."""

    def __init__(self, stall=None, stall_at=None):
        self.stall, self.stall_at, self.request_count, self.depth = stall, stall_at, 0, 0

    def __getattribute__(self, name):
        attribute = super().__getattribute__(name)
        if name not in FileSystem.__abstractmethods__:
            return attribute

        def request(*arguments, **options):
            self.request_count += not self.depth
            if not self.depth and self.request_count == self.stall_at:
                self.stall()
            self.depth += 1
            try:
                return attribute(*arguments, **options)
            finally:
                self.depth -= 1

        return request


class StallingObjectStore(StallingDisk):
    def has_directories(self, path):
        return False

    def rename(self, source, target, create_parent=True):
        super().rename(source, target)


@pytest.mark.parametrize("store", [StallingDisk, StallingObjectStore])
def test_a_run_that_stalls_at_any_request_cannot_harm_its_successor(tmp_path, monkeypatch, store):
    release, successor = tmp_path / "out/release", {"part-0-next": "6", "day=1/part-1-next": "7"}
    was_leased = []

    def run_successor():
        was_leased.append(any(tmp_path.glob("audit/.staging-*")))
        with monkeypatch.context() as patch:
            patch.setattr("hcrs_spark.publish.lease._is_alive", lambda *_: False)
            publish(store(), release, successor)

    for step in count(1):
        for directory in tmp_path.iterdir():
            shutil.rmtree(directory)
        publish(store(), release, OLD)
        stalling = store(run_successor, step)
        with suppress(OSError, HcrsError):
            publish(stalling, release, NEW)
        if stalling.request_count < step:
            break
        assert visible(release) in ([successor] if was_leased[-1] else [successor, NEW]), step
        assert has_its_own_audit(release)
    assert sum(was_leased) > 50


def test_a_second_run_is_turned_away(here):
    here.write("in.dat", "a b\n")
    here.configure("in.dat")
    with hold_lease(LocalFileSystem(), f"{here.folder}/.release.hcrs"):
        assert here.run() == 1
        assert "Another run is writing this output" in here.err
    assert here.run() == 0


def test_a_silent_run_on_another_host_is_replaced_and_cannot_publish(tmp_path):
    files, work_directory = LocalFileSystem(), f"{tmp_path}/.release.hcrs"
    with hold_lease(files, work_directory) as stalled:
        lease = Path(stalled.path)
        lease.write_text(json.dumps({"space": "another host", "pid": 1}))
        os.utime(lease, (0, time.time() - EXPIRY_SECONDS - 5))
        with hold_lease(files, work_directory), pytest.raises(HcrsError, match="taken over"):
            stalled.confirm()


@pytest.mark.parametrize(("name", "status"), [("in/1.dat", 1), ("in/2.dat", 0)])
def test_input_that_changes_or_arrives_during_the_run(here, monkeypatch, name, status):
    here.write("in/1.dat", "a b\nb\n")
    here.sanitize("in", output={"overwrite": True})
    monkeypatch.setattr(Targets, "check_feasible", lambda *_: here.write(name, "a b c\n"))
    assert here.run() == status
    assert here.text == "b\nb\n"
    assert ("changed during the run" in here.err) == bool(status)


def test_a_write_that_is_spoilt_on_disk_is_not_published(here, monkeypatch):
    here.write("in.dat", "a b\nb\n")
    here.sanitize("in.dat", output={"overwrite": True})

    write_parts = release_files.write_parts

    def spoil(pieces, format, layout, folder, run):
        write_parts(pieces, format, layout, folder, run)
        next(Path(folder).iterdir()).write_text("a b\nb\n")

    monkeypatch.setattr(release_files, "write_parts", spoil)
    assert (here.run(), here.text) == (3, "b\nb\n")
    assert here.report["sensitive"][0]["after"] == 1


@pytest.fixture
def published(here):
    here.write("in.dat", "a b\nb\n")
    return here.sanitize("in.dat", output={"overwrite": True})


def test_an_audit_that_cannot_be_saved_stops_the_release(here, published, monkeypatch):
    def break_audit(*_):
        shutil.rmtree(here.folder / "audit")
        here.write("audit", "a file in the folder's place")

    monkeypatch.setattr(Targets, "check_feasible", break_audit)
    assert here.run("sanitize", "--set", "disclosure=1") == 1
    assert here.text == "b\nb\n"
    assert here.run("sanitize", "--dry-run") == 1
    assert "Cannot write" in here.err


def test_a_release_keeps_its_audit_through_later_runs(here, published):
    assert here.run("sanitize", "--dry-run") == 0
    release_id = json.loads((here.release / "_SUCCESS").read_text())["id"]
    kept = here.folder / "audit/releases" / release_id / "report.json"
    assert json.loads(kept.read_text()) == published
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600


def test_overwriting_widens_no_permission(here, published):
    here.release.chmod(0o750)
    here.parts[0].chmod(0o640)
    assert here.run() == 0
    paths = [here.release, *here.release.iterdir()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o750, 0o640, 0o640]


def test_report_says_failed_after_a_failed_publication(here, published, monkeypatch):
    rename = LocalFileSystem.rename

    def fail_on_success_file(self, source, target, **options):
        if source.endswith("/success"):
            raise OSError("the disk is unreachable")
        rename(self, source, target, **options)

    monkeypatch.setattr(LocalFileSystem, "rename", fail_on_success_file)
    assert (here.run(), here.text) == (1, "b\nb\n")
    assert (here.report["verdict"], here.report["release_id"]) == ("failed", None)
    archived = [path.name for path in (here.folder / "audit/releases").iterdir()]
    assert archived == [published["release_id"]]


def test_unverified_files_are_staged_outside_the_partners_table(here, monkeypatch):
    here.write("in.dat", "a b\nb\n")
    here.configure("in.dat", output={"path": "partner/table/day=1"})
    staged, scan_release = [], pipeline.scan_release

    def record_staged_files(*arguments):
        staged.extend(path.relative_to(here.folder) for path in here.folder.rglob("part-*"))
        return scan_release(*arguments)

    monkeypatch.setattr(pipeline, "scan_release", record_staged_files)
    assert here.run() == 0
    assert {path.parts[0] for path in staged} == {"audit"}
    assert not list((here.folder / "audit").rglob("part-*"))


def test_rows_are_verified_before_staging_that_is_not_private(here, monkeypatch):
    here.write("in.dat", "a b\na b\n")
    here.configure("in.dat", max_misses_cost=0)
    monkeypatch.setattr(Folder, "stages_privately", False)
    monkeypatch.setattr(Folder, "stage", lambda *_: pytest.fail("failing rows were staged"))
    assert here.run() == 3


def test_dry_run_is_refused_like_the_real_run(here, published):
    assert here.run("sanitize", "--dry-run", "--set", "output.overwrite=false") == 2
    assert "exists. Set output.overwrite" in here.err
    here.write("release/theirs.txt", "x")
    assert here.run("sanitize", "--dry-run") == 2
    assert "theirs.txt" in here.err


@pytest.mark.parametrize("name", ["in.csv", "in.parquet", "in/day=1/part.parquet"])
def test_release_without_rows_has_its_header_or_schema(here, name):
    rows, path = pa.table({"id": [1, 2], "item": ["a", "a"]}), here.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    (csv.write_csv if name.endswith("csv") else pq.write_table)(rows, path)
    columns = {"layout": "events", "id": "id", "items": "item"}
    here.sanitize(name.split("/")[0], input=columns, sensitive=[["a"]])
    released = csv.read_csv(here.parts[0]) if name.endswith("csv") else pq.read_table(here.release)
    assert (len(released), released.column_names) == (0, ["id", "item", *["day"] * ("=" in name)])
    assert here.run("verify") == 0, here.err


def test_an_output_at_the_top_of_the_file_system(tmp_path):
    class Rooted(LocalFileSystem):
        """Takes / to be the test's folder."""

    def rooted(method):
        def call(_, *arguments, **options):
            paths = [f"{tmp_path}{a}" if str(a)[:1] == "/" else a for a in arguments]
            result = getattr(LocalFileSystem(), method)(*paths, **options)
            if method == "files":
                return [replace(f, path=f.path.removeprefix(str(tmp_path))) for f in result]
            if method == "list_directories":
                return [path.removeprefix(str(tmp_path)) for path in result]
            return result

        return call

    for method in FileSystem.__abstractmethods__:
        setattr(Rooted, method, rooted(method))
    engine, audit = SimpleNamespace(locate=lambda p: (Rooted(), p)), AuditFolder(Rooted(), "/audit")
    with Folder(engine, Output(path="/release"), audit).acquire([]) as folder:
        Rooted().write(f"{folder.staging.path}/part-0", "b")
        folder.publish({"report.json": "{}"})
    assert visible(tmp_path / "release") == {"part-0": "b"}


def test_no_credential_reaches_the_report(here, published):
    properties = {
        "spark.hadoop.fs.azure.sas.data.shop.blob.core.windows.net": "sv=2024&sig=HUSH",
        "spark.executorEnv.ANYTHING": "HUSH",
        "spark.executor.memory": "2g",
    }
    here.configure("in.dat", spark=properties, output={"overwrite": True})
    assert here.run() == 0
    assert here.report["config"]["spark"]["spark.executor.memory"] == "2g"
    assert not any("HUSH" in page.read_text() for page in (here.folder / "audit").glob("report.*"))
    for url in ("s3a://key:HUSH@bucket/in", "wasbs://data@shop/in?sv=1&sig=HUSH"):
        assert "HUSH" not in without_credentials(f"Cannot read {url}: it is gone.")
