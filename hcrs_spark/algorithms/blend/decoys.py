"""Choose decoys: patterns that are hidden by the same rule as the secrets, and then resemble them.

The candidates are frequent patterns, and infrequent ones that are significant. `DecoySelector`
takes those that lower the predicted detection rate most for the misses that they cost.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Floats, Mask, Ragged, offsets_of
from hcrs_spark.algorithms.blend.costs import count_avoidable_supersets, estimate_side_effects
from hcrs_spark.algorithms.blend.decoy_selection import DecoySelector, Deletions, Neighbourhoods
from hcrs_spark.algorithms.blend.draws import Draws, Purpose
from hcrs_spark.algorithms.blend.random_targets import sample_targets
from hcrs_spark.algorithms.blend.signatures import compute_signatures, predict_context
from hcrs_spark.algorithms.budget import compute_victim_shares
from hcrs_spark.algorithms.corpus import Corpus, Rows
from hcrs_spark.algorithms.counting import held_in, nodes_in
from hcrs_spark.algorithms.exposure.assessment import guesses_for
from hcrs_spark.algorithms.exposure.expectation import (
    Expected,
    as_ragged,
    by_length,
    nodes_without,
)
from hcrs_spark.algorithms.exposure.suspects import is_faint, survey
from hcrs_spark.algorithms.problem import Problem, with_all_subsets
from hcrs_spark.algorithms.search.calibration import drawn

# The decoys may cost this fraction of what the secrets do, and so many misses for each guess.
COST_FRACTION, COST_PER_GUESS = 0.7, 1.5
# Decoys are not spent on a secret that is guessed with a lower probability than this.
TOLERATED_RISK = 0.06
# Each level above 0 multiplies the allowed cost and the candidates, and divides the tolerated risk.
MAX_LEVEL, COST_FACTOR, LEVEL_FACTOR = 3, 4.0, 1.6
NEAREST_NATURAL, NEAREST_SECRETS, CANDIDATES_PER_GUESS = 64, 32, 48
MAX_DISTANCE = 2.5
# A trained recipient tells natural patterns apart by more features than a signature has.
NATURAL_WEIGHT = 0.3
# Of the min count. The search saves a subset that the proportional split would leave above this.
SUBSET_MARGIN = 0.9
MAX_CANDIDATES = 50_000  # of each length
# The sample for the costs has about this many rows of a pattern at the min count.
SAMPLED_MIN_COUNT, MAX_SAMPLED_CELLS = 60, 1_500_000
# Of a decoy's cost, at most: keyed noise, so that a recipient cannot repeat the choice.
COST_NOISE = 0.3


@dataclass(frozen=True)
class Decoys:
    patterns: Ragged
    support: Counts  # in the source; a decoy may be infrequent there
    target: Counts

    @staticmethod
    def concat(parts: Sequence[Decoys]) -> Decoys:
        return Decoys(
            Ragged.concat([Ragged.of([]), *(part.patterns for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.support for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.target for part in parts)]),
        )

    def __len__(self) -> int:
        return len(self.support)

    def take(self, indices: Counts) -> Decoys:
        return Decoys(self.patterns.take(indices), self.support[indices], self.target[indices])


def choose_decoys(
    problem: Problem, blended: Mask, corpus: Corpus, draws: Draws, allowance: Floats, level: int
) -> Decoys:
    """In three passes. `problem` has the secrets' drawn targets.

    `allowance` is by code: the deletions that decoys may take, split proportionally.
    """
    finder = _CandidateFinder(problem, corpus, draws, allowance, level)
    groups = [
        (indices[blended[indices]], items[blended[indices]])
        for indices, items in by_length(problem.sensitive)
    ]
    found = [result for group in groups if (result := finder.find_neighbourhoods(*group))]
    if not len(candidates := Decoys.concat([each for each, _ in found])):
        return candidates
    costs, secrets_cost = finder.estimate_costs(candidates)
    guesses = guesses_for(len(problem.target))
    selector = DecoySelector(
        Neighbourhoods.concat([each for _, each in found]),
        costs,
        (COST_FRACTION * secrets_cost + COST_PER_GUESS * guesses) * COST_FACTOR**level,
        _split_deletions(candidates, problem),
        allowance,
        len(problem.target),
        guesses,
    )
    return candidates.take(selector.select(finder.tolerated_precision))


def fit_decoys(decoys: Decoys, problem: Problem, allowance: Floats) -> Decoys:
    """Those that `allowance` has room for, taken in their order."""
    deletions, allowance = _split_deletions(decoys, problem), allowance.copy()
    fitting = [index for index in range(len(decoys)) if deletions.try_spending(index, allowance)]
    return decoys.take(np.array(fitting, np.int64))


def _split_deletions(decoys: Decoys, problem: Problem) -> Deletions:
    cuts = np.maximum(decoys.support - decoys.target, 0)[decoys.patterns.owners]
    return Deletions(decoys.patterns, compute_victim_shares(decoys.patterns, problem) * cuts)


def _find_nearest(points: Floats, queries: Floats, count: int) -> tuple[Counts, Floats]:
    """The indices of the `count` points nearest to each query, and their similarities."""
    from scipy.spatial import KDTree  # slow to import, and only blending needs it

    if not len(points):
        return np.empty((len(queries), 0), np.int64), np.empty((len(queries), 0))
    distances, indices = KDTree(points).query(
        queries, range(1, min(count, len(points)) + 1), distance_upper_bound=MAX_DISTANCE
    )
    return indices, np.exp(-(distances**2) / 2)


class _CandidateFinder:
    def __init__(
        self, problem: Problem, corpus: Corpus, draws: Draws, allowance: Floats, level: int
    ) -> None:
        patterns, secrets, trie = problem.patterns, problem.sensitive, problem.patterns.trie
        self._problem, self._draws, self._allowance = problem, draws, allowance
        guesses_per_secret = guesses_for(len(secrets)) / len(secrets)
        self.tolerated_precision = TOLERATED_RISK / guesses_per_secret / LEVEL_FACTOR**level
        self._candidate_count = int(CANDIDATES_PER_GUESS * guesses_per_secret * LEVEL_FACTOR**level)
        surveyed = survey(corpus, patterns, Ragged.of([]))
        self._forecast = surveyed.forecast
        self._suspects = {each.items.shape[1]: each for each in surveyed.suspects}
        share = min(1, SAMPLED_MIN_COUNT / patterns.min_count)
        self._share = min(share, MAX_SAMPLED_CELLS / max(int(problem.item_support.sum()), 1))
        share, salt = self._share, draws.key >> 2
        sample = Rows.concat(corpus.collect(lambda rows: drawn(share, salt, rows)))
        self._sample = sample.take(sample.canonical_order())
        hidden, nodes = np.zeros(trie.size, np.bool_), trie.find(secrets)
        hidden[nodes[(nodes > 0) & (problem.target < patterns.min_count)]] = True
        self._stays_frequent = with_all_subsets(trie, ~hidden)
        self._is_candidate = self._stays_frequent & problem.avoidable
        # Hiding a part of a secret would point to the secret.
        self._is_candidate[nodes_in(trie, secrets).values] = False
        self._is_usable_item = ~np.isin(
            np.arange(len(allowance)), trie.itemsets(np.flatnonzero(problem.protected)).values
        )

    def find_neighbourhoods(
        self, indices: Counts, items: Codes
    ) -> tuple[Decoys, Neighbourhoods] | None:
        """The candidates for the secrets of one length; None if none of those is a suspect."""
        problem, length = self._problem, items.shape[1]
        if length == 1:
            return None
        # A secret that is left as it was is one of the natural patterns.
        is_listed = ~problem.sensitive.in_any_order[indices] & (problem.excess[indices] > 0)
        is_listed &= self._has_frequent_subsets(items)
        indices, items = indices[is_listed], items[is_listed]
        if not len(indices):
            return None
        secrets = Decoys(as_ragged(items), problem.support[indices], problem.target[indices])
        signatures, is_visible = self._predict_signatures(items, secrets)
        if not len(signatures := signatures[is_visible]):
            return None
        natural, candidate_items, candidates = self._list_others(length)
        secret_mass = _find_nearest(signatures, signatures, NEAREST_SECRETS)[1].sum(1)
        natural_mass = NATURAL_WEIGHT * _find_nearest(natural, signatures, NEAREST_NATURAL)[1].sum(
            1
        )
        exposed = np.flatnonzero(
            secret_mass / (secret_mass + natural_mass) > self.tolerated_precision
        )
        candidate_signatures, is_visible = self._predict_signatures(candidate_items, candidates)
        candidates = candidates.take(np.flatnonzero(is_visible))
        candidate_signatures = candidate_signatures[is_visible]
        nearest, similarity = _find_nearest(
            candidate_signatures, signatures[exposed], self._candidate_count
        )
        shortlist = np.unique(nearest[similarity > 0])
        nearest, similarity = _find_nearest(
            signatures, candidate_signatures[shortlist], NEAREST_SECRETS
        )
        is_near = similarity > 0
        near_secrets = Ragged(offsets_of(is_near.sum(1)), nearest[is_near].astype(np.int32))
        neighbourhoods = Neighbourhoods(
            secret_mass, natural_mass, near_secrets, similarity[is_near]
        )
        return candidates.take(shortlist), neighbourhoods

    def estimate_costs(self, candidates: Decoys) -> tuple[Floats, float]:
        """In avoidable misses: of each candidate, and of all secrets together."""
        problem = self._problem
        secrets = Decoys(
            problem.sensitive, problem.support, np.minimum(problem.target, problem.support)
        )
        both = Decoys.concat([candidates, secrets])
        side_effects = estimate_side_effects(
            problem, self._sample, self._share, both.patterns, both.support, both.target
        )
        nodes = problem.patterns.trie.find(candidates.patterns)
        costs = side_effects[: len(candidates)] + count_avoidable_supersets(problem)[nodes] * (
            nodes > 0
        )
        noise = 1 + COST_NOISE * self._draws.of(candidates.patterns, Purpose.DECOY)
        return costs * noise, float(side_effects[len(candidates) :].sum())

    def _has_frequent_subsets(self, items: Codes) -> Mask:
        subsets = nodes_without(self._problem.patterns.trie, items, 1)
        return np.asarray(((subsets >= 0) & self._stays_frequent[subsets]).all(1))

    def _list_others(self, length: int) -> tuple[Floats, Codes, Decoys]:
        """The signatures of the natural look-alikes; the candidates, also as rows of items."""
        problem, patterns = self._problem, self._problem.patterns
        nodes = np.flatnonzero(self._is_candidate & (patterns.trie.depths() == length))
        items = patterns.trie.itemsets(nodes).values.reshape(-1, length)
        support, natural = patterns.support[nodes], np.empty((0, 5))
        if suspects := self._suspects.get(length):
            listed = as_ragged(suspects.items)
            listed = listed.in_order() if patterns.is_ordered else listed
            is_other = self._has_frequent_subsets(suspects.items)
            is_other &= held_in(problem.sensitive, listed).lengths == 0
            is_other[held_in(listed, problem.sensitive).values] = False
            natural = compute_signatures(suspects.seen, suspects.expected, patterns.min_count)[
                is_other
            ]
            items = np.vstack([items, suspects.items[is_other]])
            support = np.append(support, suspects.seen[is_other])
        usable = np.flatnonzero(
            self._is_usable_item[items].all(1) & problem.deletable[items].any(1)
        )
        noise = self._draws.of(as_ragged(items[usable]), Purpose.DECOY)
        usable = usable[
            np.argsort(noise - (support[usable] >= patterns.min_count), kind="stable")[
                :MAX_CANDIDATES
            ]
        ]
        items, support = items[usable], support[usable]
        shares = compute_victim_shares(as_ragged(items), problem).reshape(items.shape)
        target = sample_targets(
            support,
            Expected.of(items, patterns, self._forecast),
            shares,
            self._draws.of(as_ragged(items), Purpose.TARGET),
            patterns.min_count,
        )
        fits = (target < support) & (
            shares * (support - target)[:, None] <= self._allowance[items]
        ).all(1)
        return natural, items[fits], Decoys(as_ragged(items[fits]), support[fits], target[fits])

    def _predict_signatures(self, items: Codes, hidden: Decoys) -> tuple[Floats, Mask]:
        """Once each pattern is at its target; and whether a recipient would then list it."""
        patterns, target = self._problem.patterns, np.minimum(hidden.target, hidden.support)
        shares = compute_victim_shares(hidden.patterns, self._problem).reshape(items.shape)
        cuts = hidden.support - target
        expected = Expected.of(items, patterns, self._forecast).predict_after_cut(cuts, shares)
        if items.shape[1] == 2:
            fractions = cuts / np.maximum(hidden.support, 1)
            expected = predict_context(
                expected, items, fractions, shares, self._forecast, self._sample.items
            )
        signatures = compute_signatures(target, expected, patterns.min_count)
        has_frequent_subsets = expected.less_one.min(1) >= SUBSET_MARGIN * patterns.min_count
        return signatures, has_frequent_subsets & ~is_faint(target, expected, patterns.min_count)
