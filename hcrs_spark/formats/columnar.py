"""Parquet and ORC."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hcrs_spark.config.model import Input, Output
from hcrs_spark.formats.base import ColumnarFormat, Files, Format, Writer, merged
from hcrs_spark.formats.parquet_schema import (
    apply_declarations,
    find_common_fields,
    keep_comment,
    mark_instants,
    read_spark_comments,
)

BATCH_ROWS = 65_536


@dataclass(frozen=True)
class _Columnar(ColumnarFormat):
    # The source's fields that all its files declare alike, with nullability and comments.
    declared: Sequence[pa.Field] = ()

    @classmethod
    def open(cls, spec: Input, output: Output, files: Files) -> Format:
        unopened = cls(spec, pa.schema([]))
        return unopened.of_release(files, unopened.schema, is_ours=False)

    def of_release(self, files: Files, released: pa.Schema, is_ours: bool) -> Format:
        schemas = [released] if is_ours else files.schemas(self)
        schema = released if is_ours else merged(schemas, widen=False)
        stored = pa.schema(f for f in schema if f.name not in files.partitioned_by)
        # In the wide layout a deletion empties a cell.
        declared = find_common_fields(schemas, keep_required=self.spec.layout != "wide")
        return replace(self, schema=stored, declared=declared)

    @property
    def compression(self) -> str:
        return self.options.get("compression", "snappy").lower().replace("uncompressed", "none")


def _within(share: slice, groups: int, size: int) -> list[int]:
    return [n for n in range(groups) if share.start <= n * size // groups < share.stop]


@dataclass(frozen=True)
class _TableWriter:
    """The source's metadata stays behind: pandas stores there how many rows the source had."""

    file: Any
    stream: pa.NativeFile
    schema: pa.Schema

    def write(self, batch: pa.RecordBatch) -> None:
        self.file.write(pa.Table.from_arrays(batch.columns, schema=self.schema))

    def close(self) -> None:
        self.file.close()
        self.stream.close()


class Parquet(_Columnar):
    name = "parquet"
    extensions = (".parquet", ".pq")
    codecs = (*ColumnarFormat.codecs, "gzip", "brotli")

    @staticmethod
    def schema_of(file: pa.NativeFile) -> pa.Schema:
        opened = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
        # Spark's old way to store an instant, which Arrow takes for a local time.
        is_instant = (column.physical_type == "INT96" for column in opened.schema)
        comments = read_spark_comments(opened.schema_arrow)
        return pa.schema(
            keep_comment(mark_instants(field, is_instant), comments.get(field.name))
            for field in opened.schema_arrow
        )

    def read(self, file: pa.NativeFile, share: slice, names: list[str]) -> Iterable[pa.RecordBatch]:
        opened = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
        groups = _within(share, opened.num_row_groups, file.size())
        present = [name for name in names if name in opened.schema_arrow.names]
        return opened.iter_batches(BATCH_ROWS, groups, present, use_threads=False) if groups else []

    def writer(self, stream: pa.NativeFile, released: pa.Schema) -> Writer:
        schema = apply_declarations(released, self.declared)
        return _TableWriter(
            pq.ParquetWriter(stream, schema, compression=self.compression), stream, schema
        )


class Orc(_Columnar):
    name = "orc"
    extensions = (".orc",)
    codecs = (*ColumnarFormat.codecs, "zlib")

    @staticmethod
    def schema_of(file: pa.NativeFile) -> pa.Schema:
        from pyarrow import orc

        return orc.ORCFile(file).schema.remove_metadata()

    def read(self, file: pa.NativeFile, share: slice, names: list[str]) -> Iterable[pa.RecordBatch]:
        from pyarrow import orc

        opened = orc.ORCFile(file)
        for stripe in _within(share, opened.nstripes, file.size()):
            batch = opened.read_stripe(stripe)
            yield from (batch[start:][:BATCH_ROWS] for start in range(0, len(batch), BATCH_ROWS))

    def writer(self, stream: pa.NativeFile, released: pa.Schema) -> Writer:
        from pyarrow import orc

        compression = self.compression.replace("none", "uncompressed")
        return _TableWriter(orc.ORCWriter(stream, compression=compression), stream, released)
