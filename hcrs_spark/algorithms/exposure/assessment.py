"""Play a recipient who has only the release, and count the secrets that could be learnt.

One route is to mine the secret, or to find it by its lift at any support. The other is to detect
that it was hidden: the recipient ranks the suspects by one signal and guesses the highest. A
secret is detected if it is guessed, or a part of it with two items or more.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Floats, Mask, Ragged
from hcrs_spark.algorithms.corpus import Corpus
from hcrs_spark.algorithms.counting import nodes_in
from hcrs_spark.algorithms.exposure.expectation import NO_CONTEXT, as_ragged
from hcrs_spark.algorithms.exposure.learning import count_higher_and_tied, rank_by_classifier
from hcrs_spark.algorithms.exposure.signals import SIGNALS, measure, measure_supports
from hcrs_spark.algorithms.exposure.suspects import Survey, Suspects, survey
from hcrs_spark.algorithms.problem import Patterns, Problem
from hcrs_spark.algorithms.recount import Recount
from hcrs_spark.algorithms.trie import from_itemsets

FEWEST_GUESSES = 20
LEARNT = "learnt"
NORMAL_QUANTILE_95 = 1.96
# A third item gives a pair away if it predicts this many times the pair's expected support.
MIN_CONTEXT_RATIO = 2


@dataclass(frozen=True)
class Exposure:
    """The dictionaries are by signal, and the arrays by secret."""

    suspects: int
    guesses: int
    ranks: dict[str, Counts]  # of the secret or its highest part, from 1; 0 if none is a suspect
    chances: dict[str, Floats]  # of being guessed: 0 or 1, or in between for a tie at the cut-off
    is_visible: Mask  # it can be mined, or is significant
    is_present: Mask  # in the source. The other secrets would water every share down
    third_items: Codes  # of a pair: the item whose ties to both predict it, or NO_CONTEXT

    def average(self, by_secret: Floats | Mask) -> float:
        return float(by_secret[self.is_present].sum() / max(int(self.is_present.sum()), 1))

    @property
    def found_by(self) -> dict[str, float]:
        """The share of the secrets that are visible, or that each signal detects."""
        return {
            name: self.average(np.maximum(chance, self.is_visible))
            for name, chance in self.chances.items()
        }

    @property
    def strongest(self) -> str:
        found_by = self.found_by
        return max(found_by, key=found_by.__getitem__)

    @property
    def found(self) -> float:
        """The one figure that the report gives and that `max_exposure` limits."""
        return self.found_by[self.strongest]

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson score interval of `found`, with each secret as one trial."""
        count, share, z = max(int(self.is_present.sum()), 1), self.found, NORMAL_QUANTILE_95
        centre, scale = share + z**2 / (2 * count), 1 + z**2 / count
        radius = z * math.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
        return max((centre - radius) / scale, 0), min((centre + radius) / scale, 1)


def guesses_for(secrets: int) -> int:
    return max(secrets, FEWEST_GUESSES)


def assess(release: Corpus, counted: Recount, is_minable: Mask, uncoded_items: int = 0) -> Exposure:
    """In two passes. `uncoded_items` counts the distinct items of the source that have no code."""
    problem = counted.problem
    secrets, min_count = problem.sensitive, problem.patterns.min_count
    source = problem.patterns.trie
    trie, nodes = source.prune(counted.frequent >= min_count)
    patterns = replace(problem.patterns, trie=trie, support=counted.frequent[nodes])
    frequent_parts = source.itemsets(np.unique(nodes_in(source, secrets).values))
    surveyed = survey(release, patterns, Ragged.concat([secrets, frequent_parts]))
    suspect_count = sum(len(each.seen) for each in surveyed.suspects)
    guesses = guesses_for(len(secrets))
    # A single item is one of the rare items, and nothing tells it from the others.
    rare = (counted.items > 0) & (counted.items < min_count)
    single = (secrets.lengths == 1) & rare[secrets.values[secrets.offsets[:-1]]]
    rare_items = int(rare.sum()) + uncoded_items
    ranks, chances = {}, {}
    for name, (secret, higher, tied) in _rank_secrets(surveyed, patterns, counted).items():
        rank, chance = np.full(len(secrets), np.inf), np.zeros(len(secrets))
        np.minimum.at(rank, secret, higher + (tied + 1) // 2)
        np.maximum.at(chance, secret, np.clip((guesses - higher) / tied, 0, 1))
        rank[single], chance[single] = (rare_items + 1) // 2, guesses / max(rare_items, guesses)
        ranks[name], chances[name] = np.where(rank < np.inf, rank, 0).astype(np.int64), chance
    # The model has no features for a group, so it takes the best single signal's guesses for those.
    best, has_group = max(SIGNALS, key=lambda s: chances[s].sum()), problem.groups.are_in(secrets)
    chances[LEARNT] = np.where(has_group, chances[best], chances[LEARNT])
    return Exposure(
        suspect_count,
        guesses,
        ranks,
        chances,
        is_minable | counted.significance.is_significant,
        problem.support > 0,
        _find_third_items(surveyed, counted),
    )


def _find_third_items(surveyed: Survey, counted: Recount) -> Codes:
    secrets = counted.problem.sensitive
    third_items, indices = (
        np.full(len(secrets), NO_CONTEXT, np.int32),
        np.flatnonzero(secrets.lengths == 2),
    )
    pairs = secrets.take(indices).values.reshape(-1, 2)
    is_telling = (
        surveyed.forecast(pairs) > MIN_CONTEXT_RATIO * counted.significance.expected[indices]
    )
    third_items[indices[is_telling]] = surveyed.forecast.get_third_items(pairs[is_telling])
    return third_items


def _find_parts(suspects: list[Suspects], problem: Problem) -> tuple[Ragged, Counts, Counts]:
    """For each secret, the indices of the suspects that it contains. Then, as pairs of a secret
    and a suspect, those that have a member in the place of each of its groups."""
    secrets, no_pairs = problem.sensitive, np.empty(0, np.int64)
    if not suspects:
        return secrets.keep(np.zeros(len(secrets.values), np.bool_)), no_pairs, no_pairs
    trie, nodes = from_itemsets(Ragged.concat([as_ragged(each.items) for each in suspects]))
    index_by_node = np.full(trie.size + 1, -1, np.int32)
    index_by_node[nodes] = np.arange(len(nodes))
    contained = nodes_in(trie, secrets, index_by_node[:-1] >= 0)
    grouped = np.flatnonzero(problem.groups.are_in(secrets))
    instances, origins = problem.groups.instances(secrets.take(grouped), trie)
    indices = index_by_node[trie.find(instances)]
    parts = Ragged(contained.offsets, index_by_node[contained.values])
    return parts, grouped[origins[indices >= 0]], indices[indices >= 0].astype(np.int64)


def _rank_secrets(
    surveyed: Survey, patterns: Patterns, counted: Recount
) -> dict[str, tuple[Counts, Counts, Counts]]:
    """By signal, an entry for each guess that would detect a secret: that secret, the suspects
    ranked higher, and those tied, the guess itself included."""
    parts, instance_secrets, instances = _find_parts(surveyed.suspects, counted.problem)
    features = measure(surveyed, patterns) if surveyed.suspects else {}
    group_secrets, group_features = _measure_group_secrets(counted, patterns)
    secrets = np.append(parts.owners, instance_secrets)
    indices: Counts = np.append(parts.values, instances)
    standings = {}
    for name in SIGNALS:
        scores = features.get(name, np.empty(0))
        ranked = [(secrets, *count_higher_and_tied(scores, scores[indices]))]
        if name in group_features:
            higher, tied = count_higher_and_tied(scores, group_features[name])
            ranked.append((group_secrets, higher, tied + 1))
        secret, higher, tied = map(np.concatenate, zip(*ranked))
        standings[name] = secret, higher, tied
    if not len(parts.values):
        return standings | {LEARNT: (np.empty(0, np.int64),) * 3}
    is_hidden = np.zeros(len(features["nearness"]), np.bool_)
    is_hidden[parts.values] = True
    higher, tied = rank_by_classifier(
        np.column_stack(list(features.values())), [features[name] for name in SIGNALS], is_hidden
    )
    # Scores of different models cannot be compared, but ranks among the same others can.
    score = -(higher + tied / 2)
    hidden_higher, hidden_tied = count_higher_and_tied(score, score)
    entries = (np.cumsum(is_hidden) - 1)[parts.values]
    learnt = (
        parts.owners.astype(np.int64),
        (higher + hidden_higher)[entries],
        (tied + hidden_tied)[entries],
    )
    return standings | {LEARNT: learnt}


def _measure_group_secrets(
    counted: Recount, patterns: Patterns
) -> tuple[Counts, dict[str, Floats]]:
    """The secrets with a group that would be suspects if the group were an item; their signals."""
    problem, secrets, features = counted.problem, [], []
    has_group = problem.groups.are_in(problem.sensitive)
    for indices, expected in counted.test.iterate_expected(counted.test_supports, counted.rows):
        is_suspect = has_group[indices] & (expected.less_one.min(1) >= patterns.min_count)
        is_suspect &= counted.sensitive[indices] < patterns.min_count
        secrets.append(indices[is_suspect])
        features.append(
            measure_supports(counted.sensitive[secrets[-1]], expected.take(is_suspect), patterns)
        )
    by_name = {name: np.concatenate([f[name] for f in features]) for name in (features or [{}])[0]}
    return np.concatenate([np.empty(0, np.int64), *secrets]), by_name
