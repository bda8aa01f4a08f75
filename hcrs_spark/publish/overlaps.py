"""Keep the source, the release, the report and the secrets out of each other's folders."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from hcrs_spark.config.model import Config, Input, Output
from hcrs_spark.engines.base import Engine
from hcrs_spark.engines.filesystem import contains, on_driver, with_scheme
from hcrs_spark.engines.listing import list_input
from hcrs_spark.engines.tables.choice import versioned_table
from hcrs_spark.errors import InputError
from hcrs_spark.publish.table import PREVIOUS, STAGED

SAME_TABLE = "output.table is the input table. The source is never changed."


def check_overlaps(engine: Engine, config: Config, config_path: str) -> None:
    source, output = config.input, config.output
    if source.table and source.table == output.table:
        raise InputError(SAME_TABLE)
    if source.table and not versioned_table(engine, source.format, source, output):
        full_name = engine.spark("input.table").catalog.full_name
        if full_name(source.table) == full_name(output.table or "_"):
            raise InputError(SAME_TABLE)
        if full_name(source.table)[-1].endswith((STAGED, PREVIOUS)):
            raise InputError("input.table is the scratch table of another run, which may drop it.")
    _, report = engine.locate(on_driver(config.report.path))
    _check_outside_input(engine, source, "report.path", report)
    if output.path:
        _, release = engine.locate(output.path)
        if contains(release, report) or contains(report, release):
            raise InputError(
                "output.path and report.path overlap. The report names the sensitive itemsets and "
                "must stay apart from the release."
            )
        _check_outside_input(engine, source, "output.path", release)
    elif output.table and not versioned_table(engine, source.format, output, output):
        catalog = engine.spark("output.table").catalog
        if catalog.exists(name := catalog.full_name(output.table)):
            for directory in _located(engine, catalog.list_directories(name, {})):
                _check_outside_input(engine, source, "output.table", directory)
    if source.path:
        listed = [config.sensitive.path, config.protect.path, config_path]
        own = {engine.locate(on_driver(path))[1] for path in listed if path}
        if inside := own & set(list_input(engine, source).paths):
            raise InputError(
                f"{inside.pop()} lies within input.path and would be released as data. Move it."
            )


def check_history(engine: Engine, config: Config, path: str) -> None:
    if config.input.path or config.input.table:
        _check_outside_input(engine, config.input, "history.path", path)
    if config.output.path:
        _, release = engine.locate(config.output.path)
        if contains(release, path) or contains(path, release):
            raise InputError(
                "output.path and history.path overlap. The history holds the deleted items and "
                "must stay apart from the release."
            )


def check_export(engine: Engine, config: Config, export: str) -> None:
    files, path = engine.locate(on_driver(export))
    _check_outside_input(engine, config.input, "--export", path)
    if config.output.path and contains(engine.locate(config.output.path)[1], path):
        raise InputError("--export lies within the release, and lists the sensitive itemsets.")
    if files.exists(path):
        raise InputError(f"--export: {export} exists. Delete it, or choose another name.")


def _check_outside_input(engine: Engine, source: Input, key: str, path: str) -> None:
    if table := versioned_table(engine, source.format, source, Output()):
        pattern, found = "", list(map(with_scheme, table.folders()))
    elif source.path:
        files, pattern = engine.locate(source.path)
        found = list(map(with_scheme, files.glob(pattern)))
    else:
        catalog = engine.spark("input.table").catalog
        name = catalog.full_name(source.table or "")
        pattern, found = "", list(catalog.list_directories(name, source.options))
    roots, replaces = list(_located(engine, found)), key.startswith("output.")
    overlaps = any(contains(root, path) or (replaces and contains(path, root)) for root in roots)
    if overlaps or _matches(pattern, path):
        raise InputError(f"{key} overlaps the input, and the source is never changed.")


def _located(engine: Engine, paths: Iterable[str]) -> Iterator[str]:
    """A catalog's storage may be out of our reach, and then none of our paths is in it."""
    for path in paths:
        with suppress(InputError):
            yield engine.locate(path)[1]


def _matches(pattern: str, path: str) -> bool:
    """Would the next run's glob pick up what this run writes?"""
    wanted, parts = pattern.split("/"), path.split("/")
    return bool(pattern) and len(parts) >= len(wanted) and all(map(fnmatchcase, parts, wanted))
