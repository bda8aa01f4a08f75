"""Hold each frequent item's loss against its budget."""

import math

import numpy as np

from hcrs_spark.algorithms.arrays import Counts
from hcrs_spark.algorithms.budget import LossBudget
from hcrs_spark.steps.targets import POSITIONS_NAMED, Targets


def check_item_losses(
    budget: LossBudget, deletions: Counts, remaining_supports: Counts, targets: Targets
) -> list[str]:
    """The failures. `deletions` is by code, and `remaining_supports` by secret."""
    if not (is_over := deletions > budget.max_deletions).any():
        return []
    loss, occurrences = budget.proportional, np.maximum(budget.occurrences, 1)
    cuts = targets.problem.support - remaining_supports
    required = loss.compute_required(cuts)
    if not (is_over & (required > budget.max_deletions)).any():
        # Frozen rows and regrouping can take more than the secrets' cuts explain.
        required = np.maximum(required, deletions * is_over)
    needed = required / occurrences
    needed_by_secret = np.zeros(len(cuts))
    np.maximum.at(needed_by_secret, loss.secret, needed[loss.item] * budget.is_limited[loss.item])
    blocked = np.flatnonzero(budget.find_blocked_secrets(is_over))
    blocked = blocked[np.argsort(-needed_by_secret[blocked], kind="stable")]
    needs = [
        f"sensitive itemset {targets.positions[secret]} needs "
        f"{min(math.ceil(100 * needed_by_secret[secret]), 100)}%"
        for secret in blocked[:POSITIONS_NAMED]
    ]
    needs += [f"{len(blocked) - len(needs):,} more need less"] * (len(blocked) > len(needs))
    return [
        f"{is_over.sum():,} of the frequent items would exceed the loss budget, by losing up to "
        f"{(deletions / occurrences)[is_over].max():.1%} of their occurrences"
        + (f": {', '.join(needs)}" if needs else "")
        + ". Set max_item_loss to that or more."
    ]
