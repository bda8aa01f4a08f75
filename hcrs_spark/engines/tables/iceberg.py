"""An Iceberg table, through pyiceberg."""

import shutil
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import (
    CommitFailedException,
    NoSuchNamespaceError,
    NoSuchTableError,
    ResolveError,
    ValidationError,
    ValidationException,
)
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io import FileIO
from pyiceberg.io.pyarrow import (
    ArrowScan,
    PyArrowFileIO,
    _dataframe_to_data_files,
    schema_to_pyarrow,
)
from pyiceberg.manifest import DataFile
from pyiceberg.table import FileScanTask, Table, Transaction
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation, ancestors_of
from pyiceberg.transforms import parse_transform

from hcrs_spark.config.model import Input, Output
from hcrs_spark.data.arrow import runs_of
from hcrs_spark.engines.base import Engine, Partitioned
from hcrs_spark.engines.dataset import Dataset, Piece
from hcrs_spark.engines.file_access import LARGEST_PARTITION
from hcrs_spark.engines.filesystem import FileSystem, with_scheme
from hcrs_spark.engines.s3 import Bucket
from hcrs_spark.engines.tables import partitioning
from hcrs_spark.engines.tables.base import (
    ID_PROPERTY,
    ReleaseMetadata,
    VersionedTable,
    check_same_partitioning,
    format_properties,
    tables_of,
)
from hcrs_spark.engines.tables.partitioning import Partition
from hcrs_spark.engines.tables.snapshot import Snapshot
from hcrs_spark.errors import HcrsError, InputError

MAX_FORMAT_VERSION = 2
FILE_PATH = 1  # its place in a data file's record, which has no setter for it


class IcebergTable(VersionedTable):
    def __init__(self, engine: Engine, catalog: Catalog, name: str, output: Output) -> None:
        self.engine, self.catalog, self.name, self.output = engine, catalog, name, output

    def _load(self) -> Table | None:
        try:
            return self.catalog.load_table(self.name)
        except NoSuchTableError, NoSuchNamespaceError:
            return None

    def folders(self) -> list[str]:
        return [table.location()] if (table := self._load()) else []

    def open(self, spec: Input) -> Dataset:
        if not (table := self._load()):
            raise InputError(f"There is no Iceberg table {self.name}.")
        try:
            tasks = list(table.scan().plan_files())
        except (ValueError, NotImplementedError) as error:
            raise InputError(
                f"pyiceberg cannot read {self.name}: {error}. Set engine: spark."
            ) from None
        return self._snapshot(spec, table.metadata, table.io, tasks)

    def _snapshot(
        self, spec: Input, metadata: TableMetadata, io: FileIO, tasks: Sequence[FileScanTask]
    ) -> Dataset:
        total = sum(task.file.file_size_in_bytes for task in tasks)
        size = min(total / self.engine.cores, LARGEST_PARTITION)
        runs = runs_of(tasks, lambda task: task.file.file_size_in_bytes, size)
        readers = [partial(_scan, metadata, io, run) for run in runs]
        schema = schema_to_pyarrow(metadata.schema(), include_field_ids=False)
        return Snapshot(self.engine, spec, schema, _partitions(metadata), readers)

    def read_release_metadata(self) -> ReleaseMetadata | None:
        if not (table := self._load()):
            return None
        summaries = (
            each.summary for each in ancestors_of(table.current_snapshot(), table.metadata)
        )
        # Compaction leaves the rows as they are.
        last = next((s for s in summaries if not s or s.operation != Operation.REPLACE), None)
        return ReleaseMetadata.from_properties(
            table.properties, last[ID_PROPERTY] if last else None
        )

    def prepare(self, schema: pa.Schema, source: Dataset) -> None:
        self._earlier = self._load()
        if self._earlier and self._earlier.format_version > MAX_FORMAT_VERSION:
            raise InputError(
                f"pyiceberg cannot write {self.name}, which has Iceberg format version "
                f"{self._earlier.format_version}. Choose another output, or use Spark's connector."
            )
        partitions = partitioning.of_release(source.partitions, schema.names, self.output)
        self._change = self._begin(schema, partitions)

    def stage(
        self, pieces: Partitioned[Piece], schema: pa.Schema, source: Dataset, folder: str
    ) -> Dataset:
        self._staged, self._staged_io = folder, file_io(self.engine.locate(with_scheme(folder))[0])
        # The table's own properties may name a place for its data files.
        own = self._change.table_metadata
        settings = {k: v for k, v in own.properties.items() if k.startswith("write.parquet.")}
        metadata = own.model_copy(update={"location": folder, "properties": settings})
        write = partial(_write, metadata, self._staged_io)
        written = pieces.map(partial(tables_of, schema)).each(write).collect()
        self._added = [file for files in written for file in files]
        for file in self._added:
            file.spec_id = metadata.default_spec_id
        tasks = list(map(FileScanTask, self._added))
        return self._snapshot(source.description.spec, metadata, self._staged_io, tasks)

    def _begin(self, schema: pa.Schema, partitions: Sequence[Partition]) -> Transaction:
        """Nothing of a transaction shows before its commit."""
        try:
            if self._earlier:
                check_same_partitioning(self.name, _partitions(self._earlier.metadata), partitions)
                change = self._earlier.transaction()
                with change.update_schema() as columns:
                    for field in self._earlier.schema().fields:
                        if field.name not in schema.names:
                            columns.delete_column((field.name,))
                    columns.union_by_name(schema)
                return change
            change = self.catalog.create_table_transaction(self.name, schema)
            with change.update_spec() as spec:
                for each in partitions:
                    spec.add_field(each.column, parse_transform(each.transform))
            return change
        except NoSuchNamespaceError:
            raise InputError(f"The namespace of {self.name} does not exist.") from None
        except (ValidationError, ResolveError, ValueError, TypeError) as error:
            raise InputError(f"The table {self.name} cannot hold this release: {error}.") from None

    def commit(self, release_id: str, fingerprint: str) -> None:
        change, marks = self._change, format_properties(release_id, fingerprint)
        io, places = change._table.io, change._table.location_provider()
        for file in self._added:
            target = places.new_data_location(file.file_path.removeprefix(f"{self._staged}/data/"))
            with (
                self._staged_io.new_input(file.file_path).open() as staged,
                io.new_output(target).create() as copy,
            ):
                shutil.copyfileobj(staged, copy)
            if len(io.new_input(target)) != file.file_size_in_bytes:
                raise HcrsError(f"{target} did not arrive whole. Nothing was published.")
            file[FILE_PATH] = target
        with change.update_snapshot(marks).overwrite() as snapshot:
            for task in self._earlier.scan().plan_files() if self._earlier else ():
                snapshot.delete_data_file(task.file)
            for file in self._added:
                snapshot.append_data_file(file)
        try:
            change.set_properties(marks).commit_transaction()
        except (CommitFailedException, ValidationException) as error:
            raise HcrsError(f"Cannot commit to {self.name}: {error}") from None


def file_io(files: FileSystem) -> FileIO:
    """pyiceberg takes credentials from the environment, but not the endpoint or the region."""
    if not isinstance(files, Bucket):
        return PyArrowFileIO()
    endpoint = {"s3.endpoint": files.endpoint} if files.endpoint else {}
    return PyArrowFileIO({"s3.region": files.region, **endpoint})


def _partitions(metadata: TableMetadata) -> list[Partition]:
    name_of = metadata.schema().find_column_name
    fields = (field for field in metadata.spec().fields if str(field.transform) != "void")
    return [Partition(str(name_of(field.source_id)), str(field.transform)) for field in fields]


def _scan(
    metadata: TableMetadata, io: FileIO, tasks: Sequence[FileScanTask], names: list[str]
) -> Iterator[pa.RecordBatch]:
    """A file at a time: given them all, pyiceberg would read them all into memory."""
    scan = ArrowScan(metadata, io, metadata.schema().select(*names), AlwaysTrue())
    for task in tasks:
        yield from scan.to_record_batches([task])


def _write(metadata: TableMetadata, io: FileIO, rows: pa.Table) -> list[DataFile]:
    return list(_dataframe_to_data_files(metadata, rows, io))
