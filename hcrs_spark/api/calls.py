"""The library's calls. Their settings are the config's keys without the sections."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hcrs_spark import pipeline
from hcrs_spark.api.containers import container_of
from hcrs_spark.config.model import NO_HISTORY, Config, validate
from hcrs_spark.engines.dataset import like
from hcrs_spark.engines.spark_warnings import suppress_pandas_warning
from hcrs_spark.errors import HcrsWarning
from hcrs_spark.history.store import Store, in_use
from hcrs_spark.progress import Clock
from hcrs_spark.report import summary
from hcrs_spark.report.page import render
from hcrs_spark.steps.selection import FrequentItemset, Rule, Selection

type Itemsets = Iterable[Iterable[str | int] | Mapping[str, Any]]
SECTIONS = {
    "input": (
        "layout",
        "id",
        "items",
        "separator",
        "case",
        "spaces",
        "urls",
        "missing",
        "missing_id",
        "also_by",
        "order",
        "day_first",
    ),
    "output": ("keep", "drop", "parallel", "unrelated", "rebuild"),
    "report": ("exposure",),
    "sensitive": ("allow_absent",),
}


@dataclass(frozen=True)
class Result:
    df: Any
    """The verified rows, of the same kind as the source. On Spark they are checkpointed."""

    report: dict[str, Any] = field(repr=False)
    """The content of report.json. It names the sensitive itemsets."""

    def html(self) -> str:
        """The content of report.html."""
        return render(self.report)


def sanitize(
    df: Any, sensitive: Itemsets, min_support: float | str | None = None, **settings: Any
) -> Result:
    """Delete items until no sensitive itemset has more support than its target.

    `df` is a Spark or pandas DataFrame, anything with Arrow's stream interface, or a list of
    baskets. Raises InputError for bad arguments or data, and VerificationError if a check fails.
    """
    config, source = _config(sensitive, min_support, settings), container_of(df)
    with suppress_pandas_warning(), source.engine(config) as engine:
        dataset, path = source.dataset(engine, config), config.history.path
        history = None if path in (None, NO_HISTORY) else Store(engine, str(path))
        with in_use(history, to_record=True):
            report = pipeline.sanitize(dataset, source, history, config, Clock())
    _emit_warnings(report)
    return Result(source.release, report)


def verify(
    source: Any,
    release: Any,
    sensitive: Itemsets,
    min_support: float | str | None = None,
    **settings: Any,
) -> Result:
    """Check a release against its source, whichever tool made it. Raises as `sanitize` does."""
    config, before, after = (
        _config(sensitive, min_support, settings),
        *map(container_of, (source, release)),
    )
    with (
        suppress_pandas_warning(),
        (after if after.is_on_spark else before).engine(config) as engine,
    ):
        dataset, stored = (each.dataset(engine, config) for each in (before, after))
        stored.description = like(dataset.description, stored.description.schema)
        report = pipeline.verify_release(dataset, lambda _: stored, config, Clock())
    _emit_warnings(report)
    return Result(release, report)


def mine(
    df: Any,
    min_support: float | str | None = None,
    *,
    containing: Iterable[str | int] = (),
    min_length: int = 1,
    max_length: int | None = None,
    top: int | None = None,
    rules: bool = False,
    **settings: Any,
) -> list[FrequentItemset] | list[Rule]:
    """The frequent itemsets that have all the items `containing`, or their rules; the top first."""
    config, source = _config((), min_support, settings), container_of(df)
    wanted = [containing] if isinstance(containing, str) else list(map(str, containing))
    with suppress_pandas_warning(), source.engine(config) as engine:
        dataset = source.dataset(engine, config)
        selection = Selection.of(dataset, config, Clock(), wanted, min_length, max_length)
        return selection.rules(config, top)[0] if rules else selection.top(top)


def _emit_warnings(report: dict[str, Any]) -> None:
    for message in summary.warnings(report):
        warnings.warn(message, HcrsWarning, stacklevel=3)


def _config(
    sensitive: Itemsets, min_support: float | str | None, settings: dict[str, Any]
) -> Config:
    raw = {
        **settings,
        "min_support": min_support,
        "protect": {"itemsets": settings.get("protect", ())},
    }
    raw["history"] = raw.get("history") or NO_HISTORY
    for section, keys in SECTIONS.items():
        raw[section] = {key: raw.pop(key) for key in keys if key in raw}
    if not isinstance(sensitive, str | Mapping) and isinstance(sensitive, Iterable):
        sensitive = [
            each.as_listed if isinstance(each, FrequentItemset | Rule) else each
            for each in sensitive
        ]
    raw["sensitive"]["itemsets"] = sensitive
    return validate(raw, required=set())
