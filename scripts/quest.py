"""Synthetic baskets after the IBM Quest generator (Agrawal and Srikant, 1994)."""

from dataclasses import dataclass

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Floats, Ragged, grown
from hcrs_spark.algorithms.jit import kernel

CORRELATION = 0.5


@dataclass(frozen=True)
class Quest:
    """T is the mean basket size, I the mean pattern size and N the number of items."""

    basket_size: float = 10
    pattern_size: float = 6
    items: int = 500
    seed: int = 0
    patterns: int = 2000

    def baskets(self, rows: int, part: int = 0) -> Ragged:
        """D baskets of ascending items. Parts share their patterns and differ in their draws."""
        random = np.random.default_rng(self.seed)
        popularity = random.exponential(size=self.items)
        popularity /= popularity.sum()
        patterns, previous = [], np.empty(0, np.int64)
        for size in np.minimum(
            1 + random.poisson(self.pattern_size - 1, self.patterns), self.items
        ):
            shared = min(round(size * random.exponential(CORRELATION)), size, len(previous))
            fresh = random.choice(self.items, size, replace=False, p=popularity)
            inherited = random.choice(previous, shared, replace=False)
            previous = np.append(inherited, fresh[~np.isin(fresh, inherited)])[:size]
            patterns.append(previous.tolist())
        weights = np.cumsum(random.exponential(size=self.patterns))
        corruption = np.clip(random.normal(0.5, 0.1**0.5, self.patterns), 0, 0.95)
        pool = Ragged.of(patterns)
        draws = np.random.default_rng([self.seed, part])
        sizes = 1 + draws.poisson(self.basket_size - 1, rows)
        return Ragged(
            *_fill(pool.offsets, pool.values, weights / weights[-1], corruption, sizes, draws)
        )


@kernel
def _fill(
    offsets: Counts,
    values: Codes,
    cumulative: Floats,
    corruption: Floats,
    sizes: Counts,
    random: np.random.Generator,
) -> tuple[Counts, Codes]:
    starts, cells, size = np.zeros(len(sizes) + 1, np.int64), np.empty(0, np.int32), 0
    pending = values[:0].copy()
    for row, wanted in enumerate(sizes):
        start = size
        while size - start < wanted:
            if not len(pending):
                pattern = np.searchsorted(cumulative, random.random())
                pending = values[offsets[pattern] : offsets[pattern + 1]].copy()
                while len(pending) and random.random() < corruption[pattern]:
                    pending[int(random.random() * len(pending))] = pending[-1]
                    pending = pending[:-1]
            # A pattern that does not fit waits for the next basket half of the time.
            if size > start and size - start + len(pending) > wanted and random.random() < 0.5:
                break
            cells = grown(cells, size + len(pending))
            for item in pending:
                cells[size] = item
                size += 1
            pending = pending[:0]
        distinct = np.unique(cells[start:size])
        for index, item in enumerate(distinct):
            cells[start + index] = item
        size = starts[row + 1] = start + len(distinct)
    return starts, cells[:size]
