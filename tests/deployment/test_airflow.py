import json
import shutil

import pytest

from tests.conftest import ROOT
from tests.deployment.conftest import environment, hides_the_secrets, rows_of

pytestmark = pytest.mark.deployment

AIRFLOW = ROOT / ".venv-airflow/bin"
DAY = "2026-03-01"
# Retries would wait for minutes.
WITHOUT_RETRIES = "\ndag.get_task('sanitize').retries = 0\n"
DAYS_OF_RUNS = """
from datetime import datetime
from types import SimpleNamespace
from airflow_dag import day_of

for kind in ("scheduled", "backfill"):
    print(day_of(None, SimpleNamespace(run_type=kind, data_interval_start=datetime(2026, 3, 1))))
"""
# A default file system that Airflow cannot read itself, as HDFS is.
CORE_SITE = """<configuration>
<property><name>fs.defaultFS</name><value>viewfs://cluster/</value></property>
<property><name>fs.viewfs.mounttable.cluster.link./lake</name><value>file://{}</value></property>
</configuration>"""
MANUAL_RUN = [AIRFLOW / "airflow", "dags", "test", "hcrs_release"]
RUN_FOR_DAY = [*MANUAL_RUN, "--conf", json.dumps({"day": DAY})]


@pytest.fixture
def airflow_env(site):
    (site.folder / "in" / DAY).mkdir(parents=True)
    shutil.copy(ROOT / "conf/sample/clicks.dat", site.folder / "in" / DAY)
    (dags := site.folder / "dags").mkdir()
    dag = (ROOT / "jobs/airflow_dag.py").read_text()
    (dags / "airflow_dag.py").write_text(dag + WITHOUT_RETRIES)
    paths = {"HOME": ROOT, "CONF": "conf.yaml", "INPUT": "in", "AUDIT": "audit"}
    env = environment(
        AIRFLOW_HOME=site.folder,
        AIRFLOW__CORE__LOAD_EXAMPLES="false",
        AIRFLOW_CONN_HCRS_SPARK=json.dumps({"conn_type": "spark", "host": "local[2]"}),
        AIRFLOW_VAR_HCRS_OUTPUT=f"file://{site.folder}/out",
        **{f"AIRFLOW_VAR_HCRS_{name}": site.folder / value for name, value in paths.items()},
    )
    site.run([AIRFLOW / "airflow", "db", "migrate"], env=env)
    return env


def mock_spark_submit(site, env, script):
    (program := site.folder / "bin/spark-submit").parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return {**env, "PATH": f"{program.parent}:{env['PATH']}"}


@pytest.mark.parametrize("output_path", ["/lake", "viewfs://cluster/lake"])
def test_dag_submits_to_yarn_and_checks_hadoop_output(site, airflow_env, output_path):
    (release := site.folder / "lake" / DAY).parent.mkdir()
    (site.folder / "core-site.xml").write_text(CORE_SITE.format(release.parent))
    connection = {"conn_type": "spark", "host": "yarn", "extra": {"deploy-mode": "cluster"}}
    env = airflow_env | {
        "AIRFLOW_CONN_HCRS_SPARK": json.dumps(connection),
        "AIRFLOW_VAR_HCRS_OUTPUT": output_path,
        "HADOOP_CONF_DIR": str(site.folder),
    }
    publish = f'mkdir -p {release}; echo "$@" >{release}/_SUCCESS'
    site.run(RUN_FOR_DAY, env=mock_spark_submit(site, env, publish))
    assert "--deploy-mode cluster" in (release / "_SUCCESS").read_text()
    assert "No new release at" in site.run(RUN_FOR_DAY, 1, mock_spark_submit(site, env, "exit 0"))


def test_dag_publishes_requested_day_and_checks_output(site, airflow_env):
    env, releases = airflow_env, []
    assert "Give the day to release" in site.run(MANUAL_RUN, status=1, env=env)
    for _ in range(2):
        site.run(RUN_FOR_DAY, env=env)
        releases.append(rows_of(site.folder / "out" / DAY))
    assert hides_the_secrets(releases[0])
    assert releases[0] == releases[1]
    assert [path.name for path in (site.folder / "out").iterdir()] == [DAY]

    # As on Kubernetes when the driver fails. The earlier release must not pass for a new one.
    failing = mock_spark_submit(site, env, "exit 0")
    assert "No new release at" in site.run(RUN_FOR_DAY, status=1, env=failing)

    env = {**env, "PYTHONPATH": str(site.folder / "dags")}
    log = site.run([AIRFLOW / "python", "-c", DAYS_OF_RUNS], env=env)
    assert log.splitlines()[-2:] == [DAY, DAY]
