"""Iceberg tables without a catalog, laid out as Iceberg's own HadoopTables has them."""

import re
import uuid
from typing import Any

from pyiceberg.catalog import MetastoreCatalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError, ValidationError
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import CommitTableResponse, CreateTableTransaction, StagedTable, Table
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata

from hcrs_spark.engines.filesystem import FileSystem, name_of, with_scheme
from hcrs_spark.engines.tables.iceberg import file_io
from hcrs_spark.errors import InputError

METADATA, HINT = ".metadata.json", "version-hint.text"


class FolderCatalog(NoopCatalog):
    """Has the one table at a path."""

    def __init__(self, files: FileSystem, path: str) -> None:
        super().__init__("folder")
        if "#" in path or "?" in path:  # pyiceberg would take the path to end there
            raise InputError(f"The path of an Iceberg table cannot have # or ?, as {path} does.")
        self.files, self.path, self.io = files, path, file_io(files)

    def _versions(self) -> dict[int, str]:
        paths = [file.path for file in self.files.files(f"{self.path}/metadata")]
        paths = [path for path in paths if path.endswith(METADATA)]
        numbered = {int(n[1]): p for p in paths if (n := re.match(r"v(\d+)\.", name_of(p)))}
        if paths and not numbered:
            raise InputError(
                f"Only its catalog knows the current snapshot of {self.path}. Name the table with "
                f"input.table or output.table, or set input.path to its current *{METADATA}."
            )
        return numbered

    def load_table(self, identifier: Any) -> Table:
        if self.path.endswith(METADATA) and self.files.exists(self.path):
            current = self.path
        elif versions := self._versions():
            current = versions[max(versions)]  # the hint may lag behind
        else:
            raise NoSuchTableError(self.path)
        try:
            metadata = FromInputFile.table_metadata(self.io.new_input(current))
        except ValidationError, ValueError:
            raise InputError(f"{current} is not the metadata of an Iceberg table.") from None
        return Table((self.path,), metadata, current, self.io, self)

    def create_table_transaction(
        self, identifier: Any, schema: Any, *_: Any, **__: Any
    ) -> CreateTableTransaction:
        metadata = new_table_metadata(
            self._convert_schema_if_needed(schema),
            UNPARTITIONED_PARTITION_SPEC,
            UNSORTED_SORT_ORDER,
            with_scheme(self.path),
            properties={},
        )
        return CreateTableTransaction(StagedTable((self.path,), metadata, "", self.io, self))

    def commit_table(self, table: Table, requirements: Any, updates: Any) -> CommitTableResponse:
        versions = self._versions()
        current = self.load_table(self.path) if versions else None
        for requirement in requirements:
            requirement.validate(current and current.metadata)
        metadata = update_table_metadata(
            current.metadata if current else MetastoreCatalog._empty_table_metadata(),
            updates,
            enforce_validation=not current,
            metadata_location=with_scheme(current.metadata_location) if current else None,
        )
        version = max(versions, default=0) + 1
        path = f"{self.path}/metadata/v{version}{METADATA}"
        draft = self._write_draft(metadata.model_dump_json())
        try:
            self.files.rename_exclusive(draft, path)
        except FileExistsError:
            self.files.delete(draft)
            raise CommitFailedException(f"another writer has committed version {version}") from None
        self.files.rename(self._write_draft(str(version)), f"{self.path}/metadata/{HINT}")
        return CommitTableResponse(metadata=metadata, **{"metadata-location": path})

    def _write_draft(self, text: str) -> str:
        """Renaming one file is atomic; writing one is not."""
        draft = f"{self.path}/metadata/.{uuid.uuid4().hex}"
        self.files.write(draft, text)
        return draft
