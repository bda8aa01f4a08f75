"""The one rule for "is this table exactly a release of ours?": the fingerprint of its content.

A table's properties survive an insert, and its log does not survive clean-up, so neither decides.
"""

from collections.abc import Callable

import pyarrow as pa

from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.config.model import Output
from hcrs_spark.data.arrow import cast, with_leaves
from hcrs_spark.data.values import hash_names, hash_values
from hcrs_spark.engines.dataset import Dataset, Piece
from hcrs_spark.engines.tables.base import ReleaseMetadata
from hcrs_spark.errors import InputError
from hcrs_spark.publish.audit import AuditFolder

FOREIGN = "foreign"  # stands for the id of rows that are no release of ours


def _widen_type(leaf: pa.DataType) -> pa.DataType:
    """Iceberg stores every narrow integer as 32 bits."""
    return pa.int64() if pa.types.is_integer(leaf) and leaf.bit_width < 64 else leaf


def _hash_content(rows: Dataset) -> tuple[int, int]:
    """The row count, and a hash that ignores the order of rows and columns."""
    columns = list(rows.description.names)
    names = [name.lower() for name in rows.description.names.values()]

    def hash_piece(piece: Piece) -> tuple[int, int]:
        arrays = [cast(each, with_leaves(each.type, _widen_type)) for each in piece.batch.columns]
        hashes = scramble(hash_values(pa.StructArray.from_arrays(arrays, names)))
        return len(hashes), int(hashes.sum())

    with rows.faults_explained():
        hashed = rows.read(columns).each(hash_piece).collect()
    total = int(hash_names(pa.array(names)).sum()) + sum(value for _, value in hashed)
    return sum(row_count for row_count, _ in hashed), total % 2**64


def compute_fingerprint(rows: Dataset) -> str:
    return "{}-{:016x}".format(*_hash_content(rows))


def identify_release(
    metadata: ReleaseMetadata, open_rows: Callable[[], Dataset], audit: AuditFolder
) -> str:
    """The id of the release that the table holds, or FOREIGN."""
    recorded = metadata.ids_by_fingerprint
    if recorded and (release_id := recorded.get(compute_fingerprint(open_rows()))):
        return release_id
    # Versions up to 0.4.0 recorded no fingerprint.
    if metadata.last_commit_id and metadata.last_commit_id not in recorded.values():
        return metadata.last_commit_id
    if metadata.property_id and not recorded:
        row_count = audit.find_row_count(metadata.property_id)
        if row_count is not None and row_count == _hash_content(open_rows())[0]:
            return metadata.property_id
    return FOREIGN


def check_table_replaceable(output: Output, get_release_id: Callable[[], str]) -> None:
    """For a table that exists."""
    name, key = (output.table, "output.table") if output.table else (output.path, "output.path")
    if not output.overwrite:
        raise InputError(
            f"The table {name} exists. Set output.overwrite: true to replace an earlier release, "
            f"or choose another {key}."
        )
    if get_release_id() == FOREIGN:
        raise InputError(
            f"The table {name} is not an earlier release, or was changed since. output.overwrite "
            f"replaces only those: drop the table yourself, or choose another {key}."
        )
