"""Take a zip archive for a folder of its members, and a workbook for a folder of CSV files."""

import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

import pyarrow as pa

from hcrs_spark.config.model import Input
from hcrs_spark.engines.file_access import reading
from hcrs_spark.engines.filesystem import File, Opener, name_of, parent_of
from hcrs_spark.engines.listing import Listing, is_hidden
from hcrs_spark.errors import InputError
from hcrs_spark.formats import workbook
from hcrs_spark.formats.columnar import Orc, Parquet
from hcrs_spark.formats.csv_header import stated_separator

ZIP = ".zip"
CLUTTER = ("thumbs.db", "desktop.ini")
# Their readers jump about, and each jump back would inflate the member from its start.
SEEKING = (ZIP, *Parquet.extensions, *Orc.extensions)
ENCRYPTED = 1  # a flag of a member
METHODS = (
    zipfile.ZIP_STORED,
    zipfile.ZIP_DEFLATED,
    zipfile.ZIP_BZIP2,
    zipfile.ZIP_LZMA,
    zipfile.ZIP_ZSTANDARD,
)
TEXT_OPTIONS = ("sep", "delimiter", "quote", "escape", "encoding", "charset")
MOST_NAMES_SHOWN = 10

type Member = tuple[File, Opener]


def unpacked(listing: Listing, spec: Input) -> Listing:
    is_packed = any(path.lower().endswith((ZIP, *workbook.EXTENSIONS)) for path in listing.paths)
    if not (is_packed or _lacks_zstandard(listing)):
        return listing
    members = [
        member for file in listing.files for member in _members(file, listing.opener(file), spec)
    ]
    return replace(
        listing,
        files=[file for file, _ in members],
        packed=listing.files,
        openers={file.path: opener for file, opener in members},
    )


def for_sheets(spec: Input, listing: Listing) -> Input:
    """What a config says of text files does not hold for the CSV that we make of a sheet."""
    if not any(parent_of(path).lower().endswith(workbook.EXTENSIONS) for path in listing.openers):
        return spec
    options = {k: v for k, v in spec.options.items() if k.lower() not in TEXT_OPTIONS}
    options |= {"sep": stated_separator(spec) or ",", "escape": '"'}
    return spec.model_copy(update={"options": options, "encoding": "utf-8"})


def _lacks_zstandard(listing: Listing) -> bool:
    """Hadoop needs a native library for it, which Spark from pip comes without."""
    paths = [path for path in listing.paths if path.lower().endswith(".zst")]
    try:
        if paths and not listing.system.is_direct:
            listing.system.read(paths[0], 1)
    except OSError:
        return True
    return False


def _members(file: File, opener: Opener, spec: Input) -> Iterator[Member]:
    name = name_of(file.path).lower()
    if name.endswith(ZIP):
        for member in _in_zip(file, opener, spec):
            yield from _members(*member, spec)
    elif name.endswith(workbook.EXTENSIONS):
        yield from _sheets(file, opener, spec)
    else:
        yield file, opener


def _in_zip(file: File, opener: Opener, spec: Input) -> Iterator[Member]:
    with reading(file.path), opener() as stream, zipfile.ZipFile(stream) as archive:
        entries = [entry for entry in archive.infolist() if entry.file_size]
        by_name = {entry.filename.replace("\\", "/").removeprefix("./"): entry for entry in entries}
        if len(by_name) < len(entries):
            raise InputError("two of its members have one name")
        names = [name for name in sorted(by_name) if not _is_clutter(name)]
        for name in _chosen(names, "member", spec):
            entry = by_name[name]
            if entry.flag_bits & ENCRYPTED or entry.compress_type not in METHODS:
                raise InputError("it is encrypted, or packed by a rare method. Unpack it first")
            member = File(f"{file.path}/{name}", entry.file_size, file.modified)
            yield member, partial(_open_member, opener, entry.filename)


def _is_clutter(name: str) -> bool:
    return name_of(name).lower() in CLUTTER or any(map(is_hidden, name.split("/")))


def _open_member(opener: Opener, name: str) -> pa.NativeFile:
    member = zipfile.ZipFile(opener()).open(name)  # noqa: SIM115
    if not name.lower().endswith(SEEKING):
        return pa.PythonFile(member, "r")
    with member:
        return pa.BufferReader(member.read())


def _sheets(file: File, opener: Opener, spec: Input) -> Iterator[Member]:
    with reading(file.path), opener() as stream, workbook.opened(stream.read()) as book:
        wanted = spec.option("sheet")
        # A hidden sheet is read only if it is named.
        names = [wanted] if wanted and wanted in book.names else book.visible
        texts = {
            name: text for name in names if (text := book.as_csv(name, stated_separator(spec)))
        }
        for name in _chosen(list(texts), "sheet", spec):
            sheet = File(f"{file.path}/{name}.csv", len(texts[name]), file.modified)
            yield sheet, partial(pa.BufferReader, texts[name])


def _chosen(names: Sequence[str], kind: str, spec: Input) -> list[str]:
    """Of several, one may be a read-me or a list of products, so the user must say."""
    pattern = spec.option(kind)
    if not names:
        raise InputError(f"it has no {kind} with data")
    if pattern is None and len(names) == 1:
        return list(names)
    matching = [
        name
        for name in names
        if pattern and (name == pattern or fnmatchcase(name, pattern) or name_of(name) == pattern)
    ]
    if matching:
        return matching
    shown = ", ".join(map(repr, names[:MOST_NAMES_SHOWN])) + ", ..." * bool(
        names[MOST_NAMES_SHOWN:]
    )
    raise InputError(
        f"its {kind}s are {shown}. Set input.options.{kind} to one of them, or to a pattern such "
        "as '*' for several with the same columns"
    )
