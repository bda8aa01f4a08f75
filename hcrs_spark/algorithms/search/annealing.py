"""One chain of the search over one set of rows: rounds of moves as the penalty sharpens."""

from dataclasses import dataclass, field
from typing import cast

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Floats, Mask
from hcrs_spark.algorithms.outcome import touches_of
from hcrs_spark.algorithms.search import position
from hcrs_spark.algorithms.search.choices import Choices, Claims, Stakes
from hcrs_spark.algorithms.search.moves import explore, relieve_items
from hcrs_spark.algorithms.search.position import (
    DELETIONS,
    INSIDE,
    PER_DELETION,
    PER_VALUE,
    STEP_WORK,
    TOTAL,
    Position,
)
from hcrs_spark.algorithms.search.rule_prices import WEIGHT, WIDTH, RulePrices

DELETION_PRICE, MAX_DELETION_PRICE = 1e-3, 1e6  # the maximum is far under OVERRUN_PENALTY
# A lost itemset's weight grows each round, up to this factor, and fades once it is saved.
MOST_BOOST, BOOST_GROWTH, BOOST_FADE = 4.0, 1.3, 0.9
LARGE_MOVES_UNTIL = 0.75
POLISH_SHARE = 0.05
# Sweeps in a row that do not lower the overrun of the loss budgets, before a chain gives up.
MAX_STALLED_SWEEPS = 12

# In misses, for a deletion of mean value. It rises for as long as the loss allows.
VALUE_PRICES, VALUE_PRICE_STEP = (0.01, 1e4), 2.0

type Rank = tuple[int, int, bool, float, float]


@dataclass(frozen=True)
class Schedule:
    """Each pair falls geometrically from its first value to its second."""

    theta: tuple[float, float]  # the penalty's width, as a share of an itemset's slack
    inside: tuple[float, float]  # its width where slack is left, as a share of that
    temperature: tuple[float, float]
    large_share: float  # of the work, in the earlier rounds
    boosted: bool


def between(ends: tuple[float, float], progress: float) -> float:
    return float(ends[0] * (ends[1] / ends[0]) ** progress)


@dataclass(frozen=True)
class Terms:
    """What a chain knows of the watched itemsets, and of its own limits.

    With `rules`, the arrays from `scale` to `worth` are by rule.
    """

    over: Counts  # at the start: touches less slack
    scale: Floats  # the slack, padded so that it is never 0
    protected: Mask
    worth: Floats  # in ordinary itemsets: more if protected, or if it stands for unwatched ones
    needed: Counts  # by sensitive itemset: the rows to break it in
    most_deletions: float
    rules: RulePrices = field(default_factory=RulePrices.none)
    tolerated_loss: float | None = None  # up to this, the value that is deleted counts instead


def unpriced(needed: Counts) -> Terms:
    """For a chain that only restores what the targets do not need."""
    nothing = np.empty(0, np.int64)
    return Terms(nothing, np.empty(0), np.empty(0, np.bool_), np.empty(0), needed, np.inf)


def size_of(claims: Claims, stakes: Stakes) -> int:
    """The work of looking at every choice once."""
    return len(stakes.stakes) + STEP_WORK * len(claims.item)


class Chain:
    def __init__(
        self, choices: Choices, stakes: Stakes, watched: Counts, terms: Terms, plan: Mask, seed: int
    ) -> None:
        """`watched` lists the nodes of the stakes, and `plan` marks cells."""
        claims, deleted = choices.claims, choices.within(plan)
        self.choices, self.claims, self.stakes, self.terms = choices, claims, stakes, terms
        budget = choices.problem.budget
        self.at: Position = position.start(
            claims, stakes, deleted, terms.needed, len(terms.over), terms.rules, budget, seed
        )
        self.at.over[:] = terms.over
        self._watched, self._untouched = watched, terms.over
        if not choices.are_all:
            self._untouched = terms.over - self._touches(plan)
        self.at.costs[PER_DELETION] = DELETION_PRICE
        is_priced = deleted.any() and terms.tolerated_loss is not None
        self.mean_value = float(claims.value[deleted].mean()) if is_priced else 0.0
        if self.mean_value:
            spare = (terms.tolerated_loss or 0) - self.loss
            self.at.costs[PER_VALUE] = max(VALUE_PRICES[0], spare / deleted.sum()) / self.mean_value
        self.best, self.best_rank = deleted.copy(), self.rank

    @property
    def current(self) -> Mask:
        return self.at.deleted

    def _touches(self, plan: Mask) -> Counts:
        if not len(self._watched):
            return self._watched
        return touches_of(self.choices.problem, self.choices.rows, plan)[self._watched]

    def _recount(self) -> None:
        if not self.choices.are_all:
            self.at.over[:] = self._untouched + self._touches(self.choices.plan(self.current))

    @property
    def harm(self) -> Floats:
        """Above 0 where an itemset is lost, or a rule is lost or a ghost."""
        rules, over = self.terms.rules, self.at.over
        return rules.harm(over) if len(rules.state) else cast(Floats, over)

    @property
    def loss(self) -> float:
        return float(self.terms.worth[(self.harm > 0) & ~self.terms.protected].sum())

    @property
    def overrun(self) -> int:
        """The deletions beyond the loss budgets."""
        return int(np.maximum(-self.at.remaining_budget, 0).sum())

    @property
    def rank(self) -> Rank:
        """Lower is better."""
        terms, deletions = self.terms, int(self.at.counters[DELETIONS])
        protected_lost = int((self.harm > 0)[terms.protected].sum())
        first = self.overrun, protected_lost, deletions > terms.most_deletions
        if terms.tolerated_loss is None:
            return *first, self.loss, float(self.claims.weight[self.current].sum(dtype=np.float64))
        value = float(self.claims.value[self.current].sum(dtype=np.float64))
        return *first, max(self.loss, terms.tolerated_loss), value

    def enforce_budget(self) -> None:
        """Move deletions off the items over their budget, along augmenting paths if need be."""
        lowest, stalled_sweeps = self.overrun, 0
        while self.overrun and stalled_sweeps < MAX_STALLED_SWEEPS:
            if stalled_sweeps:
                relieve_items(self.claims, self.stakes, self.at, self.overrun)
            relieve_items(self.claims, self.stakes, self.at, 0)
            stalled_sweeps = 0 if self.overrun < lowest else stalled_sweeps + 1
            lowest = min(lowest, self.overrun)
        # Only differences of the total matter, and a large one would lose their precision.
        self.at.costs[TOTAL] = 0

    def anneal(self, schedule: Schedule, progress: Floats, work: float) -> None:
        """A round at each point of `progress`, which runs from 0 to 1 over the whole search."""
        at, terms = self.at, self.terms
        boost, large_work = np.ones(len(terms.scale)), 0
        for point in progress.tolist():
            if schedule.boosted:
                faded = 1 + (boost - 1) * BOOST_FADE
                boost = np.where(self.harm > 0, np.minimum(boost * BOOST_GROWTH, MOST_BOOST), faded)
            width = between(schedule.theta, point) * terms.scale
            # A protected itemset pulls however far it has fallen.
            width += terms.protected * np.maximum(self.harm, 0)
            self._set_prices(width, between(schedule.inside, point), boost)
            if point == progress[0]:
                self.enforce_budget()
            share = schedule.large_share if point < LARGE_MOVES_UNTIL else 0
            each, scale = work / len(progress), max(1, 3 * at.costs[PER_VALUE] * self.mean_value)
            large_work = explore(
                self.claims, self.stakes, at, int(each * (1 - share)),
                large_work + int(each * share), between(schedule.temperature, point) * scale,
            )  # fmt: skip
            self._note()
            if not any(self.best_rank[:4]) and not at.costs[PER_VALUE]:
                break

    def polish(self, work: float) -> None:
        """From the best plan seen, descend on the real misses and then on the deletions."""
        position.go_to(self.claims, self.stakes, self.at, self.best)
        self._recount()
        self._set_prices(np.full(len(self.terms.scale), 1e-4), 1, 1)
        self.at.costs[PER_DELETION] = max(self.at.costs[PER_DELETION], 0.02)
        explore(self.claims, self.stakes, self.at, int(work * POLISH_SHARE), 0, 1e-3)
        self._note()
        position.go_to(self.claims, self.stakes, self.at, self.best)
        self.restore_spares()

    def restore_spares(self) -> None:
        position.restore_spares(self.claims, self.stakes, self.at)
        self._recount()
        self.best, self.best_rank = self.at.deleted.copy(), self.rank

    def _set_prices(self, width: Floats, inside: float, boost: Floats | float) -> None:
        at = self.at
        at.costs[INSIDE], weight = inside, self.terms.worth * boost
        if len(state := at.rules.state):
            state[:, WIDTH], state[:, WEIGHT] = width, weight
        else:
            at.width[:], at.weight[:] = width, weight * 0.5 / (width + 0.5)
        position.reprice(at)

    def _note(self) -> None:
        self._recount()
        if self.rank < self.best_rank:
            self.best, self.best_rank = self.at.deleted.copy(), self.rank
        crowded = self.at.counters[DELETIONS] > 0.97 * self.terms.most_deletions
        price = self.at.costs[PER_DELETION]
        price = 3 * price if crowded else price / 1.5
        self.at.costs[PER_DELETION] = np.clip(price, DELETION_PRICE, MAX_DELETION_PRICE)
        if self.mean_value:
            step = VALUE_PRICE_STEP ** (1 if self.loss <= (self.terms.tolerated_loss or 0) else -1)
            price = self.at.costs[PER_VALUE] * step
            self.at.costs[PER_VALUE] = (
                np.clip(price * self.mean_value, *VALUE_PRICES) / self.mean_value
            )
