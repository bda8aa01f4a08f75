"""Choose what reaches a Delta or Iceberg table: Spark's connector, or a Python library."""

from importlib.util import find_spec
from typing import Any, cast

from hcrs_spark.config.model import Input, Output
from hcrs_spark.engines.base import Engine
from hcrs_spark.engines.tables.base import VersionedTable
from hcrs_spark.errors import InputError, NeedsSpark

LIBRARIES = {"delta": "deltalake", "iceberg": "pyiceberg"}


def versioned_table(
    engine: Engine, format: str | None, place: Input | Output, output: Output
) -> VersionedTable | None:
    """None for plain files, and for a table of Spark's catalogs."""
    if format not in LIBRARIES:
        return None
    is_on_spark = engine.name == "spark"
    if place.table and (is_on_spark or format == "delta"):
        return None
    if is_on_spark and (table := engine.spark(format).path_table(format, place.path or "", output)):
        return table
    if lacking := _lacking(engine, format, place):
        if is_on_spark:
            raise InputError(f"Spark has no {format} connector, which it needs for {lacking}.")
        raise NeedsSpark(lacking)
    if format == "delta":
        from hcrs_spark.engines.tables.delta import DeltaFolder

        return DeltaFolder(engine, place.path or "")
    return _iceberg(engine, place, output)


def _lacking(engine: Engine, format: str, place: Input | Output) -> str | None:
    """Why the library cannot do it."""
    if not find_spec(LIBRARIES[format]):
        return f"{format} tables until this package's extra [{format}] is installed"
    if place.options:
        return f"options for {format} tables"
    if place.path and not engine.locate(place.path)[0].is_direct:
        return f"{format} tables on this file system"
    return None


def _iceberg(engine: Engine, place: Input | Output, output: Output) -> VersionedTable:
    from pyiceberg.catalog import load_catalog
    from pyiceberg.exceptions import NotInstalledError
    from pyiceberg.utils.config import Config

    from hcrs_spark.engines.tables.iceberg import IcebergTable
    from hcrs_spark.engines.tables.iceberg_folder import FolderCatalog

    if not place.table:
        files, path = engine.locate(place.path or "")
        return IcebergTable(engine, FolderCatalog(files, path), path, output)
    catalog, _, name = place.table.partition(".")
    if not (settings := Config().get_catalog_config(catalog)):
        raise NeedsSpark(f"the catalog {catalog}, which pyiceberg's configuration lacks")
    if "." not in name:
        raise InputError(f"{place.table!r} is not a table name. Write catalog.namespace.table.")
    try:
        return IcebergTable(engine, load_catalog(catalog, **cast(Any, settings)), name, output)
    except (ValueError, NotInstalledError) as error:
        raise InputError(f"pyiceberg cannot use the catalog {catalog}: {error}") from None
