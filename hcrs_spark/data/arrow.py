"""Small tools for Arrow arrays and batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Counts, Mask, Ragged
from hcrs_spark.errors import InputError


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind))


def to_mask(flags: pa.Array) -> Mask:
    return np.array(flags.fill_null(False), np.bool_)


def lengths_of(lists: pa.Array) -> Counts:
    return np.asarray(pc.list_value_length(lists).fill_null(0), np.int64)


def bytes_of(texts: pa.Array) -> tuple[Counts, NDArray[np.uint8]]:
    """Text i is `data[offsets[i]:offsets[i + 1]]`. Both are read-only."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets or bytes(4), np.int32)[texts.offset :][: len(texts) + 1]
    starts = (bounds - bounds[0]).astype(np.int64)
    content = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    content.flags.writeable = False  # so that Numba compiles one version of each kernel
    return starts, content


def changed_where(texts: pa.Array, where: pa.Array, change: Callable[[Any], Any]) -> pa.Array:
    """Apply a slow `change` to the marked values alone."""
    where = where.fill_null(False)
    if not where.true_count:
        return texts
    return pc.replace_with_mask(texts, where, pa.array(change(texts.filter(where)), texts.type))


def joined(batches: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    return one_batch(pa.Table.from_batches(batches))


def one_batch(table: pa.Table) -> pa.RecordBatch:
    columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    return pa.RecordBatch.from_arrays(columns, schema=table.schema)


def runs_of[T](
    values: Iterable[T], weight: Callable[[T], float], least: float
) -> Iterator[list[T]]:
    """The values in runs that weigh `least` or more, but for the last."""
    run, held = [], 0.0
    for value in values:
        run.append(value)
        if (held := held + weight(value)) >= least:
            yield run
            run, held = [], 0
    if run:
        yield run


def at_least(size: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows in batches of `size` bytes or more, but for the last."""
    return map(joined, runs_of(filter(len, batches), lambda batch: batch.nbytes, size))


def replaced(batch: pa.RecordBatch, columns: Mapping[str, pa.Array]) -> pa.RecordBatch:
    arrays = [columns.get(name, batch[name]) for name in batch.schema.names]
    return pa.RecordBatch.from_arrays(arrays, schema=batch.schema)


def with_leaves(kind: pa.DataType, leaf: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type with `leaf` applied at every depth, and every kind of list as a plain one."""
    types = pa.types
    if types.is_struct(kind):
        return pa.struct([field.with_type(with_leaves(field.type, leaf)) for field in kind])
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pa.list_(with_leaves(kind.value_type, leaf))
    return with_leaves(kind.value_type, leaf) if types.is_dictionary(kind) else leaf(kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """One type for each kind of value. A dictionary would also keep the names of deleted items."""
    same = {pa.large_string(): pa.string(), pa.string_view(): pa.string(), pa.null(): pa.string()}
    same |= {pa.float16(): pa.float32()}
    same |= {pa.large_binary(): pa.binary(), pa.binary_view(): pa.binary()}
    return with_leaves(kind, lambda leaf: next((b for a, b in same.items() if a == leaf), leaf))


def cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    if pa.types.is_large_list(column.type) and pa.types.is_list(kind):
        offsets = np.append(0, np.cumsum(lengths_of(column))).astype(np.int32)
        values = cast(column.flatten(), kind.value_type)
        return pa.ListArray.from_arrays(offsets, values, kind, mask=column.is_null())
    if pa.types.is_dictionary(column.type):
        column = pa.DictionaryArray.from_arrays(column.indices, cast(column.dictionary, kind))
    try:
        return pa.nulls(len(column), kind) if pa.types.is_null(column.type) else column.cast(kind)
    except pa.ArrowNotImplementedError:
        raise InputError(
            f"A column of type {column.type} cannot be read. Convert it to {kind}."
        ) from None


def ranks_among_equals(values: NDArray[Any]) -> Counts:
    """For each value, how many equal ones came before it."""
    coded, rank = pa.array(values).dictionary_encode(), np.zeros(len(values), np.int64)
    if len(coded.dictionary) < len(values):
        numbers = Ragged(np.arange(len(values) + 1), np.array(coded.indices))
        equals = numbers.transpose(len(coded.dictionary))
        rank[equals.values] = equals.places
    return rank
