"""The folder of reports, which only its owner can read."""

import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from hcrs_spark.engines.base import Engine
from hcrs_spark.engines.filesystem import FileSystem, on_driver, parent_of
from hcrs_spark.engines.tables.base import EARLIER
from hcrs_spark.errors import HcrsError

REPORT, PAGE = "report.json", "report.html"

type Pages = Mapping[str, str]  # a file's name -> its text


@contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HcrsError(f"Cannot write {path}: {error.strerror or error}.") from None


def write_private(files: FileSystem, path: str, text: str) -> None:
    """A reader finds the old file, the new one or none, never a part."""
    draft = f"{parent_of(path)}/.{uuid.uuid4().hex}"
    with _writing(path):
        try:
            files.write(draft, text, private=True)
            files.delete(path, recursive=False)
            files.rename(draft, path)
        finally:
            files.delete(draft)


@dataclass(frozen=True)
class AuditFolder:
    """Holds the last run's report, and under `releases/` that of every release, by its id."""

    files: FileSystem
    path: str

    @staticmethod
    def open(engine: Engine, path: str) -> AuditFolder:
        """Fails now, not after all the work, if the folder cannot be written."""
        folder = AuditFolder(*engine.locate(on_driver(path)))
        with _writing(folder.path):
            if not folder.files.exists(folder.path):
                folder.files.make_folder(folder.path, private=True)
            folder.save({(probe := f".{uuid.uuid4().hex}"): ""})
            folder.files.delete(f"{folder.path}/{probe}")
        return folder

    def save(self, pages: Pages) -> None:
        if REPORT in pages:
            self._keep_earlier()
        for name, text in pages.items():
            write_private(self.files, f"{self.path}/{name}", text)

    def archive(self, release_id: str, pages: Pages) -> None:
        with _writing(self.path):
            self.files.make_folder(f"{self.path}/releases", private=True)
        self.save({f"releases/{release_id}/{name}": text for name, text in pages.items()})

    def forget(self, release_id: str) -> None:
        """For a release that was not published after all."""
        if release_id:
            self.files.delete(f"{self.path}/releases/{release_id}")

    def find_row_count(self, release_id: str) -> int | None:
        """The rows of a release, if its report is here."""
        if release_id == EARLIER:
            self._keep_earlier()
        if not (report := self._read_report(f"{self.path}/releases/{release_id}")):
            return None
        if events := report.get("events"):
            return int(events["source"] - events["removed"])
        return int(report["transactions"] - report.get("transactions_removed", 0))

    def get_work_directory(self, table: str) -> str:
        """For a table whose catalog offers no directory of its own."""
        return f"{self.path}/.{table.lower()}.hcrs"

    def _read_report(self, directory: str) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(self.files.read(f"{directory}/{REPORT}")))
        return {}

    def _keep_earlier(self) -> None:
        report = self._read_report(self.path)
        if report.get("verdict") == "released" and "release_id" not in report:
            names = [name for name in (REPORT, PAGE) if self.files.exists(f"{self.path}/{name}")]
            self.archive(EARLIER, {n: self.files.read(f"{self.path}/{n}").decode() for n in names})
