"""Read text as chunks of UTF-8 that end with a whole line."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.errors import InputError
from hcrs_spark.formats.base import HEAD_ROWS, Chunks

CHUNK_BYTES = 4 << 20
HEAD_BYTES = 1 << 18
LONGEST_RECORD = 256 << 20
LINE_BREAK = re.compile(rb"\r\n|\r|\n")


def undecodable(encoding: str, key: str) -> InputError:
    return InputError(
        f"it is not {encoding.upper()} text; set {key} to its encoding, such as cp1252 or utf-16"
    )


def bytes_in(
    stream: pa.NativeFile, share: slice | None, size: int = CHUNK_BYTES
) -> Iterator[bytes]:
    """All of a stream, or the lines that begin within a range of its bytes."""
    if share is None:
        yield from iter(partial(stream.read, size), b"")
        return
    if share.start:
        stream.seek(share.start - 1)
        for skipped in _to_line_end(stream):
            if stream.tell() >= share.stop and not skipped.endswith(b"\n"):
                return
    data = b"\n"
    while (left := share.stop - stream.tell()) > 0 and (data := stream.read(min(size, left))):
        yield data
    if not data.endswith(b"\n"):
        yield from _to_line_end(stream)


def _to_line_end(stream: pa.NativeFile) -> Iterator[bytes]:
    while data := stream.read(1 << 16):
        line, found, rest = data.partition(b"\n")
        stream.seek(stream.tell() - len(rest))
        yield line + found
        if found:
            return


def as_chunks(raw: Iterable[bytes], encoding: str, key: str = "input.encoding") -> Chunks:
    decoder, is_first = codecs.getincrementaldecoder(encoding)(), True
    pending = bytearray()  # appending to it is linear, however long a line is
    try:
        for data in raw:
            if encoding != "utf-8" or not data.isascii() or decoder.getstate()[0]:
                data = decoder.decode(data).encode()
            # UTF-16 passes for UTF-8, with a NUL beside each letter.
            if b"\0" in data:
                raise UnicodeError
            data, is_first = data.removeprefix(codecs.BOM_UTF8) if is_first else data, False
            if end := data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1:
                yield b"".join([pending, data[:end]])
                pending.clear()
            pending += data[end:]
            check_length(len(pending), "a line does not end")
        decoder.decode(b"", final=True)
    except UnicodeError:
        raise undecodable(encoding, key) from None
    if pending:
        yield b"".join([pending, b"\n"])


def check_length(byte_count: int, fault: str) -> None:
    if byte_count > LONGEST_RECORD:
        raise InputError(f"{fault} within {LONGEST_RECORD >> 20} MB")


class RecordBuffer:
    """Yields chunks, each after what its reader has handed back as the start of a record.

    That start is parsed again only once the data has doubled, so a long record takes linear time.
    """

    def __init__(self, chunks: Iterable[bytes], fault: str) -> None:
        self._chunks, self._fault, self.pending = chunks, fault, b""

    def __iter__(self) -> Chunks:
        parts, size = [], 0
        for chunk in self._chunks:
            parts.append(chunk)
            if (size := size + len(chunk)) >= len(self.pending):
                yield self._take(parts)
                parts, size = [], 0
        if parts:
            yield self._take(parts)

    def _take(self, parts: list[bytes]) -> bytes:
        data, self.pending = b"".join([self.pending, *parts] if self.pending else parts), b""
        return data

    def hand_back(self, data: bytes) -> None:
        check_length(len(data), self._fault)
        self.pending = data


def lines_of(chunk: bytes) -> pa.Array:
    if b"\r" in chunk:
        chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = pc.split_pattern(pa.array([chunk], pa.binary()), b"\n").flatten()
    return lines.view(pa.string())[:-1]


def head_of(chunk: bytes) -> list[str]:
    """The first lines."""
    end = chunk.rfind(b"\n", 0, HEAD_BYTES) + 1 or len(chunk)
    return list(lines_of(chunk[:end])[:HEAD_ROWS].to_pylist())
