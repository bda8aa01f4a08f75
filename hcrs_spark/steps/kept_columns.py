"""Settle how the source will be rewritten, and find the kept columns that cannot be released."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hcrs_spark.config.model import Config
from hcrs_spark.data.arrow import is_text, joined
from hcrs_spark.data.columns import Path
from hcrs_spark.data.ids import can_be_id, is_id_like
from hcrs_spark.data.layouts.base import Layout, added
from hcrs_spark.data.meanings import Meanings
from hcrs_spark.data.parallel import find_parallel
from hcrs_spark.data.rebuilding import Rebuilder
from hcrs_spark.data.removal import Units
from hcrs_spark.data.roles import Roles
from hcrs_spark.data.telltales import SAMPLE_CELLS, find_telltales
from hcrs_spark.data.values import as_numbers
from hcrs_spark.engines.dataset import Dataset
from hcrs_spark.steps.scan import Needs, Scan


@dataclass(frozen=True)
class KeptColumns:
    layouts: dict[int, Layout]  # by file
    parallel: dict[Path, str]
    checked: list[str]  # all but the unrelated ones and the order
    sampled: list[str]  # those and the order
    also_by: list[str]
    id_like: list[str]  # released columns by which a recipient could regroup the rows
    faults: list[str]
    uses: Uses


@dataclass(frozen=True)
class Uses:
    """What the config, and the report, do with the other columns."""

    meanings: Meanings
    rebuilder: Rebuilder
    units: Units

    @staticmethod
    def of(dataset: Dataset, roles: Roles, config: Config) -> Uses:
        # A release that is verified or adopted may lack a column that the config rebuilds.
        kept = {
            n: f
            for n, f in config.output.rebuild.items()
            if roles.description.find(n, "output.rebuild") not in roles.left_out
        }
        rebuilder = Rebuilder.of(config.output.model_copy(update={"rebuild": kept}), roles)
        return Uses(
            Meanings.of(config, roles),
            rebuilder,
            Units.of(roles, dataset.head, list(rebuilder.formulas)),
        )


def needs_of_rewrite(dataset: Dataset, roles: Roles, uses: Uses, history: bool = False) -> Needs:
    """A kept total shows deletions even if the prices that it sums are left out."""
    kinds = {column: roles.description.type_of(column) for column in [*roles.kept, *roles.left_out]}
    types = pa.types
    plain = [
        c for c, k in kinds.items() if is_text(k) or types.is_primitive(k) or types.is_decimal(k)
    ]
    plain = [column for column in plain if not types.is_null(kinds[column])]
    sampled: list[str] = []
    if set(plain) & set(roles.kept) and set(plain) - set(roles.kept) and roles.layout.spans_rows:
        head = dataset.head(plain)[:100]
        numeric = {c for c in plain if not np.isnan(as_numbers(head[c])).all()}
        sampled = sorted(numeric - set(roles.kept)) if numeric & set(roles.kept) else []
    if roles.kept and not roles.layout.spans_rows:
        sampled = [column for column in roles.left_out if types.is_list(kinds[column])]
    also_by = sorted(roles.columns(roles.description.spec.also_by, "input.also_by"))
    costs = [each.path[0] for each in uses.meanings.cost]
    carried = [*also_by, *costs, *uses.rebuilder.terms, *uses.units.columns]
    return Needs(True, True, carried, sampled, history, meanings=uses.meanings)


def inspect_kept_columns(source: Scan, uses: Uses, config: Config) -> KeptColumns:
    output = config.output
    roles, by_file = source.roles, defaultdict(list)
    unrelated = roles.columns(output.unrelated, "output.unrelated")
    declared = roles.columns(output.parallel, "output.parallel")
    alignment = added(summary.alignment for summary in source.summaries)
    parallel, faults = find_parallel(alignment, roles, declared, unrelated)
    for summary in source.summaries:
        by_file[summary.place[0]].append(summary.survey)
    surveys = {file: added(each) for file, each in by_file.items()}
    whole = added(surveys.values())
    layouts = {file: roles.layout.settled(own, whole, parallel) for file, own in surveys.items()}
    if roles.order not in roles.kept and any(each.needs_order for each in source.summaries):
        faults.append(
            "Without the column of input.order the release would lose its order, as the rows of "
            "a visit are not sorted by it or have equal times. Keep the column."
        )
    checked = [column for column in [*roles.kept, *roles.structs] if column not in unrelated]
    id_like = [*checked, *(c for c in roles.ids if roles.ids[1:] and c not in unrelated)]
    id_like = [c for c in id_like if can_be_id(roles.description.type_of(c)) and c != roles.order]
    also_by = sorted(roles.columns(roles.description.spec.also_by, "input.also_by"))
    if samples := [summary.sample for summary in source.summaries if summary.sample]:
        step = sum(map(len, samples)) // (4 * SAMPLE_CELLS) + 1
        layout = next(iter(layouts.values()))
        sample = joined(samples[::step])
        computed = [column for column in checked if column not in uses.rebuilder.formulas]
        faults += find_telltales(sample, roles, layout, computed, source.events)
        id_like = [
            column
            for column in id_like
            if column not in uses.rebuilder.formulas and is_id_like(sample, layout, column)
        ]
    but_order = [column for column in checked if column != roles.order]
    return KeptColumns(layouts, parallel, but_order, checked, also_by, id_like, faults, uses)
