"""JSON objects, one after another. Numbers and booleans are released as they were written."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import offsets_of
from hcrs_spark.algorithms.jit import kernel
from hcrs_spark.config.model import Input, Output
from hcrs_spark.data.arrow import changed_where, is_text, lengths_of, one_batch, with_leaves
from hcrs_spark.data.values import LITERAL
from hcrs_spark.errors import InputError
from hcrs_spark.formats.base import Chunks, Files, Format, TextFormat, merged
from hcrs_spark.formats.chunks import RecordBuffer

NOT_JSON = "it has a line that is not a JSON object"
MAX_DEPTH = 60  # of objects and arrays; Arrow exchanges no schema deeper than 64
MALFORMED, TOO_DEEP = -1, -2
MIXED = pa.binary()  # no JSON value has this type
# Text that was cut within an emoji has one half of a surrogate pair.
HALF_A_LETTER = re.compile(rb"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..")
QUOTE, BACKSLASH, NEWLINE, SPACE, COMMA, COLON = b'"\\\n ,:'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b"{}[]"
LITERAL_START = np.frombuffer(json.dumps(LITERAL)[:-1].encode(), np.uint8)
STARTS_LITERAL = np.isin(np.arange(256), list(b"-0123456789tfNI"))
ENDS_LITERAL = np.isin(np.arange(256), list(b' \t\r\n,:[]{}"'))


@dataclass(frozen=True)
class JsonLines(TextFormat):
    as_written: bool = False  # else values have types, as a table needs

    name = "json"
    extensions = (".json", ".jsonl", ".ndjson")

    @classmethod
    def open(cls, spec: Input, output: Output, files: Files) -> Format:
        return cls(spec, _infer(files, not output.table), as_written=not output.table)

    def of_release(self, files: Files, released: pa.Schema, is_ours: bool) -> Format:
        schema = released if is_ours and self.as_written else _infer(files, self.as_written)
        return replace(self, schema=schema)

    def parse(self, chunks: Chunks, at_start: bool, wanted: list[int]) -> Iterator[list[pa.Array]]:
        schema = pa.schema(self.schema.field(place) for place in wanted)
        return (one_batch(_parsed(o, schema)).columns for o in _objects(chunks, self.as_written))

    def render(self, batch: pa.RecordBatch, released: pa.Schema) -> pa.Array:
        return _rendered(pa.StructArray.from_arrays(batch.columns, released.names))


def _infer(files: Files, as_written: bool) -> pa.Schema:
    found = files.survey(partial(_schemas, as_written))
    schema = merged((schema for schemas in found for schema in schemas), widen=True)
    if not len(schema):
        raise InputError("The input is empty: it has no JSON object with a key.")
    return pa.schema((f.name, pa.null() if f.type == MIXED else f.type) for f in schema)


def _schemas(as_written: bool, chunks: Chunks) -> list[pa.Schema]:
    def undated(kind: pa.DataType) -> pa.DataType:
        return pa.string() if pa.types.is_timestamp(kind) else kind

    schemas = dict.fromkeys(map(_schema_of, _objects(chunks, as_written)))
    return [pa.schema((f.name, with_leaves(f.type, undated)) for f in each) for each in schemas]


def _schema_of(lines: pa.Buffer) -> pa.Schema:
    with suppress(InputError):
        return _parsed(lines, None).schema
    # A key whose values differ in kind is no fault as long as nobody asks for it.
    try:
        rows = [json.loads(line) for line in lines.to_pybytes().splitlines()]
    except ValueError:
        raise InputError(NOT_JSON) from None
    kinds = dict.fromkeys((key for row in rows for key in row), MIXED)
    for key in kinds:
        with suppress(pa.ArrowException):
            kinds[key] = pa.array([row.get(key) for row in rows]).type
    return pa.schema(kinds)


def _parsed(lines: pa.Buffer, schema: pa.Schema | None) -> pa.Table:
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
    parsing = pyarrow.json.ParseOptions(schema, None, "infer" if schema is None else "ignore")
    try:
        return pyarrow.json.read_json(pa.BufferReader(lines), reading, parsing)
    except pa.ArrowInvalid:
        raise InputError(f"{NOT_JSON}, or that has a key twice") from None


def _objects(chunks: Chunks, as_written: bool) -> Iterator[pa.Buffer]:
    buffer = RecordBuffer(chunks, "a JSON object does not end")
    for data in buffer:
        if b"\\ud" in data or b"\\uD" in data:
            data = HALF_A_LETTER.sub(lambda found: found[1] or rb"\ufffd", data)
        lines, used = _object_lines(np.frombuffer(data, np.uint8), as_written)
        if used == TOO_DEEP:
            raise InputError(f"a JSON value is nested more than {MAX_DEPTH} levels deep")
        if used == MALFORMED:
            raise InputError(NOT_JSON)
        buffer.hand_back(data[used:])
        if len(lines):
            yield pa.py_buffer(lines)
    if buffer.pending:
        raise InputError(NOT_JSON)


@kernel
def _object_lines(data: NDArray[np.uint8], as_written: bool) -> tuple[NDArray[np.uint8], int]:
    """Each whole object on a line of its own, and how much of the data they took, or a fault.

    With `as_written`, numbers and booleans become strings that begin with LITERAL.
    """
    out = np.empty(5 * len(data) + 16, np.uint8)
    size = done = used = depth = array_depth = 0
    in_string = in_literal = escaped = False
    for at in range(len(data)):
        byte = data[at]
        if in_string:
            in_string, escaped = escaped or byte != QUOTE, byte == BACKSLASH and not escaped
        elif not depth and byte != OPEN_OBJECT:
            if byte > SPACE and byte != OPEN_ARRAY and byte != CLOSE_ARRAY and byte != COMMA:
                return out[:0], MALFORMED
            used = at + 1
            continue
        elif ENDS_LITERAL[byte]:
            out[size], size, in_literal = QUOTE, size + in_literal, False
            in_string, byte = byte == QUOTE, max(byte, np.uint8(SPACE))
            depth += (byte == OPEN_OBJECT) - (byte == CLOSE_OBJECT)
            array_depth += (byte == OPEN_ARRAY) - (byte == CLOSE_ARRAY)
            if depth + array_depth > MAX_DEPTH:
                return out[:0], TOO_DEEP
        elif as_written and not in_literal and STARTS_LITERAL[byte]:
            for mark in LITERAL_START:
                out[size], size = mark, size + 1
            in_literal = True
        out[size], size = byte, size + 1
        if not depth:
            out[size], size = NEWLINE, size + 1
            done, used = size, at + 1
    return out[:done], used


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _rendered(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_struct(kind):
        parts = [
            part
            for place, (field, column) in enumerate(zip(kind, values.flatten()))
            for part in ("," * bool(place) + _dumped(field.name) + ":", _rendered(column))
        ]
        texts = _joined(pc.if_else(values.is_valid(), "{", None), *parts, "}")
    elif pa.types.is_list(kind):
        offsets = offsets_of(lengths_of(values)).astype(np.int32)
        lists = pa.ListArray.from_arrays(offsets, _rendered(values.flatten()))
        texts = _joined(pc.if_else(values.is_valid(), "[", None), pc.binary_join(lists, ","), "]")
    elif pa.types.is_floating(kind):
        unusual = pc.invert(pc.is_finite(values))
        texts = values.cast(pa.string())
        texts = changed_where(texts, unusual, lambda some: [_dumped(float(str(v))) for v in some])
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
        texts = values.cast(pa.string())
    else:
        texts = _strings(values if is_text(kind) else values.cast(pa.string()))
    return texts.fill_null("null")


def _strings(values: pa.Array) -> pa.Array:
    is_literal = pc.starts_with(values, LITERAL)
    if not is_literal.false_count:
        return pc.utf8_ltrim(values, LITERAL)
    special = pc.and_not(pc.match_substring_regex(values, r'["\\\x00-\x1f]'), is_literal)
    escaped = changed_where(values, special, lambda some: [_dumped(str(v))[1:-1] for v in some])
    return pc.if_else(is_literal, pc.utf8_ltrim(values, LITERAL), _joined('"', escaped, '"'))


def _dumped(value: str | float) -> str:
    return json.dumps(value, ensure_ascii=False)
