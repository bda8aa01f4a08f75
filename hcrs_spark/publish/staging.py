"""The directory that holds a release until it has been verified."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from hcrs_spark.engines.filesystem import FileSystem, parent_of
from hcrs_spark.publish.lease import Lease

type Location = tuple[FileSystem, str]


@dataclass(frozen=True)
class Staging:
    files: FileSystem
    path: str
    is_private: bool  # False: whoever may read next to the output may read it too


@contextmanager
def open_staging(lease: Lease, private_roots: Sequence[Location]) -> Iterator[Staging]:
    """`private_roots`: the owner's directories that the executors can write to, best first.

    On HDFS the mode of the work directory keeps recipients out, and a copy would pass through the
    driver. Elsewhere a recipient's prefix, or a glob, may cover the work directory.
    """
    has_modes = lease.files.has_directories(lease.work_directory)
    if not private_roots or (has_modes and not lease.files.is_direct):
        yield Staging(lease.files, lease.staged, is_private=has_modes)
        return
    files, root = private_roots[0]
    # One directory for each output: the lease covers only the runs that write this output.
    shared = f"{root}/.staging-{hashlib.sha256(lease.work_directory.encode()).hexdigest()[:16]}"
    abandoned = files.list_directories(shared)
    lease.confirm()
    for directory in abandoned:
        files.delete(directory)
    if not files.exists(root):
        files.make_folder(root, private=True)
    files.make_folder(shared, private=True)
    staging = Staging(files, f"{shared}/{lease.run}/staged", is_private=True)
    try:
        yield staging
    finally:
        with suppress(Exception):
            files.delete(parent_of(staging.path))
            files.delete(shared, recursive=False)
