"""Any file system that Spark can reach. PySpark has no API for them, so this uses Hadoop's own."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from typing import Any, cast

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from hcrs_spark.engines.filesystem import File, FileSystem, Opener, is_local, parent_of, with_scheme
from hcrs_spark.errors import InputError

# Schemes with POSIX-like directories. Any other is treated as an object store.
DIRECTORY_SCHEMES = ("file:", "hdfs:", "viewfs:", "webhdfs:", "swebhdfs:")


class HadoopFileSystem(FileSystem):
    def __init__(self, spark: SparkSession) -> None:
        java = cast(Any, spark)._jvm
        self._commons = java.org.apache.commons.io
        self._hadoop = java.org.apache.hadoop
        self._path = self._hadoop.fs.Path
        self._conf = spark._jsparkSession.sessionState().newHadoopConf()

    @cached_property
    def is_local_by_default(self) -> bool:
        return is_local(self._conf.get("fs.defaultFS") or "")

    @contextmanager
    def _at(self, path: str) -> Iterator[tuple[Any, Any]]:
        try:
            location = self._path(with_scheme(path))
            yield location.getFileSystem(self._conf), location
        except Py4JJavaError as error:
            raise OSError(f"{path}: {error.java_exception.getMessage()}") from None

    def qualify(self, path: str) -> str:
        try:
            location = self._path(path)
            return str(location.getFileSystem(self._conf).makeQualified(location).toString())
        except Exception as error:
            cause = error.java_exception if isinstance(error, Py4JJavaError) else error
            hint = " See docs/deployment.md for S3's jars." if path.startswith("s3") else ""
            raise InputError(f"Spark cannot use the path {path}: {cause}.{hint}") from None

    def exists(self, path: str) -> bool:
        with self._at(path) as (system, location):
            return bool(system.exists(location))

    def matches(self, pattern: str) -> list[str]:
        with self._at(pattern) as (system, location):
            return [match.getPath().toString() for match in system.globStatus(location) or []]

    def files(self, path: str) -> list[File]:
        with self._at(path) as (system, location):
            files, folders = [], [location] if system.exists(location) else []
            while folders:
                for status in system.listStatus(folders.pop()):
                    if status.isDirectory():
                        folders.append(status.getPath())
                    else:
                        name = status.getPath().toString()
                        files.append(File(name, status.getLen(), status.getModificationTime()))
            return sorted(files)

    def read(self, path: str, limit: int = 2**31 - 1) -> bytes:
        with self._at(path) as (system, location), closing(system.open(location)) as stream:
            codec = self._hadoop.io.compress.CompressionCodecFactory(self._conf).getCodec(location)
            stream = codec.createInputStream(stream) if codec else stream
            bounded = self._commons.input.BoundedInputStream(stream, limit)
            return bytes(self._commons.IOUtils.toByteArray(bounded))

    def read_end(self, path: str, size: int) -> bytes:
        """The last `size` bytes."""
        with self._at(path) as (system, location), closing(system.open(location)) as stream:
            stream.seek(max(system.getFileStatus(location).getLen() - size, 0))
            return bytes(self._commons.IOUtils.toByteArray(stream))

    def opener(self, file: File) -> Opener:
        """Python cannot open the file on an executor, so the driver sends all of it along."""
        return partial(pa.BufferReader, self.read_end(file.path, file.size))

    def write(self, path: str, text: str, private: bool = False) -> None:
        with self._at(path) as (system, location), closing(system.create(location, True)) as stream:
            if private:
                system.setPermission(location, self._hadoop.fs.permission.FsPermission("600"))
            stream.write(text.encode())

    def make_folder(self, path: str, private: bool = False) -> None:
        with self._at(path) as (system, location):
            if not (system.exists(location) or system.mkdirs(location)):
                raise OSError(f"Cannot create the folder {path}")
            if private:
                system.setPermission(location, self._hadoop.fs.permission.FsPermission("700"))

    def has_directories(self, path: str) -> bool:
        return with_scheme(path).startswith(DIRECTORY_SCHEMES)

    def list_directories(self, path: str) -> list[str]:
        with self._at(path) as (system, location):
            entries = system.listStatus(location) if system.exists(location) else []
            return sorted(entry.getPath().toString() for entry in entries if entry.isDirectory())

    def copy_from(self, source_files: FileSystem, source: str, target: str) -> None:
        with self._at(source) as origin, self._at(target) as (system, location):
            # The raw local file system writes no .crc files.
            system = system.getRawFileSystem() if is_local(target) else system
            self._hadoop.fs.FileUtil.copy(*origin, system, location, False, self._conf)

    def rename(self, source: str, target: str, create_parent: bool = True) -> None:
        if create_parent:
            self.make_folder(f"{parent_of(target)}/")
        with self._at(source) as (system, location):
            if not system.rename(location, self._path(target)):
                raise OSError(f"Could not rename {source} to {target}")

    def delete(self, path: str, recursive: bool = True) -> None:
        with self._at(path) as (system, location):
            if system.exists(location) and not system.delete(location, recursive):
                raise OSError(f"Could not delete {path}")

    def copy_access(self, model: str, path: str) -> None:
        with self._at(path) as (system, location):
            wanted, own = system.getFileStatus(self._path(model)), system.getFileStatus(location)
            if wanted.getGroup() != own.getGroup():
                system.setOwner(location, None, wanted.getGroup())
            system.setPermission(location, wanted.getPermission())
            if wanted.hasAcl():
                system.modifyAclEntries(
                    location, system.getAclStatus(wanted.getPath()).getEntries()
                )
