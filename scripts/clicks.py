"""Synthetic visits to a site: a walk along links, with reloads and steps back."""

from dataclasses import dataclass

import numpy as np

from hcrs_spark.algorithms.arrays import Ragged, offsets_of

LINKS, RELOAD, BACK, JUMP = 12, 0.1, 0.12, 0.1


@dataclass(frozen=True)
class Site:
    pages: int = 500
    clicks: float = 8  # of a visit, on average
    seed: int = 0

    def baskets(self, rows: int, part: int = 0) -> Ragged:
        """Parts share their site and differ in their draws."""
        random = np.random.default_rng(self.seed)
        popularity = random.permutation(1 / np.arange(5, self.pages + 5))
        popularity /= popularity.sum()
        links = random.choice(self.pages, (self.pages, LINKS), p=popularity)
        draws = np.random.default_rng([self.seed, part])
        offsets = offsets_of(lengths := draws.geometric(1 / self.clicks, rows))
        pages = draws.choice(self.pages, offsets[-1], p=popularity).astype(np.int32)
        for step in range(1, lengths.max()):
            cells = offsets[:-1][lengths > step] + step
            link = np.minimum(draws.geometric(0.3, len(cells)), LINKS) - 1
            ways = (
                pages[cells - 1],
                pages[cells - min(step, 2)],
                pages[cells],
                links[pages[cells - 1], link],
            )
            odds = [RELOAD, BACK, JUMP, 1 - RELOAD - BACK - JUMP]
            pages[cells] = np.choose(draws.choice(4, len(cells), p=odds), ways)
        return Ragged(offsets, pages)
