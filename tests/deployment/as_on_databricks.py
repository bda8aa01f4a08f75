"""Run on a Spark Connect session that refuses what Databricks' compute does.

Usage: as_on_databricks.py JOB SOURCE. Leaves each release that it makes in a .dat file.
"""

import os
import sys
from pathlib import Path

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql.connect import functions
from pyspark.sql.connect.conf import RuntimeConf
from pyspark.sql.connect.dataframe import DataFrame

from hcrs_spark import sanitize

SETTABLE = {"spark.sql.session.timeZone", "spark.sql.shuffle.partitions", "spark.sql.ansi.enabled"}


def refuse(*_, **__):
    raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS]")


def only_for_a_few_keys(method):
    def call(conf, key, *arguments):
        # The client reads settings of its own, which the real service allows.
        is_ours = "hcrs_spark" in sys._getframe(1).f_code.co_filename
        return refuse() if is_ours and key not in SETTABLE else method(conf, key, *arguments)

    return call


def refuse_caching():
    for name in ("cache", "persist", "unpersist", "checkpoint", "localCheckpoint"):
        setattr(DataFrame, name, refuse)


def restrict():
    for name in ("get", "set", "unset"):
        setattr(RuntimeConf, name, only_for_a_few_keys(getattr(RuntimeConf, name)))
    functions.input_file_name = refuse
    os.environ["DATABRICKS_RUNTIME_VERSION"] = "client.4"


def run_script_task(job, *settings):
    """There is no __file__, and any SystemExit is a failure."""
    sys.argv = [job, "--conf", "conf.yaml", "--set", *settings]
    exec(compile(Path(job).read_text(), job, "exec"), {"__name__": "__main__"})


def keep(name, rows):
    Path(f"{name}.dat").write_text("".join(" ".join(row.items) + "\n" for row in rows.collect()))


def main(job, source):
    builder = SparkSession.builder.remote("local[2]")
    spark = builder.config("spark.connect.grpc.binding.address", "127.0.0.1").getOrCreate()
    lines = spark.read.text(source).selectExpr("split(value, ' ') AS items")
    lines.selectExpr("*", "current_timestamp() AS at").write.saveAsTable("clicks")
    restrict()
    tables = "input.table=clicks", "output.table=partner", "output.keep=at", "algorithm=hcrs"
    run_script_task(job, *tables, f"history.path={Path.cwd()}/history")
    keep("standard", spark.table("partner"))
    refuse_caching()
    run_script_task(job, *tables, f"history.path={Path.cwd()}/history")
    keep("serverless", spark.table("partner"))
    secrets = [line.split() for line in Path(source).with_name("secrets.txt").open()][1:]
    keep("library", sanitize(spark.table("clicks"), secrets, "1%", disclosure=0).df)
    assert sorted(table.name for table in spark.catalog.listTables()) == ["clicks", "partner"]
    run_script_task(job, "engine=auto")
    try:
        run_script_task(job, "history.path=in/the/working/directory")
    except SystemExit as failure:
        print(f"The task failed with {failure.code}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
    print("All tasks have run.")
