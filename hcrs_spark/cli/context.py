"""What every command is given, on the engine that suits the run."""

# Lazy on Python 3.15 (PEP 810): `mine` and `history` build no report. cloudpickle cannot pickle an
# unresolved lazy import, so modules whose functions run on executors must not have this.
__lazy_modules__ = [
    "hcrs_spark.history.store",
    "hcrs_spark.report.figures",
    "hcrs_spark.report.page",
    "hcrs_spark.report.summary",
]

import os
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from hcrs_spark.cli.terminal import Terminal
from hcrs_spark.config.model import NO_HISTORY, Config, Input, Output
from hcrs_spark.engines.allocation import reuse_memory
from hcrs_spark.engines.base import Engine
from hcrs_spark.engines.dataset import Dataset, like
from hcrs_spark.engines.file_dataset import open_input
from hcrs_spark.engines.filesystem import LocalFileSystem
from hcrs_spark.engines.listing import list_input
from hcrs_spark.engines.local import LocalEngine
from hcrs_spark.engines.release_files import ReleaseFiles
from hcrs_spark.engines.s3 import Bucket
from hcrs_spark.engines.scratch import clear_dead_scratch
from hcrs_spark.engines.tables.base import VersionedTable
from hcrs_spark.engines.tables.choice import LIBRARIES, versioned_table
from hcrs_spark.errors import InputError, NeedsSpark, VerificationError
from hcrs_spark.history.store import Store
from hcrs_spark.progress import Clock
from hcrs_spark.publish.audit import PAGE, AuditFolder
from hcrs_spark.publish.overlaps import check_history, check_overlaps
from hcrs_spark.report.figures import Json
from hcrs_spark.report.page import as_pages
from hcrs_spark.report.summary import summarise

# The copies that a run keeps of its input, and what compression may have saved.
SCRATCH_PER_INPUT_BYTE = 20


@dataclass(frozen=True)
class Context:
    engine: Engine
    config: Config
    arguments: Namespace
    terminal: Terminal
    clock: Clock

    def open_source(self) -> Dataset:
        """Whatever needs Spark shows here at the latest, before any work is done."""
        engine, config = self.engine, self.config
        dataset = open_input(engine, config.input, config.output)
        format = ReleaseFiles(dataset, config.output).format
        if format and not format.can_write:
            engine.spark("these output.options")
        version = engine.versions.get("spark")
        self.clock.done(
            "start", f"Spark {version}" if version else f"embedded engine, {engine.cores} cores"
        )
        return dataset

    def open_audit(self) -> AuditFolder:
        check_overlaps(self.engine, self.config, str(self.arguments.conf))
        return AuditFolder.open(self.engine, self.config.report.path)

    def open_history(self) -> Store | None:
        path = self.config.history.path
        if path == NO_HISTORY:
            return None
        store = Store(self.engine, path or f"history/{self.arguments.conf.stem}")
        if (
            self.engine.driver_is_temporary
            and isinstance(store.files, LocalFileSystem)
            and not (path and Path(path).is_absolute())
        ):
            raise InputError(
                "In cluster mode, and on Databricks, the history would vanish with the driver. "
                "Set history.path to a private folder on shared storage, or history: none."
            )
        if getattr(self.arguments, "adopt", True):
            check_history(self.engine, self.config, store.path)
        return store

    def versioned_output(self) -> VersionedTable | None:
        """A release has the format of its source."""
        output = self.config.output
        return versioned_table(self.engine, self.config.input.format, output, output)

    def release_opener(self, source: Dataset) -> Callable[[pa.Schema], Dataset]:
        """For the release that stands at the output, whichever tool made it."""
        engine, output = self.engine, self.config.output

        def open_release(schema: pa.Schema) -> Dataset:
            if table := self.versioned_output():
                return table.open(source.description.spec.model_copy(update={"options": {}}))
            if output.table:
                catalog = engine.spark("output.table").catalog
                return catalog.open_like(
                    catalog.full_name(output.table), like(source.description, schema)
                )
            files, path = engine.locate(output.path or "")
            if not files.glob(path):
                raise InputError(f"The release {output.path} does not exist. Check output.path.")
            return ReleaseFiles(source, output).open(schema, path, is_ours=False)

        return open_release

    def show(self, text: str) -> None:
        self.terminal.clear()
        print(text, end="", flush=True)

    def summarising(self, audit: AuditFolder, work: Callable[[], Json]) -> None:
        """`work` saves its own report if its checks pass."""
        try:
            report = work()
        except VerificationError as error:
            audit.save(as_pages(error.report))
            self.show(summarise(error.report, f"{audit.path}/{PAGE}") + "\n")
            raise
        self.show(summarise(report, f"{audit.path}/{PAGE}") + "\n")


def run_on_engine(
    command: Callable[[Context], None],
    config: Config,
    arguments: Namespace,
    terminal: Terminal,
    is_submitted: bool,
) -> None:
    reuse_memory()
    clock = Clock(terminal.progress)
    if config.engine != "spark" and not is_submitted:
        local = LocalEngine(config.limits.memory_mb)
        try:
            _check_local(local, config, reads_input=getattr(arguments, "adopt", True))
            clear_dead_scratch(tempfile.gettempdir())
            return command(Context(local, config, arguments, terminal, clock))
        except NeedsSpark as reason:
            if config.engine == "local":
                raise
            terminal.say(f"Starting Spark, for {reason.args[0]}.")
    from hcrs_spark.engines.spark.session import for_job

    with for_job(config) as spark:
        return command(Context(spark, config, arguments, terminal, clock))


def _check_local(local: Engine, config: Config, reads_input: bool) -> None:
    if config.miner == "fpgrowth":
        raise NeedsSpark("miner: fpgrowth")
    lists = config.sensitive, config.protect
    sections = config.input, config.output, config.report, config.history, *lists
    systems = [local.locate(section.path or "")[0] for section in sections]
    if config.engine == "auto":
        _check_not_set_up_for_spark(config, any(isinstance(each, Bucket) for each in systems))
    places: dict[str, Input | Output] = {"input": config.input, "output": config.output}
    for key, place in places.items():
        if place.path or place.table:
            table = versioned_table(local, config.input.format, place, config.output)
            if place.table and not table:
                raise NeedsSpark(f"{key}.table")
    if config.engine == "auto" and reads_input and config.input.path:
        size = sum(file.size for file in list_input(local, config.input).files)
        room = shutil.disk_usage(tempfile.gettempdir()).free + (config.limits.memory_mb << 20)
        if SCRATCH_PER_INPUT_BYTE * size > room:
            raise NeedsSpark("an input too large for this machine's scratch space")


def _check_not_set_up_for_spark(config: Config, is_on_s3: bool) -> None:
    def sets(*prefixes: str) -> bool:
        return any(key.startswith(prefixes) for key in config.spark)

    # With a cluster or a default file system, a path without a scheme may not be a local one.
    is_remote = not config.spark.get("spark.master", "local").startswith("local")
    if is_remote or sets("spark.hadoop.fs.defaultFS") or os.environ.get("HADOOP_CONF_DIR"):
        raise NeedsSpark("the cluster that is configured")
    if is_on_s3 and sets("spark.hadoop.fs.s3"):
        raise NeedsSpark("the settings for S3 in the spark block")
    if config.input.format in LIBRARIES and sets("spark.sql.extensions", "spark.sql.catalog."):
        raise NeedsSpark("the connector in the spark block")


def aligned(records: list[dict[str, Any]]) -> str:
    rows = [list(records[0]), *([str(cell) for cell in record.values()] for record in records)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)
