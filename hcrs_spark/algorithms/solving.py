"""Meet plain targets, by the search that suits the size of the problem."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from hcrs_spark.algorithms.arrays import Mask, Ragged
from hcrs_spark.algorithms.budget import count_deletions
from hcrs_spark.algorithms.corpus import Corpus, Rows, Shards
from hcrs_spark.algorithms.greedy import STRATEGIES, Greedy
from hcrs_spark.algorithms.limits import DRIVER_CELLS
from hcrs_spark.algorithms.outcome import Outcome, touches_of
from hcrs_spark.algorithms.problem import ListedPlan, Plan, Problem
from hcrs_spark.algorithms.search import driver, executors, rebalancing
from hcrs_spark.algorithms.search.calibration import Sample, calibrate, drawn
from hcrs_spark.algorithms.search.choices import weights_of
from hcrs_spark.algorithms.search.risk import Risk
from hcrs_spark.algorithms.search.rule_risk import RuleRisk

EFFORTS = {"low": 0.2, "normal": 1.0, "high": 5.0}
# In the units of Risk.size; about 500 MB.
LARGEST_DRIVER_SEARCH = 100_000_000
LARGEST_DRIVER_SEARCH_CELLS = 20_000_000
FEWEST_SAMPLED = 200


type TopUp = Callable[[Corpus], Plan | None]


@dataclass(frozen=True)
class Settings:
    algorithm: str = "hcrs+"
    effort: str = "normal"
    seed: int = 0
    on_executors: bool = False  # even where the search would fit on the driver
    driver_cells: int = DRIVER_CELLS


@dataclass(frozen=True)
class Planned:
    plan: Plan | Shards
    search: str | None = None  # where hcrs+ ran; on a sample, the outcomes are estimates
    outcome: Outcome | None = None  # what hcrs+ expects to lose
    hcrs: Outcome | None = None  # what the plan that it started from would have lost
    top_up: TopUp | None = None  # gives a second plan, for what the first leaves
    # If the plan may exceed a loss budget: gives another one to use instead, top-up included.
    rebalance: Callable[[], Shards] | None = None


@dataclass(frozen=True)
class Solver:
    problem: Problem
    corpus: Corpus
    settings: Settings

    @cached_property
    def _greedy(self) -> Greedy:
        return Greedy(self.problem, STRATEGIES[self.settings.algorithm.removesuffix("+")])

    @contextmanager
    def solving(self) -> Iterator[Planned]:
        with ExitStack() as lasting:
            planned = self._solve(lasting)
            if self.problem.budget is not None:
                planned = replace(planned, rebalance=partial(self._rebalance, planned, lasting))
            yield planned

    def _solve(self, lasting: ExitStack) -> Planned:
        problem, greedy = self.problem, self._greedy
        is_search = self.settings.algorithm == "hcrs+"
        if not is_search and greedy.is_local:
            return Planned(greedy.hide_everywhere)
        if not problem.excess.any():
            unchanged = Outcome.of(problem, np.zeros_like(problem.patterns.support))
            return Planned(greedy.hide_everywhere, None, unchanged, unchanged)
        if not is_search:
            affected = self._select_affected(lasting)
            return Planned(greedy.plan_on_affected(affected, self.settings.driver_cells))
        if large := self._sample_if_large():
            return self._from_sample(*large, lasting)
        return self._row_by_row(lasting)

    def _select_affected(self, lasting: ExitStack) -> Corpus:
        return lasting.enter_context(self.corpus.select(self.problem.affected))

    def _rebalance(self, planned: Planned, lasting: ExitStack) -> Shards:
        problem, affected = self.problem, self._select_affected(lasting)
        plan = combine_plan(planned, problem, affected)
        return rebalancing.rebalance_plan(problem, affected, plan, self.settings.seed, lasting)

    def _fits_on_driver(self, risk: Risk, cells: float) -> bool:
        most_cells = min(self.settings.driver_cells, LARGEST_DRIVER_SEARCH_CELLS)
        return risk.size <= LARGEST_DRIVER_SEARCH and cells <= most_cells

    def _row_by_row(self, lasting: ExitStack) -> Planned:
        affected, settings = self._select_affected(lasting), self.settings
        risk = Risk.of(self.problem, affected)
        if not settings.on_executors:
            priced = RuleRisk.beside(risk) if self.problem.counts_rules else risk
            if self._fits_on_driver(priced, affected.cells):
                plan, outcome, hcrs = _on_driver(self._greedy, priced, affected, settings)
                return Planned(plan, "driver", outcome, hcrs)
        return self._in_shards(risk, affected, None, lasting)

    def _sample_if_large(self) -> tuple[Sample, Risk] | None:
        problem, seed = self.problem, self.settings.seed
        if not (share := Sample.share_for(problem)) or self.settings.on_executors:
            return None
        rows = Rows.concat(
            self.corpus.collect(lambda own: problem.affected(drawn(share, seed, own)))
        )
        # Equal rows without an id are drawn together, so a few kinds may give no fair sample.
        if len(np.unique(rows.identity)) < FEWEST_SAMPLED:
            return None
        sample = Sample(problem, rows.take(rows.canonical_order()), share, seed)
        risk = sample.risk()
        return (
            None if self._fits_on_driver(risk, len(rows.items.values) / share) else (sample, risk)
        )

    def _from_sample(self, sample: Sample, risk: Risk, lasting: ExitStack) -> Planned:
        problem, settings = self.problem, self.settings
        with ThreadPoolExecutor(1) as pool:
            plain = pool.submit(sample.outcome_by, self._greedy)
            tariff, outcome = calibrate(sample, risk, self.corpus.cells, EFFORTS[settings.effort])
        hcrs = plain.result()
        # HCRS ignores the loss budgets, so its plan is no alternative where there are any.
        is_better = outcome.misses < hcrs.misses or problem.budget is not None
        if is_better and not _needs_fitting(problem) and settings.effort != "high":
            top_up = None if self._greedy.is_local else tariff.top_up
            return Planned(tariff, "sample", outcome, hcrs, top_up=top_up)
        affected = self._select_affected(lasting)
        exact = replace(tariff, problem=replace(problem, limit=None))
        start = completed(problem, exact, exact.top_up, affected) if is_better else None
        return self._in_shards(risk, affected, start, lasting)

    def _in_shards(
        self, risk: Risk, affected: Corpus, head_start: Plan | None, lasting: ExitStack
    ) -> Planned:
        settings = self.settings
        start = head_start or self._greedy.plan_on_affected(affected, settings.driver_cells)
        dealt = lasting.enter_context(affected.deal(start, executors.shard_count(risk)))
        shards, outcome, begun = executors.search(
            risk, dealt, EFFORTS[settings.effort], settings.seed, has_head_start=bool(head_start)
        )
        return Planned(shards, "executors", outcome, None if head_start else begun)


def _needs_fitting(problem: Problem) -> bool:
    """A tariff is about right for every pattern, and exact for none.

    That will not do for a protected one, or for those just above secrets that end at their limits.
    """
    at_limit = (problem.target > 0) & (problem.target >= problem.most_support)
    return bool(at_limit[problem.excess > 0].mean() > 0.5 or problem.protected.any())


def combine_plan(planned: Planned, problem: Problem, corpus: Corpus) -> Plan:
    """As one function. The deletions of a plan that lives with the data come to the driver."""
    plan = planned.plan
    if callable(plan):
        return completed(problem, plan, planned.top_up, corpus) if planned.top_up else plan
    parts = plan.collect(lambda shard: ListedPlan.of(shard.rows, shard.deleted))
    ordinal = np.concatenate([part.ordinal for part in parts])
    order = np.argsort(ordinal)
    return ListedPlan(ordinal[order], Ragged.concat([part.victims for part in parts]).take(order))


def combine_within_budget(planned: Planned, problem: Problem, corpus: Corpus) -> Plan:
    """As `combine_plan`, rebalanced if it exceeds a loss budget."""
    plan = combine_plan(planned, problem, corpus)
    if planned.rebalance and problem.compute_overrun(
        corpus.sum(lambda rows: count_deletions(problem, rows, plan(rows)))
    ):
        return combine_plan(Planned(planned.rebalance()), problem, corpus)
    return plan


def completed(problem: Problem, plan: Plan, top_up: TopUp, corpus: Corpus) -> Plan:
    """As one function of the rows."""

    def rewritten(rows: Rows) -> Rows:
        return rows.keep(~problem.groups.with_members(rows.items, plan(rows)))

    with corpus.select(rewritten) as left:
        more = top_up(left)
    return append_plan(problem, plan, more)


def append_plan(problem: Problem, plan: Plan, more: Plan | None) -> Plan:
    """`more` is for the rows as `plan` leaves them."""
    return partial(_topped_up, problem, plan, more) if more else plan


def _topped_up(problem: Problem, plan: Plan, more: Plan, rows: Rows) -> Mask:
    deleted = plan(rows)
    left = ~problem.groups.with_members(rows.items, deleted)
    deleted[left] = more(rows.keep(left))
    return deleted


def _on_driver(
    greedy: Greedy, risk: Risk, affected: Corpus, settings: Settings
) -> tuple[Plan, Outcome, Outcome]:
    problem, effort = risk.problem, EFFORTS[settings.effort]
    rows, deleted = greedy.select_on_driver(affected, settings.driver_cells)
    plans = driver.search(risk, rows, deleted, effort, settings.seed)
    most_deletions = risk.most_deletions(int(max(deleted.sum(), plans[0].sum())))
    best = min(
        plans,
        key=lambda plan: (
            problem.compute_overrun(count_deletions(problem, rows, plan)),
            plan.sum() > most_deletions,
            risk.rank(touches_of(problem, rows.items, plan)),
            weights_of(rows.items.numbered.keep(plan), rows.items, problem).sum(),
        ),
    )
    if rows.value is not None and rows.value[best].any():
        best = driver.economise(risk, rows, best, 2 * most_deletions, effort, settings.seed)
    outcome, hcrs = (
        Outcome.of(problem, touches_of(problem, rows.items, each)) for each in (best, deleted)
    )
    return ListedPlan.of(rows, best), outcome, hcrs
