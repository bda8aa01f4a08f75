"""What a table with a log of commits offers, whichever library or connector reaches it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from hcrs_spark.config.model import Input
from hcrs_spark.data.arrow import at_least
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.engines.dataset import Dataset, Piece
from hcrs_spark.engines.filesystem import FileSystem, name_of
from hcrs_spark.errors import InputError

RELEASE_FORMAT = 1
WRITE_BYTES = 128 << 20
FORMAT_PROPERTY, ID_PROPERTY = "release.format", "release.id"
FINGERPRINT_PROPERTY = "release.fingerprint"
EARLIER = "earlier"  # stands for the id of a release that was made before releases had one
# deltalake cannot set a property in the commit that writes the rows. VACUUM skips this directory.
DELTA_FINGERPRINTS = "_release"
DELTA_MARK = f"{ID_PROPERTY}="
# These leave the rows as they are.
DELTA_UPKEEP = ("OPTIMIZE", "VACUUM", "SET TBLPROPERTIES", "UNSET TBLPROPERTIES", "UPGRADE")


@dataclass(frozen=True)
class ReleaseMetadata:
    """What a table records about the releases that were written to it."""

    ids_by_fingerprint: Mapping[str, str] = field(default_factory=dict)
    last_commit_id: str | None = None  # if the last commit that changed rows was a release
    property_id: str | None = None

    @staticmethod
    def from_properties(
        properties: Mapping[str, str], last_commit_id: str | None = None
    ) -> ReleaseMetadata:
        if FORMAT_PROPERTY not in properties:
            return ReleaseMetadata()
        release_id = properties.get(ID_PROPERTY, EARLIER)
        fingerprint = properties.get(FINGERPRINT_PROPERTY)
        return ReleaseMetadata(
            {fingerprint: release_id} if fingerprint else {}, last_commit_id, release_id
        )


class VersionedTable(ABC):
    """It need not exist yet."""

    name: str  # its folder, or its name in a catalog

    def folders(self) -> list[str]:
        """Those that hold it."""
        return [self.name]

    @abstractmethod
    def open(self, spec: Input) -> Dataset:
        """The current snapshot."""

    @abstractmethod
    def read_release_metadata(self) -> ReleaseMetadata | None:
        """None if there is no table."""

    @abstractmethod
    def prepare(self, schema: pa.Schema, source: Dataset) -> None:
        """Pin the version to replace, and refuse a table that cannot hold the release."""

    @abstractmethod
    def stage(
        self, pieces: Partitioned[Piece], schema: pa.Schema, source: Dataset, folder: str
    ) -> Dataset:
        """Write the rows to a folder outside the table, and open what was written."""

    @abstractmethod
    def commit(self, release_id: str, fingerprint: str) -> None:
        """Make the staged rows the table's only ones."""


def tables_of(schema: pa.Schema, pieces: Iterable[Piece]) -> Iterator[pa.Table]:
    """The rows under the user's names, in lots that are worth a file."""
    for batch in at_least(WRITE_BYTES, (piece.batch for piece in pieces)):
        yield pa.Table.from_arrays(batch.columns, schema=schema)


def format_properties(release_id: str, fingerprint: str) -> dict[str, str]:
    return {
        FORMAT_PROPERTY: str(RELEASE_FORMAT),
        ID_PROPERTY: release_id,
        FINGERPRINT_PROPERTY: fingerprint,
    }


def write_delta_fingerprint(
    files: FileSystem, table: str, release_id: str, fingerprint: str
) -> None:
    """Before the commit: a fingerprint that no version has does no harm."""
    files.write(f"{table}/{DELTA_FINGERPRINTS}/{fingerprint}", release_id)


def read_delta_metadata(
    files: FileSystem, table: str, newest_first: Iterable[Mapping[str, Any]]
) -> ReleaseMetadata:
    paths = [file.path for file in files.files(f"{table}/{DELTA_FINGERPRINTS}")]
    changes = (c for c in newest_first if not str(c.get("operation")).startswith(DELTA_UPKEEP))
    mark = next((change.get("userMetadata") for change in changes), None) or ""
    return ReleaseMetadata(
        {name_of(path): files.read(path).decode() for path in paths},
        mark.removeprefix(DELTA_MARK) if mark.startswith(DELTA_MARK) else None,
    )


def check_same_partitioning(table: str, its: Sequence[object], wanted: Sequence[object]) -> None:
    if list(its) != list(wanted):
        raise InputError(
            f"The table {table} is not partitioned as this release is. Choose another output."
        )
