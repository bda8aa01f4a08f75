"""Scratch folders for a local master, which hold the source's rows."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "hcrs-scratch-"


@contextmanager
def private_scratch(parent: str) -> Iterator[str]:
    """A folder that only its owner can open. It is locked for as long as the run lives."""
    Path(parent).mkdir(parents=True, exist_ok=True)
    clear_dead_scratch(parent)
    folder = tempfile.mkdtemp(prefix=PREFIX, dir=parent)
    try:
        with _locked(folder):
            Path(folder, "in-use").touch()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def clear_dead_scratch(parent: str) -> None:
    """Remove what killed runs of this user have left."""
    for marker in Path(parent).glob(f"{PREFIX}*/in-use"):
        with suppress(OSError), _locked(str(marker.parent)):
            if marker.parent.lstat().st_uid == os.getuid():
                shutil.rmtree(marker.parent)


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
