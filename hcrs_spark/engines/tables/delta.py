"""A Delta table in a folder, through deltalake."""

import json
import tempfile
import uuid
from collections.abc import Iterable
from functools import partial
from urllib.parse import unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, write_deltalake
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, create_table_with_add_actions

from hcrs_spark.config.model import Input
from hcrs_spark.engines.base import Engine, Partitioned
from hcrs_spark.engines.dataset import Dataset, Piece
from hcrs_spark.engines.filesystem import FileSystem, copy_files, with_scheme
from hcrs_spark.engines.s3 import Bucket
from hcrs_spark.engines.tables.base import (
    DELTA_MARK,
    ReleaseMetadata,
    VersionedTable,
    check_same_partitioning,
    read_delta_metadata,
    tables_of,
    write_delta_fingerprint,
)
from hcrs_spark.engines.tables.partitioning import Partition
from hcrs_spark.engines.tables.snapshot import Snapshot
from hcrs_spark.errors import HcrsError, InputError

# Several streams would interleave differently in each run.
ONE_STREAM = {"datafusion.execution.target_partitions": "1"}
# A commit of plain add and remove actions honours these, unless a setting below is on.
WRITABLE_FEATURES = {
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "columnMapping",
    "deletionVectors",
    "generatedColumns",
    "invariants",
    "timestampNanos",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}
UNWRITABLE_SETTINGS = ("delta.appendOnly", "delta.columnMapping.mode", "delta.constraints.")


class DeltaFolder(VersionedTable):
    def __init__(self, engine: Engine, path: str) -> None:
        self.engine = engine
        self.files, self.name = engine.locate(path)

    def _load(self) -> DeltaTable:
        try:
            return DeltaTable(self.name, storage_options=_options(self.files))
        except DeltaError:
            raise InputError(
                f"{self.name} is not a Delta table, or not one that deltalake reads. Check the "
                "path or, for Spark's connector, set engine: spark."
            ) from None

    def open(self, spec: Input) -> Dataset:
        table = self._load()
        partitions = list(map(Partition, table.metadata().partition_columns))
        reader = partial(_scan, self.name, table.version(), _options(self.files))
        return Snapshot(
            self.engine, spec, pa.schema(table.schema().to_arrow()), partitions, [reader]
        )

    def _exists(self) -> bool:
        return bool(self.files.files(f"{self.name}/_delta_log"))

    def read_release_metadata(self) -> ReleaseMetadata | None:
        if not self._exists():
            return None
        return read_delta_metadata(self.files, self.name, self._load().history())

    def prepare(self, schema: pa.Schema, source: Dataset) -> None:
        self._keys, self._schema = (
            list(source.description.partitioned_by),
            Schema.from_arrow(schema),
        )
        self._earlier = self._load() if self._exists() else None
        if not self._earlier:
            return
        check_same_partitioning(self.name, self._earlier.metadata().partition_columns, self._keys)
        if reason := _find_incompatibility(self._earlier, self._schema):
            raise InputError(
                f"deltalake cannot overwrite {self.name}: {reason}. Choose another output.path, "
                "or use Spark's Delta connector."
            )

    def stage(
        self, pieces: Partitioned[Piece], schema: pa.Schema, source: Dataset, folder: str
    ) -> Dataset:
        """The folder becomes a table too, so that rows are verified as readers get them."""
        self._staged = staged = DeltaFolder(self.engine, with_scheme(folder))
        write = partial(_write, staged.files, f"{folder}.attempts", self._keys)
        written = pieces.map(partial(tables_of, schema)).each(write).collect()
        self._added = [action for _, actions in written for action in actions]
        staged.files.make_folder(folder)
        for attempt, actions in written:
            for action in actions:
                staged.files.rename(f"{attempt}/{action.path}", f"{folder}/{action.path}")
        self._create(staged)
        return staged.open(source.description.spec)

    def commit(self, release_id: str, fingerprint: str) -> None:
        names = [action.path for action in self._added]
        copy_files(self._staged.files, self._staged.name, self.files, self.name, names)
        write_delta_fingerprint(self.files, self.name, release_id, fingerprint)
        # A retry would commit over whatever another writer has added since the check.
        marked = CommitProperties({"userMetadata": DELTA_MARK + release_id}, max_commit_retries=0)
        try:
            if self._earlier:
                self._earlier.create_write_transaction(
                    [*self._added], "overwrite", self._schema, self._keys, commit_properties=marked
                )
            else:
                self._create(self, marked)
        except DeltaError as error:
            raise HcrsError(f"Cannot commit to {self.name}: {error}") from None

    def _create(self, table: DeltaFolder, properties: CommitProperties | None = None) -> None:
        create_table_with_add_actions(
            table.name,
            self._schema,
            self._added,
            partition_by=self._keys,
            storage_options=_options(table.files),
            commit_properties=properties,
        )


def _find_incompatibility(table: DeltaTable, schema: Schema) -> str | None:
    """deltalake would commit in each of these cases, and leave a table that breaks its protocol."""
    features = set(table.protocol().writer_features or ())
    if unsupported := features - WRITABLE_FEATURES:
        return f"it has the table feature {min(unsupported)}"
    for key, value in table.metadata().configuration.items():
        if key.startswith(UNWRITABLE_SETTINGS) and value.lower() not in ("false", "none"):
            return f"it has the property {key}"
    with tempfile.TemporaryDirectory() as directory:
        required = DeltaTable.create(directory, schema).protocol().writer_features or ()
    if missing := set(required) - features:
        return f"a column of this release needs the table feature {min(missing)}, which it lacks"
    return None


def _options(files: FileSystem) -> dict[str, str]:
    if not isinstance(files, Bucket):
        return {}
    endpoint = (
        {"AWS_ENDPOINT_URL": files.endpoint, "AWS_ALLOW_HTTP": "true"} if files.endpoint else {}
    )
    return {"AWS_REGION": files.region, **endpoint}


def _scan(
    location: str, version: int, options: dict[str, str], names: list[str]
) -> Iterable[pa.RecordBatch]:
    """Unlike `to_pyarrow_dataset`, this knows deletion vectors and renamed columns."""
    rows = DeltaTable(location, version, options).scan(names, session_config=ONE_STREAM)
    return pa.RecordBatchReader.from_stream(rows)


def _write(
    files: FileSystem, attempts: str, keys: list[str], rows: pa.Table
) -> tuple[str, list[AddAction]]:
    """deltalake writes files only into a table, so each write gets one of its own."""
    folder = f"{attempts}/{uuid.uuid4().hex}"
    write_deltalake(folder, rows, partition_by=keys, storage_options=_options(files))
    log = map(json.loads, files.read(f"{folder}/_delta_log/{0:020}.json").splitlines())
    return folder, [
        AddAction(
            unquote(add["path"]),
            add["size"],
            add["partitionValues"],
            add["modificationTime"],
            data_change=True,
            stats=add["stats"],
        )
        for add in (action["add"] for action in log if "add" in action)
    ]
