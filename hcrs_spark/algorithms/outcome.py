"""What a plan would lose, counted on the changed rows alone."""

from dataclasses import dataclass

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Mask, Ragged
from hcrs_spark.algorithms.corpus import Corpus
from hcrs_spark.algorithms.counting import count
from hcrs_spark.algorithms.problem import Plan, Problem
from hcrs_spark.algorithms.trie import Trie


@dataclass(frozen=True)
class Outcome:
    misses: int
    avoidable_misses: int
    misses_cost: float
    deleted_items: int
    still_frequent: int  # sensitive itemsets
    protected_lost: int

    @staticmethod
    def of(problem: Problem, touches: Counts) -> Outcome:
        patterns = problem.patterns
        frequent = patterns.support - touches >= patterns.min_count
        missed = problem.non_sensitive & ~frequent
        return Outcome(
            int(missed.sum()),
            int((missed & problem.avoidable).sum()),
            round(float(missed.sum() / max(int(problem.non_sensitive.sum()), 1)), 5),
            int(touches[0]),
            int((frequent & ~problem.non_sensitive)[1:].sum()),
            int((problem.protected & ~frequent).sum()),
        )

    @property
    def rank(self) -> tuple[int, int, int]:
        """Lower is better."""
        return self.protected_lost, self.misses, self.deleted_items


def count_touches(trie: Trie, rows: Ragged, deleted: Mask) -> Counts:
    """The support that each node loses. The root has the number of deletions instead."""
    changed = np.flatnonzero(rows.keep(deleted).lengths)
    touches = count(trie, rows.take(changed)) - count(trie, rows.keep(~deleted).take(changed))
    touches[0] = deleted.sum()
    return touches


def touches_of(problem: Problem, rows: Ragged, deleted: Mask) -> Counts:
    """Of the frequent itemsets. A group counts as one deletion."""
    touches = count_touches(problem.patterns.trie, rows, problem.groups.with_members(rows, deleted))
    touches[0] = deleted.sum()
    return touches


def outcome_of(problem: Problem, corpus: Corpus, plan: Plan) -> Outcome:
    return Outcome.of(problem, corpus.sum(lambda rows: touches_of(problem, rows.items, plan(rows))))
