"""Hold a stored release against its targets, and against the source less the deletions.

For our own release the deletions are the plan's. For any other they are found by pairing.
"""

from dataclasses import dataclass, replace

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Mask
from hcrs_spark.algorithms.budget import LossBudget
from hcrs_spark.algorithms.exposure.assessment import Exposure, assess
from hcrs_spark.algorithms.mining import counted_in
from hcrs_spark.algorithms.recount import Recount, occurrences, recount
from hcrs_spark.config.model import Config, Output
from hcrs_spark.data.columns import folded
from hcrs_spark.data.packing import fields_of
from hcrs_spark.data.removal import Removal
from hcrs_spark.data.roles import Roles, assign_roles
from hcrs_spark.engines.dataset import Dataset
from hcrs_spark.errors import InputError
from hcrs_spark.progress import Clock
from hcrs_spark.steps.changed_samples import check_kept_columns
from hcrs_spark.steps.rewrite import Rewritten
from hcrs_spark.steps.scan import Needs, Scan, scan
from hcrs_spark.steps.source import Mined, mine_source
from hcrs_spark.steps.targets import Targets, listed
from hcrs_spark.steps.transitions import NewTransitions, new_transitions
from hcrs_spark.verification.categories import Category, count_categories
from hcrs_spark.verification.item_loss import check_item_losses
from hcrs_spark.verification.raw_text import count_hidden_supports
from hcrs_spark.verification.regrouped import Regrouped, check_regrouping


@dataclass(frozen=True)
class Verification:
    mined: Mined
    targets: Targets
    release: Scan
    counted: Recount
    recipients_min_count: int  # lower than the source's if transactions have vanished
    target: Counts  # by secret; a rule's follows its left side in the release
    left: Counts  # by secret rule: the support of that side
    is_minable: Mask  # by secret
    categories: list[Category]
    removed: Removal
    above_target: Counts
    only_deletions: bool
    artificial: int  # itemsets that are frequent in the release alone
    regrouped: list[Regrouped]
    failures: list[str]
    occurrences: tuple[Counts, Counts]  # by code, in the source and in the release
    transitions: NewTransitions | None
    published: Counts  # by secret: its support in the rows that earlier releases had
    exposure: Exposure | None = None

    @property
    def misses_cost(self) -> float:
        return int(self.counted.missed.sum()) / max(
            int(self.targets.problem.non_sensitive.sum()), 1
        )


def scan_release(release: Dataset, source: Roles, with_rows: bool = False) -> Scan:
    """Read a release with the roles of its source, digesting the columns that the source keeps."""
    present = {folded(name) for name in release.description.schema.names}
    kept = [f for f in fields_of(source, source.kept).values() if folded(f.name) in present]
    # The source may have settled how items are separated, and how dates are written.
    own = source.description.spec
    settled = {"separator": own.separator, "day_first": own.day_first}
    if isinstance(own.order, str) and folded(own.order) not in present:
        settled["order"] = True
    spec = release.description.spec.model_copy(update=settled)
    roles = assign_roles(
        replace(release.description, spec=spec), Output(keep=[field.name for field in kept])
    )
    compared = {roles.description.find(field.name, "output.keep"): field for field in kept}
    return scan(release, roles, Needs(rows=with_rows, compared=compared))


def verify(
    mined: Mined,
    targets: Targets,
    expected: Rewritten,
    release: Scan,
    in_order: bool,
    config: Config,
    clock: Clock,
    faults: list[str],
    budget: LossBudget | None,
    published: Counts,
) -> Verification:
    """`in_order`: the rows must have kept their order. `faults` are already known."""
    problem, min_count = targets.problem, mined.patterns.min_count
    corpus = release.corpus(mined.vocabulary)
    counted, recipients = (
        recount(corpus, problem, targets.test),
        min(config.min_count_of(release.rows), min_count),
    )
    target, left = targets.limit, np.empty(0, np.int64)
    allowed = np.where(target < min_count, np.minimum(target, recipients - 1), target)
    infrequent = np.full(len(target), recipients - 1)
    if rules := problem.rules:
        left = counted_in(corpus, rules.left)
        allowed = rules.relaxed(np.where(rules.may_stay_frequent, infrequent, allowed), left)
        target = np.where(rules.may_stay_frequent, allowed, target)
    codes, is_ordered = len(counted.items), mined.patterns.is_ordered
    changes = _changes(expected, release, in_order)
    has_gained = release.digest.items != expected.digest.items
    result = Verification(
        mined,
        targets,
        release,
        counted,
        recipients,
        target,
        left,
        is_minable=targets.find_minable(counted.sensitive, corpus, recipients),
        categories=count_categories(mined, targets, corpus, recipients),
        removed=expected.removed,
        above_target=np.flatnonzero(counted.sensitive > allowed),
        only_deletions=not changes,
        artificial=_artificial(release, counted, config) if has_gained else 0,
        regrouped=check_regrouping(expected, mined, targets, config),
        failures=[],
        occurrences=(
            targets.occurrences,
            occurrences(corpus, codes) if is_ordered else counted.items,
        ),
        published=published,
        transitions=new_transitions(mined.scan, release) if is_ordered else None,
    )
    deletions = result.occurrences[0] - result.occurrences[1]
    failures = [
        *_missed_targets(result, config),
        *(check_item_losses(budget, deletions, counted.sensitive, targets) if budget else ()),
        *_check_raw_text(result, allowed, config),
        *faults,
        *changes,
        *_marks(result, expected),
    ]
    failures += [each.failure for each in result.regrouped if each.failure]
    clock.done("verify", "failed" if failures else "passed")
    if failures or not (config.report.exposure or config.max_exposure is not None):
        return replace(result, failures=failures)
    items = release.corpus(mined.vocabulary.for_items_alone)
    exposure = (
        assess(items, counted, result.is_minable, mined.uncoded_items) if release.cells else None
    )
    clock.done("exposure")
    if exposure and config.max_exposure is not None and exposure.found > config.max_exposure:
        low, high = exposure.interval
        failures.append(
            f"A recipient could learn {exposure.found:.1%} of the sensitive itemsets (95% "
            f"interval: {low:.0%} to {high:.0%}), which is above max_exposure "
            f"({float(config.max_exposure):.1%}). The report says how, for each of them."
        )
    return replace(result, failures=failures, exposure=exposure)


def _missed_targets(result: Verification, config: Config) -> list[str]:
    failures, problem, above = [], result.targets.problem, result.above_target
    if len(above):
        numbers = listed(result.targets.positions, above)
        failures.append(f"Sensitive itemsets above their target: number {numbers}.")
    if len(above) and result.recipients_min_count < problem.patterns.min_count:
        failures.append(
            "The release has fewer transactions than the source, so its min count is "
            f"{result.recipients_min_count:,}."
        )
    significance = result.counted.significance
    is_significant = significance.is_significant & (significance.support > result.published)
    if len(significant := np.flatnonzero(is_significant & result.targets.blended)):
        failures.append(
            "Sensitive itemsets still significant, which blend does not allow: number "
            f"{listed(result.targets.positions, significant)}. Let more of their rows be deleted "
            "or, to accept that their lift shows them, give them the disclosure below_support."
        )
    before, after = result.occurrences
    if (after < before)[~problem.deletable].any():
        failures.append("An item in never_delete was deleted.")
    if config.max_misses_cost is not None and result.misses_cost > float(config.max_misses_cost):
        failures.append(
            f"The misses cost of {result.misses_cost:.2%} is above max_misses_cost "
            f"({float(config.max_misses_cost):.2%})."
        )
    return failures


def _check_raw_text(result: Verification, allowed: Counts, config: Config) -> list[str]:
    """`allowed` is by secret: the most support that it may have."""
    roles, targets = result.mined.scan.roles, result.targets
    if set(roles.items) & roles.columns(config.output.unrelated, "output.unrelated"):
        return []
    significance = result.counted.significance
    allowed = np.where(targets.blended, np.minimum(allowed, significance.max_support), allowed)
    hidden = count_hidden_supports(
        result.release, targets.problem.sensitive, result.mined.vocabulary
    )
    as_text = significance.support + hidden
    if not len(exposed := np.flatnonzero((hidden > 0) & (as_text > allowed))):
        return []
    column = roles.names[roles.items[0]]
    return [
        f"Read as text, the column {column!r} still shows sensitive itemset "
        f"{listed(targets.positions, exposed)} above its target: in {as_text[exposed[0]]:,} "
        f"transactions, where {allowed[exposed[0]]:,} are allowed. Some of its items are lists, "
        "or carry a quantity, brackets or quotes. Export each item as a plain name or, if those "
        f"are other items' names, add {column!r} to output.unrelated."
    ]


def _changes(expected: Rewritten, release: Scan, in_order: bool) -> list[str]:
    wanted, found = expected.digest, release.digest
    if (wanted.transactions, wanted.items) != (found.transactions, found.items):
        return [
            "The stored rows are not the source's less some deletions: transactions were added, "
            "lost or moved, or their items differ."
        ]
    altered = [n for n, total in wanted.columns.items() if found.columns.get(n) != total]
    if altered and wanted.transactions:
        return [
            f"The column {name!r} is not as in the source: its values were altered or, if it has "
            "an entry for each item, not filtered in step."
            for name in altered
        ]
    if in_order and wanted.ordered != found.ordered:
        return ["The stored rows are not in the source's order, which shows the changed ones."]
    return []


def _marks(result: Verification, expected: Rewritten) -> list[str]:
    failures = [
        f"The kept column {name!r} still names an item that was deleted from its transaction. "
        "Leave it out with output.drop or, if that is coincidence, add it to output.unrelated."
        for name in expected.mentioning
    ]
    failures += check_kept_columns(expected.samples, result.mined.scan.roles)
    if expected.pinned_deleted:
        failures.append("Rows were deleted that never_delete_rows or never_delete keeps.")
    if result.release.empty and not result.mined.scan.empty:
        failures.append(
            "The release has empty baskets and the source has none, which shows the changed rows."
        )
    return failures


def _artificial(release: Scan, counted: Recount, config: Config) -> int:
    """Deletion makes no itemset frequent. More than that has happened, so the release is mined."""
    min_count = counted.problem.patterns.min_count
    fixed = config.model_copy(
        update={
            "min_support": None,
            "min_count": min_count,
            "miner": "bitset",
            "never_delete_rows": {},
        }
    )
    try:
        found = mine_source(release, fixed, Clock()).patterns.trie.size - 1 if release.cells else 0
    except InputError:
        found = config.limits.max_itemsets
    return found - int((counted.frequent[1:] >= min_count).sum())
