"""`hcrs sanitize`: I/O around the pipeline."""

from contextlib import AbstractContextManager, nullcontext

from hcrs_spark import pipeline
from hcrs_spark.cli.context import Context
from hcrs_spark.history.store import Store, in_use
from hcrs_spark.publish.audit import AuditFolder
from hcrs_spark.publish.commit import Commit
from hcrs_spark.publish.destination import Destination, DryRun, StoredDestination
from hcrs_spark.publish.folder import Folder
from hcrs_spark.publish.table import Table


def run(context: Context) -> None:
    config, audit, history = context.config, context.open_audit(), context.open_history()
    with (
        _open_destination(context, audit, history) as destination,
        in_use(history, destination.is_real),
    ):
        source, clock = context.open_source(), context.clock
        context.summarising(
            audit, lambda: pipeline.sanitize(source, destination, history, config, clock)
        )


def _open_destination(
    context: Context, audit: AuditFolder, history: Store | None
) -> AbstractContextManager[Destination]:
    engine, output = context.engine, context.config.output
    if context.arguments.dry_run:
        target = _create_destination(context, audit) if output.path or output.table else None
        return nullcontext(DryRun(audit, target))
    # The history checks that the executors reach it; the audit may be on the driver's disk.
    private_roots = [(history.files, history.path)] if history else []
    if not audit.files.is_direct or (engine.is_on_one_machine and not engine.driver_is_temporary):
        private_roots.insert(0, (audit.files, audit.path))
    return _create_destination(context, audit).acquire(private_roots)


def _create_destination(context: Context, audit: AuditFolder) -> StoredDestination:
    engine, output = context.engine, context.config.output
    if table := context.versioned_output():
        return Commit(engine, table, output, audit)
    return (Table if output.table else Folder)(engine, output, audit)
