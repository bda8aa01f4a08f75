"""Files, wherever they are, and the driver's own disk. A local path has no scheme."""

import glob
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from hcrs_spark.errors import HcrsError

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
CONCURRENT_REQUESTS = 16
COPY_BUFFER_BYTES = 8 << 20

type Opener = Callable[[], pa.NativeFile]  # of the stored bytes; it can be sent to an executor


@dataclass(frozen=True, order=True)
class File:
    path: str
    size: int
    modified: int  # in milliseconds


def name_of(path: str) -> str:
    return path.rsplit("/", 1)[-1]


def parent_of(path: str) -> str:
    """Empty at the top of a disk, so that a slash and a name can always be added."""
    return path.rsplit("/", 1)[0]


def contains(folder: str, path: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def before_wildcards(pattern: str) -> str:
    return re.split(r"/[^/]*[*?\[{]", pattern)[0]


def is_local(path: str) -> bool:
    return path.startswith("file:") or not re.match(r"[\w+.-]+:/", path)


def local_path(path: str) -> str:
    return os.path.realpath(Path(re.sub(r"^file:(//(localhost)?(?=/))?", "", path)).expanduser())


def with_scheme(located: str) -> str:
    """Without one, Spark would take a local path to be on its default file system."""
    return f"file:{located}" if located.startswith("/") else located


def on_driver(path: str) -> str:
    """A path without a scheme means the driver's own disk, whatever Spark's default is."""
    return f"file:{local_path(path)}" if is_local(path) else path


def decompressed(stream: pa.NativeFile, path: str) -> pa.NativeFile:
    codec = CODECS.get(Path(path).suffix.lower())
    return pa.CompressedInputStream(stream, codec) if codec else stream


def first_bytes_of(file: pa.NativeFile, path: str, limit: int) -> bytes:
    with file, decompressed(file, path) as stream:
        data = bytearray()
        while len(data) < limit and (more := stream.read(min(limit - len(data), 1 << 24))):
            data += more
        return bytes(data)


class FileSystem(ABC):
    """A fault is raised as OSError."""

    is_direct = False  # any Python process can `open` its files; else they pass through Spark

    @abstractmethod
    def exists(self, path: str) -> bool: ...

    @abstractmethod
    def matches(self, pattern: str) -> list[str]: ...

    @abstractmethod
    def files(self, path: str) -> list[File]:
        """The file itself, or all files at any depth below the folder, in name order."""

    @abstractmethod
    def read(self, path: str, limit: int = 2**31 - 1) -> bytes:
        """The first `limit` bytes, decompressed if the name says so."""

    @abstractmethod
    def opener(self, file: File) -> Opener: ...

    @abstractmethod
    def write(self, path: str, text: str, private: bool = False) -> None:
        """`private` makes the file its owner's alone before anything is in it."""

    @abstractmethod
    def make_folder(self, path: str, private: bool = False) -> None: ...

    @abstractmethod
    def has_directories(self, path: str) -> bool:
        """True if directories have a mode and rename atomically; False on an object store."""

    @abstractmethod
    def list_directories(self, path: str) -> list[str]:
        """The direct subdirectories."""

    @abstractmethod
    def rename(self, source: str, target: str, create_parent: bool = True) -> None:
        """On an object store this copies, and can fail with files on both sides."""

    def rename_exclusive(self, source: str, target: str) -> None:
        """Raises FileExistsError instead of replacing the file `target`."""
        if self.exists(target):
            raise FileExistsError(target)
        self.rename(source, target)

    @abstractmethod
    def copy_from(self, source_files: FileSystem, source: str, target: str) -> None:
        """Copy one file, which may be on another file system of the same engine."""

    @abstractmethod
    def delete(self, path: str, recursive: bool = True) -> None: ...

    @abstractmethod
    def copy_access(self, model: str, path: str) -> None:
        """Let the same people use `path` as may use `model`."""

    def glob(self, pattern: str) -> list[str]:
        return [pattern] if self.exists(pattern) else sorted(self.matches(pattern))

    def list_sizes(self, directory: str) -> dict[str, int]:
        """The size of each file below `directory`, by its relative path."""
        return {
            file.path.removeprefix(f"{directory}/"): file.size for file in self.files(directory)
        }


def copy_files(
    source_files: FileSystem,
    source: str,
    target_files: FileSystem,
    target: str,
    names: Iterable[str],
) -> None:
    """`names` are relative to the directories `source` and `target`."""
    # Hadoop's client reaches the local disk too, and the local client reaches nothing else.
    client = target_files if source_files.is_direct else source_files

    def copy_file(name: str) -> None:
        client.copy_from(source_files, f"{source}/{name}", f"{target}/{name}")

    target_files.make_folder(target)
    with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
        list(pool.map(copy_file, names))


class DirectFileSystem(FileSystem):
    is_direct = True

    @abstractmethod
    def open(self, path: str) -> pa.NativeFile:
        """The bytes as they are stored, for reading at any place."""

    @abstractmethod
    def create(self, path: str) -> pa.NativeFile: ...

    @abstractmethod
    def wildcard_matches(self, pattern: str) -> list[str]: ...

    def matches(self, pattern: str) -> list[str]:
        """Hadoop's patterns also have {a,b} and [^a]."""
        if not (choice := re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", pattern, re.DOTALL)):
            return self.wildcard_matches(pattern.replace("[^", "[!"))
        patterns = (f"{choice[1]}{each}{choice[3]}" for each in choice[2].split(","))
        return list({path for each in patterns for path in self.matches(each)})

    def read(self, path: str, limit: int = 2**31 - 1) -> bytes:
        return first_bytes_of(self.open(path), path, limit)

    def opener(self, file: File) -> Opener:
        return partial(self.open, file.path)

    def copy_from(self, source_files: FileSystem, source: str, target: str) -> None:
        assert isinstance(source_files, DirectFileSystem)
        with source_files.open(source) as reader, self.create(target) as writer:
            shutil.copyfileobj(reader, writer, COPY_BUFFER_BYTES)


class LocalFileSystem(DirectFileSystem):
    def exists(self, path: str) -> bool:
        return os.path.exists(path)  # noqa: PTH110, as Path.exists raises on a name too long

    def wildcard_matches(self, pattern: str) -> list[str]:
        return glob.glob(pattern)  # noqa: PTH207

    def files(self, path: str) -> list[File]:
        if Path(path).is_dir():
            with os.scandir(path) as entries:
                return sorted(file for entry in entries for file in self.files(entry.path))
        with suppress(FileNotFoundError, NotADirectoryError):
            status = Path(path).stat()
            return [File(path, status.st_size, status.st_mtime_ns // 10**6)]
        return []

    def open(self, path: str) -> pa.NativeFile:
        return pa.OSFile(path)

    def create(self, path: str) -> pa.NativeFile:
        self.make_folder(parent_of(path))
        return pa.OSFile(path, "w")

    def write(self, path: str, text: str, private: bool = False) -> None:
        self.make_folder(parent_of(path))
        Path(path).touch(0o600 if private else 0o666)
        Path(path).write_bytes(text.encode())

    def make_folder(self, path: str, private: bool = False) -> None:
        Path(path or "/").mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        if private:
            Path(path).chmod(0o700)

    def has_directories(self, path: str) -> bool:
        return True

    def list_directories(self, path: str) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return sorted(str(entry) for entry in Path(path).iterdir() if entry.is_dir())
        return []

    def rename(self, source: str, target: str, create_parent: bool = True) -> None:
        if create_parent:
            self.make_folder(parent_of(target))
        Path(source).rename(target)

    def rename_exclusive(self, source: str, target: str) -> None:
        """A hard link is created atomically, and never replaces a file."""
        try:
            os.link(source, target)
        except OSError:  # `target` exists, or this is a mount without hard links
            super().rename_exclusive(source, target)
        Path(source).unlink(missing_ok=True)

    def delete(self, path: str, recursive: bool = True) -> None:
        if not Path(path).is_dir() or Path(path).is_symlink():
            Path(path).unlink(missing_ok=True)
        else:
            (shutil.rmtree if recursive else os.rmdir)(path)

    def copy_access(self, model: str, path: str) -> None:
        group = Path(model).stat().st_gid
        try:
            os.chown(path, -1, group)
        except PermissionError:
            raise HcrsError(f"Cannot give the release the group of {model}.") from None
        # This takes access control lists along, and times, which are then set to now.
        shutil.copystat(model, path)
        os.utime(path)
