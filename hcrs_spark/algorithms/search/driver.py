"""The search where all affected rows fit on the driver."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Mask
from hcrs_spark.algorithms.corpus import Rows
from hcrs_spark.algorithms.outcome import touches_of
from hcrs_spark.algorithms.search.annealing import Chain, Rank, Schedule, size_of, unpriced
from hcrs_spark.algorithms.search.choices import Choices, Stakes, find_choices
from hcrs_spark.algorithms.search.risk import Risk

# Each suits other data: the cool one many small decisions, the hot one a few far-reaching ones.
SCHEDULES = (
    Schedule((1, 0.02), (0.1, 0.1), (0.01, 0.002), large_share=0.15, boosted=True),
    Schedule((0.5, 0.03), (0.5, 0.05), (0.7, 0.002), large_share=0.3, boosted=False),
)
# The early stages watch a sample of the itemsets (see Risk.sample), and so make far more moves.
STAGES = ((1.0, 0, 20), (3.0, 20, 30), (np.inf, 30, 40))
# Each stage draws other cuts, so visits get more of them.
STAGES_OF_CUTS = ((1.0, 0, 10), (1.0, 10, 20), (3.0, 20, 30), (np.inf, 30, 35), (np.inf, 35, 40))
ROUNDS = 40
TOLERATED_SHARE = 0.07  # of the misses: so many more are accepted to delete less value
WORK = 2.5e9  # for each chain at normal effort, in visits to a stake
# Looks at every choice: the most are taken from so many frequent itemsets up. With fewer itemsets
# there is less to save, and a short search finds nearly all of it.
FEWEST_SWEEPS, MOST_SWEEPS, MANY_ITEMSETS = 250, 2500, 2500


@dataclass(frozen=True)
class _Search:
    risk: Risk
    rows: Rows
    choices: Choices
    most_deletions: float
    effort: float
    seed: int
    tolerated_loss: float | None = None

    @property
    def sweeps(self) -> float:
        share = self.risk.problem.patterns.trie.size / MANY_ITEMSETS
        return max(FEWEST_SWEEPS, MOST_SWEEPS * min(share, 1) ** 2)

    @property
    def stages(self) -> tuple[tuple[float, int, int], ...]:
        return STAGES if self.choices.are_all else STAGES_OF_CUTS

    def over(self, plan: Mask) -> Counts:
        return self.risk.over(touches_of(self.risk.problem, self.rows.items, plan))

    def choices_around(self, plan: Mask, salt: int) -> Choices:
        choices = self.choices
        return choices if choices.are_all else find_choices(choices.problem, self.rows, plan, salt)

    def stakes(self, watched: Mask) -> Stakes | None:
        """If they are the same for every plan."""
        return self.choices.stakes(self.risk.nodes[watched]) if self.choices.are_all else None

    def chain(
        self, watched: Mask, stakes: Stakes | None, plan: Mask, final: bool, seed: int
    ) -> Chain:
        risk, choices = self.risk, self.choices_around(plan, seed)
        terms = risk.terms(
            watched, self.over(plan), risk.problem.excess, self.most_deletions, final
        )
        terms, nodes = replace(terms, tolerated_loss=self.tolerated_loss), risk.nodes[watched]
        return Chain(choices, stakes or choices.stakes(nodes), nodes, terms, plan, seed)

    def stage(
        self, number: int, watched: Mask, stakes: Stakes | None, lane: int, plan: Mask
    ) -> tuple[Rank, Mask, Mask]:
        """The best plan's rank, that plan, and the last one."""
        _, first, last = self.stages[number]
        seed = self.seed ^ (lane << 8 | number) << 48
        chain = self.chain(watched, stakes, plan, last == ROUNDS, seed)
        work = self.effort * min(WORK, self.sweeps * size_of(chain.claims, chain.stakes) + 1e6)
        progress = np.arange(first, last) / (ROUNDS - 1)
        chain.anneal(SCHEDULES[lane], progress, work * (last - first) / ROUNDS)
        if last == ROUNDS:
            chain.polish(work)
        return chain.best_rank, chain.choices.plan(chain.best), chain.choices.plan(chain.current)

    def trimmed(self, plan: Mask) -> Mask:
        choices, terms = self.choices_around(plan, 0), unpriced(self.risk.problem.excess)
        chain = Chain(choices, choices.stakes(terms.over), terms.over, terms, plan, self.seed)
        chain.enforce_budget()
        chain.restore_spares()
        return choices.plan(chain.current)


def search(risk: Risk, rows: Rows, deleted: Mask, effort: float, seed: int) -> list[Mask]:
    """Plans to choose from, none with a deletion that could be undone. The first is `deleted`'s."""
    choices = find_choices(risk.problem, rows)
    run = _Search(risk, rows, choices, risk.most_deletions(int(deleted.sum())), effort, seed)
    trimmed = run.trimmed(deleted)
    if trimmed.sum() > deleted.sum():  # meeting the loss budgets takes more deletions
        run = replace(run, most_deletions=risk.most_deletions(int(trimmed.sum())))
    over, lanes, watched = run.over(deleted), [deleted] * len(SCHEDULES), None
    with ThreadPoolExecutor(len(SCHEDULES)) as pool:
        for number, (factor, _, _) in enumerate(run.stages):
            sample = risk.sample(over, factor, seed ^ number)
            if watched is None or not np.array_equal(sample, watched):
                watched, stakes = sample, run.stakes(sample)
            jobs = [
                pool.submit(run.stage, number, watched, stakes, *lane) for lane in enumerate(lanes)
            ]
            lanes = [job.result()[2] for job in jobs]
    return [trimmed, *(lanes if choices.are_all else map(run.trimmed, lanes))]


def economise(
    risk: Risk, rows: Rows, deleted: Mask, most_deletions: float, effort: float, seed: int
) -> Mask:
    """From a good plan, the one that deletes least value while it loses about as little."""
    run = _Search(risk, rows, find_choices(risk.problem, rows), most_deletions, effort, seed)
    watched = np.ones(len(risk.nodes), np.bool_)
    stakes = run.stakes(watched)
    loss = run.chain(watched, stakes, deleted, True, seed).loss
    unavoidable = (risk.problem.non_sensitive & ~risk.problem.savable).sum()
    run = replace(run, tolerated_loss=loss + TOLERATED_SHARE * (loss + unavoidable) + 0.01)

    def lane(number: int) -> tuple[Rank, Mask, Mask]:
        results = [run.stage(len(run.stages) - 1, watched, stakes, number, deleted)]
        plan = results[0][1]
        for stage in range(len(run.stages)):
            results.append(run.stage(stage, watched, stakes, number, plan))
            plan = results[-1][2]
        return min(results, key=lambda result: result[0])

    with ThreadPoolExecutor(len(SCHEDULES)) as pool:
        best = min(pool.map(lane, range(len(SCHEDULES))), key=lambda result: result[0])
    return run.trimmed(best[1])
