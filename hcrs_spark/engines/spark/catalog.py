"""Catalog tables."""

import re
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import dropwhile, takewhile
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hcrs_spark.config.model import Input
from hcrs_spark.data.roles import Description
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.engines.dataset import Dataset, Piece
from hcrs_spark.engines.filesystem import parent_of
from hcrs_spark.engines.spark import frames
from hcrs_spark.engines.tables.partitioning import Partition, identities
from hcrs_spark.errors import HcrsError, InputError

if TYPE_CHECKING:
    from hcrs_spark.engines.spark.engine import SparkEngine

NAME_PART = r"\w+|`[^`]+`"

type Name = tuple[str, ...]  # catalog, schema and table


def quoted(name: Name) -> str:
    return ".".join("`" + part.replace("`", "``") + "`" for part in name)


def _pairs(properties: Mapping[str, str]) -> str:
    return ", ".join(f"{key!r} = {value!r}" for key, value in properties.items())


def partitions_in(described: Sequence[Sequence[str]]) -> list[Partition]:
    """From the rows of DESCRIBE TABLE. The catalog's list of columns shows no transform."""
    for place, (heading, *_) in enumerate(described):
        if heading in ("# Partition Information", "# Partitioning"):
            rows = [row for row in described[place + 1 :] if row[0] != "# col_name"]
            rows = list(takewhile(lambda row: row[0] and not row[0].startswith("# "), rows))
            if heading == "# Partitioning":
                found = [Partition.from_sql(row[1]) for row in rows if row[0].startswith("Part ")]
                return [each for each in found if each.transform != "void"]
            return [Partition(row[0].removeprefix("`").removesuffix("`")) for row in rows]
    return []


class Catalog:
    def __init__(self, engine: SparkEngine) -> None:
        self.engine, self.session = engine, engine.session
        self._directories: dict[Name, set[str]] = {}

    def full_name(self, table: str) -> Name:
        if not re.fullmatch(rf"({NAME_PART})(\.({NAME_PART}))*", table):
            raise InputError(f"{table!r} is not a table name. Write schema.table.")
        parts = [part.strip("`").lower() for part in re.findall(NAME_PART, table)]
        current = [self.session.catalog.currentCatalog(), self.session.catalog.currentDatabase()]
        return (*current[: max(3 - len(parts), 0)], *parts)

    def read(self, name: Name, options: Mapping[str, str]) -> DataFrame:
        with frames.reading(".".join(name[1:])):
            return self.session.read.options(**{**options, **frames.NEVER_SKIP}).table(quoted(name))

    def open(self, spec: Input, name: Name | None = None) -> Dataset:
        name = name or self.full_name(spec.table or "")
        frame = self.read(name, spec.options)
        partitions = partitions_in(self.session.sql(f"DESCRIBE TABLE {quoted(name)}").collect())
        description = Description(spec, pa.schema([]), identities(partitions))
        dataset = frames.FrameDataset(self.engine, frame, description)
        dataset.transforms = partitions
        return dataset

    def open_like(self, name: Name, description: Description) -> Dataset:
        return frames.FrameDataset(self.engine, self.read(name, {}), description)

    def list_directories(self, name: Name, options: Mapping[str, str]) -> set[str]:
        """Those that hold the files of a table or view. `inputFiles()` is only best effort."""
        if name not in self._directories:
            self._directories[name] = self._find_directories(name, self.read(name, options))
        return self._directories[name]

    def _find_directories(self, name: Name, frame: DataFrame) -> set[str]:
        uris, location = set(frame.inputFiles()), self._get_detail(name, "Location")
        if not location or self.provider(name) == "hive":
            # A view has no location, and a Hive table's partitions may lie outside theirs.
            with suppress(AnalysisException):  # input_file_name() supports only one source
                uris |= {row[0] for row in frame.select(F.input_file_name()).distinct().collect()}
        directories = {parent_of(uri) for uri in uris} | {location.rstrip("/")}
        return set(map(unquote, directories - {""}))

    def schema_folder(self, name: Name) -> str | None:
        """Every driver that uses the catalog finds the same one. Other catalogs guard theirs."""
        if not self.session.catalog.databaseExists(quoted(name[:-1])):
            raise InputError(f"The schema of output.table, {name[-2]}, does not exist.")
        if name[0] != "spark_catalog" or not self.engine.has_jvm:
            return None
        folder = self.session.catalog.getDatabase(quoted(name[:-1])).locationUri
        return unquote(folder).rstrip("/") if folder else None

    def _get_detail(self, name: Name, key: str) -> str:
        rows = self.session.sql(f"DESCRIBE TABLE EXTENDED {quoted(name)}").collect()
        details = dropwhile(lambda row: row[0] != "# Detailed Table Information", rows)
        return next((row[1] for row in details if row[0] == key), "")

    def provider(self, name: Name) -> str:
        return self._get_detail(name, "Provider").lower()

    def exists(self, name: Name) -> bool:
        return self.session.catalog.tableExists(quoted(name))

    def properties(self, name: Name) -> dict[str, str]:
        return dict(self.session.sql(f"SHOW TBLPROPERTIES {quoted(name)}").collect())

    def save(
        self,
        name: Name,
        pieces: Partitioned[Piece],
        schema: pa.Schema,
        source: Dataset,
        options: Mapping[str, str],
    ) -> None:
        keys, format = source.description.partitioned_by, source.description.spec.format
        frame = frames.in_partition_order(
            frames.to_frame(self.engine, pieces, schema, source), keys
        )
        writer = frame.write.options(**options)
        writer = writer if format in (None, "text", "spmf", "csv") else writer.format(str(format))
        with frames.writing():
            writer.saveAsTable(quoted(name), partitionBy=list(keys) or None)

    def set_properties(self, name: Name, properties: Mapping[str, str]) -> None:
        self.session.sql(f"ALTER TABLE {quoted(name)} SET TBLPROPERTIES ({_pairs(properties)})")

    def replace(
        self,
        name: Name,
        rows: DataFrame,
        provider: str,
        partitions: Sequence[Partition],
        properties: Mapping[str, str],
    ) -> None:
        """One commit in Delta and Iceberg. It is SQL because PySpark lacks some transforms."""
        keys = ", ".join(each.sql for each in partitions)
        rows.createTempView(view := f"hcrs_{uuid.uuid4().hex}")
        try:
            self.session.sql(
                f"CREATE OR REPLACE TABLE {quoted(name)} USING {provider} "
                + (f"PARTITIONED BY ({keys}) " if keys else "")
                + f"TBLPROPERTIES ({_pairs(properties)}) AS SELECT * FROM {view}"
            )
        finally:
            self.session.catalog.dropTempView(view)

    def rename(self, old: Name, new: Name) -> None:
        sql, before, after = self.session.sql, quoted(old), quoted(new)
        rows = self.session.table(before).count()
        sql(f"ALTER TABLE {before} RENAME TO {quoted(new[1:])}")
        if self.session.table(after).count() != rows:
            # Some catalogs move a table's files and leave its partitions pointing at the old place.
            sql(f"MSCK REPAIR TABLE {after} SYNC PARTITIONS")
            if self.session.table(after).count() != rows:
                sql(f"ALTER TABLE {after} RENAME TO {quoted(old[1:])}")
                raise HcrsError("This catalog loses rows when it renames a table. Use output.path.")

    def drop(self, name: Name) -> None:
        self.session.sql(f"DROP TABLE IF EXISTS {quoted(name)} PURGE")
