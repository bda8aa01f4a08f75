"""Publish a table of Spark's catalogs. It is written and verified under another name.

A Delta or Iceberg table then takes those rows in one commit. Any other is swapped by renames.
"""

from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from hcrs_spark.config.model import Input, Output
from hcrs_spark.engines.base import Engine, Partitioned
from hcrs_spark.engines.dataset import Dataset, Piece, like
from hcrs_spark.engines.tables import partitioning
from hcrs_spark.engines.tables.base import ID_PROPERTY, ReleaseMetadata, format_properties
from hcrs_spark.engines.tables.choice import LIBRARIES
from hcrs_spark.engines.tables.partitioning import Partition
from hcrs_spark.errors import HcrsError
from hcrs_spark.publish.audit import AuditFolder
from hcrs_spark.publish.destination import StoredDestination
from hcrs_spark.publish.lease import LEASE_LOST
from hcrs_spark.publish.ownership import (
    FOREIGN,
    check_table_replaceable,
    compute_fingerprint,
    identify_release,
)

if TYPE_CHECKING:
    from hcrs_spark.engines.spark.catalog import Name

STAGED, PREVIOUS = "__hcrs_staged", "__hcrs_previous"


class Table(StoredDestination):
    def __init__(self, engine: Engine, output: Output, audit: AuditFolder) -> None:
        self.catalog = engine.spark("output.table").catalog
        self.name = self.catalog.full_name(output.table or "")
        files, work_directory = audit.files, audit.get_work_directory(".".join(self.name))
        if location := self.catalog.schema_folder(self.name):
            files, directory = engine.locate(location)
            work_directory = f"{directory}/.{self.name[-1]}.hcrs"
        super().__init__(output, audit, files, work_directory)

    @property
    def stages_privately(self) -> bool:
        """A grant on the schema covers the staged table."""
        return False

    def _get_scratch_name(self, release_id: str, suffix: str) -> Name:
        """Unique to the run: a stalled run must not share a table with its successor."""
        return (*self.name[:-1], f"{self.name[-1]}_{release_id[:8]}{suffix}")

    def keeps_order(self, source: Dataset) -> bool:
        return False

    def earlier_release(self, schema: pa.Schema, source: Dataset) -> Dataset | None:
        if not self.catalog.exists(self.name) or ID_PROPERTY in self.catalog.properties(self.name):
            return None
        return self.catalog.open_like(self.name, like(source.description, schema))

    def stage(self, pieces: Partitioned[Piece], schema: pa.Schema, source: Dataset) -> Dataset:
        catalog, self._staged = self.catalog, self._get_scratch_name(self.lease.run, STAGED)
        self.open_journal()
        catalog.save(self._staged, pieces, schema, source, self.output.options)
        self._provider = catalog.provider(self._staged)
        self._partitions = list(map(Partition, source.description.partitioned_by))
        if self._provider == "iceberg":
            self._partitions = partitioning.of_release(source.partitions, schema.names, self.output)
        return catalog.open_like(self._staged, like(source.description, schema))

    def commit(self) -> None:
        catalog, staged, is_versioned = self.catalog, self._staged, self._provider in LIBRARIES
        fingerprint = compute_fingerprint(catalog.open(Input(), staged))
        properties = format_properties(self.lease.run, fingerprint)
        catalog.set_properties(staged, properties)
        replaced_id = self._get_property_id(self.name)
        self.check_replaceable()
        # A release of another format cannot be replaced in place.
        if catalog.exists(self.name) and not (
            is_versioned and catalog.provider(self.name) == self._provider
        ):
            previous = self._get_scratch_name(self.lease.run, PREVIOUS)
            self.lease.confirm()
            catalog.rename(self.name, previous)
            if self._get_property_id(previous) != replaced_id or not self.lease.is_held():
                catalog.rename(previous, self.name)
                raise HcrsError(LEASE_LOST)
        self.lease.confirm()
        if is_versioned:
            rows = catalog.read(staged, {})
            catalog.replace(self.name, rows, self._provider, self._partitions, properties)
        else:
            catalog.rename(staged, self.name)

    def recover(self, journal: str) -> None:
        catalog, release_id = self.catalog, self.read_release_id(journal)
        previous = self._get_scratch_name(release_id, PREVIOUS)
        catalog.drop(self._get_scratch_name(release_id, STAGED))
        if catalog.exists(previous) and not catalog.exists(self.name):
            catalog.rename(previous, self.name)
        # Rows that were inserted between the check and the rename are not ours to drop.
        if catalog.exists(previous) and self._identify_release(previous) != FOREIGN:
            catalog.drop(previous)
        if self._get_property_id(self.name) != release_id:
            self.audit.forget(release_id)
        self.files.delete(journal)

    def _get_property_id(self, name: Name) -> str | None:
        return self.catalog.properties(name).get(ID_PROPERTY) if self.catalog.exists(name) else None

    def _identify_release(self, name: Name) -> str:
        metadata = ReleaseMetadata.from_properties(self.catalog.properties(name))
        return identify_release(metadata, partial(self.catalog.open, Input(), name), self.audit)

    def check_replaceable(self) -> None:
        if self.catalog.exists(self.name):
            check_table_replaceable(self.output, partial(self._identify_release, self.name))
