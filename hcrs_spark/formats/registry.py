"""Choose the format of an input. This is the one place that knows them all."""

import re
from pathlib import PurePosixPath

from hcrs_spark.config.model import Input, Output
from hcrs_spark.errors import InputError
from hcrs_spark.formats import workbook
from hcrs_spark.formats.base import Files, Format
from hcrs_spark.formats.columnar import Orc, Parquet
from hcrs_spark.formats.csv import Csv
from hcrs_spark.formats.csv_header import stated_separator
from hcrs_spark.formats.json_lines import JsonLines
from hcrs_spark.formats.lines import Lines
from hcrs_spark.formats.not_baskets import check_not_another_kind
from hcrs_spark.formats.spmf import Spmf

FORMATS: dict[str, type[Format]] = {f.name: f for f in (Spmf, Lines, Csv, JsonLines, Parquet, Orc)}
EXTENSIONS = {extension: name for name, each in FORMATS.items() for extension in each.extensions}
EXTENSIONS |= {"": "text", ".arff": "text", ".log": "text", ".tsv": "tsv", ".avro": "avro"}
COMPRESSED = re.compile(r"\.(gz|bz2|zst|lz4|snappy|deflate)$")
# Options of Spark's readers that ours follow, or that change nothing where values stay as written.
KNOWN_OPTIONS = {
    "sep", "quote", "escape", "comment", "header", "nullvalue", "multiline", "recursivefilelookup",
    "pathglobfilter", "basepath", "modifiedafter", "modifiedbefore", "mergeschema", "inferschema",
    "mode", "ignorecorruptfiles", "ignoremissingfiles", "maxcolumns", "maxcharspercolumn",
    "enforceschema", "ignoreleadingwhitespace", "ignoretrailingwhitespace", "samplingratio",
    "dateformat", "timestampformat", "unescapedquotehandling", "emptyvalue", "escapequotes",
    "member", "sheet",
}  # fmt: skip


def format_name(spec: Input, paths: list[str]) -> str:
    # Archives and workbooks have been unpacked, and what they held goes by its own name.
    if spec.format and f".{spec.format}" not in (".zip", ".excel", *workbook.EXTENSIONS):
        return EXTENSIONS.get(f".{spec.format}", spec.format)
    found = {EXTENSIONS.get(PurePosixPath(COMPRESSED.sub("", p.lower())).suffix): p for p in paths}
    if None in found:
        raise InputError(
            f"Cannot tell the format of {found[None]}. Set input.format, or leave the file out "
            "with a glob in input.path."
        )
    if len(found) > 1:
        raise InputError(
            f"The input mixes formats ({', '.join(found.values())}). Choose the files with a glob "
            "in input.path."
        )
    return str(next(iter(found)))


def settled(spec: Input, name: str) -> Input:
    """The spec with those of Spark's options that have a key of their own moved there."""
    options, changes = {key.lower(): value for key, value in spec.options.items()}, {}
    if stated := options.pop("encoding", None) or options.pop("charset", None):
        try:
            changes["encoding"] = Input(encoding=stated).encoding
        except ValueError:
            raise InputError("input.options.encoding is not a known encoding.") from None
    for key in ("quote", "escape"):
        if len(options.get(key, "").encode()) > 1:
            raise InputError(f"input.options.{key} must be one ASCII character.")
    if "delimiter" in options:
        options["sep"] = options.pop("delimiter")
    if options.get("linesep") in ("\n", "\r\n", "\r"):
        del options["linesep"]
    if name == "tsv" and not stated_separator(spec.model_copy(update={"options": options})):
        options["sep"] = "\t"
    spec = spec.model_copy(update={**changes, "options": options})
    if spec.header is None and "header" in options:
        spec = spec.model_copy(update={"header": spec.flag("header")})
    if "nullvalue" in options:
        spec = spec.model_copy(update={"missing": [*(spec.missing or []), options["nullvalue"]]})
    return (
        spec
        if name in ("text", "spmf")
        else spec.model_copy(update={"format": name.replace("tsv", "csv")})
    )


def is_for_spark(spec: Input, name: str) -> bool:
    """Must Spark's own reader take this input?"""
    unknown = sorted(set(spec.options) - KNOWN_OPTIONS)
    if unknown and name in ("text", "spmf", "csv", "tsv"):
        raise InputError(f"input.options.{unknown[0]} is not an option for {name} files.")
    return bool(unknown) or name not in (*FORMATS, "tsv")


def open_format(spec: Input, name: str, output: Output, files: Files) -> Format:
    if name in ("text", "csv", "tsv"):
        check_not_another_kind(files.first_bytes())
    if name == "text" and Spmf.recognises(spec, files):
        name = "spmf"
    return FORMATS[name.replace("tsv", "csv")].open(spec, output, files)
