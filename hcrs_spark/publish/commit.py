"""Publish to a Delta or Iceberg table, in one commit. The rows are verified outside the table."""

from functools import partial

import pyarrow as pa

from hcrs_spark.config.model import Input, Output
from hcrs_spark.engines.base import Engine, Partitioned
from hcrs_spark.engines.dataset import Dataset, Piece
from hcrs_spark.engines.tables.base import ReleaseMetadata, VersionedTable
from hcrs_spark.errors import InputError
from hcrs_spark.publish.audit import AuditFolder
from hcrs_spark.publish.destination import StoredDestination
from hcrs_spark.publish.lease import get_work_directory, list_journals
from hcrs_spark.publish.ownership import (
    FOREIGN,
    check_table_replaceable,
    compute_fingerprint,
    identify_release,
)


class Commit(StoredDestination):
    def __init__(
        self, engine: Engine, table: VersionedTable, output: Output, audit: AuditFolder
    ) -> None:
        if output.path:
            files, path = engine.locate(output.path)
            work_directory = get_work_directory(path)
        else:
            files, work_directory = audit.files, audit.get_work_directory(output.table or "")
        super().__init__(output, audit, files, work_directory)
        self.table = table

    def keeps_order(self, source: Dataset) -> bool:
        return False

    def check_writable(self, schema: pa.Schema, source: Dataset) -> None:
        self.table.prepare(schema, source)

    def stage(self, pieces: Partitioned[Piece], schema: pa.Schema, source: Dataset) -> Dataset:
        self.table.prepare(schema, source)  # the table may have been compacted since the check
        self._staged = self.table.stage(pieces, schema, source, self.staging.path)
        return self._staged

    def commit(self) -> None:
        fingerprint = compute_fingerprint(self._staged)
        self.check_replaceable()
        self.lease.confirm()
        self.files.write(f"{self.lease.journal}/copying", "")
        self.table.commit(self.lease.run, fingerprint)
        self.files.delete(self.lease.journal)

    def _identify_release(self, metadata: ReleaseMetadata) -> str:
        open_rows = partial(self.table.open, Input(path=self.table.name))
        return identify_release(metadata, open_rows, self.audit)

    def recover(self, journal: str) -> None:
        """Files that no commit names are verified ones, and are left to the table's upkeep."""
        release_id, metadata = self.read_release_id(journal), self.table.read_release_metadata()
        current_id = self._identify_release(metadata) if metadata else None
        if current_id not in (release_id, FOREIGN):
            self.audit.forget(release_id)
        if current_id or not self.files.exists(f"{journal}/copying"):
            self.files.delete(journal)

    def check_replaceable(self) -> None:
        if metadata := self.table.read_release_metadata():
            check_table_replaceable(self.output, partial(self._identify_release, metadata))
        elif self.output.path and self.files.files(self.table.name):
            # With such a journal, the files are those of a first commit that failed.
            journals = list_journals(self.files, self.work_directory)
            if not any(self.files.exists(f"{journal}/copying") for journal in journals):
                raise InputError(
                    f"The output {self.table.name} holds files, but no table of the input's "
                    "format. Choose another output.path."
                )
