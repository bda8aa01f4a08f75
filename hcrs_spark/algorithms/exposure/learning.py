"""Learn what a hidden pattern looks like, as a recipient would by practising on the release.

The model is scikit-learn's gradient boosting. Cross-validation has every secret scored by a model
that has not seen it.
"""

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Floats, Mask
from hcrs_spark.algorithms.hashing import uniform

FOLD_COUNT = 4
# Of the other suspects, a model is fitted to the highest of each ranking, and to a sample.
TOP_NEGATIVES, SAMPLED_NEGATIVES = 400, 4000


def rank_by_classifier(
    features: Floats, rankings: list[Floats], is_hidden: Mask
) -> tuple[Counts, Counts]:
    """For each hidden suspect, how many of the others score higher, and how many the same.

    `features` has shape (suspects, features), and `rankings` are scores by suspect.
    """
    positives = np.flatnonzero(is_hidden)
    higher, tied = np.zeros(len(positives), np.int64), np.full(len(positives), (~is_hidden).sum())
    if len(positives) < 2 or is_hidden.all():
        return higher, tied
    # These take a second to import.
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    negatives, weights = _sample_negatives(rankings, is_hidden)
    folds = np.argsort(uniform(positives)) % FOLD_COUNT
    model = HistGradientBoostingClassifier(
        learning_rate=0.15,
        max_iter=30,
        max_depth=4,
        min_samples_leaf=30,
        l2_regularization=5,
        early_stopping=False,
        random_state=0,
    )
    for fold in range(min(FOLD_COUNT, len(positives))):
        is_held_out = folds == fold
        rows = np.append(positives[~is_held_out], negatives)
        # On so few rows, threads only wait for each other.
        with threadpool_limits(1, "openmp"):
            model.fit(
                features[rows], is_hidden[rows], np.append(np.ones((~is_held_out).sum()), weights)
            )
            scores = model.decision_function(features)
        higher[is_held_out], tied[is_held_out] = count_higher_and_tied(
            scores[~is_hidden], scores[positives[is_held_out]]
        )
    return higher, tied


def count_higher_and_tied(scores: Floats, queries: Floats) -> tuple[Counts, Counts]:
    ascending = np.sort(scores)
    lower, not_higher = (np.searchsorted(ascending, queries, side) for side in ("left", "right"))
    return len(scores) - not_higher, not_higher - lower


def _sample_negatives(rankings: list[Floats], is_hidden: Mask) -> tuple[Counts, Floats]:
    """Indices of suspects that are not hidden, and their inverse sampling probabilities."""
    probability = np.full(len(is_hidden), min(SAMPLED_NEGATIVES / len(is_hidden), 1))
    for scores in rankings:
        probability[np.argsort(-scores, kind="stable")[:TOP_NEGATIVES]] = 1
    indices = np.flatnonzero((uniform(np.arange(len(is_hidden))) < probability) & ~is_hidden)
    return indices, 1 / probability[indices]
