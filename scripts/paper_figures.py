"""Redraw the four figures of Rajalaxmi and Natarajan (2009) for all five algorithms."""

import argparse
import gzip
import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np

from hcrs_spark.algorithms.arrays import Floats
from hcrs_spark.algorithms.solving import EFFORTS, Settings
from hcrs_spark.report.charts import STYLES, new_chart
from scripts.in_memory import LocalData, draw_sensitive
from scripts.make_quest import as_local
from scripts.quest import Quest

SEEDS = range(5)
SIZES = (25, 50, 100, 200)
# In percent. The first is the one at which the number of sensitive itemsets is varied.
SUPPORTS = {"bms": ("0.064", "0.07", "0.08", "0.1"), "quest": ("0.1", "0.15", "0.2", "0.3")}
TITLES = {"bms": "BMS-WebView-1", "quest": "T10I6D100KN500"}


def draw(title: str, across: str, points: list[float], costs: Floats, path: Path) -> Iterator[str]:
    """Save the plot of costs[point, seed, algorithm], and yield its table."""
    figure, axes = new_chart(title, across, "misses cost (%)")
    means, spreads = costs.mean(axis=1), costs.std(axis=1, ddof=1)
    for place, style in enumerate(STYLES.values()):
        axes.errorbar(points, means[:, place], spreads[:, place], capsize=3, **style)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)
    yield f"| {title}: {across} | {' | '.join(style['label'] for style in STYLES.values())} |"
    yield "|---" * (len(STYLES) + 1) + "|"
    for point, *row in zip(points, means, spreads):
        yield f"| {point:g} | {' | '.join(map('{:.1f} ± {:.1f}'.format, *row))} |"
    yield ""


def experiment(name: str, data: LocalData, effort: str, folder: Path) -> Iterator[str]:
    @cache
    def costs(support: str, size: int) -> list[list[float]]:
        patterns = data.mine(math.ceil(Fraction(support) / 100 * data.corpus.rows))
        problems = [data.problem(patterns, draw_sensitive(patterns, size, seed)) for seed in SEEDS]
        return [
            [
                100 * data.compute_outcome(problem, Settings(each, effort)).misses_cost
                for each in STYLES
            ]
            for problem in problems
        ]

    supports, title = SUPPORTS[name], TITLES[name]
    by_size = np.array([costs(supports[0], size) for size in SIZES])
    across = f"sensitive itemsets, at {supports[0]}%"
    yield from draw(title, across, list(SIZES), by_size, folder / f"{name}-by-count.png")
    by_support = np.array([costs(support, SIZES[-1]) for support in supports])
    across = f"min support (%), with {SIZES[-1]} itemsets"
    points = list(map(float, supports))
    yield from draw(title, across, points, by_support, folder / f"{name}-by-support.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bms", type=Path, help="BMS-WebView-1, a basket a line; may be .gz")
    parser.add_argument("--out", type=Path, default=Path("docs/figures"))
    parser.add_argument("--effort", choices=EFFORTS, default="low", help="of hcrs+")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    stored = given.bms.read_bytes()
    lines = (gzip.decompress(stored) if given.bms.suffix == ".gz" else stored).decode().splitlines()
    # SPMF's copy of the data set marks the ends of items and rows with -1 and -2.
    bms = LocalData.of(set(line.split()) - {"-1", "-2"} for line in lines)
    for name, data in [("bms", bms), ("quest", as_local(Quest().baskets(100_000)))]:
        for line in experiment(name, data, given.effort, given.out):
            print(line, flush=True)


if __name__ == "__main__":
    main()
