"""Which files an input path stands for, and which of their folders are columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatch
from urllib.parse import quote, unquote

from hcrs_spark.config.model import Input
from hcrs_spark.engines.base import Engine
from hcrs_spark.engines.filesystem import (
    File,
    FileSystem,
    Opener,
    before_wildcards,
    first_bytes_of,
    name_of,
    parent_of,
)
from hcrs_spark.errors import InputError

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# A table's own log says which of its files count. The others hold deleted or uncommitted rows.
TABLE_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json*"}
STREAM_LOG = "_spark_metadata"


@dataclass(frozen=True)
class Listing:
    system: FileSystem
    top: str  # folders above this are not columns
    files: list[File]  # the data
    hidden: list[File]
    is_flat: bool
    packed: Sequence[File] = ()  # where `files` are what these hold
    openers: Mapping[str, Opener] = field(default_factory=dict)  # of such members

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.files]

    def opener(self, file: File) -> Opener:
        return self.openers[file.path] if self.packed else self.system.opener(file)

    def first_bytes(self, path: str, limit: int) -> bytes:
        if self.packed:
            return first_bytes_of(self.openers[path](), path, limit)
        return self.system.read(path, limit)

    def partition_of(self, path: str) -> dict[str, str | None]:
        folders = [] if self.is_flat else path.removeprefix(self.top).split("/")[:-1]
        pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
        return {name: None if value == NULL_PARTITION else value for name, value in pairs}

    @property
    def partitioned_by(self) -> list[str]:
        ways = {tuple(self.partition_of(path)): path for path in self.paths}
        if len(ways) > 1:
            first, second, *_ = ways.values()
            raise InputError(
                f"{first} and {second} are not partitioned in the same way. Choose the files with "
                "a glob in input.path or, to read them all without their name=value folders, set "
                "input.options.recursiveFileLookup: true."
            )
        return list(next(iter(ways), ()))

    @property
    def is_stream_output(self) -> bool:
        return any(name_of(parent_of(file.path)) == STREAM_LOG for file in self.hidden)

    def check_no_table(self) -> None:
        """The files may be all of a table, a part of one, or several."""
        folders = set()
        for folder in {parent_of(path) for path in self.paths}:
            while folder not in folders and "/" in folder.partition(":/")[2] + folder[:1]:
                folders.add(folder)
                folder = parent_of(folder)
        # Below the top, the listing has already shown where to look.
        seen = {f.path.rsplit("/", 2)[0] for f in self.hidden} | {
            path.rsplit("/", 2)[0] for path in self.paths if ".metadata.json" in path
        }
        shallow = {folder for folder in folders if folder.count("/") <= self.top.count("/") + 1}
        for folder in sorted(seen & folders | {f for f in shallow if "=" not in name_of(f)}):
            for kind, log in TABLE_LOGS.items():
                if self._has(folder, log):
                    raise InputError(
                        f"{folder} is a {kind} table, whose files also hold rows that were deleted "
                        f"from it. Set input.path to that folder and input.format: {kind.lower()}, "
                        "or use input.table."
                    )

    def _has(self, folder: str, log: str) -> bool:
        name, _, pattern = log.partition("/")
        try:
            found = self.system.exists(f"{folder}/{name}")
            inside = self.system.files(f"{folder}/{name}") if found and pattern else []
        except OSError:
            return False  # a folder above the input that this user may not look into
        return any(fnmatch(name_of(file.path), pattern) for file in inside) if pattern else found


def partition_folder(names: list[str], values: tuple[object, ...]) -> str:
    """As Hive and Spark name it, with a slash at the end."""

    def escaped(text: str) -> str:
        return re.sub(r"""["#%'*/:=?\\{\[\]^\x00-\x1f\x7f]""", lambda c: quote(c[0], ""), text)

    texts = (NULL_PARTITION if value in (None, "") else escaped(str(value)) for value in values)
    return "".join(f"{escaped(name)}={text}/" for name, text in zip(names, texts))


def is_hidden(name: str) -> bool:
    """Excel keeps a ~$ file beside a workbook that is open."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def list_input(engine: Engine, spec: Input) -> Listing:
    assert spec.path is not None
    system, full = engine.locate(spec.path)
    roots = system.glob(full)
    if not roots:
        raise InputError(f"The input {spec.path} does not exist. Check input.path.")
    top = before_wildcards(full) if roots != [full] else full
    files, hidden = [], []
    for file in sorted({file for root in roots for file in system.files(root)}):
        names = file.path.removeprefix(top).split("/")[1:]
        if any(map(is_hidden, names)):
            hidden.append(file)
        elif file.size and _is_chosen(file, spec):
            files.append(file)
    top = engine.locate(base)[1] if (base := spec.option("basePath")) else top
    return Listing(system, top, files, hidden, spec.flag("recursiveFileLookup"))


def _is_chosen(file: File, spec: Input) -> bool:
    def limit(option: str, default: float) -> float:
        try:
            stated = spec.option(option)
            return 1000 * datetime.fromisoformat(stated).timestamp() if stated else default
        except ValueError:
            raise InputError(f"input.options.{option}: write it as 2026-06-01T13:00:00.") from None

    in_time = limit("modifiedAfter", -1) < file.modified < limit("modifiedBefore", float("inf"))
    return in_time and fnmatch(name_of(file.path), spec.option("pathGlobFilter") or "*")
