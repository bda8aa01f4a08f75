"""The embedded engine: a thread for each core, and scratch files beyond its memory."""

import os
import pickle
import tempfile
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import takewhile
from typing import IO, Any

from hcrs_spark.engines import s3
from hcrs_spark.engines.base import Partitioned, dumps
from hcrs_spark.engines.filesystem import FileSystem, LocalFileSystem, is_local, local_path
from hcrs_spark.engines.listed import ListingEngine, Loader
from hcrs_spark.errors import NeedsSpark


class _Budget:
    def __init__(self, size: int) -> None:
        self.left, self.lock = size, threading.RLock()


class _Shelf:
    """Pickled values: in memory while the budget lasts, then in a file.

    The file has no name, so nobody else can open it and no kill leaves it behind.
    """

    def __init__(self, budget: _Budget) -> None:
        self._budget, self._held, self._file_size = budget, 0, 0
        self._file: IO[bytes] | None = None

    def put(self, value: Any) -> Loader:
        data = dumps(value)
        with self._budget.lock:
            if len(data) <= self._budget.left:
                self._budget.left -= len(data)
                self._held += len(data)
                return partial(self._from_memory, data)
            self._file = self._file or tempfile.TemporaryFile(prefix="hcrs-")  # noqa: SIM115
            self._file.write(data)
            self._file.flush()
            self._file_size += len(data)
            return partial(
                self._from_file, self._file.fileno(), len(data), self._file_size - len(data)
            )

    def _from_memory(self, data: bytes) -> Any:
        """A method, so that the shelf lives as long as its values do."""
        return pickle.loads(data)

    def _from_file(self, descriptor: int, size: int, offset: int) -> Any:
        return pickle.loads(os.pread(descriptor, size, offset))

    def __del__(self) -> None:
        with self._budget.lock:
            self._budget.left += self._held
        if self._file:
            self._file.close()


class LocalEngine(ListingEngine):
    name = "local"

    def __init__(self, memory_mb: int, cores: int | None = None) -> None:
        self.cores = cores or os.process_cpu_count() or 1
        self._budget = _Budget(memory_mb << 20)

    def new_shelf(self) -> _Shelf:
        return _Shelf(self._budget)

    def run[T](self, values: Partitioned[T]) -> list[list[T]]:
        stopped = threading.Event()

        def results(loaders: Iterable[Loader]) -> list[T]:
            loaded = (loader() for loader in loaders if not stopped.is_set())
            return list(takewhile(lambda _: not stopped.is_set(), values.function(loaded)))

        with ThreadPoolExecutor(self.cores) as pool:
            try:
                return list(pool.map(results, values.origin.loaders))
            finally:
                stopped.set()

    def locate(self, path: str) -> tuple[FileSystem, str]:
        if path.startswith(s3.SCHEME):
            return s3.Bucket.of(path)
        if not is_local(path):
            raise NeedsSpark(f"paths that begin with {path.partition(':')[0]}:")
        return LocalFileSystem(), local_path(path)
