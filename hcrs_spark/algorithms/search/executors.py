"""The search where the affected rows are too many for the driver.

The rows are dealt into shards by a hash of their content. In each round the driver shares out
every itemset's remaining slack, or its overdraft, in whole touches; each shard searches within
its shares; the touches are summed again. A shard breaks each sensitive itemset in as many rows as
it must, so the targets hold after every round.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Floats, Mask
from hcrs_spark.algorithms.budget import count_deletions
from hcrs_spark.algorithms.corpus import Shard, Shards
from hcrs_spark.algorithms.hashing import scramble, uniform
from hcrs_spark.algorithms.outcome import Outcome, touches_of
from hcrs_spark.algorithms.problem import UNLIMITED, Problem
from hcrs_spark.algorithms.search.annealing import (
    Chain,
    Schedule,
    Terms,
    between,
    size_of,
    unpriced,
)
from hcrs_spark.algorithms.search.choices import Choices, find_choices
from hcrs_spark.algorithms.search.position import STEP_WORK
from hcrs_spark.algorithms.search.risk import Risk

SCHEDULE = Schedule((0.3, 0.02), (0.1, 0.1), (0.01, 0.002), large_share=0.2, boosted=False)
SHARD_SIZE = 15_000_000  # in the units of Risk.size
# A round watches this share of all stakes, or this many if that is more.
WATCHED_SHARE, WATCHED_STAKES = 0.12, 40_000_000
# A round's work, in looks at every choice: few on large data, more where they come cheap.
FEWEST_SWEEPS, MOST_SWEEPS, CHEAP_WORK = 8, 300, 4e8
ROUNDS, ROUNDS_WHEN_CHEAP = 5, 10
LAST_ROUNDS = 2  # all that a plan from a tariff needs
MOST_TRIMS = 20
LEAST_GAIN = 1e-4  # of the deletions: a pass that restores fewer is the last


def _watched_stakes(risk: Risk) -> float:
    total = int(risk.stakes.sum())
    return min(total, max(WATCHED_STAKES, WATCHED_SHARE * total))


def _round_size(risk: Risk) -> float:
    return _watched_stakes(risk) + STEP_WORK * risk.choices


def shard_count(risk: Risk) -> int:
    return max(2, int(_round_size(risk) // SHARD_SIZE) + 1)


def _chances(risk: Risk, over: Counts, progress: float) -> Floats:
    """How likely each itemset is to be watched: the nearer the threshold, the likelier."""
    reach = 1 + between(SCHEDULE.theta, progress) * risk.scale * np.where(over < 0, 0.3, 1)
    nearness, stakes, factor = (reach / (reach + np.abs(over))) ** 2, risk.stakes, 1.0
    if (budget := _watched_stakes(risk)) == stakes.sum():
        return np.ones(len(over))
    for _ in range(30):
        factor *= budget / (np.minimum(factor * nearness, 1) * stakes).sum()
    return np.where(risk.protected, 1, np.minimum(factor * nearness, 1))


def _share(totals: Counts, shard: int, count: int, salt: int) -> Counts:
    """This shard's part of each total. The parts are whole, near equal, and add up exactly."""
    turn = (scramble(np.arange(len(totals)), salt) % np.uint64(count)).astype(np.int64)
    return (totals + (turn + shard) % count) // count


def split_budget(
    problem: Problem, deletions: Counts, shard: Shard, shard_count: int, salt: int
) -> Problem:
    """Give `shard` what it deletes now, and its part of what all shards leave of each budget.

    An overrun is shared in proportion to the shards' deletions, rounded up.
    """
    if problem.budget is None:
        return problem
    own, remaining = count_deletions(problem, shard.rows, shard.deleted), problem.budget - deletions
    overrun_share = np.floor(np.minimum(remaining, 0) * (own / np.maximum(deletions, 1)))
    spare_share = _share(np.maximum(remaining, 0), shard.number, shard_count, salt)
    budget = own + spare_share + overrun_share.astype(np.int64)
    return replace(problem, budget=np.where(problem.budget < UNLIMITED, budget, UNLIMITED))


def _tallied(
    problem: Problem, shard: Shard, choices: Choices | None = None
) -> tuple[Shard, Counts]:
    """The touches by frequent itemset, the coverage by sensitive one, the deletions by code."""
    if not (choices and choices.are_all):
        choices = find_choices(problem, shard.rows, shard.deleted)
    touches = touches_of(problem, shard.rows.items, shard.deleted)
    coverage = choices.coverage(choices.within(shard.deleted))
    deletions = count_deletions(problem, shard.rows, shard.deleted)
    return shard, np.concatenate([touches, coverage, deletions])


def build_shard_chain(
    problem: Problem, shard: Shard, watched: Counts, terms: Terms, seed: int
) -> Chain:
    """Here `terms.needed` is the surplus that the shard may give back, and the cap is a ratio."""
    choices = find_choices(problem, shard.rows, shard.deleted, seed)
    chosen = choices.within(shard.deleted)
    terms = replace(
        terms,
        needed=np.maximum(choices.coverage(chosen) - terms.needed, 0),
        most_deletions=terms.most_deletions * max(int(chosen.sum()), 1),
    )
    return Chain(choices, choices.stakes(watched), watched, terms, shard.deleted, seed)


def _finished(problem: Problem, shard: Shard, chain: Chain) -> tuple[Shard, Counts]:
    chain.restore_spares()
    deleted = chain.choices.plan(chain.current)
    return _tallied(problem, replace(shard, deleted=deleted), chain.choices)


@dataclass(frozen=True)
class _Round:
    problem: Problem
    watched: Counts
    terms: Terms  # of all shards together
    count: int
    progress: Floats
    sweeps: float
    salt: int
    deletions: Counts  # by code, in all shards together

    def __call__(self, shard: Shard) -> tuple[Shard, Counts]:
        share = partial(_share, shard=shard.number, count=self.count, salt=self.salt)
        terms = replace(
            self.terms,
            over=share(self.terms.over),
            scale=self.terms.scale / self.count,
            needed=share(self.terms.needed),
        )
        problem = split_budget(self.problem, self.deletions, shard, self.count, self.salt)
        chain = build_shard_chain(
            problem, shard, self.watched, terms, self.salt ^ shard.number << 32
        )
        chain.anneal(SCHEDULE, self.progress, self.sweeps * size_of(chain.claims, chain.stakes))
        return _finished(self.problem, shard, chain)


@dataclass(frozen=True)
class _State:
    problem: Problem
    shards: Shards
    tally: Counts
    trimmed: bool = True  # of the deletions that are needless within their own row

    @property
    def outcome(self) -> Outcome:
        return Outcome.of(self.problem, self.tally[: self.problem.patterns.trie.size])

    @property
    def surplus(self) -> Counts:
        start = self.problem.patterns.trie.size
        return self.tally[start : start + len(self.problem.excess)] - self.problem.excess

    @property
    def deletions(self) -> Counts:
        return self.tally[-len(self.problem.deletable) :]

    @property
    def overrun(self) -> int:
        return self.problem.compute_overrun(self.deletions)


def search(
    risk: Risk, dealt: Shards, effort: float, seed: int, has_head_start: bool
) -> tuple[Shards, Outcome, Outcome]:
    """The best plan found, what it loses, and what the dealt plan lost."""
    problem, count = risk.problem, shard_count(risk)
    now = best = _State(problem, *dealt.step(partial(_tallied, problem)), trimmed=False)
    begun = now.outcome
    most_deletions = risk.most_deletions(begun.deleted_items)
    sweeps = float(np.clip(CHEAP_WORK / _round_size(risk), FEWEST_SWEEPS, MOST_SWEEPS))
    rounds = round(effort**0.5 * (ROUNDS_WHEN_CHEAP if sweeps > FEWEST_SWEEPS else ROUNDS))
    for number in range(rounds - round(effort**0.5 * LAST_ROUNDS) if has_head_start else 0, rounds):
        over, salt = risk.over(now.tally), seed ^ number << 24
        progress = (number + np.linspace(0, 1, 3)) / rounds
        chances = _chances(risk, over, progress[1])
        watched: Mask = uniform(risk.nodes, salt) < chances
        room = most_deletions / now.outcome.deleted_items
        terms = risk.terms(watched, over, now.surplus, room, give_up=progress[0] > 0.7)
        # No loss is known to be tolerable here, so value keeps its lowest price.
        terms = replace(terms, worth=terms.worth / chances[watched], tolerated_loss=-1)
        round_sweeps, nodes = effort**0.5 * sweeps, risk.nodes[watched]
        step = _Round(problem, nodes, terms, count, progress, round_sweeps, salt, now.deletions)
        earlier = [now, best]
        now = _State(problem, *now.shards.step(step))
        # Among equal misses a later plan is the better one: it has lowered the weight.
        if now.overrun < best.overrun or (
            now.overrun == best.overrun
            and now.outcome.rank[:2] <= best.outcome.rank[:2]
            and now.outcome.deleted_items <= most_deletions
        ):
            best = now
        for state in earlier:
            if state is not best:
                state.shards.discard()
    best = _without_spares(best)
    return best.shards, best.outcome, begun


def _trimmed(problem: Problem, grants: dict[int, Counts], shard: Shard) -> Chain:
    surplus = grants.get(shard.number, np.zeros_like(problem.excess))
    return build_shard_chain(problem, shard, np.empty(0, np.int64), unpriced(surplus), seed=0)


def _without_spares(state: _State) -> _State:
    """A surplus that one shard cannot give back may be another's to give."""
    problem = state.problem

    def offer(surplus: Counts, shard: Shard) -> tuple[int, Counts]:
        chain = _trimmed(problem, {shard.number: surplus}, shard)
        before = chain.at.covered.copy()
        chain.restore_spares()
        spares = shard.deleted.sum() - chain.choices.plan(chain.current).sum()
        return shard.number, np.append(before - chain.at.covered, spares)

    def trim(grants: dict[int, Counts], shard: Shard) -> tuple[Shard, Counts]:
        return _finished(problem, shard, _trimmed(problem, grants, shard))

    for _ in range(MOST_TRIMS):
        left, grants = state.surplus, {}
        if not left.any() and state.trimmed:
            break
        offers = sorted(state.shards.collect(partial(offer, left)), key=lambda o: o[0])
        # Whole offers first, as a deletion may serve several secrets; then parts of the others.
        for is_whole in (True, False):
            for number, wanted in offers:
                granted = np.minimum(wanted[:-1], left)
                fits = (granted == wanted[:-1]).all() if is_whole else granted.any()
                if wanted[-1] and fits and number not in grants:
                    grants[number], left = granted, left - granted
        if not grants:
            break
        before, state = state, _State(problem, *state.shards.step(partial(trim, grants)))
        before.shards.discard()
        if state.outcome.deleted_items > (1 - LEAST_GAIN) * before.outcome.deleted_items:
            break
    return state
