"""The kinds of data that the library takes. Each is also the destination of its own release."""

from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib import import_module
from typing import Any

import pyarrow as pa

from hcrs_spark.config.model import Config
from hcrs_spark.data.roles import Description
from hcrs_spark.engines.base import Engine, Partitioned
from hcrs_spark.engines.dataset import Dataset, InMemory, Piece, like
from hcrs_spark.engines.local import LocalEngine
from hcrs_spark.errors import InputError
from hcrs_spark.publish.audit import Pages
from hcrs_spark.publish.destination import Destination


class Container(Destination):
    """Anything with Arrow's stream interface."""

    is_on_spark = False

    def __init__(self, data: Any) -> None:
        self.data = data
        self.release: Any = None

    @contextmanager
    def engine(self, config: Config) -> Iterator[Engine]:
        if config.engine == "local" or (config.engine == "auto" and config.miner != "fpgrowth"):
            yield LocalEngine(config.limits.memory_mb)
            return
        from hcrs_spark.engines.spark.session import for_job

        with for_job(config) as engine:
            yield engine

    def dataset(self, engine: Engine, config: Config) -> Dataset:
        try:
            self.table = self._to_arrow(config)
        except pa.ArrowInvalid, pa.ArrowTypeError, OverflowError:
            # Arrow's message would quote a value.
            raise InputError(
                "A column mixes types, or has values that Arrow cannot hold. Convert it."
            ) from None
        return InMemory(engine, self.table, Description(config.input, self.table.schema))

    def stage(self, pieces: Partitioned[Piece], schema: pa.Schema, source: Dataset) -> Dataset:
        batches = [
            pa.record_batch(p.batch.columns, schema=schema) for p in pieces.collect(bulky=True)
        ]
        table = pa.Table.from_batches(batches, schema)
        for place, field in enumerate(schema):
            with suppress(pa.ArrowException, KeyError):  # a list of fixed size has lost entries
                own = table[place].cast(self.table.schema.field(field.name).type)
                table = table.set_column(place, field.name, own)
        self.release = self._from_arrow(table)
        return InMemory(source.engine, table, like(source.description, schema))

    def publish(self, report: Pages) -> None:
        """The caller takes `release`."""

    def _to_arrow(self, config: Config) -> pa.Table:
        return pa.table(self.data)

    def _from_arrow(self, table: pa.Table) -> Any:
        if _package_of(self.data) == "polars":
            return import_module("polars").from_arrow(table)
        if isinstance(self.data, pa.RecordBatch):
            return pa.record_batch([c.combine_chunks() for c in table.columns], schema=table.schema)
        return table.to_reader() if isinstance(self.data, pa.RecordBatchReader) else table


class PandasFrame(Container):
    """The levels of the index are columns like any other, if `id` or `keep` names them."""

    def _to_arrow(self, config: Config) -> pa.Table:
        wanted, levels = {*config.input.id, *config.output.keep}, self.data.index.names
        self.index = [n for n in levels if n and {n, "all"} & wanted and n not in self.data]
        self.frame = self.data.reset_index(self.index) if self.index else self.data
        names = list(map(str, self.frame.columns))
        if len(set(names)) < len(names):
            raise InputError("The DataFrame has two columns with one name.")
        return pa.table([_from_series(self.frame[label]) for label in self.frame.columns], names)

    def _from_arrow(self, table: pa.Table) -> Any:
        pandas, labels = (
            import_module("pandas"),
            {str(label): label for label in self.frame.columns},
        )
        columns = {}
        for name, column in zip(table.column_names, table.columns):
            kind = self.frame[labels[name]].dtype
            if pa.types.is_nested(column.type):
                series = pandas.Series(column.to_pylist(), dtype=object)
            else:
                series = column.to_pandas(integer_object_nulls=True)
            with suppress(TypeError, ValueError):
                # The source's categories would name the deleted items.
                series = series if kind == "category" else series.astype(kind)
            columns[labels[name]] = series
        frame, index = pandas.DataFrame(columns), self.data.index
        if levels := [level for level in self.index if level in frame]:
            return frame.set_index(levels)
        is_whole = isinstance(index, pandas.RangeIndex) and len(frame) == len(index)
        return frame.set_axis(index) if is_whole else frame


def _from_series(series: Any) -> pa.Array:
    series = series.sparse.to_dense() if hasattr(series, "sparse") else series
    if series.dtype == "object":
        series = series.map(_in_order) if any(isinstance(v, Set) for v in series[:1000]) else series
    array = pa.array(series, from_pandas=True)
    is_exotic = pa.types.is_dictionary(array.type) and isinstance(
        array.type.value_type, pa.ExtensionType
    )
    return pa.array(series.astype("string")) if is_exotic else array


def _in_order(basket: Any) -> Any:
    """A set's order differs from one process to the next."""
    return sorted(basket, key=str) if isinstance(basket, Set) else basket


class BasketList(Container):
    def _to_arrow(self, config: Config) -> pa.Table:
        self.data = list(self.data)
        if not all(
            isinstance(b, Iterable | None) and not isinstance(b, Mapping) for b in self.data
        ):
            raise InputError(
                "Each basket must be a list, tuple or set of items, or a line of text."
            )
        self.kinds = {type(basket) for basket in self.data} - {type(None)}
        return pa.table({config.input.items or "items": list(map(_in_order, self.data))})

    def _from_arrow(self, table: pa.Table) -> Any:
        baskets, (kind, *others) = table[0].to_pylist(), self.kinds
        if others or kind not in (tuple, set, frozenset):
            return baskets
        return [None if basket is None else kind(basket) for basket in baskets]


class SparkFrame(Container):
    is_on_spark = True

    def engine(self, config: Config) -> AbstractContextManager[Engine]:  # type: ignore[override]
        from hcrs_spark.engines.spark.session import borrowed

        return borrowed(self.data.sparkSession, config.limits.memory_mb)

    def dataset(self, engine: Engine, config: Config) -> Dataset:
        return engine.spark("a Spark DataFrame").open_frame(
            self.data, Description(config.input, pa.schema([]))
        )

    def stage(self, pieces: Partitioned[Piece], schema: pa.Schema, source: Dataset) -> Dataset:
        spark = source.engine.spark("a Spark DataFrame")
        self.release = spark.checkpoint(pieces, schema, source)
        return spark.open_frame(self.release, like(source.description, schema))


def _package_of(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def container_of(data: Any) -> Container:
    packages = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    if "pyspark" in packages and hasattr(data, "sparkSession"):
        return SparkFrame(data)
    if "pandas" in packages:
        return PandasFrame(data) if hasattr(data, "columns") else BasketList(data)
    if isinstance(data, pa.Array | pa.ChunkedArray) or type(data).__name__ == "Series":
        return BasketList(data.to_list() if "polars" in packages else data.to_pylist())
    if hasattr(data, "__arrow_c_stream__"):
        return Container(data)
    if isinstance(data, Iterable) and not isinstance(data, str | bytes | Mapping):
        return BasketList(data)
    raise InputError(
        "The data must be a Spark or pandas DataFrame, an Arrow table or a list of baskets."
    )
