"""A Delta or Iceberg table in a folder, through Spark's connector.

The rows are staged and verified as plain Parquet, and then copied in by one atomic replacement.
"""

import uuid
from typing import TYPE_CHECKING

import pyarrow as pa
from pyspark.errors import AnalysisException

from hcrs_spark.config.model import Input, Output
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.engines.dataset import Dataset, Piece, like
from hcrs_spark.engines.filesystem import name_of, parent_of, with_scheme
from hcrs_spark.engines.spark import frames
from hcrs_spark.engines.spark.catalog import Name, quoted
from hcrs_spark.engines.tables import partitioning
from hcrs_spark.engines.tables.base import (
    DELTA_MARK,
    ReleaseMetadata,
    VersionedTable,
    format_properties,
    read_delta_metadata,
    write_delta_fingerprint,
)

if TYPE_CHECKING:
    from hcrs_spark.engines.spark.engine import SparkEngine


def path_table(
    engine: SparkEngine, format: str, path: str, output: Output
) -> VersionedTable | None:
    """None if Spark lacks the connector."""
    try:
        engine.session.read.format(format).load().schema  # noqa: B018
    except Exception as error:  # a connector that is there asks for a path
        if "DATA_SOURCE_NOT_FOUND" in str(error):
            return None
    return (DeltaPath if format == "delta" else IcebergPath)(engine, path, output)


class _PathTable(VersionedTable):
    identifier: Name

    def __init__(self, engine: SparkEngine, path: str, output: Output) -> None:
        self.engine, self.output = engine, output
        self.files, self.name = engine.locate(path)

    def open(self, spec: Input) -> Dataset:
        return self.engine.catalog.open(spec, self.identifier)

    def prepare(self, schema: pa.Schema, source: Dataset) -> None:
        self._partitions = partitioning.of_release(source.partitions, schema.names, self.output)

    def stage(
        self, pieces: Partitioned[Piece], schema: pa.Schema, source: Dataset, folder: str
    ) -> Dataset:
        frame = frames.to_frame(self.engine, pieces, schema, source)
        with frames.writing():
            frame.write.parquet(with_scheme(folder))
        reader = self.engine.session.read.options(**frames.NEVER_SKIP).schema(frame.schema)
        self._staged = reader.parquet(frames.literal(folder))
        return frames.FrameDataset(self.engine, self._staged, like(source.description, schema))


class DeltaPath(_PathTable):
    def __init__(self, engine: SparkEngine, path: str, output: Output) -> None:
        super().__init__(engine, path, output)
        self.identifier = "delta", with_scheme(self.name)

    def read_release_metadata(self) -> ReleaseMetadata | None:
        if not self.files.files(f"{self.name}/_delta_log"):
            return None
        history = self.engine.session.sql(f"DESCRIBE HISTORY {quoted(self.identifier)}")
        return read_delta_metadata(
            self.files, self.name, (row.asDict() for row in history.collect())
        )

    def commit(self, release_id: str, fingerprint: str) -> None:
        write_delta_fingerprint(self.files, self.name, release_id, fingerprint)
        writer = self._staged.write.format("delta").options(**self.output.options)
        writer = writer.options(overwriteSchema=True, userMetadata=DELTA_MARK + release_id)
        # The session may be set to replace only the partitions that have new rows.
        writer.option("partitionOverwriteMode", "static").save(
            with_scheme(self.name),
            mode="overwrite",
            partitionBy=partitioning.identities(self._partitions) or None,
        )


class IcebergPath(_PathTable):
    """Only a catalog's tables can be replaced, so the parent folder is made one for the run."""

    def __init__(self, engine: SparkEngine, path: str, output: Output) -> None:
        super().__init__(engine, path, output)
        self.identifier = f"hcrs_{uuid.uuid4().hex}", name_of(self.name)
        for key, value in {
            "": "org.apache.iceberg.spark.SparkCatalog",
            ".type": "hadoop",
            ".warehouse": with_scheme(f"{parent_of(self.name)}/"),
            ".cache-enabled": "false",
        }.items():
            engine.set_until_closed(f"spark.sql.catalog.{self.identifier[0]}{key}", value)

    def open(self, spec: Input) -> Dataset:
        is_one_version = self.name.endswith(".metadata.json")
        return self.engine.load(spec, []) if is_one_version else super().open(spec)

    def read_release_metadata(self) -> ReleaseMetadata | None:
        if not any(".metadata.json" in f.path for f in self.files.files(f"{self.name}/metadata")):
            return None
        try:
            return ReleaseMetadata.from_properties(self.engine.catalog.properties(self.identifier))
        except AnalysisException:
            return ReleaseMetadata()  # another catalog's table

    def commit(self, release_id: str, fingerprint: str) -> None:
        properties = {**self.output.options, **format_properties(release_id, fingerprint)}
        self.engine.catalog.replace(
            self.identifier, self._staged, "iceberg", self._partitions, properties
        )
