"""DataFrames as input and output, and Spark's own readers and writers."""

import atexit
import re
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import AnalysisException, IllegalArgumentException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type
from pyspark.sql.types import DataType, StructField, StructType

from hcrs_spark.config.model import Input
from hcrs_spark.data.arrow import at_least, cast, plain_type, with_leaves
from hcrs_spark.data.columns import internal
from hcrs_spark.data.roles import Description
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.engines.dataset import Dataset, Piece
from hcrs_spark.engines.file_writing import PartLayout
from hcrs_spark.engines.filesystem import name_of, parent_of, with_scheme
from hcrs_spark.errors import HcrsError, InputError
from hcrs_spark.formats.base import HEAD_ROWS, Format, TextFormat

if TYPE_CHECKING:
    from hcrs_spark.engines.spark.engine import SparkEngine

NEVER_SKIP = {"ignoreCorruptFiles": "false", "ignoreMissingFiles": "false"}
CAST_ERROR = re.compile(r"Spark cannot hold the column .*?output\.drop\.")
# Spark's own message may quote a row, so only these words of ours are passed on.
CAUSES = {
    "not a Parquet file|CANNOT_READ_FILE_FOOTER|Malformed ORC|Not a valid ORC": (
        "a file is not in that format, or is cut short"
    ),
    "COLUMN_DATA_TYPE_MISMATCH|SchemaColumnConvertNotSupported|CANNOT_MERGE": (
        "its files disagree on the type of a column"
    ),
    "DATA_SOURCE_NOT_FOUND": "Spark does not know that input.format",
    "Conflicting directory structures|CONFLICTING_": "its partition folders do not match",
    "FAILED_READ_FILE|error while reading file|Unexpected end of input": "a file is damaged",
}


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Tell a fault in the input from a fault in the cluster."""
    try:
        yield
    except HcrsError:
        raise
    except Exception as error:
        message = str(error)
        file = re.search(r"while reading file (\S+?)\.?(\s|$)", message)
        for pattern, cause in CAUSES.items():
            if re.search(pattern, message):
                raise InputError(f"Cannot read {file[1] if file else name}: {cause}.") from None
        if isinstance(error, AnalysisException | IllegalArgumentException):
            raise InputError(f"Cannot read {name}: {message.splitlines()[0]}") from None
        raise


def _to_arrow(kind: DataType) -> pa.DataType:
    return to_arrow_type(kind, timezone="UTC")


def arrow_schema(schema: StructType) -> pa.Schema:
    """A column that Arrow cannot hold has the null type, and is never read."""

    def converted(kind: DataType) -> pa.DataType:
        try:
            return plain_type(_to_arrow(kind))
        except TypeError:
            return pa.null()

    return pa.schema((field.name, converted(field.dataType)) for field in schema)


def literal(path: str) -> str:
    """Spark's readers take every path as a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", with_scheme(path))


class FrameDataset(Dataset):
    """Its row order is that of its partitions."""

    engine: SparkEngine

    def __init__(self, engine: SparkEngine, frame: DataFrame, description: Description) -> None:
        self.engine, self.frame = engine, frame
        self.description = replace(description, schema=arrow_schema(frame.schema))

    def _select(self, columns: Sequence[str]) -> DataFrame:
        for column in columns:
            if pa.types.is_null(self.description.type_of(column)):
                raise InputError(
                    f"The column {self.description.names[column]!r} has a type that Arrow lacks."
                )
        return self.frame.toDF(*self.description.names).select(*columns)

    def _pieces(self, frame: DataFrame, columns: Sequence[str]) -> Partitioned[Piece]:
        kinds = [self.description.type_of(column) for column in columns]

        def decode(batches: Iterable[pa.RecordBatch]) -> Iterator[Piece]:
            task = TaskContext.get()  # None in the driver
            for batch in batches:
                arrays = list(map(cast, batch.columns, kinds))
                yield Piece(
                    (0, task.partitionId() if task else 0), pa.record_batch(arrays, list(columns))
                )

        return self.engine.over(frame, self.engine.cores, decode)

    def read(self, columns: Sequence[str]) -> Partitioned[Piece]:
        return self._pieces(self._select(columns), columns)

    def head(self, columns: Sequence[str]) -> pa.RecordBatch:
        pieces = self._pieces(self._select(columns).limit(HEAD_ROWS), columns).collect()
        schema = pa.schema((column, self.description.type_of(column)) for column in columns)
        return next(
            at_least(1 << 40, (p.batch for p in pieces)), pa.RecordBatch.from_pylist([], schema)
        )

    @contextmanager
    def faults_explained(self) -> Iterator[None]:
        spec = self.description.spec
        with reading(spec.path or spec.table or "the DataFrame"):
            yield


def load(engine: SparkEngine, spec: Input, partitioned_by: Sequence[str]) -> FrameDataset:
    """A source that only Spark reads."""
    system, path = engine.locate(spec.path or "")
    with reading(path):
        reader = engine.session.read.options(**{**spec.options, **NEVER_SKIP, "mode": "FAILFAST"})
        frame = reader.load(
            literal(path) if system.exists(path) else with_scheme(path), spec.format
        )
    return FrameDataset(engine, frame, Description(spec, pa.schema([]), partitioned_by))


def to_frame(
    engine: SparkEngine, pieces: Partitioned[Piece], schema: pa.Schema, source: Dataset | None
) -> DataFrame:
    """Columns that came from a DataFrame get their own types back."""
    own = {f.name: f for f in source.frame.schema} if isinstance(source, FrameDataset) else {}
    kinds = [with_leaves(field.type, _as_spark_has_it) for field in schema]
    fields = [
        StructField(internal(place), own[name].dataType, own[name].nullable)
        if name in own
        else StructField(internal(place), from_arrow_type(kind, prefer_timestamp_ntz=True))
        for place, (name, kind) in enumerate(zip(schema.names, kinds))
    ]
    wanted = pa.schema(pa.field(f.name, _to_arrow(f.dataType), f.nullable) for f in fields)

    def cast_column(values: pa.Array, arrow_type: pa.DataType, name: str) -> pa.Array:
        try:
            return cast(values, arrow_type)
        except pa.ArrowInvalid as error:
            # Arrow's own message quotes the value.
            cause = (
                "times finer than a microsecond"
                if "timestamp" in str(error)
                else "values out of range"
            )
            raise InputError(
                f"Spark cannot hold the column {name!r} ({values.type}) as {arrow_type}: it has "
                f"{cause}. Convert it, or leave it out with output.drop."
            ) from None

    def converted(piece: Piece) -> pa.RecordBatch:
        columns = map(cast_column, piece.batch.columns, wanted.types, schema.names)
        return pa.record_batch(list(columns), schema=wanted)

    return engine.as_frame(pieces.each(converted), StructType(fields)).toDF(*schema.names)


def _as_spark_has_it(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.int64() if pa.types.is_unsigned_integer(kind) else kind


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not (message := CAST_ERROR.search(str(error))):
            raise
        raise InputError(message[0]) from None


def in_partition_order(release: DataFrame, partitioned_by: Sequence[str]) -> DataFrame:
    """The writer sorts by partition; doing it first keeps the row order within each."""
    if not partitioned_by:
        return release
    names = [internal(place) for place in range(len(release.columns))]
    keys = [names[release.columns.index(name)] for name in partitioned_by]
    numbered = release.toDF(*names).withColumn("order", F.monotonically_increasing_id())
    return numbered.sortWithinPartitions(*keys, "order").drop("order").toDF(*release.columns)


def write_files(
    engine: SparkEngine,
    pieces: Partitioned[Piece],
    source: Dataset | None,
    format: Format | None,
    layout: PartLayout,
    folder: str,
    options: Mapping[str, str],
) -> None:
    """For file systems, formats and options that only Spark has. Text is still rendered here."""
    name = format.name if format else str(source and source.description.spec.format)
    schema, keys = layout.schema, layout.partitioned_by
    if isinstance(format, TextFormat):
        if "maxrecordsperfile" in format.options and format.preamble(layout.in_files):
            raise InputError("output.options.maxRecordsPerFile would leave files without a header.")
        name, pieces = "text", pieces.map(partial(_as_lines, format, layout))
        schema = pa.schema((column, pa.string()) for column in ["hcrs_line", *keys])
    frame = to_frame(engine, pieces, schema, None if name == "text" else source)
    writer = in_partition_order(frame, keys).write.format(name).options(**options)
    with writing():
        writer.save(with_scheme(folder), partitionBy=list(keys) or None)
    system, _ = engine.locate(with_scheme(folder))
    for file in system.files(folder):
        if name_of(file.path) == "_SUCCESS" or file.path.endswith(".crc"):
            system.delete(file.path)
        elif format and name == "text" and format.extensions[0] != ".txt":
            renamed = name_of(file.path).replace(".txt", format.extensions[0])
            system.rename(file.path, f"{parent_of(file.path)}/{renamed}")


def _as_lines(format: TextFormat, layout: PartLayout, pieces: Iterable[Piece]) -> Iterator[Piece]:
    begun = set()
    for piece in pieces:
        for values, rows in layout.by_folder(piece.batch) if len(piece.batch) else ():
            preamble = [] if values in begun else format.preamble(layout.in_files)
            begun.add(values)
            rendered = format.render(rows, layout.in_files).fill_null("")
            lines = pa.concat_arrays([pa.array(preamble, pa.string()), rendered])
            columns = [lines, *(pa.repeat(pa.scalar(v, pa.string()), len(lines)) for v in values)]
            yield replace(
                piece, batch=pa.record_batch(columns, [*map(internal, range(len(columns)))])
            )


def checkpoint(
    engine: SparkEngine, pieces: Partitioned[Piece], schema: pa.Schema, source: Dataset
) -> DataFrame:
    """The rows are fixed first, so that a caller gets the very rows that were verified."""
    with writing():
        frame = to_frame(engine, pieces, schema, source).localCheckpoint()
    if plan := vars(frame).get("_plan"):
        atexit.register(_abandon, weakref.ref(plan))
    return frame


def _abandon(reference: Callable[[], Any]) -> None:
    """Spark Connect hangs if it frees a checkpoint at exit. The server frees it anyway."""
    if plan := reference():
        plan._relation_id = None
