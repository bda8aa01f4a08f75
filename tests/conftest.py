import csv
import json
import os
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from hypothesis import settings

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)


def pytest_addoption(parser):
    parser.addoption("--engine", default="auto", help="spark runs the commands' tests on Spark")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One session for the whole run, with none of the job's tuning: a library caller's."""
    from pyspark.sql import SparkSession

    session = (
        SparkSession.builder.master("local[2]")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.log.level", "OFF")
        .config("spark.sql.shuffle.partitions", "3")
        .config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        .config("spark.python.unix.domain.socket.enabled", "true")
        .config("spark.executorEnv.PYTHONPATH", str(ROOT))
        .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
        .getOrCreate()
    )
    yield session
    session.stop()


@pytest.fixture
def sampled_search(monkeypatch):
    """Limits under which a few thousand rows are searched as millions are."""
    monkeypatch.setattr("hcrs_spark.algorithms.search.calibration.FEWEST_CLAIMS", 0)
    monkeypatch.setattr("hcrs_spark.algorithms.search.calibration.SAMPLED_CLAIMS", (800, 800))
    monkeypatch.setattr("hcrs_spark.algorithms.solving.LARGEST_DRIVER_SEARCH", 0)


class Workspace:
    """A folder with a config, in which commands run in this process."""

    def __init__(self, folder, capsys, defaults):
        self.folder, self._capsys, self.defaults = folder, capsys, defaults
        self.release = folder / "release"
        self.out = self.err = ""

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def configure(self, source, **keys):
        config = {
            "sensitive": {"itemsets": [["a", "b"]]},
            "min_count": 2,
            "algorithm": "hcrs",
            "disclosure": 0,
            "history": "none",
            "report": {"exposure": False},
            **self.defaults,
            **keys,
            "input": {"path": source, **keys.get("input", {})},
            "output": {"path": "release", **keys.get("output", {})},
        }
        for section in ("input", "output"):
            if path := config[section].get("path"):
                config[section]["path"] = str(self.folder / path)
        self.write("conf.yaml", yaml.safe_dump(config))

    def run(self, command="sanitize", *arguments):
        from hcrs_spark.cli import main

        status = main([command, "--conf", "conf.yaml", *arguments])
        self.out, self.err = self._capsys.readouterr()
        return status

    def sanitize(self, source, **keys):
        self.configure(source, **keys)
        assert self.run() == 0, self.err
        return self.report

    def refusal(self, source, **keys):
        self.configure(source, **keys)
        assert self.run() == 2, self.err
        assert not self.release.exists()
        return self.err.partition("hcrs: error: ")[2]

    def parquet(self):
        return pa.concat_tables(pq.ParquetFile(part).read() for part in self.parts)

    @property
    def report(self):
        return json.loads((self.folder / "audit/report.json").read_text())

    @property
    def parts(self):
        return sorted(self.release.rglob("part-*"))

    @property
    def text(self):
        return "".join(part.read_text() for part in self.parts)

    def table(self, **dialect):
        """The rows of a CSV release under one header."""
        parts = [list(csv.reader(part.open(newline=""), **dialect)) for part in self.parts]
        return [parts[0][0], *(row for rows in parts for row in rows[1:])]


@pytest.fixture
def here(request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    on_spark = request.config.getoption("engine") == "spark" or "spark" in request.fixturenames
    if on_spark:
        request.getfixturevalue("spark")
    return Workspace(tmp_path, capsys, {"engine": "spark"} if on_spark else {})


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker starts the Spark session, and one the cluster; the longest groups go first."""
    for item in items:
        for shared in {"spark", "cluster"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(shared))
