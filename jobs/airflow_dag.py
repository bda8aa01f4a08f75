"""Airflow 3: one verified release for each day's data. See docs/deployment.md."""

import subprocess
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, Connection, ObjectStoragePath, Param
from airflow.sdk.exceptions import AirflowException
from airflow.sdk.io import has_fs
from airflow.timetables.interval import CronDataIntervalTimetable

CONNECTION = "hcrs_spark"
DAY = "{{ day_of(params.day, dag_run) }}"
OUTPUT = f"{{{{ var.value.hcrs_output }}}}/{DAY}"
# Each release of files, of a Delta table or of an Iceberg table changes one of these.
COMMIT_FILES = ("_SUCCESS", "_delta_log/*.json", "metadata/v*.metadata.json")


def day_of(stated: str | None, run: Any) -> str:
    """A manual run has no interval, or that of the day before."""
    if stated:
        return stated
    if run.run_type not in ("scheduled", "backfill"):
        raise AirflowException('Give the day to release, as in --conf \'{"day": "2026-03-01"}\'.')
    return str(run.data_interval_start.date())


def read_commit_files(release_path: str) -> bytes:
    """Return the concatenated contents of the `COMMIT_FILES` under `release_path`."""
    if has_fs(urlsplit(release_path).scheme):
        directory = ObjectStoragePath(release_path)
        directory.fs.invalidate_cache()
        paths = (path for pattern in COMMIT_FILES for path in directory.glob(pattern))
        return b"".join(path.read_bytes() for path in sorted(paths, key=str))
    # Airflow has no HDFS client, and would take a path without a scheme for a local one. Spark's
    # own Hadoop client resolves both as the job does.
    glob = f"{release_path}/{{{','.join(COMMIT_FILES)}}}"
    command = ["spark-class", "org.apache.hadoop.fs.FsShell", "-cat", glob]
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode and b"No such file or directory" not in result.stderr:
        raise AirflowException(f"Cannot read {glob}: {result.stderr.decode(errors='replace')}")
    return result.stdout


class ReleaseOperator(SparkSubmitOperator):
    """On Kubernetes spark-submit exits with 0 when the driver fails, so this looks for itself."""

    template_fields = (*SparkSubmitOperator.template_fields, "release")

    def __init__(self, release: str, **settings: Any) -> None:
        super().__init__(**settings)
        self.release = release

    def execute(self, context: Any) -> None:
        # Without its connection the operator would submit to YARN.
        Connection.get(CONNECTION)
        previous_commits = read_commit_files(self.release)
        super().execute(context)
        if read_commit_files(self.release) in (previous_commits, b""):
            raise AirflowException(f"No new release at {self.release}. See the driver's log.")


with DAG(
    "hcrs_release",
    schedule=CronDataIntervalTimetable("@daily", timezone="UTC"),
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    params={"day": Param(None, type=["null", "string"], format="date")},
    user_defined_macros={"day_of": day_of},
) as dag:
    ReleaseOperator(
        task_id="sanitize",
        release=OUTPUT,
        conn_id=CONNECTION,
        name=f"hcrs-{DAY}",
        application="{{ var.value.hcrs_home }}/jobs/sanitize.py",
        application_args=[
            "--conf",
            "{{ var.value.hcrs_conf }}",
            "--set",
            f"input.path={{{{ var.value.hcrs_input }}}}/{DAY}",
            f"output.path={OUTPUT}",
            f"report.path={{{{ var.value.hcrs_audit }}}}/{DAY}",
            # All days share one history, and take turns in using it.
            "history.path={{ var.value.get('hcrs_history', var.value.hcrs_audit ~ '/history') }}",
            # A retry replaces the day's release as a whole, with the same rows.
            "output.overwrite=true",
        ],
        # A durable retry would attach to the finished application instead of submitting a new one.
        durable=False,
        retries=2,
        # Longer than a dead run's claim on the output lasts.
        retry_delay=timedelta(minutes=3),
    )
