"""Plots that compare the algorithms."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STYLES: dict[str, dict[str, Any]] = {
    "hcrs+": {"label": "hcrs+", "color": "#0072b2", "marker": "o"},
    "hcrs": {"label": "HCRS", "color": "#d55e00", "marker": "s"},
    "micf": {"label": "MICF", "color": "#009e73", "marker": "^"},
    "minfia": {"label": "MinFIA", "color": "#cc79a7", "marker": "v"},
    "maxfia": {"label": "MaxFIA", "color": "#777777", "marker": "D"},
}


def new_chart(title: str, across: str, upward: str) -> tuple[Figure, Any]:
    from matplotlib.figure import Figure  # slow to import, and only `compare` needs it

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    axes.set(title=title, xlabel=across, ylabel=upward)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def loss_against_exposure(trials: Sequence[dict[str, Any]]) -> str:
    """An SVG with a point for each setting. The lower left corner is best."""
    figure, axes = new_chart(
        "Loss against exposure", "secrets that a recipient finds (%)", "frequent itemsets lost"
    )

    def points(some: list[dict[str, Any]]) -> tuple[list[float], list[int]]:
        return [100 * trial["found"] for trial in some], [trial["misses"] for trial in some]

    for algorithm in dict.fromkeys(trial["algorithm"] for trial in trials):
        own = [trial for trial in trials if trial["algorithm"] == algorithm]
        axes.plot(*points(own), linestyle="", **STYLES[algorithm])
        for trial, *point in zip(own, *points(own)):
            style = {"color": STYLES[algorithm]["color"], "fontsize": 8}
            axes.annotate(trial["disclosure"], point, (7, 4), textcoords="offset points", **style)
    if leaky := [trial for trial in trials if trial["still_frequent"]]:
        ring = {"s": 170, "facecolors": "none", "edgecolors": "#b3261e"}
        axes.scatter(*points(leaky), label="a sensitive itemset stays frequent", **ring)
    axes.set(xlim=(-3, 112), ylim=(0, 1.12 * max(*(trial["misses"] for trial in trials), 1)))
    axes.legend(frameon=False)
    text = io.StringIO()
    figure.savefig(text, format="svg")
    return text.getvalue()
