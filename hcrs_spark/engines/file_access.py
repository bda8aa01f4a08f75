"""Get at the content of listed files, from Python processes wherever those can open them."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from compression.zstd import ZstdError
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from lzma import LZMAError
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from hcrs_spark.data.arrow import runs_of
from hcrs_spark.engines.base import Engine, Partitioned
from hcrs_spark.engines.filesystem import File, Opener, decompressed
from hcrs_spark.engines.listing import Listing
from hcrs_spark.errors import HcrsError, InputError
from hcrs_spark.formats.base import Chunks, ColumnarFormat
from hcrs_spark.formats.chunks import HEAD_BYTES, as_chunks, bytes_in
from hcrs_spark.formats.registry import COMPRESSED

type SplitId = tuple[int, int]  # the file, and the split's first byte
SMALLEST_PARTITION, LARGEST_PARTITION = 1 << 20, 64 << 20
UNPACKING_FAULTS = (BadZipFile, zlib.error, LZMAError, ZstdError, EOFError)


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Name the file in a fault. Arrow's own message may quote a row, and is not passed on."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {str(error).rstrip('.')}.") from None
    except FileNotFoundError:
        raise HcrsError(f"{path} was removed during the run. Nothing was published.") from None
    except (OSError, pa.ArrowInvalid, *UNPACKING_FAULTS) as error:
        if getattr(error, "errno", None) or "AWS Error" in str(error):
            raise
        raise InputError(
            f"{path}: it is damaged, cut short, or not in the format that its name or "
            "input.format says."
        ) from None


@dataclass(frozen=True)
class FileAccess(ABC):
    """The formats' `Files`, and the passes that read them."""

    engine: Engine
    listing: Listing
    encoding: str
    is_whole: bool = False  # no file is split

    @abstractmethod
    def raw(self) -> Partitioned[tuple[SplitId, Iterator[bytes]]]:
        """Each split's bytes, decompressed. They must be used up before the next split is taken."""

    @abstractmethod
    def batches(
        self, format: ColumnarFormat, names: list[str]
    ) -> Partitioned[tuple[SplitId, Iterable[pa.RecordBatch]]]: ...

    @abstractmethod
    def schemas(self, format: ColumnarFormat) -> list[pa.Schema]: ...

    @property
    def partitioned_by(self) -> Sequence[str]:
        return self.listing.partitioned_by

    def faults_explained(self) -> AbstractContextManager[None]:
        return nullcontext()

    def unsplit(self) -> FileAccess | None:
        is_small = max(file.size for file in self.listing.files) <= SMALLEST_PARTITION
        return None if self.is_whole or is_small else replace(self, is_whole=True)

    def first_bytes(self) -> bytes:
        path = self.listing.files[0].path
        with reading(path):
            data = self.listing.first_bytes(path, HEAD_BYTES)
            chunks = as_chunks([data], self.encoding)
            # A file that goes on may have been cut within a letter.
            return b"".join(chunks) if len(data) < HEAD_BYTES else _first(chunks)

    def over_text[T](self, function: Callable[[SplitId, Chunks], Iterable[T]]) -> Partitioned[T]:
        paths, encoding = self.listing.paths, self.encoding

        def run(splits: Iterator[tuple[SplitId, Iterator[bytes]]]) -> Iterator[T]:
            for split, raw in splits:
                with reading(paths[split[0]]):
                    yield from function(split, as_chunks(raw, encoding))

        return self.raw().map(run)

    def survey[T](self, function: Callable[[Chunks], T]) -> list[T]:
        try:
            return self.over_text(lambda _, chunks: [function(chunks)]).collect()
        except InputError:
            if not (whole := self.unsplit()):
                raise
        return whole.survey(function)


def _first(chunks: Chunks) -> bytes:
    try:
        return next(chunks, b"")
    except InputError:
        return b""  # one line longer than the head; reading it will show any real fault


@dataclass(frozen=True)
class _Split:
    number: int
    file: File
    open: Opener
    share: slice | None  # None: all of a file that cannot be split

    @property
    def id(self) -> SplitId:
        return self.number, self.share.start if self.share else 0

    @property
    def size(self) -> int:
        return int(self.share.stop - self.share.start) if self.share else self.file.size


class DirectAccess(FileAccess):
    def _splits(self, is_text: bool) -> Partitioned[_Split]:
        """Partitions of about equal size, in the order of the source."""
        total, cores = sum(file.size for file in self.listing.files), self.engine.cores
        count = -(-total // (LARGEST_PARTITION * cores)) * cores
        size, splits = max(-(-total // count), SMALLEST_PARTITION), []
        for number, file in enumerate(self.listing.files):
            is_whole = self.is_whole or self.encoding != "utf-8"
            is_whole = is_whole or bool(COMPRESSED.search(file.path.lower()))
            parts = 1 if self.listing.packed else -(-file.size // size)
            bounds = np.linspace(0, file.size, parts + 1).astype(int).tolist()
            is_stream = is_text and (is_whole or parts == 1)
            shares = [None] if is_stream else map(slice, bounds, bounds[1:])
            splits += [_Split(number, file, self.listing.opener(file), share) for share in shares]
        return self.engine.spread(list(runs_of(splits, lambda split: split.size, 0.95 * size)))

    def raw(self) -> Partitioned[tuple[SplitId, Iterator[bytes]]]:
        return self._splits(is_text=True).each(lambda split: (split.id, _bytes_of(split)))

    def batches(
        self, format: ColumnarFormat, names: list[str]
    ) -> Partitioned[tuple[SplitId, Iterable[pa.RecordBatch]]]:
        return self._splits(is_text=False).each(lambda s: (s.id, _batches_of(s, format, names)))

    def schemas(self, format: ColumnarFormat) -> list[pa.Schema]:
        files = [(file.path, self.listing.opener(file)) for file in self.listing.files]
        read = partial(_schema_of, format)
        if len(files) <= 5000:
            return [*map(read, files)]
        return self.engine.spread(list(runs_of(files, lambda _: 1, 1000))).each(read).collect()


def _bytes_of(split: _Split) -> Iterator[bytes]:
    with split.open() as file, decompressed(file, split.file.path) as stream:
        yield from bytes_in(stream, split.share)


def _batches_of(
    split: _Split, format: ColumnarFormat, names: list[str]
) -> Iterator[pa.RecordBatch]:
    assert split.share
    with split.open() as file:
        yield from format.read(file, split.share, names)


def _schema_of(format: ColumnarFormat, named: tuple[str, Opener]) -> pa.Schema:
    path, opener = named
    with reading(path), opener() as file:
        return format.schema_of(file)
