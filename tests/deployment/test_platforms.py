import fcntl
import shutil
import sys

import pytest

from tests.conftest import ROOT
from tests.deployment.conftest import JOB, OLD_PYTHON_BIN, environment, hides_the_secrets, rows_of

pytestmark = pytest.mark.deployment

ON_CONNECT = """
import random
from pyspark import SparkContext
from pyspark.sql import SparkSession
from pyspark.sql.functions import udf
from hcrs_spark import sanitize

spark = (
    SparkSession.builder.remote("local[2]")
    .config("spark.connect.grpc.binding.address", "127.0.0.1")
    .getOrCreate()
)
lines = spark.read.text({path!r}).selectExpr("split(value, ' ') AS items")
before = sorted(spark.sql("SET").collect())
print("SESSION STARTED", flush=True)
for search in ("auto", "executors"):
    result = sanitize(lines, {secrets!r}, "1%", search=search, effort="low", disclosure=0)
    with open(search + ".dat", "w") as release:
        release.writelines(" ".join(row.items) + "\\n" for row in result.df.collect())
print("SANITIZED", flush=True)
basket = udf(lambda: random.sample("abcde", 3), "array<string>").asNondeterministic()
result = sanitize(spark.range(300).select(basket().alias("items")), [["a", "b"]], 0.1, disclosure=0)
assert not any({{"a", "b"}} <= set(row.items) for row in result.df.collect())
assert sum(len(row.items) for row in result.df.collect()) == 900 - result.report["deleted_items"]
events = spark.range(600).selectExpr("id % 200 AS id", "id DIV 200 AS item")
result = sanitize(events, [[0, 1]], 0.1, layout="events", id="id", items="item", disclosure=0)
assert result.df.count() == 400
stored = SparkContext._active_spark_context._jsc.getPersistentRDDs()
assert all(stored[number].rdd().isLocallyCheckpointed() for number in stored)
assert ".connect." in type(result.df).__module__
assert sorted(spark.sql("SET").collect()) == before
"""


@pytest.fixture
def connect_port():
    """A local Connect server has a fixed port, so tests on parallel workers take turns."""
    with (ROOT / "setup.cfg").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def test_the_library_on_spark_connect(site, connect_port):
    lines = (ROOT / "conf/sample/secrets.txt").read_text().splitlines()[1:]
    source = str(ROOT / "conf/sample/clicks.dat")
    log = site.run(
        [sys.executable, "-c", ON_CONNECT.format(path=source, secrets=[*map(str.split, lines)])]
    )
    assert "support pandas" not in log.partition("SESSION STARTED")[2].partition("SANITIZED")[0]
    for name in ("auto.dat", "executors.dat"):
        assert hides_the_secrets((site.folder / name).read_text())


def test_under_the_restrictions_of_databricks(site, connect_port):
    script, source = ROOT / "tests/deployment/as_on_databricks.py", ROOT / "conf/sample/clicks.dat"
    log = site.run([sys.executable, script, JOB, source])
    assert "vanish with the driver" in log and "The task failed with 2." in log
    assert "All tasks have run." in log
    names = ("standard", "serverless", "library")
    standard, serverless, library = ((site.folder / f"{n}.dat").read_text() for n in names)
    assert sorted(standard.splitlines()) == sorted(serverless.splitlines())
    assert hides_the_secrets(serverless) and hides_the_secrets(library)
    assert hides_the_secrets(rows_of(site.release))


def test_job_rejects_old_python(site):
    log = site.run([OLD_PYTHON_BIN / "python3", JOB, "--conf", "conf.yaml"], status=1)
    assert "is Python 3.11." in log and "3.14 or later is required" in log


def test_setup_rejects_old_python(site):
    env = environment(PYTHON=OLD_PYTHON_BIN / "python3", VENV=site.folder / "venv")
    assert "is Python 3.11, which is too old" in site.run([ROOT / "scripts/setup"], 1, env)
    assert not (site.folder / "venv").exists()


def test_create_venv_rebuilds_only_for_another_version(site):
    venv = site.folder / "venv"
    site.run([OLD_PYTHON_BIN / "python3", "-m", "venv", "--without-pip", venv])
    command, env = [ROOT / "scripts/create-venv", venv], environment(PYTHON=sys.executable)
    assert "rebuilding" in site.run(command, env=env)
    assert site.run([venv / "bin/python", "-V"]) == site.run([sys.executable, "-V"])
    assert not (venv / "lib/python3.11").exists()
    assert site.run(command, env=env) == ""


def test_tables_in_a_hive_metastore(site):
    source = f"text.`{ROOT}/conf/sample/clicks.dat`"
    create = f"CREATE TABLE clicks USING parquet AS SELECT split(value, ' ') items FROM {source}"
    site.run(
        ["spark-sql", "--master", "local[1]", "--conf", "spark.ui.enabled=false", "-e", create]
    )
    site.run(site.command("input.table=clicks", "output.table=partner"))
    tables = ("--set", "input.table=clicks", "output.table=partner")
    assert "Verified" in site.run(["hcrs", "verify", "--conf", "conf.yaml", *tables])


def test_installed_from_a_wheel_and_from_git_it_runs_outside_the_checkout(site):
    """In an environment that has only what the package asks for."""
    own = site.folder / "environment"
    pip = [sys.executable, "-m", "pip", "--quiet"]
    site.run(["git", "clone", "--quiet", ROOT, "clone"])
    site.run([*pip, "wheel", "--no-deps", "./clone"])
    site.run([sys.executable, "-m", "venv", "--without-pip", own])
    for package in [*site.folder.glob("*.whl"), f"git+file://{site.folder}/clone"]:
        site.run([*pip, "--python", own / "bin/python", "install", "--no-compile", package])
        site.run(site.embedded(), env=environment(own / "bin"))
        assert hides_the_secrets(rows_of(site.release))
        assert (site.folder / "audit/report.html").exists()
        assert not list(own.glob("lib/*/site-packages/pyspark"))
        site.run([*pip, "--python", own / "bin/python", "uninstall", "--yes", "hcrs-spark"])
        shutil.rmtree(site.release)
    shutil.rmtree(own)
