"""Publish a folder so that `_SUCCESS` only ever stands beside one whole, verified release.

No step relies on an atomic rename. Each can be rolled back from what it leaves in the journal:

    1. write the new manifest to `manifest`, and a copy to `success`
    2. move the old _SUCCESS to `undo`
    3. move the old files to `previous`
    4. move the new files to the output
    5. move `success` to _SUCCESS: from here the new release stands

Every change to the output is a fenced rename, and a release's file names are unique to it, so a run
that has lost its lease cannot touch its successor's files.
"""

import json
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import pyarrow as pa

from hcrs_spark.config.model import Output
from hcrs_spark.engines.base import Engine, Partitioned
from hcrs_spark.engines.dataset import Dataset, Piece
from hcrs_spark.engines.filesystem import CONCURRENT_REQUESTS, copy_files, name_of, parent_of
from hcrs_spark.engines.release_files import ReleaseFiles
from hcrs_spark.engines.tables.base import RELEASE_FORMAT
from hcrs_spark.errors import HcrsError, InputError
from hcrs_spark.publish.audit import AuditFolder
from hcrs_spark.publish.destination import StoredDestination
from hcrs_spark.publish.lease import get_work_directory

SUCCESS = "_SUCCESS"


class Folder(StoredDestination):
    def __init__(self, engine: Engine, output: Output, audit: AuditFolder) -> None:
        files, self.path = engine.locate(output.path or "")
        super().__init__(output, audit, files, get_work_directory(self.path))
        self._success = f"{self.path}/{SUCCESS}"

    def keeps_order(self, source: Dataset) -> bool:
        return ReleaseFiles(source, self.output).keeps_order

    def earlier_release(self, schema: pa.Schema, source: Dataset) -> Dataset | None:
        if not self.files.exists(self._success) or "id" in self._read_manifest(self._success):
            return None
        return ReleaseFiles(source, self.output).open(schema, self.path, is_ours=False)

    def stage(self, pieces: Partitioned[Piece], schema: pa.Schema, source: Dataset) -> Dataset:
        files = ReleaseFiles(source, self.output)
        files.write(pieces, schema, self.staging.path, self.lease.run)
        return files.open(schema, self.staging.path, is_ours=True)

    def commit(self) -> None:
        files, lease, staging = self.files, self.lease, self.staging
        journal, new = lease.journal, lease.staged
        sizes = staging.files.list_sizes(staging.path)
        if staging.path != new:
            # A copy, unlike a rename, takes the default ACL of the output's parent.
            copy_files(staging.files, staging.path, files, new, sizes)
        old_manifest = self._read_manifest(self._success)
        old_names = self._list_replaceable() - {SUCCESS}
        manifest = json.dumps({"format": RELEASE_FORMAT, "id": lease.run, "files": sizes}, indent=1)
        for name in ("manifest", "success"):
            files.write(f"{journal}/{name}", manifest)
        self._inherit_access(old_names, new, sizes)
        if old_manifest:
            lease.rename(self._success, f"{journal}/undo")
            if self._read_manifest(f"{journal}/undo") != old_manifest:
                files.rename(f"{journal}/undo", self._success)  # it is a successor's
                raise HcrsError(f"{self._success} changed during the run. Nothing was published.")
        self._move_files(self.path, f"{journal}/previous", old_names)
        self._move_files(new, self.path, sizes)
        if files.list_sizes(self.path) != sizes:
            raise HcrsError(f"Not all files arrived in {self.path}.")
        lease.rename(f"{journal}/success", self._success)

    def _move_files(self, source: str, target: str, names: Collection[str]) -> None:
        """One atomic rename where that moves exactly `names`, else one rename for each file."""
        files, lease = self.files, self.lease
        if (
            files.has_directories(source)
            and files.exists(source)
            and not files.exists(target)
            and set(files.list_sizes(source)) == set(names)
        ):
            lease.rename(source, target)
            return
        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            list(pool.map(lambda name: lease.rename(f"{source}/{name}", f"{target}/{name}"), names))
        for directory in sorted({parent_of(f"{source}/{name}") for name in names}, reverse=True):
            with suppress(OSError):
                files.delete(directory, recursive=False)

    def _inherit_access(
        self, old_names: Collection[str], new: str, new_names: Collection[str]
    ) -> None:
        """Whoever could not read the old release must not be able to read the new one."""
        files, new_paths = self.files, [f"{new}/{name}" for name in new_names]
        if not files.exists(self.path):
            return
        model = f"{self.path}/{min(old_names, default='')}"
        for path in [*new_paths, f"{self.lease.journal}/success"] if old_names else ():
            files.copy_access(model, path)
        for directory in set(map(parent_of, new_paths)) - {new}:
            files.copy_access(parent_of(model), directory)
        files.copy_access(self.path, new)

    def recover(self, journal: str) -> None:
        files, release_id = self.files, self.read_release_id(journal)
        files.delete(f"{journal}/success")  # a stalled run must not complete during the rollback
        if self._read_manifest(self._success).get("id") != release_id:
            self._roll_back(journal)
            with suppress(OSError):
                self.audit.forget(release_id)
        files.delete(f"{journal}/id")
        files.delete(journal)

    def _roll_back(self, journal: str) -> None:
        files, undo, previous = self.files, f"{journal}/undo", f"{journal}/previous"
        if not files.exists(f"{journal}/id"):
            return  # only the deletion of the journal was interrupted
        new_names = set(self._read_manifest(f"{journal}/manifest").get("files", ()))
        if arrived := new_names & set(files.list_sizes(self.path)):
            self._move_files(
                self.path, f"{self.lease.scratch}/{name_of(parent_of(journal))}", arrived
            )
        old_manifest, has_marker = self._read_manifest(undo), files.exists(self._success)
        if has_marker and self._read_manifest(self._success) != old_manifest:
            return  # the output is another release by now
        missing = set(files.list_sizes(previous)) - set(files.list_sizes(self.path))
        self._move_files(previous, self.path, missing)
        is_whole = set(old_manifest.get("files", ())) <= set(files.list_sizes(self.path))
        if old_manifest and is_whole and not has_marker:
            self.lease.rename(undo, self._success)

    def check_replaceable(self) -> None:
        self._list_replaceable()

    def _list_replaceable(self) -> set[str]:
        present = self.files.list_sizes(self.path)
        if present and not self.output.overwrite:
            raise InputError(
                f"The output {self.path} exists. Set output.overwrite: true to replace an earlier "
                "release, or choose another output.path."
            )
        listed = self._read_manifest(self._success).get("files")
        if foreign := sorted(set(present) - (set() if listed is None else {SUCCESS, *listed})):
            raise InputError(
                f"The output {self.path} holds {name_of(foreign[0])}, which is not part of an "
                "earlier release. output.overwrite replaces only those: choose another output.path."
            )
        return set(present)

    def _read_manifest(self, path: str) -> dict[str, Any]:
        """Empty if the file is missing or is another tool's."""
        with suppress(ValueError, TypeError):
            return dict(json.loads(self.files.read(path))) if self.files.exists(path) else {}
        return {}
