"""What every format does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.config.model import Input, Output
from hcrs_spark.data.arrow import bytes_of, plain_type
from hcrs_spark.data.roles import Description
from hcrs_spark.errors import InputError

type Chunks = Iterator[bytes]  # UTF-8, each ending with a whole line
HEAD_ROWS = 1000
COMPRESSIONS = {"gzip": ".gz", "bz2": ".bz2", "zstd": ".zst"}


class Files(Protocol):
    """What a format may ask of its files while it is opened."""

    @property
    def partitioned_by(self) -> Sequence[str]: ...

    def first_bytes(self) -> bytes:
        """The first chunk of the first file."""

    def survey[T](self, function: Callable[[Chunks], T]) -> list[T]:
        """A pass over all the text, a split at a time."""

    def schemas(self, format: ColumnarFormat) -> list[pa.Schema]: ...


class Writer(Protocol):
    def write(self, batch: pa.RecordBatch) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Format(ABC):
    spec: Input
    schema: pa.Schema  # without partition columns
    options: Mapping[str, str] = field(default_factory=dict)  # for writing; keys in lower case

    name: ClassVar[str]
    codecs: ClassVar[tuple[str, ...]] = ("none", "uncompressed", "snappy", "zstd", "lz4")
    extensions: ClassVar[tuple[str, ...]]  # the first is for the release

    @classmethod
    @abstractmethod
    def open(cls, spec: Input, output: Output, files: Files) -> Format: ...

    @abstractmethod
    def of_release(self, files: Files, released: pa.Schema, is_ours: bool) -> Format:
        """The format of a release of this source. Another tool's may have other columns."""

    @abstractmethod
    def writer(self, stream: pa.NativeFile, released: pa.Schema) -> Writer: ...

    @property
    def extension(self) -> str:
        return self.extensions[0]

    @property
    def can_write(self) -> bool:
        """Are all `options` known here? If not, Spark's writer takes over."""
        codec = self.options.get("compression", "none").lower()
        return set(self.options) <= {"compression"} and codec in self.codecs

    def describe(self, partitioned_by: Sequence[str]) -> Description:
        partitions = [pa.field(name, pa.string()) for name in partitioned_by]
        return Description(self.spec, pa.schema([*self.schema, *partitions]), partitioned_by)


class ColumnarFormat(Format):
    @staticmethod
    @abstractmethod
    def schema_of(file: pa.NativeFile) -> pa.Schema: ...

    @abstractmethod
    def read(self, file: pa.NativeFile, share: slice, names: list[str]) -> Iterable[pa.RecordBatch]:
        """Those of the columns that the file has, from the row groups in a range of its bytes."""


class TextFormat(Format):
    @abstractmethod
    def parse(self, chunks: Chunks, at_start: bool, wanted: list[int]) -> Iterator[list[pa.Array]]:
        """The wanted columns of each chunk."""

    @abstractmethod
    def render(self, batch: pa.RecordBatch, released: pa.Schema) -> pa.Array:
        """A line for each row."""

    def preamble(self, released: pa.Schema) -> list[str]:
        """The lines with which each file begins."""
        return []

    @property
    def header_rows(self) -> int:
        return 0

    @property
    def compression(self) -> str | None:
        name = self.options.get("compression", "none").lower().replace("bzip2", "bz2")
        return None if name in ("none", "uncompressed") else name

    @property
    def extension(self) -> str:
        return self.extensions[0] + COMPRESSIONS.get(self.compression or "", "")

    @property
    def can_write(self) -> bool:
        if self.options.get("header", "").lower() == "false":
            raise InputError("output.options.header: a release has a header if its source has one.")
        known = set(self.options) <= {"compression", "quoteall", "header", "ignorenullfields"}
        return known and self.compression in (None, *COMPRESSIONS)

    def writer(self, stream: pa.NativeFile, released: pa.Schema) -> Writer:
        stream = pa.CompressedOutputStream(stream, self.compression) if self.compression else stream
        stream.write("".join(f"{line}\n" for line in self.preamble(released)).encode())
        return _TextWriter(stream, lambda batch: self.render(batch, released))


@dataclass(frozen=True)
class _TextWriter:
    stream: Any
    render: Callable[[pa.RecordBatch], pa.Array]

    def write(self, batch: pa.RecordBatch) -> None:
        lines = pc.binary_join_element_wise(self.render(batch).fill_null(""), "\n", "")
        self.stream.write(bytes_of(lines)[1])

    def close(self) -> None:
        self.stream.close()


def merged(schemas: Iterable[pa.Schema], widen: bool) -> pa.Schema:
    """All columns of all files. One on which they disagree has the null type and is never read."""
    kinds: dict[str, pa.DataType | None] = {}
    for schema in dict.fromkeys(schemas):
        for column in schema:
            if (known := kinds.setdefault(column.name, column.type)) not in (None, column.type):
                kinds[column.name] = _merged_type(known, column.type, widen)
    return pa.schema((name, pa.null() if k is None else plain_type(k)) for name, k in kinds.items())


def _merged_type(first: pa.DataType, second: pa.DataType, widen: bool) -> pa.DataType | None:
    pair = [pa.schema([("value", kind)]) for kind in (first, second)]
    try:
        return pa.unify_schemas(pair, promote_options="permissive" if widen else "default").types[0]
    except pa.ArrowException:
        return first if plain_type(first) == plain_type(second) else None


def check_readable(column: pa.Field) -> None:
    if pa.types.is_null(column.type):
        raise InputError(
            f"The input's files or rows disagree on the type of the column {column.name!r}."
        )
