"""The embedded engine against a real S3 server."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from tests.commands.test_tables import Delta, IcebergInFolder, is_sanitized
from tests.conftest import ROOT
from tests.deployment.conftest import OLD, SOURCE, environment, hides_the_secrets, kill, paused
from tests.instances import shopping

pytestmark = pytest.mark.deployment


@pytest.fixture
def site(site, bucket):
    """Everything but the config is in the bucket."""
    bucket.write("in/clicks.dat", SOURCE)
    bucket.write("private/secrets.txt", (ROOT / "conf/sample/secrets.txt").read_text())
    config = yaml.safe_load((site.folder / "conf.yaml").read_text())
    config["input"]["path"] = f"{bucket.url}/in/"
    config["output"]["path"] = f"{bucket.url}/out/release"
    config["sensitive"]["path"] = f"{bucket.url}/private/secrets.txt"
    config["report"] = {"path": f"{bucket.url}/private/audit", "exposure": False}
    (site.folder / "conf.yaml").write_text(yaml.safe_dump({**config, "algorithm": "hcrs"}))
    return site


def is_tidy_and_audited(bucket):
    release = json.loads(bucket.read("out/release/_SUCCESS"))
    report = json.loads(bucket.read(f"private/audit/releases/{release['id']}/report.json"))
    expected = sorted(f"out/release/{name}" for name in [*release["files"], "_SUCCESS"])
    return bucket.keys("out") == expected and report["release_id"] == release["id"]


def test_a_release_and_an_overwrite_with_one_history(site, bucket):
    history = f"history.path={bucket.url}/private/history"
    assert "embedded engine" in site.run(site.embedded(history))
    first = bucket.rows_of("out/release")
    assert hides_the_secrets(first)
    bucket.write("in/later.dat", SOURCE)
    site.run(site.embedded(history))
    second = bucket.rows_of("out/release")
    assert second.startswith(first) and len(second) > len(first) and hides_the_secrets(second)
    assert len(bucket.keys("private/history/releases")) == 2
    assert is_tidy_and_audited(bucket)
    assert "Verified" in site.run(["hcrs", "verify", "--conf", "conf.yaml"])
    bucket.write("out/release/theirs.txt", "x")
    assert "theirs.txt" in site.run(site.embedded(history), status=2)


def test_kills_leave_the_old_release(site, bucket):
    site.run(site.embedded(OLD))
    for ending, visible in [
        ("write", SOURCE),
        ("/previous/.*", None),
        ("/scratch/staged/.*", None),
    ]:
        kill(paused(site, ending))
        assert bucket.rows_of("out/release") == visible
        site.run(site.embedded("output.overwrite=false"), status=2)
        assert bucket.rows_of("out/release") == SOURCE
        assert is_tidy_and_audited(bucket)


def test_two_runs_race(site, bucket):
    first = paused(site, "read")
    second = site.start(site.embedded(OLD), log=site.folder / "second.log")
    assert second.wait(300) == 1
    assert "Another run is writing this output" in (site.folder / "second.log").read_text()
    (site.folder / "waiting").unlink()
    assert first.wait(300) == 0
    expected = bucket.rows_of("out/release")
    racers = [site.start(site.embedded(), log=site.folder / f"{n}.log") for n in range(2)]
    assert sorted(racer.wait(300) for racer in racers) in ([0, 0], [0, 1], [1, 1])
    assert bucket.rows_of("out/release") == expected and hides_the_secrets(expected)
    assert is_tidy_and_audited(bucket)


def test_partitioned_parquet_by_a_glob(here, bucket):
    for day in ("1", "2 z", "3"):
        pq.write_table(
            pa.table({"items": shopping(1)}), f"in/day={day}/x.pq", filesystem=bucket.store
        )
    here.configure("in")
    paths = f"input.path={bucket.url}/in/day={{1,2*}}/*.pq", f"output.path={bucket.url}/out"
    assert here.run("sanitize", "--set", *paths) == 0, here.err
    release = pq.read_table("out", filesystem=bucket.store).to_pydict()
    assert set(release["day"]) == {"1", "2 z"}
    assert not any({"a", "b"} <= set(items) for items in release["items"])


@pytest.mark.parametrize("kind", [Delta, IcebergInFolder])
def test_tables_on_s3(here, kind, bucket):
    table = kind(here)
    table.configure(history=f"{bucket.url}/history")
    for _ in range(2):
        assert here.run("sanitize", "--set", f"output.path={bucket.url}/first") == 0, here.err
    settings = f"input.path={bucket.url}/first", "history=none", "sensitive.itemsets=[[c, d]]"
    assert here.run("sanitize", "--set", *settings) == 0, here.err
    assert is_sanitized(table.versions()[0])
    assert table.partitioning() == table.partitioned_by
    assert not bucket.keys(".first.hcrs")


def test_faults_name_the_cause_and_no_credential(site, bucket):
    wrong = environment(AWS_SECRET_ACCESS_KEY="HUSH-wrong")
    in_url = bucket.url.replace("//", "//tester:HUSH/x@")
    for settings, env, status, cause in [
        ([], wrong, 1, "ACCESS_DENIED"),
        ([f"input.path={bucket.url}/nowhere"], None, 2, "does not exist"),
        ([f"input.path={in_url}/in"], None, 2, "AWS_ACCESS_KEY_ID"),
        ([f"output.path={bucket.url}-none/out"], None, 1, "NO_SUCH_BUCKET"),
    ]:
        log = site.run(site.embedded(*settings), status, env)
        assert cause in log and "HUSH" not in log and "Traceback" not in log


@pytest.mark.parametrize(
    ("scheme", "properties"), [("s3a", {}), ("s3", {"spark.hadoop.fs.s3.impl": "theirs.Own"})]
)
def test_configs_written_for_spark_still_go_to_it(here, spark, bucket, scheme, properties):
    here.configure("in", engine="auto", spark=properties)
    assert here.run("sanitize", "--set", f"input.path={scheme}{bucket.url[2:]}/in") == 2
    assert "Starting Spark" in here.err and "jars" in here.err
