"""The content of report.json. Every figure about the release comes from counting it."""

import platform
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import numba
import numpy as np
import pyarrow

from hcrs_spark import __version__
from hcrs_spark.algorithms.arrays import Counts, Mask
from hcrs_spark.algorithms.blend.decoys import Decoys
from hcrs_spark.algorithms.problem import with_all_subsets
from hcrs_spark.config.model import Config
from hcrs_spark.config.redaction import shown_config
from hcrs_spark.enforcement import Hidden
from hcrs_spark.progress import Clock
from hcrs_spark.report.inference import describe_inference
from hcrs_spark.report.losses import LISTED, removed_by_column, rule_figures, secret_rules
from hcrs_spark.verification.regrouped import Regrouped
from hcrs_spark.verification.verifier import Verification

REPORT_FORMAT = 1
DISTORTION_STEPS = (0, 0.01, 0.05, 0.1, 0.25, 0.5)

type Json = dict[str, Any]


def build_report(
    checked: Verification,
    config: Config,
    clock: Clock,
    verdict: str,
    hidden: Hidden | None = None,
    release_id: str | None = None,
    history: Json | None = None,
) -> Json:
    mined, problem, counted = checked.mined, checked.targets.problem, checked.counted
    min_count, source, release = problem.patterns.min_count, mined.scan, checked.release
    was_frequent = problem.support >= min_count
    is_frequent, planned = checked.is_minable, hidden and hidden.planned
    decoys = hidden.decoys if hidden else None
    return {
        "format": REPORT_FORMAT,
        "verdict": verdict,
        "release_id": None if checked.failures else release_id,
        "failures": checked.failures,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "transactions": source.rows,
        "transactions_removed": source.rows - release.rows,
        "rows_without_id": sum(summary.without_id for summary in source.as_read),
        "empty_transactions": source.empty,
        "items": mined.distinct_items,
        "source_items": source.cells,
        "min_count": min_count,
        "recipients_min_count": checked.recipients_min_count,
        "frequent": problem.patterns.trie.size - 1,
        "non_sensitive": int(problem.non_sensitive.sum()),
        "misses": int(counted.missed.sum()),
        "avoidable_misses": int((counted.missed & problem.avoidable).sum()),
        "misses_cost": checked.misses_cost,
        "hiding_failure": int((was_frequent & is_frequent).sum()) / max(int(was_frequent.sum()), 1),
        "sensitive_above_target": len(checked.above_target),
        "sensitive_hidden": int(((problem.support > 0) & ~is_frequent).sum()),
        "sensitive_absent": int((problem.support == 0).sum()),
        "sensitive_still_frequent": int(is_frequent.sum()),
        "sensitive_still_significant": int(counted.significance.is_significant.sum()),
        **rule_figures(checked),
        "removed_by_column": removed_by_column(checked),
        "categories_standing": list(map(asdict, checked.categories)),
        "only_deletions": checked.only_deletions,
        "artificial": checked.artificial,
        "deleted_items": source.cells - release.cells,
        "events": _events(checked),
        "ordered": problem.patterns.is_ordered,
        "new_transitions": checked.transitions and asdict(checked.transitions),
        "algorithm": config.algorithm if planned else None,
        "search": planned.search if planned else None,
        "hcrs": asdict(planned.hcrs) if planned and planned.hcrs else None,
        "miner": mined.miner,
        "columns_left_out": [source.roles.names[c] for c in source.roles.left_out]
        if planned
        else [],
        "fingerprint": f"{release.digest.items:016x}",
        "source_digest": f"{source.digest.items:016x}",
        "engine": source.dataset.engine.name,
        "seconds": dict(clock.seconds),
        "exposure": _exposure(checked),
        "blend": None if decoys is None else _describe_decoys(checked, decoys),
        "sensitive": _sensitive(checked),
        "history": history,
        "regrouped": [_regrouped(checked, each) for each in checked.regrouped],
        "protected": len(set(checked.targets.protect_positions)),
        "protected_lost": _protected_lost(checked),
        "misses_by_length": _misses_by_length(checked),
        "most_valuable_lost": _most_valuable_lost(checked),
        "items_hit": _items_hit(checked),
        "item_loss": _describe_item_loss(checked),
        "distortion": _distortion(checked, problem.non_sensitive & ~counted.missed),
        "config": shown_config(config),
        "versions": {
            "hcrs-spark": __version__,
            **source.dataset.engine.versions,
            "python": platform.python_version(),
            **{module.__name__: module.__version__ for module in (np, numba, pyarrow)},
        },
    }


def mark_unpublished(report: Json) -> Json:
    """The report that remains if publication fails or the process is killed."""
    failure = "The rows passed verification, but their publication did not complete. Run again."
    return {**report, "verdict": "failed", "release_id": None, "failures": [failure]}


def _events(checked: Verification) -> Json | None:
    """Repeats of an item are rows of their own, so more rows go than `deleted_items`."""
    if not (source := checked.mined.scan.events):
        return None
    return {"source": source, "removed": source - checked.release.events}


def _records(**columns: Any) -> list[Json]:
    lists = [each.tolist() if isinstance(each, np.ndarray) else each for each in columns.values()]
    return [dict(zip(columns, values)) for values in zip(*lists)]


def _sensitive(checked: Verification) -> list[Json]:
    problem, exposure, more = checked.targets.problem, checked.exposure, {}
    if exposure:
        more = {
            f"{signal}_rank": [rank or None for rank in ranks.tolist()]
            for signal, ranks in exposure.ranks.items()
        }
    source = checked.targets.test.evaluate(checked.targets.test_supports, checked.mined.scan.rows)
    release, (statuses, routes) = checked.counted.significance, describe_inference(checked)
    return _records(
        position=checked.targets.positions,
        items=checked.mined.vocabulary.spell(problem.sensitive),
        ordered=~problem.sensitive.in_any_order & problem.patterns.is_ordered,
        before=problem.support,
        target=checked.target,
        after=checked.counted.sensitive,
        minable=checked.is_minable,
        blended=checked.targets.blended,
        expected_before=source.expected.round(2),
        expected_after=release.expected.round(2),
        significant_before=source.is_significant,
        significant_after=release.is_significant,
        status=statuses,
        routes=routes,
        rules=secret_rules(checked),
        **more,
    )


def _exposure(checked: Verification) -> Json | None:
    if not (exposure := checked.exposure):
        return None

    def signal(name: str) -> Json:
        ranks = exposure.ranks[name][exposure.ranks[name] > 0]
        return {
            "found": exposure.average(exposure.chances[name]),
            "in_shortlist": int((ranks <= exposure.guesses).sum()),
            "best_rank": int(ranks.min()) if len(ranks) else None,
            "median_rank": int(np.median(ranks)) if len(ranks) else None,
        }

    signals, strongest = {name: signal(name) for name in exposure.ranks}, exposure.strongest
    return {
        "found": exposure.found,
        "interval": list(exposure.interval),
        "visible": exposure.average(exposure.is_visible),
        "detected": max(each["found"] for each in signals.values()),
        "strongest": strongest,
        "suspects": exposure.suspects,
        "sensitive_among_suspects": int((exposure.ranks[strongest] > 0).sum()),
        "shortlist": exposure.guesses,
        **signals,
    }


def _describe_decoys(checked: Verification, decoys: Decoys) -> Json:
    problem, counted = checked.targets.problem, checked.counted
    trie = problem.patterns.trie
    is_other, nodes = np.ones(trie.size, np.bool_), trie.find(decoys.patterns)
    is_other[nodes[nodes > 0]] = False
    is_lost = problem.avoidable & counted.missed & ~with_all_subsets(trie, is_other)
    return {
        "misses": int(is_lost.sum()),
        "decoys": _records(
            items=checked.mined.vocabulary.spell(decoys.patterns),
            before=decoys.support,
            target=decoys.target,
        ),
    }


def _describe_item_loss(checked: Verification) -> Json:
    """Of the frequent items, by the fraction of their occurrences that they lost."""
    problem, budget, (before, after) = (
        checked.targets.problem,
        checked.targets.budget,
        checked.occurrences,
    )
    is_counted = (problem.item_support >= problem.patterns.min_count) & (after < before)
    is_counted[: len(problem.groups)] = False
    codes = np.flatnonzero(is_counted)
    deleted = (before - after)[codes]
    losses = deleted / before[codes]
    order = np.argsort(-losses, kind="stable")[:LISTED]
    return {
        "over_budget": budget and int((deleted > budget.max_deletions[codes]).sum()),
        "over_a_fifth": int((5 * deleted > before[codes]).sum()),
        "hardest_hit": _records(
            item=checked.mined.vocabulary.names.take(codes[order]).to_pylist(),
            before=before[codes[order]],
            deleted=deleted[order],
            loss=losses[order],
            budget=(budget.max_deletions / np.maximum(before, 1))[codes[order]]
            if budget
            else [None] * len(order),
        ),
    }


def _regrouped(checked: Verification, found: Regrouped) -> Json:
    sensitive = _records(
        position=checked.targets.positions,
        before=found.before,
        target=found.target,
        after=found.after,
    )
    return {
        "column": found.column,
        "groups": found.groups,
        "min_count": found.min_count,
        "sensitive": sensitive,
    }


def _protected_lost(checked: Verification) -> list[Json]:
    problem, protect = checked.targets.problem, checked.targets.protect
    nodes, lost = problem.patterns.trie.find(protect), []
    spelled = checked.mined.vocabulary.spell(protect)
    for position, items, node in zip(checked.targets.protect_positions, spelled, nodes):
        if node < 0:
            reason = "it is not frequent in the source" + ", with any member" * any(
                i.startswith("@") for i in items
            )
        elif checked.counted.frequent[node] >= problem.patterns.min_count:
            continue
        elif not problem.avoidable[node]:
            reason = "it contains a sensitive itemset"
        else:
            reason = "hiding took too much of its support"
        lost.append({"position": position, "items": items, "reason": reason})
    return lost


def _misses_by_length(checked: Verification) -> list[Json]:
    problem, missed = checked.targets.problem, checked.counted.missed
    depths = problem.patterns.trie.depths()

    def per_length(mask: Mask) -> Counts:
        return np.bincount(depths[mask], minlength=depths.max() + 1)[1:]

    return _records(
        length=np.arange(1, depths.max() + 1),
        kept=per_length(problem.non_sensitive & ~missed),
        avoidable=per_length(missed & problem.avoidable),
        unavoidable=per_length(missed & ~problem.avoidable),
    )


def _most_valuable_lost(checked: Verification) -> list[Json]:
    problem = checked.targets.problem
    nodes = np.flatnonzero(checked.counted.missed & problem.avoidable)
    nodes = nodes[np.argsort(-problem.patterns.support[nodes], kind="stable")[:LISTED]]
    return _records(
        items=checked.mined.vocabulary.spell(problem.patterns.trie.itemsets(nodes)),
        before=problem.patterns.support[nodes],
        after=checked.counted.frequent[nodes],
    )


def _items_hit(checked: Verification) -> list[Json]:
    vocabulary, (before, after) = checked.mined.vocabulary, checked.occurrences
    deleted = before - after
    codes = np.argsort(-deleted, kind="stable")[: min(LISTED, (deleted > 0).sum())]
    names = vocabulary.names.take(codes).to_pylist()
    return _records(item=names, before=before[codes], deleted=deleted[codes])


def _distortion(checked: Verification, kept: Mask) -> Json:
    """The share of their support that the surviving itemsets lost."""
    before = checked.targets.problem.patterns.support[kept]
    shares = np.abs(before - checked.counted.frequent[kept]) / before
    steps = np.searchsorted(DISTORTION_STEPS, shares)
    return {
        "mean": float(shares.mean()) if len(shares) else 0.0,
        "histogram": _records(
            up_to=[*DISTORTION_STEPS, 1],
            itemsets=np.bincount(steps, minlength=len(DISTORTION_STEPS) + 1),
        ),
    }
