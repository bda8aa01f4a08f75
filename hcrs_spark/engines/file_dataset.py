"""A dataset in files of one of our own formats."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import pyarrow as pa

from hcrs_spark.config.model import Input, Output
from hcrs_spark.data.arrow import at_least, cast
from hcrs_spark.data.columns import position_of
from hcrs_spark.engines.base import Engine, Partitioned
from hcrs_spark.engines.dataset import Dataset, Piece
from hcrs_spark.engines.file_access import DirectAccess, FileAccess, SplitId, reading
from hcrs_spark.engines.listing import Listing, list_input
from hcrs_spark.engines.tables.choice import versioned_table
from hcrs_spark.engines.unpacking import for_sheets, unpacked
from hcrs_spark.errors import HcrsError, InputError
from hcrs_spark.formats import registry
from hcrs_spark.formats.base import HEAD_ROWS, ColumnarFormat, Format, TextFormat, check_readable

HADOOP_CODECS = (".lz4", ".snappy", ".deflate")


class FileDataset(Dataset):
    format: Format
    has_row_order = has_stable_order = True

    def __init__(self, access: FileAccess, format: Format) -> None:
        self.access, self.format, self.engine = access, format, access.engine
        self.description = format.describe(access.partitioned_by)
        self.paths = access.listing.paths

    def read(self, columns: Sequence[str]) -> Partitioned[Piece]:
        format, listing, schema = self.format, self.access.listing, self.description.schema
        fields = [schema.field(position_of(column)) for column in columns]
        stored = [place for place in map(position_of, columns) if place < len(format.schema)]
        for field in fields:
            check_readable(field)
        paths, partitions = self.paths, [listing.partition_of(path) for path in self.paths]

        def pieces(split: SplitId, parts: Iterable[list[pa.Array]]) -> Iterator[Piece]:
            """The partition columns are the last ones."""
            row = 1 + (format.header_rows if isinstance(format, TextFormat) else 0)
            for arrays in parts:
                values = (partitions[split[0]][field.name] for field in fields[len(stored) :])
                constants = [pa.repeat(pa.scalar(v, pa.string()), len(arrays[0])) for v in values]
                batch = pa.record_batch([*arrays, *constants], list(columns))
                yield Piece(split, batch, None if split[1] else row)
                row += len(batch)

        if isinstance(format, TextFormat):
            return self.access.over_text(lambda s, c: pieces(s, format.parse(c, not s[1], stored)))

        def conformed(
            splits: Iterator[tuple[SplitId, Iterable[pa.RecordBatch]]],
        ) -> Iterator[Piece]:
            for split, batches in splits:
                with reading(paths[split[0]]):
                    yield from pieces(split, (_columns(b, fields[: len(stored)]) for b in batches))

        assert isinstance(format, ColumnarFormat)
        return self.access.batches(format, [f.name for f in fields[: len(stored)]]).map(conformed)

    def head(self, columns: Sequence[str]) -> pa.RecordBatch:
        ordered = sorted(set(columns), key=position_of)
        stored = [place for place in map(position_of, ordered) if place < len(self.format.schema)]
        if isinstance(self.format, TextFormat) and len(stored) == len(ordered):
            try:
                for arrays in self.format.parse(iter([self.access.first_bytes()]), True, stored):
                    return pa.record_batch(arrays, ordered).select(list(columns))[:HEAD_ROWS]
            except InputError:
                pass  # the head may end within a record; the full reader knows better
        first = replace(
            self.access, listing=replace(self.access.listing, files=self.access.listing.files[:1])
        )
        pieces = FileDataset(replace(first, is_whole=True), self.format).read(ordered)
        heads = pieces.map(
            lambda own: [p.batch[:HEAD_ROWS] for p, _ in zip(own, range(1))]
        ).collect()
        empty = pa.RecordBatch.from_pylist(
            [], pa.schema((c, self.description.type_of(c)) for c in ordered)
        )
        return next(at_least(1 << 40, heads), empty).select(list(columns))[:HEAD_ROWS]

    def unsplit(self) -> Dataset | None:
        whole = isinstance(self.format, TextFormat) and self.access.unsplit()
        return FileDataset(whole, self.format) if whole else None

    def faults_explained(self) -> AbstractContextManager[None]:
        return self.access.faults_explained()

    def check_unchanged(self) -> None:
        """Files that have arrived since the listing wait for the next run."""
        listing, now = self.access.listing, list_input(self.engine, self.description.spec).files
        if changed := set(listing.packed or listing.files) - set(now):
            raise HcrsError(f"{min(changed).path} changed during the run. Nothing was published.")

    def check_has_column(self, file: int, column: str) -> None:
        listing, name = self.access.listing, self.description.names[column]
        alone = replace(self.access, listing=replace(listing, files=[listing.files[file]]))
        if (
            name
            not in self.format.of_release(alone, self.format.schema, is_ours=False).schema.names
        ):
            raise InputError(f"{self.paths[file]} has no column {name!r}, unlike the other files.")


def _columns(batch: pa.RecordBatch, fields: Sequence[pa.Field]) -> list[pa.Array]:
    present = set(batch.schema.names)
    arrays = [
        cast(batch[f.name], f.type) if f.name in present else pa.nulls(len(batch), f.type)
        for f in fields
    ]
    for array in arrays:
        array.validate(full=True)
    return arrays


def access_to(engine: Engine, listing: Listing, spec: Input) -> FileAccess:
    whole = spec.flag("multiLine")
    needs_hadoop = any(path.endswith(HADOOP_CODECS) for path in listing.paths)
    if listing.packed or (listing.system.is_direct and not needs_hadoop):
        return DirectAccess(engine, listing, spec.encoding, whole)
    return engine.spark("files in Hadoop's own compressions").file_access(listing, spec, whole)


def open_input(engine: Engine, spec: Input, output: Output) -> Dataset:
    if table := versioned_table(engine, spec.format, spec, output):
        return table.open(spec)
    if spec.table:
        return engine.spark("input.table").catalog.open(spec)
    listing = list_input(engine, spec)
    if spec.format == "hudi":
        return engine.spark(f"input.format: {spec.format}").load(spec, [])
    listing.check_no_table()
    if not listing.files:
        raise InputError(
            f"The input is empty: {spec.path} has no data outside files named _* or .*"
        )
    listing = unpacked(listing, spec)
    name = registry.format_name(spec, listing.paths)
    spec = registry.settled(for_sheets(spec, listing), name)
    if registry.is_for_spark(spec, name) or listing.is_stream_output:
        if listing.packed:
            raise InputError("This input.format, or these input.options, need unpacked files.")
        return engine.spark("this input.format, or these input.options").load(
            spec, listing.partitioned_by
        )
    access = access_to(engine, listing, spec)
    try:
        return FileDataset(access, registry.open_format(spec, name, output, access))
    except InputError as error:
        # Faults in the head of the first file come without its name, as part of a sentence.
        if str(error).endswith("."):
            raise
        raise InputError(f"{listing.paths[0]}: {error}.") from None
