"""The paths from a source to a verified release. Job, command and library all take them."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pyarrow as pa

from hcrs_spark.config.model import Config
from hcrs_spark.data.roles import Roles, assign_roles
from hcrs_spark.enforcement import hide_secrets
from hcrs_spark.engines.dataset import Computed, Dataset, like
from hcrs_spark.errors import InputError, VerificationError
from hcrs_spark.history.adoption import adopt
from hcrs_spark.history.ledger import Ledger, NoLedger
from hcrs_spark.history.store import Store
from hcrs_spark.progress import Clock
from hcrs_spark.publish.destination import Destination
from hcrs_spark.report.figures import Json, build_report, mark_unpublished
from hcrs_spark.report.page import as_pages
from hcrs_spark.steps.dates import with_dates_settled
from hcrs_spark.steps.kept_columns import KeptColumns, Uses, inspect_kept_columns, needs_of_rewrite
from hcrs_spark.steps.named_items import read_named_items
from hcrs_spark.steps.rewrite import rewrite
from hcrs_spark.steps.source import Mined, mine_source, read_source
from hcrs_spark.steps.targets import Targets, set_targets
from hcrs_spark.verification.foreign import as_released, retrace
from hcrs_spark.verification.verifier import Verification, scan_release, verify

type ReleaseOpener = Callable[[pa.Schema], Dataset]


def sanitize(
    dataset: Dataset, destination: Destination, history: Store | None, config: Config, clock: Clock
) -> Json:
    """Returns the report. Nothing is recorded or published unless every check has passed."""
    roles = assign_roles(dataset.description, config.output, dataset.head)
    if roles.goes_by_row_order and not destination.keeps_order(dataset):
        raise InputError(
            "A table or a partitioned release has no row order, so it needs a column that orders "
            "the events. Name one in input.order, and keep it."
        )
    destination.check_writable(roles.released_schema, dataset)
    mined, targets, columns = _prepare(dataset, roles, config, clock, history, must_be_safe=True)
    if (
        history
        and not history.records
        and (earlier := destination.earlier_release(roles.released_schema, dataset))
    ):
        adopt(history, earlier, mined, targets, config, exactly=False)
    ledger = Ledger(history, mined, targets, config) if history else NoLedger(mined, targets)
    with hide_secrets(ledger, columns.also_by, mined, targets, config) as hidden:
        clock.done("plan", f"{len(targets.positions):,} sensitive itemsets ({config.algorithm})")
        rewritten = rewrite(hidden.marked, columns, mined.scan.drops_emptied, mined.vocabulary)
        faults = ledger.account(rewritten.marks)
        clock.done("rewrite")
        in_order = destination.keeps_order(dataset) and not roles.layout.spans_rows

        def verify_rows(rows: Dataset) -> Verification:
            release, budget = scan_release(rows, mined.scan.roles), hidden.budget
            return verify(
                mined,
                targets,
                rewritten,
                release,
                in_order,
                config,
                clock,
                faults,
                budget,
                ledger.frozen,
            )

        computed = Computed(rewritten.pieces, like(dataset.description, roles.released_schema))
        checked = None if destination.stages_privately else verify_rows(computed)
        if not (checked and checked.failures):
            stored = destination.stage(rewritten.pieces, roles.released_schema, dataset)
            clock.done("write")
            checked = verify_rows(stored)
    verdict = "failed" if checked.failures else destination.verdict
    report = build_report(
        checked, config, clock, verdict, hidden, destination.release_id, ledger.figures
    )
    if checked.failures:
        raise VerificationError(" ".join([*checked.failures, "Nothing was published."]), report)
    destination.begin_publication(as_pages(mark_unpublished(report)))
    dataset.check_unchanged()
    if destination.is_real:
        ledger.record(destination.release_id)
    destination.publish(as_pages(report))
    clock.done("publish", verdict)
    return report


def verify_release(
    dataset: Dataset, open_release: ReleaseOpener, config: Config, clock: Clock
) -> Json:
    """Check a release, whichever tool made it. Returns the report."""
    # A margin is one way to get below the support, not something that a release must have.
    config = config.model_copy(update={"margin": Fraction(0)})
    roles = assign_roles(dataset.description, config.output, dataset.head)
    stored = open_release(roles.released_schema)
    roles, faults = as_released(with_dates_settled(dataset, roles), stored)
    release = scan_release(stored, roles, with_rows=True)
    mined, targets, columns = _prepare(dataset, roles, config, clock, rows_left=release.rows)
    expected, in_order = retrace(mined, targets, release, columns, config)
    # The default budget depends on the run's history, so here the report only warns about it.
    budget = targets.budget if config.max_item_loss is not None else None
    faults, published = faults + columns.faults, np.zeros_like(targets.limit)
    checked = verify(
        mined, targets, expected, release, in_order, config, clock, faults, budget, published
    )
    report = build_report(checked, config, clock, "failed" if checked.failures else "verified")
    if checked.failures:
        raise VerificationError(" ".join(checked.failures), report)
    return report


def adopt_release(
    dataset: Dataset, open_release: ReleaseOpener, history: Store, config: Config, clock: Clock
) -> None:
    roles = assign_roles(dataset.description, config.output, dataset.head)
    stored = open_release(roles.released_schema)
    mined, targets, _ = _prepare(dataset, replace(roles, kept=[]), config, clock, history)
    adopt(history, stored, mined, targets, config, exactly=True)


def _prepare(
    dataset: Dataset,
    roles: Roles,
    config: Config,
    clock: Clock,
    history: Store | None = None,
    must_be_safe: bool = False,
    rows_left: int | None = None,
) -> tuple[Mined, Targets, KeptColumns]:
    """Read, encode and mine. `must_be_safe`: stop at once if no safe release can be made."""
    named = read_named_items(dataset.engine, roles, config)
    uses = Uses.of(dataset, roles, config)
    source = read_source(
        dataset, roles, needs_of_rewrite(dataset, roles, uses, bool(history)), clock
    )
    columns = inspect_kept_columns(source, uses, config)
    if must_be_safe and columns.faults:
        raise InputError("\n".join(columns.faults))
    mined = mine_source(source, config, clock, named)
    key = history.records[-1].key if history and history.records else None
    targets = set_targets(mined, named, config, rows_left, key)
    if must_be_safe:
        targets.check_feasible(mined.corpus)
        targets.check_varying_length(source)
    return mined, targets, columns
