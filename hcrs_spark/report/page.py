"""report.html: one file, with no script and nothing to fetch."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import yaml

from hcrs_spark.publish.audit import PAGE, REPORT, Pages
from hcrs_spark.report.summary import HEADLINES, share_found, warnings

ROWS_SHOWN = 500
ITEMS_SHOWN = 30
SIGNALS = {
    "nearness": "Nearness: support just under the threshold",
    "lift": "Lift: far more common than its subsets predict",
    "shortfall": "Shortfall: far rarer than its subsets predict",
    "context": "Context: far rarer than any third item makes one expect",
    "pile_up": "Pile-up: its items' other itemsets sit exactly on the threshold",
    "loneliness": "Loneliness: no similar suspect shares its items",
    "solitude": "Solitude: one of its items often stands alone in its row",  # reports of 0.4.0
    "learnt": "All of these, weighed by a model that has practised",
}


def as_pages(report: dict[str, Any]) -> Pages:
    return {REPORT: json.dumps(report, indent=1, ensure_ascii=False) + "\n", PAGE: render(report)}


@cache
def _compile_template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["count"] = "{:,}".format
    environment.filters["percent"] = "{:.1%}".format
    return environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))


def render(report: dict[str, Any]) -> str:
    min_count = report.get("recipients_min_count", report["min_count"])
    # What needs the owner's attention comes first, and so survives the cut.
    sensitive = sorted(
        report["sensitive"],
        key=lambda row: (
            row["after"] <= row["target"],
            not row.get("minable", row["after"] >= min_count),
            not row.get("routes"),
        ),
    )
    return _compile_template().render(
        r=report,
        min_count=min_count,
        headline=HEADLINES[report["verdict"]],
        warnings=warnings(report),
        found=report["exposure"] and share_found(report),
        signals={
            name: text for name, text in SIGNALS.items() if name in (report["exposure"] or ())
        },
        sensitive=sensitive[:ROWS_SHOWN],
        rows_shown=ROWS_SHOWN,
        items_shown=ITEMS_SHOWN,
        config=yaml.safe_dump(report["config"], sort_keys=False, allow_unicode=True),
    )
