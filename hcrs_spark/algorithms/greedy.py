"""HCRS, and the three older methods that share its loop."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from hcrs_spark.algorithms.arrays import Floats, Mask, Ragged
from hcrs_spark.algorithms.corpus import Corpus, Rows
from hcrs_spark.algorithms.limits import DRIVER_CELLS
from hcrs_spark.algorithms.order.breaking import Cutter, Secrets, without_spares
from hcrs_spark.algorithms.order.walking import Cells, Walker
from hcrs_spark.algorithms.problem import ListedPlan, Plan, Problem
from hcrs_spark.algorithms.victims import (
    Index,
    State,
    Strategy,
    break_in_visits,
    break_itemset,
    count_held,
    scratch_for,
    still_holding,
)
from hcrs_spark.errors import InputError

STRATEGIES = {
    "hcrs": Strategy(True, True, True, False),
    "micf": Strategy(False, True, True, False),
    "minfia": Strategy(False, False, False, False),
    "maxfia": Strategy(False, False, False, True),
}


@dataclass(frozen=True)
class Greedy:
    """One strategy applied to one problem."""

    problem: Problem
    strategy: Strategy

    @cached_property
    def _index(self) -> Index:
        problem = self.problem
        sign = -1 if self.strategy.highest_support else 1
        trie = problem.patterns.trie
        nodes = trie.find(problem.sensitive)
        return Index(
            trie,
            trie.full_nodes(),
            (nodes > 0) & ~problem.non_sensitive[nodes],
            problem.sensitive.offsets,
            problem.sensitive.values,
            problem.groups.has,
            sign * problem.item_support,
            self.strategy,
        )

    @property
    def is_local(self) -> bool:
        """Is there no choice of transactions, so that each can be finished where it lies?"""
        return not self.problem.target[self.problem.excess > 0].any()

    def plan(self, corpus: Corpus, driver_cells: int = DRIVER_CELLS) -> Plan:
        if self.is_local:
            return self.hide_everywhere
        with corpus.select(self.problem.affected) as affected:
            return self.plan_on_affected(affected, driver_cells)

    def plan_on_affected(self, affected: Corpus, driver_cells: int) -> Plan:
        if self.is_local:
            return self.hide_everywhere
        return ListedPlan.of(*self.select_on_driver(affected, driver_cells))

    def hide_everywhere(self, rows: Rows) -> Mask:
        """The plan when every target is 0."""
        held = self.problem.sensitive_in(rows.items)
        return self._hide(rows, held, np.zeros(len(rows)), everywhere=True)

    def select_on_driver(self, affected: Corpus, driver_cells: int) -> tuple[Rows, Mask]:
        """The affected rows in canonical order, and their deleted cells."""
        if affected.cells > driver_cells:
            raise InputError(
                f"The transactions that hold a sensitive itemset have {affected.cells:,} items in "
                f"all, and a disclosure above 0 brings them to the driver, whose limit is "
                f"{driver_cells:,}. Use disclosure 0, or raise limits.driver_items."
            )
        chunks, helds, ratios = zip(*affected.collect(self._score, bulky=True))
        rows = Rows.concat(chunks)
        order = rows.canonical_order()
        rows, held = rows.take(order), Ragged.concat(helds).take(order)
        return rows, self._hide(rows, held, np.concatenate(ratios)[order], everywhere=False)

    def select_among(self, rows: Rows) -> Mask:
        """For rows that are all there are, in canonical order."""
        if self.is_local:
            return self.hide_everywhere(rows)
        return self._hide(*self._score(rows), everywhere=False)

    def _score(self, rows: Rows) -> tuple[Rows, Ragged, Floats]:
        held = self.problem.sensitive_in(rows.items)
        if not self.strategy.by_ratio:
            return rows, held, np.zeros(len(rows))
        index = self._index
        others = (
            count_held(index, rows.items) - held.keep(index.is_sensitive_node[held.values]).lengths
        )
        return rows, held, np.where(others > 0, held.lengths / np.maximum(others, 1), np.inf)

    def _hide(self, rows: Rows, held: Ragged, ratio: Floats, everywhere: bool) -> Mask:
        problem, index = self.problem, self._index
        state = State(
            rows.items.offsets,
            rows.items.values,
            rows.movable(problem.deletable),
            np.zeros(len(rows.items.values), np.bool_),
            held.offsets,
            held.values.copy(),
            held.lengths,
        )
        items, secrets = rows.items, problem.sensitive
        breaking = partial(break_itemset, index, state, scratch_for(index))
        if items.order is not None:
            cells, walker = Cells.of(items, state.deleted), Walker.of(index.trie, items)
            visits = cells, Secrets.of(secrets), walker, Cutter.of(secrets, items)
            breaking = partial(break_in_visits, index, state, scratch_for(index), visits)
        excess, order = problem.excess, np.argsort(problem.support, kind="stable").astype(np.int32)
        breakable = held if rows.value is None else problem.breakable_in(rows)
        order, candidates = order[excess[order] > 0], breakable.transpose(len(excess))
        if everywhere:
            turns = candidates.take(order).transpose(len(rows))
            breaking(turns.owners, order[turns.values])
        holders = held.transpose(len(excess))
        for number in () if everywhere else order.tolist():
            needed = len(still_holding(state, holders[number], number)) - problem.target[number]
            chosen = still_holding(state, candidates[number], number)
            score = ratio[chosen] if self.strategy.by_ratio else state.held_count[chosen]
            ranking = -score if self.strategy.most_sensitive_first else score
            chosen = np.sort(chosen[np.argsort(ranking, kind="stable")[: max(needed, 0)]])
            breaking(chosen, np.full_like(chosen, number))
        if items.order is None:
            return state.deleted
        return without_spares(secrets, items, held.keep(excess[held.values] > 0), state.deleted)
