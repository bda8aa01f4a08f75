"""S3 without Spark. Credentials, region and endpoint are those of the AWS environment."""

import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

import pyarrow as pa
import pyarrow.fs

from hcrs_spark.engines.filesystem import DirectFileSystem, File, FileSystem, before_wildcards
from hcrs_spark.errors import InputError

SCHEME = "s3://"


@dataclass(frozen=True)
class Bucket(DirectFileSystem):
    name: str

    @staticmethod
    def of(url: str) -> tuple[Bucket, str]:
        """The bucket, and the URL's one spelling."""
        name, *keys = url.removeprefix(SCHEME).split("/")
        if not name or ":" in name or "@" in name:
            raise InputError(
                "Write an S3 path as s3://bucket/key. Credentials belong in AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, and an endpoint in AWS_ENDPOINT_URL."
            )
        return Bucket(name), SCHEME + "/".join(filter(None, [name, *keys]))

    @cached_property
    def endpoint(self) -> str | None:
        return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")

    @cached_property
    def region(self) -> str:
        stated = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        return stated or ("us-east-1" if self.endpoint else pyarrow.fs.resolve_s3_region(self.name))

    @cached_property
    def _store(self) -> pyarrow.fs.S3FileSystem:
        return pyarrow.fs.S3FileSystem(endpoint_override=self.endpoint, region=self.region)

    def _kind(self, path: str) -> pyarrow.fs.FileType:
        return self._store.get_file_info(_key(path)).type

    def _below(self, folder: str) -> list[pyarrow.fs.FileInfo]:
        selector = pyarrow.fs.FileSelector(_key(folder), allow_not_found=True, recursive=True)
        return list(self._store.get_file_info(selector))

    def exists(self, path: str) -> bool:
        return bool(self._kind(path) != pyarrow.fs.FileType.NotFound)

    def wildcard_matches(self, pattern: str) -> list[str]:
        if (top := before_wildcards(pattern)) == pattern:
            return [pattern] * self.exists(pattern)
        wanted = pattern.split("/")
        found = ((SCHEME + entry.path).split("/") for entry in self._below(top))
        return [
            "/".join(names)
            for names in found
            if len(names) == len(wanted) and all(map(fnmatchcase, names, wanted))
        ]

    def files(self, path: str) -> list[File]:
        itself = self._store.get_file_info(_key(path))
        return sorted(
            File(SCHEME + entry.path, entry.size, entry.mtime_ns // 10**6)
            for entry in ([itself] if itself.is_file else self._below(path))
            if entry.is_file
        )

    def open(self, path: str) -> pa.NativeFile:
        return self._store.open_input_file(_key(path))

    def create(self, path: str) -> pa.NativeFile:
        return self._store.open_output_stream(_key(path), compression=None)

    def write(self, path: str, text: str, private: bool = False) -> None:
        with self.create(path) as stream:
            stream.write(text.encode())

    def make_folder(self, path: str, private: bool = False) -> None:
        """A key needs none."""

    def has_directories(self, path: str) -> bool:
        return False

    def list_directories(self, path: str) -> list[str]:
        entries = self._store.get_file_info(
            pyarrow.fs.FileSelector(_key(path), allow_not_found=True)
        )
        return sorted(SCHEME + entry.path for entry in entries if not entry.is_file)

    def rename(self, source: str, target: str, create_parent: bool = True) -> None:
        self._store.move(_key(source), _key(target))

    def copy_from(self, source_files: FileSystem, source: str, target: str) -> None:
        if isinstance(source_files, Bucket):
            self._store.copy_file(_key(source), _key(target))
        else:
            super().copy_from(source_files, source, target)

    def delete(self, path: str, recursive: bool = True) -> None:
        """An empty folder's marker stays: it cannot be removed without what has just arrived."""
        kind = self._kind(path)
        if kind == pyarrow.fs.FileType.File:
            self._store.delete_file(_key(path))
        elif kind == pyarrow.fs.FileType.Directory and recursive:
            self._store.delete_dir(_key(path))

    def copy_access(self, model: str, path: str) -> None:
        """The bucket's policy decides."""


def _key(path: str) -> str:
    return path.removeprefix(SCHEME)
