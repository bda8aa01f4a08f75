"""Start a session for the job, or borrow a caller's."""

import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyspark
from pyspark import SparkConf, SparkContext
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

import hcrs_spark
from hcrs_spark.config.model import Config
from hcrs_spark.engines.base import on_databricks
from hcrs_spark.engines.scratch import private_scratch
from hcrs_spark.engines.spark.engine import SparkEngine, has_jvm
from hcrs_spark.engines.spark.in_driver import InDriver, refuses_caching
from hcrs_spark.engines.spark.one_machine import OneMachine
from hcrs_spark.engines.spark.worker import OWN_WORKERS
from hcrs_spark.errors import InputError

# What the stages rely on, whoever's session it is.
REQUIRED = {
    # A cached row is a block of megabytes, so the default 10,000 rows a batch would overflow.
    "spark.sql.inMemoryColumnarStorage.batchSize": "1",
    "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
    "spark.sql.execution.arrow.useLargeVarTypes": "false",
    # Skipped rows would be missing from the release, and from every count.
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
}
# Without these, files would be misread.
READING = {
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
}
DEFAULTS = {
    "spark.app.name": "hcrs",
    "spark.log.level": "OFF",  # a failure is reported once, by us
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.kryoserializer.buffer.max": "1g",
    "spark.driver.maxResultSize": "0",
    # Spark does not count the copies of a block on its way to Python, so they need room.
    "spark.memory.fraction": "0.3",
    "spark.sql.execution.arrow.maxBytesPerBatch": "16m",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # The event log records the command line, where --set may spell out the sensitive list.
    "spark.redaction.regex": "(?i)secret|password|token|access[.]?key|sensitive",
}
LOCAL_DEFAULTS = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.locality.wait": "0",
    # Loopback TCP can stall for good when megabytes queue in both directions (Spark 4.1 and later).
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.python.unix.domain.socket.dir": "/tmp",
    f"spark.executorEnv.{OWN_WORKERS}": "1",
    # Python workers must find the package even when it runs from a checkout.
    "spark.executorEnv.PYTHONPATH": str(Path(hcrs_spark.__file__).parents[1]),
}
LAUNCH_DEFAULTS = {
    "spark.driver.memory": "4g",
    "spark.driver.defaultJavaOptions": "-XX:+UseParallelGC",
    "spark.ui.showConsoleProgress": "false",  # a JVM that Python starts would turn it on
}


@contextmanager
def for_job(config: Config) -> Iterator[SparkEngine]:
    """On a session of our own or, in a process that already has one, on that one."""
    if pyspark.__version__.startswith("3."):
        raise InputError(
            f"PySpark {pyspark.__version__} does not run on Python 3.14 or later. Use Spark 4.3."
        )
    with ExitStack() as own:
        scratch = None
        if on_databricks() or "SPARK_REMOTE" in os.environ:
            session = SparkSession.builder.getOrCreate()  # the platform's, and not ours to stop
        elif active := SparkSession.getActiveSession():
            session = active
        else:
            session, scratch = _start(
                config.spark, bool(config.input.table or config.output.table), own
            )
        with borrowed(session, config.limits.memory_mb, READING, scratch) as engine:
            yield engine


@contextmanager
def borrowed(
    session: SparkSession,
    memory_mb: int,
    more: Mapping[str, str] | None = None,
    scratch: str | None = None,
) -> Iterator[SparkEngine]:
    """The session's settings are restored, and the engine's caches freed, at the end."""
    with ExitStack() as cleanup:
        is_serverless = not has_jvm(session) and refuses_caching(session)
        if scratch:
            engine: SparkEngine = OneMachine(session, cleanup, scratch)
        elif is_serverless:
            engine = InDriver(session, cleanup, memory_mb)
        else:
            engine = SparkEngine(session, cleanup)
        for key, value in {**REQUIRED, **(more or {})}.items():
            try:
                engine.set_until_closed(key, value)
            except AnalysisException:
                # Where it cannot be changed, only skipped files would go unnoticed.
                if ".ignore" in key and engine.setting(key) == "true":
                    raise InputError(
                        f"{key} is on and cannot be changed: rows may be lost."
                    ) from None
        yield engine


def _start(
    properties: Mapping[str, str], needs_catalog: bool, own: ExitStack
) -> tuple[SparkSession, str | None]:
    """Properties given to spark-submit win over the config's, and those over our defaults.

    Also returns a private folder, if all tasks run on this machine and may use one.
    """
    warnings.filterwarnings("ignore", module="pyspark")
    logging.getLogger("py4j").setLevel(logging.CRITICAL + 1)
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    # The environment's folders would win over the private ones.
    scratch = None if is_submitted else os.environ.pop("SPARK_LOCAL_DIRS", None)
    launch = SparkConf(loadDefaults=False).setAll(list({**LAUNCH_DEFAULTS, **properties}.items()))
    # No public call reads spark-submit's properties before a context exists.
    SparkContext._ensure_initialized(conf=None if is_submitted else launch)
    conf = SparkConf()
    for key, value in properties.items():
        if key.startswith(("spark.driver.memory", "spark.driver.extra")) and not conf.contains(key):
            print(
                f"hcrs: {key} has no effect in the config; give it to spark-submit.",
                file=sys.stderr,
            )
        conf.setIfMissing(key, value)
    is_local = str(conf.get("spark.master", "local")).startswith("local")
    defaults = {**DEFAULTS, **(LOCAL_DEFAULTS if is_local else {})}
    if needs_catalog:
        defaults["spark.sql.catalogImplementation"] = "hive"
    if is_local:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        parents = str(scratch or conf.get("spark.local.dir", tempfile.gettempdir())).split(",")
        folders = [own.enter_context(private_scratch(parent.strip())) for parent in parents]
        conf.set("spark.local.dir", ",".join(folders))
        if "SPARK_LOCAL_DIRS" in os.environ:
            # Too late to change: what lands there is encrypted with a key that dies with the run.
            defaults["spark.io.encryption.enabled"] = "true"
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    _quieten(str(conf.get("spark.log.level")))
    session = SparkSession.builder.config(conf=conf).getOrCreate()
    own.callback(_stop, session)
    is_encrypted = conf.get("spark.io.encryption.enabled") == "true"
    return session, folders[0] if is_local and not is_encrypted else None


def _stop(session: SparkSession) -> None:
    with suppress(Exception):  # the JVM may have been stopped first
        session.stop()


def _quieten(level: str) -> None:
    """`spark.log.level` takes effect only after the start-up messages."""
    java: Any = SparkContext._jvm
    log4j = java.org.apache.logging.log4j
    # Spark loads its logging profile on first use, which would undo the level.
    getattr(getattr(java.org.apache.spark.util, "Utils$"), "MODULE$").log()
    log4j.core.config.Configurator.setRootLevel(log4j.Level.toLevel(level))
    # If this speaks, as of a lack of memory, the JVM ends before we can.
    fatal = "org.apache.spark.util.SparkUncaughtExceptionHandler"
    log4j.core.config.Configurator.setLevel(fatal, log4j.Level.ERROR)
