"""Where a release goes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self

import pyarrow as pa

from hcrs_spark.config.model import Output
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.engines.dataset import Computed, Dataset, Piece, like
from hcrs_spark.engines.filesystem import FileSystem
from hcrs_spark.publish.audit import AuditFolder, Pages
from hcrs_spark.publish.lease import hold_lease, list_journals
from hcrs_spark.publish.staging import Location, open_staging


class Destination(ABC):
    verdict = "released"
    is_real = True
    release_id: str | None = None  # ties a stored release to its audit

    @property
    def stages_privately(self) -> bool:
        """If False, the rows must pass verification before `stage` as well as after it."""
        return True

    def keeps_order(self, source: Dataset) -> bool:
        """Will the rows be read back in the order that they were written?"""
        return True

    def check_writable(self, schema: pa.Schema, source: Dataset) -> None:  # noqa: B027
        """Refuse, before any work, an output that cannot hold the release."""

    def earlier_release(self, schema: pa.Schema, source: Dataset) -> Dataset | None:
        """What stands there now, if it was made before releases had an id or a history."""
        return None

    @abstractmethod
    def stage(self, pieces: Partitioned[Piece], schema: pa.Schema, source: Dataset) -> Dataset:
        """Store the release outside the output, and open what was stored."""

    def begin_publication(self, failure_report: Pages) -> None:  # noqa: B027
        """`failure_report` is the current report until `publish` succeeds."""

    @abstractmethod
    def publish(self, report: Pages) -> None:
        """The release is never visible before its report is archived."""


class StoredDestination(Destination):
    """A directory or a table, which one run at a time writes under a lease."""

    def __init__(
        self, output: Output, audit: AuditFolder, files: FileSystem, work_directory: str
    ) -> None:
        self.output, self.audit = output, audit
        self.files, self.work_directory = files, work_directory

    @property
    def stages_privately(self) -> bool:
        return self.staging.is_private

    @abstractmethod
    def check_replaceable(self) -> None:
        """Refuse an output that holds anything but a release that may be overwritten."""

    @abstractmethod
    def commit(self) -> None:
        """Replace the output with the staged release."""

    @abstractmethod
    def recover(self, journal: str) -> None:
        """Finish or roll back the commit that `journal` records. Idempotent."""

    @contextmanager
    def acquire(self, private_roots: Sequence[Location]) -> Iterator[Self]:
        with hold_lease(self.files, self.work_directory) as self.lease:
            self.release_id = self.lease.run
            self._recover_all()
            self.check_replaceable()
            with open_staging(self.lease, private_roots) as self.staging:
                try:
                    yield self
                finally:
                    with suppress(Exception):
                        self._recover_all()

    def _recover_all(self) -> None:
        for journal in list_journals(self.files, self.work_directory):
            self.lease.confirm()
            self.recover(journal)

    def begin_publication(self, failure_report: Pages) -> None:
        self.lease.confirm()
        self.audit.save(failure_report)

    def publish(self, report: Pages) -> None:
        self.lease.confirm()
        self.open_journal()
        self.audit.archive(self.lease.run, report)
        self.commit()
        if self.lease.is_held():  # otherwise the current report is the successor's
            self.audit.save(report)

    def open_journal(self) -> None:
        """From here on, `recover` is called for this run if it does not finish."""
        self.files.write(f"{self.lease.journal}/id", self.lease.run)

    def read_release_id(self, journal: str) -> str:
        """Of the release that the journal's run was publishing. Empty if it was not recorded."""
        path = f"{journal}/id"
        return self.files.read(path).decode() if self.files.exists(path) else ""


class DryRun(Destination):
    """The release is counted as it is computed. The output is checked, but never written."""

    verdict, is_real = "dry run", False

    def __init__(self, audit: AuditFolder, target: StoredDestination | None) -> None:
        self.audit, self.target = audit, target
        # With a journal, the output is not yet in the state that a real run would check.
        if target and not list_journals(target.files, target.work_directory):
            target.check_replaceable()

    def keeps_order(self, source: Dataset) -> bool:
        return not self.target or self.target.keeps_order(source)

    def check_writable(self, schema: pa.Schema, source: Dataset) -> None:
        if self.target:
            self.target.check_writable(schema, source)

    def stage(self, pieces: Partitioned[Piece], schema: pa.Schema, source: Dataset) -> Dataset:
        return Computed(pieces, like(source.description, schema))

    def publish(self, report: Pages) -> None:
        self.audit.save(report)
