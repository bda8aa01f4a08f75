"""Mark deletions until every constraint holds: targets, significance, budgets and exposure.

The verifier checks the same constraints on the written files, and reports any that still fails.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Mask
from hcrs_spark.algorithms.blend.blending import add_decoys, sample_secret_targets
from hcrs_spark.algorithms.blend.decoys import MAX_LEVEL, Decoys, fit_decoys
from hcrs_spark.algorithms.blend.draws import Purpose, subkey
from hcrs_spark.algorithms.budget import LossBudget, ProportionalLoss
from hcrs_spark.algorithms.problem import Problem
from hcrs_spark.algorithms.solving import Planned, Settings
from hcrs_spark.config.model import Config
from hcrs_spark.history.ledger import NoLedger, Task
from hcrs_spark.steps.also_by import hide_in_groups
from hcrs_spark.steps.blending import (
    BlendParameters,
    add_new_decoys,
    compute_decoy_allowance,
    sample_blend_targets,
)
from hcrs_spark.steps.confidence import settle_rules
from hcrs_spark.steps.exposure import simulate_release
from hcrs_spark.steps.hiding import (
    count_marked_deletions,
    count_marked_supports,
    get_new_rows,
    mark_deletions,
    subtract_marked,
)
from hcrs_spark.steps.marks import Marked
from hcrs_spark.steps.source import Mined
from hcrs_spark.steps.targets import Targets, search_settings


@dataclass(frozen=True)
class Hidden:
    marked: Marked
    planned: Planned  # of the main search
    decoys: Decoys | None  # None unless a secret is blended
    budget: LossBudget | None  # extended for frozen rows and `input.also_by`


@contextmanager
def hide_secrets(
    ledger: NoLedger, also_by: Sequence[str], mined: Mined, targets: Targets, config: Config
) -> Iterator[Hidden]:
    """The marks last as long as the context."""
    with ExitStack() as cleanup:
        enforcer = _Enforcer(ledger, also_by, mined, targets, config, cleanup)
        yield enforcer.meet_exposure() if targets.blended.any() else enforcer.meet_targets(None)


@dataclass(frozen=True)
class _Enforcer:
    ledger: NoLedger
    also_by: Sequence[str]
    mined: Mined
    targets: Targets
    config: Config
    cleanup: ExitStack

    @property
    def _settings(self) -> Settings:
        settings = search_settings(self.config)
        if not self.targets.blended.any():
            return settings
        # A search that anyone could repeat would help to tell what it was asked to hide.
        seed = settings.seed ^ int(subkey(self.targets.key, Purpose.SEARCH)) >> 2
        return replace(settings, seed=seed)

    def meet_exposure(self) -> Hidden:
        """Plan again with more decoys for as long as a stated `max_exposure` is exceeded."""
        mined, targets, max_exposure = self.mined, self.targets, self.config.max_exposure
        blend, earlier_decoys = sample_blend_targets(mined, targets), self.ledger.get_decoys()
        if earlier_decoys is None:
            blend = add_new_decoys(blend, mined, targets, level=0)
        else:
            blend = replace(blend, decoys=earlier_decoys)
        hidden = self._meet_budget(blend)
        for level in range(1, MAX_LEVEL + 1):
            if max_exposure is None:
                break
            if simulate_release(hidden.marked, mined, targets).exposure.found <= max_exposure:
                break
            more = add_new_decoys(blend, mined, targets, level)
            if len(more.decoys) > len(blend.decoys):
                blend, hidden = more, self._meet_budget(more)
        self.ledger.set_decoys(blend.decoys)
        return hidden

    def _meet_budget(self, blend: BlendParameters) -> Hidden:
        """If an item ends over its budget, plan again without what competes for that budget."""
        hidden = self.meet_targets(blend)
        if not (blocked := self._find_blocked_secrets(hidden)).any():
            return hidden
        assert hidden.budget
        if not hidden.budget.is_stated or len(blend.decoys) or (blend.target < blend.limit).any():
            secrets, decoys = self.targets.problem.sensitive, blend.decoys
            is_contested = np.isin(decoys.patterns.values, secrets.values[blocked[secrets.owners]])
            is_contested |= self._find_items_over_budget(hidden)[decoys.patterns.values]
            others = np.flatnonzero(decoys.patterns.keep(is_contested).lengths == 0)
            blend = replace(blend, decoys=decoys.take(others))
            hidden = self.meet_targets(blend.loosen(blocked) if hidden.budget.is_stated else blend)
        assert hidden.budget
        # Removed outright, a secret needs no later step, and the default budget covers that.
        while not hidden.budget.is_stated:
            blocked = self._find_blocked_secrets(hidden) & self.targets.blended
            if not blend.target[blocked].any():
                break
            blend = replace(blend, target=blend.target * ~blocked, decoys=Decoys.concat([]))
            hidden = self.meet_targets(blend)
            assert hidden.budget
        return hidden

    def _find_items_over_budget(self, hidden: Hidden) -> Mask:
        assert hidden.budget
        deletions = count_marked_deletions(hidden.marked, self.mined.vocabulary)
        return deletions > hidden.budget.max_deletions

    def _find_blocked_secrets(self, hidden: Hidden) -> Mask:
        """By secret. An item that only decoys delete blocks them all."""
        assert hidden.budget
        is_over = self._find_items_over_budget(hidden)
        blocked = hidden.budget.find_blocked_secrets(is_over)
        return blocked if blocked.any() else np.full(len(blocked), is_over.any())

    def meet_targets(self, blend: BlendParameters | None) -> Hidden:
        """The main search, then the steps that delete more for the other scopes."""
        mined, targets, config = self.mined, self.targets, self.config
        task = self.ledger.build_task(blend)
        problem, decoys, budget = self._allocate_budget(task)
        marked, planned = mark_deletions(task.marked, problem, mined, self._settings, self.cleanup)
        marked, budget = hide_in_groups(marked, self.also_by, budget, mined, targets, config)
        marked, deletion_count = self.ledger.spread(marked, budget), -1
        # Each deletion lowers other secrets' expected supports and their rules' left sides.
        while True:
            marked = settle_rules(
                marked, mined, targets, self.ledger.earlier_counts, budget, config
            )
            if not budget or not blend:
                break
            previous = marked = marked.stored()
            if not (cuts := self._count_missing_cuts(marked))[0].any() and not self.also_by:
                break
            deletions = count_marked_deletions(marked, mined.vocabulary)
            if deletions.sum() == deletion_count:
                break  # rows that must stay keep a secret significant
            deletion_count = int(deletions.sum())
            marked = self._cut_further(marked, *cuts, budget.max_deletions - deletions)
            marked, budget = hide_in_groups(marked, self.also_by, budget, mined, targets, config)
            if marked is previous:
                break
        return Hidden(marked, planned, decoys, budget)

    def _allocate_budget(self, task: Task) -> tuple[Problem, Decoys | None, LossBudget | None]:
        """The main search's problem, the decoys that fit, and the budget of the whole release.

        The search leaves the part of each budget that the secrets' remaining support could need.
        """
        problem, budget, mined = task.problem, self.targets.budget, self.mined
        if not budget:
            return problem, None, None
        loss, spent = budget.proportional, count_marked_deletions(task.marked, mined.vocabulary)
        if not task.marked.is_unmarked:
            loss = ProportionalLoss.compute(problem, get_new_rows(task.marked, mined))
        budget = budget.extend(spent + loss.compute_required())
        remaining = budget.max_deletions - spent
        reserve = loss.sum_by_item() - loss.sum_by_item(problem.excess)
        required = np.minimum(loss.compute_required(problem.excess), remaining)
        has_later_steps = task.decoys is not None or self.also_by or problem.rules
        available = np.maximum(
            remaining - reserve.astype(np.int64) * bool(has_later_steps), required
        )
        decoys = task.decoys
        if decoys is not None:
            spare = remaining - loss.compute_required()
            allowance = compute_decoy_allowance(spare, budget, problem.item_support)
            decoys = fit_decoys(decoys, problem, allowance)
            problem = add_decoys(problem, decoys, self.targets.draws)
        return problem.limit_deletions(available), decoys, budget

    def _count_missing_cuts(self, marked: Marked) -> tuple[Counts, Counts]:
        """By secret: the new transactions in which it must still be broken so as not to be
        significant, in this release or in the union of all; and those that hold it."""
        targets, test = self.targets, self.targets.test
        supports, new_supports = count_marked_supports(marked, test.patterns, self.mined.vocabulary)
        cuts = np.zeros(test.secret_count, np.int64)
        for counts, row_count in [
            (supports, self.mined.scan.rows),
            *self.ledger.count_union(marked),
        ]:
            result = test.evaluate(counts, row_count)
            drawn, _ = sample_secret_targets(
                targets.problem, test, counts, row_count, row_count + 1, targets.draws
            )
            cuts = np.maximum(cuts, (result.support - drawn) * result.is_significant)
        new_supports = new_supports[: test.secret_count]
        return np.minimum(cuts * targets.blended, new_supports), new_supports

    def _cut_further(
        self, marked: Marked, cuts: Counts, new_supports: Counts, remaining: Counts
    ) -> Marked:
        if not cuts.any():
            return marked
        problem = replace(
            subtract_marked(self.targets.problem, marked, self.mined.vocabulary),
            support=new_supports,
            target=new_supports - cuts,
            rules=None,
        )
        problem, settings = (
            problem.limit_deletions(remaining),
            replace(self._settings, effort="low"),
        )
        return mark_deletions(marked, problem, self.mined, settings, self.cleanup)[0]
