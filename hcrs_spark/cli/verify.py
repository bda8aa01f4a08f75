"""`hcrs verify`: check any release against its source and the sensitive list."""

from hcrs_spark import pipeline
from hcrs_spark.cli.context import Context
from hcrs_spark.report.figures import Json
from hcrs_spark.report.page import as_pages


def run(context: Context) -> None:
    audit, source = context.open_audit(), context.open_source()

    def work() -> Json:
        opener = context.release_opener(source)
        report = pipeline.verify_release(source, opener, context.config, context.clock)
        audit.save(as_pages(report))
        return report

    context.summarising(audit, work)
