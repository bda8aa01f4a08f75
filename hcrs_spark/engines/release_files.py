"""A release as files, in the format of its source."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from hcrs_spark.config.model import Input, Output
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.engines.dataset import Dataset, InMemory, Piece, like
from hcrs_spark.engines.file_dataset import FileDataset, access_to
from hcrs_spark.engines.file_writing import PartLayout, write_parts
from hcrs_spark.engines.filesystem import DirectFileSystem, FileSystem, name_of, with_scheme
from hcrs_spark.engines.listing import list_input
from hcrs_spark.errors import InputError
from hcrs_spark.formats.base import Format, TextFormat
from hcrs_spark.formats.registry import FORMATS

BOOKKEEPING = r"_SUCCESS|_(common_)?metadata|_(committed|started)_.*|.*\.crc|\.DS_Store"


@dataclass(frozen=True)
class ReleaseFiles:
    source: Dataset
    output: Output

    @property
    def format(self) -> Format | None:
        """None for one that only Spark has. A table becomes Parquet, unless a format is named."""
        format, spec = self.source.format, self.source.description.spec
        if format is None and (kind := FORMATS.get(spec.format or "parquet")):
            format = kind(spec, self.source.description.schema)
        options = {key.lower(): value for key, value in self.output.options.items()}
        return format and replace(format, options=options)

    @property
    def keeps_order(self) -> bool:
        return self.format is not None and not self.source.description.partitioned_by

    def write(self, pieces: Partitioned[Piece], schema: pa.Schema, folder: str, run: str) -> None:
        layout = PartLayout(schema, self.source.description.partitioned_by)
        write_files(pieces, self.format, layout, folder, run, self.source, self.output.options)
        files = pieces.engine.locate(with_scheme(folder))[0]
        if not any(file.size for file in files.files(folder)):
            files.delete(folder)
            self._write_empty_file(files, schema, folder, run)

    def _write_empty_file(
        self, files: FileSystem, schema: pa.Schema, directory: str, run: str
    ) -> None:
        """A release without rows has no partitions, so one file has all of its columns."""
        format, stem = self.format, f"{directory}/part-00000-{run}"
        if format and format.can_write and isinstance(files, DirectFileSystem):
            format.writer(files.create(stem + format.extension), schema).close()
        elif isinstance(format, TextFormat):
            header = "".join(f"{line}\n" for line in format.preamble(schema))
            files.write(stem + format.extensions[0], header)
        else:
            no_rows: Partitioned[Piece] = self.source.engine.spread([[]])
            layout = PartLayout(schema, ())
            write_files(no_rows, format, layout, directory, run, self.source, self.output.options)

    def open(self, schema: pa.Schema, path: str, is_ours: bool) -> Dataset:
        """`schema` is what we release; another tool may have released more."""
        engine, format, description = self.source.engine, self.format, self.source.description
        spec = Input(path=with_scheme(path))
        if format is None:
            options = {k: v for k, v in description.spec.options.items() if "asof" not in k.lower()}
            spec = description.spec.model_copy(update={"path": spec.path, "options": options})
            return engine.spark(f"input.format: {spec.format}").load(
                spec, description.partitioned_by
            )
        listing = list_input(engine, spec)
        listing.check_no_table()
        for file in listing.hidden:
            if file.size and not re.fullmatch(BOOKKEEPING, name_of(file.path)):
                raise InputError(
                    f"The release holds {file.path}, which cannot be checked. Remove it."
                )
        if not listing.files:
            return InMemory(engine, schema.empty_table(), like(description, schema))
        access = access_to(engine, listing, spec)
        keys = [key for key in description.partitioned_by if key in listing.partitioned_by]
        in_files = PartLayout(schema, keys).in_files
        try:
            return FileDataset(access, format.of_release(access, in_files, is_ours))
        except InputError as error:
            raise InputError(f"The release {path}: {str(error).rstrip('.')}.") from None


def write_files(
    pieces: Partitioned[Piece],
    format: Format | None,
    layout: PartLayout,
    folder: str,
    run: str,
    source: Dataset | None = None,
    options: Mapping[str, str] | None = None,
) -> None:
    engine = pieces.engine
    if format and format.can_write and engine.locate(with_scheme(folder))[0].is_direct:
        write_parts(pieces, format, layout, folder, run)
    else:
        spark = engine.spark("these output.options")
        spark.write_with_spark(pieces, source, format, layout, folder, options or {})
