"""Prepare a release whose plan is not known for the verifier."""

from dataclasses import replace

import numpy as np

from hcrs_spark.config.model import Config
from hcrs_spark.data.columns import folded
from hcrs_spark.data.roles import Roles
from hcrs_spark.engines.dataset import Dataset
from hcrs_spark.steps.kept_columns import KeptColumns
from hcrs_spark.steps.marks import Marked
from hcrs_spark.steps.rewrite import Rewritten, rewrite
from hcrs_spark.steps.scan import Scan
from hcrs_spark.steps.source import Mined
from hcrs_spark.steps.targets import Targets
from hcrs_spark.steps.vanishing import emptying_items
from hcrs_spark.verification.pairing import Pairing, find_deletions


def as_released(roles: Roles, release: Dataset) -> tuple[Roles, list[str]]:
    """The source's roles, keeping the columns that the release has; a fault for each new one."""
    present = {folded(name): name for name in release.description.schema.names}
    others = {*roles.kept, *roles.left_out}
    kept = [c for c, name in roles.names.items() if c in others and folded(name) in present]
    added = present.keys() - {"", *map(folded, roles.names.values())}
    faults = [
        f"The release has a column {present[name]!r} that the source lacks."
        for name in sorted(added)
    ]
    unnamed = [
        [n for n in s.names if not folded(n)]
        for s in (release.description.schema, roles.released_schema)
    ]
    faults += ["The release has a column without a name."] * (len(unnamed[0]) > len(unnamed[1]))
    return replace(roles, kept=kept), faults


def pairs_by_row(source: Scan, release: Scan) -> bool:
    datasets = source.dataset, release.dataset
    is_ordered = all(
        each.has_row_order and not each.description.partitioned_by for each in datasets
    )
    return is_ordered and not source.roles.ids and source.rows == release.rows


def retrace(
    mined: Mined, targets: Targets, release: Scan, columns: KeptColumns, config: Config
) -> tuple[Rewritten, bool]:
    """The source less what the release seems to have lost, and whether row order counts."""
    source, sensitive = mined.scan, targets.problem.sensitive
    by_row = pairs_by_row(source, release)
    drops = source.drops_emptied and (source.roles.layout.spans_rows or not release.empty)
    vanishing = None
    if not source.roles.layout.spans_rows:
        vocabulary = mined.vocabulary
        may_vanish = drops and len(emptying_items(sensitive, vocabulary.groups))
        codes = sensitive.values if may_vanish else np.empty(0, np.int32)
        vanishing = vocabulary.hashes_under(codes)
    how = Pairing(columns.parallel, by_row, vanishing, config.limits.driver_items)
    victims = find_deletions(source, release, how)
    marked = Marked.of(source).with_victims(victims)
    return rewrite(marked, columns, drops, mined.vocabulary), by_row
