"""A history's folder.

    releases/000007.json              a record; writing it makes the release part of the history
    releases/000007.expired           there once its entries have been dropped
    entries/release=7/part-*.parquet  its new and its changed transactions

A release is recorded before it is published. A kill between the two leaves rows frozen that nobody
has seen, which does no harm.
"""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa

from hcrs_spark.config.model import Input
from hcrs_spark.data.columns import internal
from hcrs_spark.engines.base import Engine, Partitioned
from hcrs_spark.engines.dataset import Piece
from hcrs_spark.engines.file_dataset import FileDataset, access_to
from hcrs_spark.engines.file_writing import PartLayout
from hcrs_spark.engines.filesystem import LocalFileSystem, name_of, on_driver
from hcrs_spark.engines.listing import Listing
from hcrs_spark.engines.release_files import write_files
from hcrs_spark.errors import InputError
from hcrs_spark.formats.columnar import Parquet
from hcrs_spark.history.entries import ENTRY
from hcrs_spark.publish.audit import write_private
from hcrs_spark.publish.lease import Lease, hold_lease

HISTORY_FORMAT = 2
LOCK_TIMEOUT_SECONDS = 6 * 3600
RELEASE = "release"  # a column beside those of ENTRY: the number of the record


@dataclass(frozen=True)
class Record:
    number: int
    created: str
    release_id: str | None  # None: adopted, or returned by the library
    output: str | None
    transactions: int
    new: int
    changed: int
    id_columns: list[str]
    key: int  # of the draws; the same in every record
    files: int = 0
    drew_on: list[int] = field(default_factory=list)  # the records whose entries it matched
    union_rows: int = 0  # of all releases so far
    union: dict[str, list[int]] = field(default_factory=dict)  # secret's hash -> released, source
    blend: dict[str, Any] | None = None
    order: str | None = None  # of events: by column or by position
    format: int = HISTORY_FORMAT


class Store:
    def __init__(self, engine: Engine, path: str) -> None:
        self.engine = engine
        self.lease: Lease | None = None
        self.files, self.path = engine.locate(on_driver(path))
        self.records: list[Record] = []
        self.expired: set[int] = set()

    def load(self) -> Store:
        paths = [file.path for file in self.files.files(f"{self.path}/releases")]
        paths = [path for path in paths if not name_of(path).startswith(".")]
        self.records = [self._record(path) for path in paths if path.endswith(".json")]
        self.expired = {int(name_of(p).partition(".")[0]) for p in paths if p.endswith(".expired")}
        if [record.number for record in self.records] != list(range(1, len(self.records) + 1)):
            raise InputError(f"The history {self.path} lacks some of its records. Restore them.")
        return self

    def _record(self, path: str) -> Record:
        try:
            stored = json.loads(self.files.read(path))
            if stored["format"] > HISTORY_FORMAT:
                raise InputError(f"{path} was written by a later version of hcrs-spark. Upgrade.")
            return Record(**stored)
        except ValueError, TypeError, KeyError:
            raise InputError(f"{path} is not a record of a history, or is damaged.") from None

    @contextmanager
    def locked(self) -> Iterator[Store]:
        """Runs that share a history take turns."""
        is_new = not self.files.exists(self.path)
        self.files.make_folder(self.path, private=is_new)
        try:
            with hold_lease(self.files, f"{self.path}/.lock", LOCK_TIMEOUT_SECONDS) as lease:
                self._check_reachable(lease)
                self.lease = lease
                yield self.load()
        finally:
            if is_new and not self.files.files(self.path):
                with suppress(OSError):
                    self.files.delete(self.path, recursive=False)

    def _check_reachable(self, lease: Lease) -> None:
        if self.files.is_direct and not self.engine.is_on_one_machine:
            probes = self.engine.spread([[lease.path]] * self.engine.cores)
            if not all(probes.each(LocalFileSystem().exists).collect()):
                raise InputError(
                    f"The executors cannot reach the history {self.path}. Set history.path to a "
                    "private folder on shared storage, or history: none."
                )

    def _entries_of(self, number: int) -> str:
        return f"{self.path}/entries/{RELEASE}={number}"

    @property
    def live(self) -> list[Record]:
        """The records that have entries."""
        return [each for each in self.records if each.files and each.number not in self.expired]

    def read(self, columns: list[str], records: list[Record]) -> Partitioned[pa.RecordBatch]:
        files = []
        for record in records:
            found = self.files.files(self._entries_of(record.number))
            found = [file for file in found if name_of(file.path).startswith("part-")]
            if len(found) != record.files:
                raise InputError(
                    f"Files are missing from {self._entries_of(record.number)}. Restore them."
                )
            files += found
        listing = Listing(self.files, f"{self.path}/entries", sorted(files), [], is_flat=False)
        dataset = FileDataset(access_to(self.engine, listing, Input()), Parquet(Input(), ENTRY))
        places = [internal([*ENTRY.names, RELEASE].index(column)) for column in columns]
        return dataset.read(places).each(lambda piece: piece.batch.rename_columns(columns))

    def add(self, record: Record, entries: Partitioned[pa.RecordBatch] | None) -> None:
        """Files are written below the lease and then renamed, so that a revoked run fails."""
        lease = self.lease
        assert lease
        directory, staged = self._entries_of(record.number), f"{lease.scratch}/{record.number}"
        for private in (f"{self.path}/entries", f"{self.path}/releases"):
            self.files.make_folder(private, private=True)
        if entries:
            pieces = entries.each(lambda batch: Piece((0, 0), batch))
            write_files(pieces, Parquet(Input(), ENTRY), PartLayout(ENTRY, ()), staged, lease.run)
        abandoned = self.files.files(directory)  # by a run that died before its record
        lease.confirm()
        for file in abandoned:
            self.files.delete(file.path)
        names = self.files.list_sizes(staged)
        for name in names:
            lease.rename(f"{staged}/{name}", f"{directory}/{name}")
        record = replace(record, files=len(names))
        self.files.write(draft := f"{staged}.json", json.dumps(asdict(record)), private=True)
        lease.rename(draft, self._path_of(record.number, "json"))
        self.records.append(record)

    def _path_of(self, number: int, ending: str) -> str:
        return f"{self.path}/releases/{number:06d}.{ending}"

    def forget_last(self) -> Record:
        if not self.records:
            raise InputError(f"The history {self.path} has no release to forget.")
        last = self.records.pop()
        self.files.delete(self._path_of(last.number, "expired"))
        self.files.delete(self._path_of(last.number, "json"))
        self.files.delete(self._entries_of(last.number))
        return last

    def expire(self, days: int) -> list[int]:
        """Drop the entries that no release has had in so many days. The last release's stay."""
        since = datetime.now(UTC) - timedelta(days=days)
        recent = [each for each in self.records if datetime.fromisoformat(each.created) > since]
        in_use = {n for each in [*recent, *self.records[-1:]] for n in [each.number, *each.drew_on]}
        dropped = [record.number for record in self.live if record.number not in in_use]
        for number in dropped:
            write_private(self.files, self._path_of(number, "expired"), "")
            self.expired.add(number)
        for number in self.expired:
            self.files.delete(self._entries_of(number))
        return dropped


def in_use(store: Store | None, to_record: bool) -> AbstractContextManager[object]:
    """A dry run only reads, and so waits for nobody."""
    return store.locked() if store and to_record else nullcontext(store and store.load())
