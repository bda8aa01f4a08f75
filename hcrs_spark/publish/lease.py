"""Mutual exclusion with plain files only, since object stores have no locks.

A run may stall past the expiry and resume at any statement. Its successor therefore revokes it: it
deletes the run's token and, where directories exist, renames the run's directory, so that every
later `Lease.rename` into or out of that directory fails. An object store has no such fence, and
there the token is checked before each object is moved.
"""

import json
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from hcrs_spark.engines.filesystem import File, FileSystem, name_of, parent_of
from hcrs_spark.errors import HcrsError, InputError

RENEW_SECONDS = 15
EXPIRY_SECONDS = 120
ATTEMPTS = 3
TOKEN, SCRATCH, JOURNAL = "token", "scratch", "journal"
LEASE_LOST = "Another run has taken over this output. Nothing was published."


@dataclass(frozen=True)
class Lease:
    files: FileSystem
    work_directory: str  # private; shared by all runs that write one output
    run: str

    @property
    def directory(self) -> str:
        return f"{self.work_directory}/runs/{self.run}"

    @property
    def scratch(self) -> str:
        """Deleted when the run ends or is revoked."""
        return f"{self.directory}/{SCRATCH}"

    @property
    def staged(self) -> str:
        """Where a release must be before it can be renamed to the output."""
        return f"{self.scratch}/staged"

    @property
    def journal(self) -> str:
        """Outlives the run, so that a later run can roll back what it records."""
        return f"{self.directory}/{JOURNAL}"

    @property
    def path(self) -> str:
        return f"{self.work_directory}/leases/{self.run}"

    def is_held(self) -> bool:
        return self.files.exists(f"{self.directory}/{TOKEN}")

    def confirm(self) -> None:
        """Whatever was listed before this call succeeds does not belong to a successor."""
        if not self.is_held():
            raise HcrsError(LEASE_LOST)

    def rename(self, source: str, target: str) -> None:
        """The fenced rename. `source` or `target` is below a run's directory."""
        self.files.make_folder(parent_of(target))
        self.confirm()
        self.files.rename(source, target, create_parent=False)


def get_work_directory(output: str) -> str:
    if parent_of(output).endswith(":/") or not name_of(output):
        raise InputError("output.path must be a folder below the top of its bucket or disk.")
    return f"{parent_of(output)}/.{name_of(output)}.hcrs"


def list_journals(files: FileSystem, work_directory: str) -> list[str]:
    """The non-empty journals of all runs. `swap` is the journal of version 0.4.0."""
    runs = files.list_directories(f"{work_directory}/runs")
    journals = [f"{work_directory}/swap", *(f"{run}/{JOURNAL}" for run in runs)]
    return [journal for journal in journals if files.files(journal)]


def _get_pid_namespace() -> str:
    """Process ids mean something only on one host and in one container."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}"


def _is_alive(files: FileSystem, lease: File, now: int) -> bool:
    with suppress(OSError, ValueError):
        holder = json.loads(files.read(lease.path))
        if holder["space"] == _get_pid_namespace():
            try:
                os.kill(holder["pid"], 0)
            except ProcessLookupError:
                return False
    return now - lease.modified < EXPIRY_SECONDS * 1000


def _write_heartbeat(lease: Lease) -> None:
    lease.files.write(lease.path, json.dumps({"space": _get_pid_namespace(), "pid": os.getpid()}))


def _clear_run(files: FileSystem, directory: str) -> None:
    files.delete(f"{directory}/{TOKEN}")
    files.delete(f"{directory}/{SCRATCH}" if files.files(f"{directory}/{JOURNAL}") else directory)


def _revoke_run(files: FileSystem, directory: str) -> None:
    files.delete(f"{directory}/{TOKEN}")
    if files.has_directories(directory) and files.exists(directory):
        renamed = f"{parent_of(directory)}/{uuid.uuid4().hex}"
        files.rename(directory, renamed)
        directory = renamed
    _clear_run(files, directory)


def _try_acquire(lease: Lease) -> bool:
    """Write, then list: of two runs that start together, at least one sees the other."""
    files, root = lease.files, lease.work_directory
    files.make_folder(root, private=True)
    _write_heartbeat(lease)
    files.write(f"{lease.directory}/{TOKEN}", "")
    # Listed before the leases, so that a stall at this point cannot revoke a later run.
    other_runs = set(files.list_directories(f"{root}/runs")) - {lease.directory}
    leases = {name_of(file.path): file for file in files.files(f"{root}/leases")}
    own = leases.pop(lease.run, None)
    if not own or any(_is_alive(files, other, own.modified) for other in leases.values()):
        files.delete(lease.directory)
        files.delete(lease.path)
        return False
    for directory in other_runs:
        _revoke_run(files, directory)
    for expired in leases.values():
        files.delete(expired.path)
    return lease.is_held()


def _acquire(lease: Lease, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    for attempt in count(1):
        try:
            if _try_acquire(lease):
                return
        except FileNotFoundError:
            continue  # another run has just deleted one of the directories
        if attempt >= ATTEMPTS and time.monotonic() > deadline:
            break
        time.sleep(random.uniform(0.05, min(0.2 * attempt, 10)))
    raise HcrsError(
        f"Another run is writing this output (see {lease.work_directory}). If it has died, its "
        f"lease expires within {EXPIRY_SECONDS} seconds."
    )


def _renew(lease: Lease, finished: threading.Event) -> None:
    while not finished.wait(RENEW_SECONDS):
        with suppress(Exception):
            lease.confirm()
            _write_heartbeat(lease)


@contextmanager
def hold_lease(files: FileSystem, work_directory: str, timeout: float = 0) -> Iterator[Lease]:
    """`timeout`: how many seconds to wait for another run."""
    lease, finished = Lease(files, work_directory, uuid.uuid4().hex), threading.Event()
    _acquire(lease, timeout)
    renewer = threading.Thread(target=_renew, args=(lease, finished), daemon=True)
    renewer.start()
    try:
        yield lease
    finally:
        finished.set()
        renewer.join()
        # What cannot be cleared now is cleared by the next run.
        runs, recovered = parent_of(lease.directory), []
        with suppress(Exception):
            _clear_run(files, lease.directory)
            recovered = files.list_directories(runs)  # only the empty ones can be deleted below
        for path in (*recovered, lease.path, runs, parent_of(lease.path), work_directory):
            with suppress(Exception):
                files.delete(path, recursive=False)
