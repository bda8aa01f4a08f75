"""A standalone master and two workers that have only Python 3.11: no checkout, no packages."""

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pyspark
import pytest

from tests.conftest import ROOT
from tests.deployment.conftest import (
    JOB,
    MARKERS,
    OLD_PYTHON_BIN,
    Site,
    descendants,
    environment,
    free_port,
    hides_the_secrets,
    kill,
    rows_of,
    wait_until,
)

pytestmark = pytest.mark.deployment


class Cluster(Site):
    def launch(self):
        folder, port = self.folder, free_port()
        subprocess.run([ROOT / "scripts/package", folder / "dist"], check=True, env=environment())
        with tarfile.open(folder / "dist/environment.tar.gz") as archive:
            archive.extractall(folder / "driver", filter="data")
        shutil.copytree(OLD_PYTHON_BIN.parent, folder / "node_python", symlinks=True)
        home = shutil.copytree(Path(pyspark.__file__).parent, folder / "spark")
        shutil.copy(JOB, folder)
        shutil.copytree(ROOT / "conf/sample", folder / "shipped")
        shutil.move(folder / "conf.yaml", folder / "shipped")
        self.master = f"spark://127.0.0.1:{port}"
        self.env = environment(
            home / "bin",
            folder / "node_python/bin",
            SPARK_HOME=home,
            SPARK_DAEMON_JAVA_OPTS="-Dspark.master.rest.enabled=false",
            PYSPARK_PYTHON="./environment/bin/python",
            PYSPARK_DRIVER_PYTHON=folder / "driver/bin/python",
        )
        # Hiding the build machine's interpreter shows that the archive does not depend on it.
        hidden_paths = [ROOT] + [Path(sys.base_prefix).resolve()] * (sys.base_prefix != "/usr")
        hide = "".join(f'mount -t tmpfs none "{path}" && ' for path in hidden_paths) + 'exec "$@"'
        self.blind = ["unshare", "-rm", "sh", "-c", hide, "sh"]
        daemon, local = [*self.blind, "spark-class"], ["--host", "127.0.0.1", "--webui-port", "0"]
        log = folder / "master.log"
        self.start(
            [*daemon, "org.apache.spark.deploy.master.Master", *local, "--port", port],
            self.env,
            log,
        )
        wait_until(lambda: "ALIVE" in log.read_text())
        self.workers = [
            self.start(
                [*daemon, "org.apache.spark.deploy.worker.Worker", *local, "--cores", "1",
                 "--memory", "2g", "--work-dir", folder / name, self.master],
                self.env,
                folder / f"{name}.log",
            )
            for name in ("worker1", "worker2")
        ]  # fmt: skip
        wait_until(lambda: log.read_text().count("Registering worker") == 2)
        # Enough for both executors to hold blocks.
        (folder / "clicks").mkdir()
        for number in range(6):
            shutil.copy(folder / "shipped/clicks.dat", folder / f"clicks/{number}.dat")
        (folder / "events").mkdir()

    def submission(self, *settings):
        properties = {
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.log.level": "INFO",
            "spark.eventLog.enabled": "true",
            "spark.eventLog.compress": "false",
            "spark.eventLog.dir": self.folder / "events",
        }
        options = [
            *("--master", self.master, "--py-files", "dist/hcrs_spark.zip"),
            *("--archives", "dist/environment.tar.gz#environment"),
            *("--files", "shipped/conf.yaml,shipped/secrets.txt"),
            *(part for item in properties.items() for part in ("--conf", "{}={}".format(*item))),
        ]
        settings = (f"input.path={self.folder}/clicks", "search=executors", "effort=low", *settings)
        return [*self.blind, *self.command(*settings, job="sanitize.py", options=options)]

    def executors(self):
        return [
            child for worker in self.workers for child in descendants(worker, "ExecutorBackend")
        ]

    def marked_logs(self):
        patterns = ("*.log", "worker*/*/*/std*", "events/**/*")
        logs = [path for each in patterns for path in self.folder.glob(each) if path.is_file()]
        texts = {path: path.read_text(errors="replace") for path in logs}
        assert any("SparkListenerTaskEnd" in text for text in texts.values())
        assert any("Finished task" in texts[path] for path in logs if path.name == "stderr")
        return [path for path, text in texts.items() if any(mark in text for mark in MARKERS)]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        cluster.launch()
        yield cluster
    finally:
        for process in cluster.processes:
            kill(process)
        for bulky in ("spark", "driver", "node_python", "dist", "worker1", "worker2"):
            shutil.rmtree(cluster.folder / bulky, ignore_errors=True)


def test_a_killed_executor_changes_nothing_and_the_logs_hold_no_secret(cluster, site):
    site.run(site.embedded(f"input.path={cluster.folder}/clicks", "search=executors", "effort=low"))
    driver = cluster.start(cluster.submission(), cluster.env)
    cluster.wait_for_stage("plan")
    assert len(cluster.executors()) == 2
    kill(cluster.executors()[0])
    assert driver.wait(900) == 0, cluster.log.read_text()[-5000:]
    assert "Lost executor" in cluster.log.read_text()
    assert "support pandas" not in cluster.log.read_text()
    assert hides_the_secrets(rows_of(cluster.release))
    assert rows_of(cluster.release) == rows_of(site.release)
    assert cluster.marked_logs() == []
    assert "Python 3.11." in cluster.run([*cluster.blind, "python3", "-V"], env=cluster.env)


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        (["algorithm=hcrs", "max_misses_cost=0"], 3),
        (["sensitive.itemsets=" + json.dumps([[*MARKERS[:2], "zzzzzz"]])], 2),
    ],
)
def test_failing_runs_log_no_secret(cluster, settings, status):
    cluster.run(cluster.submission(*settings), status, cluster.env)
    assert cluster.marked_logs() == []
