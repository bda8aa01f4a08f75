"""The targets and decoys of a run with blended secrets."""

from dataclasses import dataclass, replace

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Floats, Mask
from hcrs_spark.algorithms.blend.blending import find_endangering_secrets, sample_secret_targets
from hcrs_spark.algorithms.blend.decoys import Decoys, choose_decoys
from hcrs_spark.algorithms.budget import LossBudget
from hcrs_spark.steps.source import Mined
from hcrs_spark.steps.targets import Targets


@dataclass(frozen=True)
class BlendParameters:
    """The arrays are by secret. A secret that is not blended has its own target in both."""

    target: Counts  # drawn
    limit: Counts  # the most support at which it is expected to be infrequent and insignificant
    decoys: Decoys

    def loosen(self, secrets: Mask) -> BlendParameters:
        return replace(self, target=np.where(secrets, self.limit, self.target))


def sample_blend_targets(mined: Mined, targets: Targets) -> BlendParameters:
    """Without decoys. Depth beyond the limit yields to `protect` and to `max_item_loss`."""
    problem, budget = targets.problem, targets.budget
    assert budget
    drawn, loosest = sample_secret_targets(
        problem,
        targets.test,
        targets.test_supports,
        mined.scan.rows,
        problem.patterns.min_count,
        targets.draws,
    )
    unbreakable = problem.support - budget.proportional.breakable
    target, limit = (
        np.where(targets.blended, np.clip(each, unbreakable, problem.target), problem.target)
        for each in (drawn, loosest)
    )
    cuts = np.maximum(problem.support - target, 0)
    is_over = budget.proportional.compute_required(cuts) > budget.max_deletions
    return BlendParameters(target, limit, Decoys.concat([])).loosen(
        budget.find_blocked_secrets(is_over) | find_endangering_secrets(problem, cuts)
    )


def add_new_decoys(
    blend: BlendParameters, mined: Mined, targets: Targets, level: int
) -> BlendParameters:
    assert targets.budget
    problem, budget = replace(targets.problem, target=blend.target), targets.budget
    spare = budget.max_deletions - budget.proportional.compute_required()
    allowance = compute_decoy_allowance(spare, budget, problem.item_support)
    items = mined.scan.corpus(mined.vocabulary.for_items_alone)
    decoys = choose_decoys(problem, targets.blended, items, targets.draws, allowance, level)
    return replace(blend, decoys=decoys)


def compute_decoy_allowance(spare: Counts, budget: LossBudget, item_support: Counts) -> Floats:
    """By code: the rows in which decoys may delete the item, given its `spare` occurrences."""
    repeats = np.maximum(budget.occurrences, 1) / np.maximum(item_support, 1)
    # The rows that hold a pattern are long ones, in which an item repeats more than usual.
    return np.maximum(spare, 0) / np.maximum(repeats, 1) ** 2
