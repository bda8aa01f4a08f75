"""Select the decoys that lower a recipient's detection rate most for the misses that they cost.

Among the patterns that resemble a secret, a guess is right with a precision of
secrets / (secrets + natural look-alikes + decoys). A recipient spends the guesses where the
precision is highest, which is a fractional knapsack problem. By its dual, the secrets detected are

    min over cutoff of: cutoff * guesses + sum over secrets of max(0, 1 - cutoff / precision)

For a fixed cutoff the sum is submodular in the decoys, so a lazy greedy search is run for each of
a few cutoffs.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Floats, Ragged

CUTOFF_COUNT, MAX_CUTOFF = 6, 0.6
# Spending all the allowed cost must lower the detection rate by at least this much.
MIN_RATE_GAIN = 0.05


@dataclass(frozen=True)
class Neighbourhoods:
    """A mass is a sum of similarities, each from 0 to 1."""

    secret_mass: Floats  # by secret: of all secrets, itself included
    natural_mass: Floats  # by secret: of the source's infrequent patterns
    near_secrets: Ragged  # by candidate
    similarity: Floats  # by cell of `near_secrets`

    @staticmethod
    def concat(parts: Sequence[Neighbourhoods]) -> Neighbourhoods:
        starts = np.cumsum([0, *(len(part.secret_mass) for part in parts)]).tolist()
        near = [part.near_secrets for part in parts]
        return Neighbourhoods(
            np.concatenate([part.secret_mass for part in parts]),
            np.concatenate([part.natural_mass for part in parts]),
            Ragged.concat([Ragged(n.offsets, n.values + start) for n, start in zip(near, starts)]),
            np.concatenate([part.similarity for part in parts]),
        )


@dataclass(frozen=True)
class Deletions:
    """What each pattern's cut is expected to take of each of its items."""

    patterns: Ragged
    counts: Floats  # by cell

    def try_spending(self, index: int, allowance: Floats) -> bool:
        """Subtract one pattern's deletions from `allowance`, by code, unless they exceed it."""
        cells = slice(*self.patterns.offsets[index : index + 2])
        items = self.patterns.values[cells]
        if fits := bool((self.counts[cells] <= allowance[items]).all()):
            np.subtract.at(allowance, items, self.counts[cells])
        return fits


@dataclass(frozen=True)
class DecoySelector:
    near: Neighbourhoods
    costs: Floats  # by candidate, in misses
    allowed_cost: float
    deletions: Deletions
    allowance: Floats  # by code
    secret_count: int  # with those that no recipient would list
    guesses: int

    @property
    def _secrets_per_miss(self) -> float:
        """The least that a decoy must save, for each miss that it costs."""
        return MIN_RATE_GAIN * self.secret_count / self.allowed_cost

    def select(self, min_cutoff: float) -> Counts:
        """The indices of the candidates; none if no set of them pays."""
        cutoffs = np.geomspace(min_cutoff, max(MAX_CUTOFF, min_cutoff), CUTOFF_COUNT)
        selections = [np.empty(0, np.int64), *map(self._select_greedily, cutoffs.tolist())]
        return min(
            selections,
            key=lambda selected: (
                self._predict_detected(selected)
                + self._secrets_per_miss * self.costs[selected].sum()
            ),
        )

    def _predict_detected(self, selected: Counts) -> float:
        near = self.near
        cells = near.near_secrets.numbered.take(selected).values
        decoy_mass = np.bincount(
            near.near_secrets.values[cells], near.similarity[cells], len(near.secret_mass)
        )
        guesses_needed = np.sort(1 + (near.natural_mass + decoy_mass) / near.secret_mass)
        remaining = self.guesses - (guesses_needed.cumsum() - guesses_needed)
        return float(np.clip(remaining / guesses_needed, 0, 1).sum())

    def _select_greedily(self, cutoff: float) -> Counts:
        near, allowance, allowed_cost = self.near, self.allowance.copy(), self.allowed_cost
        secrets, offsets = near.near_secrets.values, near.near_secrets.offsets
        # By secret: its term of the dual. By cell: how much the candidate lowers that term.
        terms = np.maximum(1 - cutoff * (1 + near.natural_mass / near.secret_mass), 0)
        gains = cutoff * near.similarity / near.secret_mass[secrets]
        totals = np.bincount(
            near.near_secrets.owners, np.minimum(gains, terms[secrets]), len(self.costs)
        )
        queue = sorted(zip((-totals / self.costs).tolist(), range(len(self.costs))))
        selected = []
        while queue and -queue[0][0] >= self._secrets_per_miss:
            _, candidate = heapq.heappop(queue)
            cells, cost = slice(*offsets[candidate : candidate + 2]), self.costs[candidate]
            gain = np.minimum(gains[cells], terms[secrets[cells]])
            if cost > allowed_cost or (ratio := gain.sum() / cost) < self._secrets_per_miss:
                continue
            if queue and -ratio > queue[0][0]:
                heapq.heappush(queue, (-ratio, candidate))
            elif self.deletions.try_spending(candidate, allowance):
                selected.append(candidate)
                allowed_cost -= cost
                terms[secrets[cells]] -= gain
        return np.array(sorted(selected), np.int64)
