"""One run's use of a history: what it is given by earlier releases, and what it adds."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from fractions import Fraction
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Counts, Ragged
from hcrs_spark.algorithms.blend.decoys import Decoys
from hcrs_spark.algorithms.budget import LossBudget
from hcrs_spark.algorithms.hashing import hash_lists
from hcrs_spark.algorithms.problem import Problem
from hcrs_spark.config.model import Config
from hcrs_spark.config.redaction import without_credentials
from hcrs_spark.data.columns import folded
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.errors import InputError
from hcrs_spark.history import spreading
from hcrs_spark.history.decoys import restore_decoys, serialize_decoys
from hcrs_spark.history.entries import LISTS, Describer, union_gain
from hcrs_spark.history.growth import cut_grown
from hcrs_spark.history.lookup import Recalled, recall
from hcrs_spark.history.store import Record, Store
from hcrs_spark.steps.blending import BlendParameters
from hcrs_spark.steps.hiding import count_marked_supports, subtract_marked
from hcrs_spark.steps.marks import Marked, Marks, Notes
from hcrs_spark.steps.source import Mined
from hcrs_spark.steps.targets import Targets, listed

FORGET = "If the last release was never handed over, `hcrs history --forget-last` takes it back."
REMEDIES = (
    "You can leave those rows out of the input, give the itemset a higher disclosure, or take it "
    f"off the list. {FORGET} Releases that share no rows or no recipient can each have their own "
    "history.path."
)


@dataclass(frozen=True)
class Union:
    """Of all releases, with a transaction counted once."""

    rows: int
    released: Counts  # by entry of `Ledger.counted_patterns`
    source: Counts

    def plus(self, gain: Counts) -> Union:
        released, source = np.split(gain[1:], 2)
        return Union(self.rows + int(gain[0]), self.released + released, self.source + source)


@dataclass(frozen=True)
class Task:
    """What is left to plan. The supports and targets are those of the new transactions."""

    marked: Marked
    problem: Problem
    decoys: Decoys | None  # None unless a secret is blended


class NoLedger:
    """A run without a history."""

    def __init__(self, mined: Mined, targets: Targets) -> None:
        self.mined, self.targets = mined, targets
        self.frozen = np.zeros_like(targets.problem.support)  # by secret, in published rows

    def build_task(self, blend: BlendParameters | None) -> Task:
        marked, problem = Marked.of(self.mined.scan), self.targets.problem
        if not blend:
            return Task(marked, problem, None)
        return Task(marked, replace(problem, target=blend.target, limit=blend.limit), blend.decoys)

    def get_decoys(self) -> Decoys | None:
        """Those of the last release, if it had the same lists."""
        return None

    def set_decoys(self, decoys: Decoys) -> None:
        """There is no next release to keep them for."""

    def count_union(self, marked: Marked) -> list[tuple[Counts, int]]:
        """If there are earlier releases: the supports of the significance test's patterns in the
        union of those and this one, and its transaction count."""
        return []

    @property
    def earlier_counts(self) -> Counts | None:
        """Of the secrets and the rules' left sides in earlier releases, if their union counts."""
        return None

    def spread(self, marked: Marked, budget: LossBudget | None) -> Marked:
        return marked

    def account(self, marks: Partitioned[Marks]) -> list[str]:
        return []

    def record(self, release_id: str | None) -> None:
        """There is nowhere to record it."""

    @property
    def figures(self) -> dict[str, Any] | None:
        return None


class Ledger(NoLedger):
    def __init__(self, store: Store, mined: Mined, targets: Targets, config: Config) -> None:
        super().__init__(mined, targets)
        self.store, self.config = store, config
        source, test = mined.scan, targets.test
        # The secrets, the rules' left sides and, under blend, the secrets' sub-patterns.
        parts = np.arange(test.secret_count, len(test.patterns) * targets.blended.any())
        self.counted_patterns = Ragged.concat([targets.with_left_sides, test.patterns.take(parts)])
        hashes = hash_lists(self.counted_patterns, targets.item_hash)
        self.secret_ids = [f"{each:016x}" for each in hashes.tolist()]
        self.id_columns = [folded(source.roles.names[column]) for column in source.roles.ids]
        if store.records and store.records[-1].id_columns != self.id_columns:
            raise InputError(
                f"The history {store.path} knows transactions by input.id: "
                f"{store.records[-1].id_columns}, and cannot match them by {self.id_columns}. For "
                f"other data, set another history.path. {FORGET}"
            )
        self.order = (
            "column" if source.roles.order else "position" if source.roles.is_ordered else None
        )
        if store.records and store.records[-1].order != self.order:
            raise InputError(
                f"The history {store.path} was made with another input.order. Set a new "
                "history.path, and enter each release that was handed over with "
                "`hcrs history --adopt`."
            )
        self.recalled = Recalled(Marked.of(source))
        self.stored_decoys: dict[str, Any] | None = None

    @cached_property
    def _recalled_state(self) -> tuple[Marked, Problem]:
        """The source with what earlier releases decided, and the patterns' supports after that."""
        mined, targets, problem = self.mined, self.targets, self.targets.problem
        self.recalled, self.union = recall(mined.scan, self.store), self._union_so_far()
        marked = self.recalled.marked
        if self.recalled.changed:
            guarded = np.array([set(own) != {Fraction(1)} for own in targets.disclosures])
            marked = marked.each(partial(cut_grown, problem, guarded, mined.vocabulary)).stored()
        if self.recalled.drew_on:
            problem = subtract_marked(problem, marked, mined.vocabulary)
        return marked, problem

    def build_task(self, blend: BlendParameters | None) -> Task:
        """New transactions get what the frozen ones, and the union, leave of each target."""
        (marked, problem), secrets = self._recalled_state, len(self.targets.positions)
        itemsets, new, target = problem.sensitive, problem.support, problem.target
        if blend:
            itemsets = Ragged.concat([itemsets, blend.decoys.patterns])
            new = np.append(new, blend.decoys.support)
            target = np.append(blend.target, blend.decoys.target)
        frozen, in_source = np.zeros_like(new), new
        if self.recalled.drew_on:
            standing, new = count_marked_supports(marked, itemsets, self.mined.vocabulary)
            frozen = standing - new
        self.frozen, room = frozen[:secrets], target - frozen
        limit = np.maximum(self._most_new(new[:secrets]), 0)
        if blend:
            # New rows do not pay for a burst in the frozen ones: blending's targets are only aims.
            room = np.maximum(room, -(-new * target // np.maximum(in_source, 1)))
            limit = np.minimum(limit, np.maximum(blend.limit - self.frozen, 0))
        room[:secrets] = np.minimum(room[:secrets], limit)
        own, for_decoys = np.split(np.maximum(room, 0), [secrets])
        return Task(
            marked,
            replace(problem, support=new[:secrets], target=own, limit=limit),
            Decoys(blend.decoys.patterns, new[secrets:], for_decoys) if blend else None,
        )

    def get_decoys(self) -> Decoys | None:
        stored = self.store.records[-1].blend if self.store.records else None
        return restore_decoys(stored, self.mined, self.targets)

    def set_decoys(self, decoys: Decoys) -> None:
        self.stored_decoys = serialize_decoys(decoys, self.targets)

    def count_union(self, marked: Marked) -> list[tuple[Counts, int]]:
        if not self.union.rows:
            return []
        entries = marked.marks.each(Describer.of(self.mined.scan).entries)
        union = self.union.plus(self._gain(self.counted_patterns, entries))
        return [(self._get_test_supports(union), union.rows)]

    def _get_test_supports(self, union: Union) -> Counts:
        left_sides = slice(len(self.frozen), len(self.targets.with_left_sides))
        return np.delete(union.released, left_sides)

    def _most_new(self, new: Counts) -> Counts:
        """By secret: in how many new transactions it may stay, of the `new` that hold it."""
        targets, recalled = self.targets, self.recalled
        most = targets.problem.target - self.frozen
        if not self.mined.scan.dataset.has_row_order:
            most = most - spreading.margins(targets, self.config)
        if not self.config.min_support:
            return most
        rows = self.union.rows + targets.rows_left - recalled.unchanged - recalled.changed
        released, source = self.union.released[: len(new)], self.union.source[: len(new)]
        in_union = targets.among(source + new, self.config.min_count_of(rows)) - released
        # A rule's confidence in the union is seen to after planning.
        return np.where(targets.by_confidence, most, np.minimum(most, in_union))

    @property
    def earlier_counts(self) -> Counts | None:
        counts = self.union.released[: len(self.targets.with_left_sides)]
        return counts if self.config.min_support and self.union.rows else None

    def spread(self, marked: Marked, budget: LossBudget | None) -> Marked:
        if not self.mined.scan.dataset.has_row_order:
            return marked
        return spreading.spread(marked, budget, self.mined, self.targets, self.config)

    def account(self, marks: Partitioned[Marks]) -> list[str]:
        """Add the release to the union. Returns why it cannot be published, if it cannot."""
        self.entries = marks.each(Describer.of(self.mined.scan).entries)
        earlier = self.union.released[: len(self.frozen)]
        self.union = self.union.plus(self._gain(self.counted_patterns, self.entries))
        self.union_target = self._union_targets(self.union)
        released = self.union.released[: len(self.frozen)]
        is_stuck = self.frozen > self.targets.limit
        is_out = ~is_stuck & (released > self.union_target) & bool(self.config.min_support)
        faults = [
            f"Earlier releases have already published sensitive itemset "
            f"{listed(self.targets.positions, np.flatnonzero(mask))} above target, in {where}: up "
            f"to {counts[mask].max():,} times. That cannot be undone."
            for mask, counts, where in [
                (is_stuck, self.frozen, "rows of this source"),
                (is_out, released, "all their rows together"),
            ]
            if mask.any()
        ]
        faults += [REMEDIES] * bool(faults)
        self.is_significant = np.zeros(len(released), np.bool_)
        if self.targets.blended.any():
            result = self.targets.test.evaluate(
                self._get_test_supports(self.union), self.union.rows
            )
            self.is_significant = result.is_significant
        # What earlier releases show cannot be undone, but this one must not add to it.
        is_added = self.is_significant & self.targets.blended & (released > earlier)
        if is_added.any() and self.store.records:
            numbers = listed(self.targets.positions, np.flatnonzero(is_added))
            faults.append(
                f"Sensitive itemsets significant in all releases together: number {numbers}."
            )
        return faults

    def adopt(self, marked: Marked) -> None:
        """Record transactions as they were released without a history, except the known ones."""
        if self.store.records:
            marked = _less_recorded(marked, self.mined, self.store)
        self.union = self._union_so_far()
        self.account(marked.marks)
        entries = int(self.entries.each(lambda batch: np.array([len(batch)])).sum()[0])
        self.recalled = Recalled(marked, unchanged=self.mined.scan.rows - entries)
        self.record(None)

    def record(self, release_id: str | None) -> None:
        output = self.config.output.path or self.config.output.table
        recalled, union = self.recalled, self.union
        record = Record(
            number=len(self.store.records) + 1,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            release_id=release_id,
            output=output and without_credentials(output),
            transactions=self.mined.scan.rows,
            new=self.mined.scan.rows - recalled.unchanged - recalled.changed,
            changed=recalled.changed,
            id_columns=self.id_columns,
            key=self.targets.key,
            drew_on=sorted(recalled.drew_on),
            blend=self.stored_decoys,
            order=self.order,
            union_rows=union.rows,
            union=dict(
                zip(self.secret_ids, np.column_stack([union.released, union.source]).tolist())
            ),
        )
        self.store.add(record, self.entries if record.new or record.changed else None)
        if self.config.history.keep_days is not None:
            self.store.expire(self.config.history.keep_days)

    @property
    def figures(self) -> dict[str, Any]:
        """For the report."""
        recalled, union = self.recalled, self.union
        by_secret = zip(
            self.targets.positions,
            self.frozen.tolist(),
            union.released.tolist(),
            self.union_target.tolist(),
            self.is_significant.tolist(),
        )
        return {
            "path": without_credentials(self.store.path),
            "earlier_releases": len(self.store.records),
            "unchanged": recalled.unchanged,
            "changed": recalled.changed,
            "new": self.mined.scan.rows - recalled.unchanged - recalled.changed,
            "union_transactions": union.rows,
            "union_min_count": self.config.min_count_of(union.rows),
            "sensitive": [
                {
                    "position": position,
                    "frozen": frozen,
                    "union": support,
                    "union_target": target if self.config.min_support else None,
                    "union_significant": is_significant if self.targets.blended.any() else None,
                }
                for position, frozen, support, target, is_significant in by_secret
            ],
        }

    def _union_targets(self, union: Union) -> Counts:
        secrets, rules = len(self.targets.positions), self.targets.problem.rules
        target = self.targets.among(union.source[:secrets], self.config.min_count_of(union.rows))
        left_sides = union.released[secrets : len(self.targets.with_left_sides)]
        return rules.relaxed(target, left_sides) if rules else target

    def _gain(self, secrets: Ragged, entries: Partitioned[pa.RecordBatch]) -> Counts:
        return entries.each(partial(union_gain, secrets, self.mined.vocabulary)).sum()

    def _union_so_far(self) -> Union:
        """The last record has the counts, except for secrets that are new to the list."""
        last = self.store.records[-1] if self.store.records else None
        known = last.union if last else {}
        counts = np.array([known.get(each, [0, 0]) for each in self.secret_ids], np.int64)
        added = np.flatnonzero([each not in known for each in self.secret_ids])
        if len(added) and self.store.live:
            secrets = self.counted_patterns.take(added)
            counts[added] = (
                self._gain(secrets, self.store.read(LISTS, self.store.live))[1:].reshape(2, -1).T
            )
        return Union(last.union_rows if last else 0, *counts.T)


def _less_recorded(marked: Marked, mined: Mined, store: Store) -> Marked:
    """What the history already says of a transaction stands."""

    def ordinals(marks: Marks) -> tuple[Counts, Counts]:
        rows = np.empty(0, np.int64) if marks.known is None else np.flatnonzero(marks.known)
        return rows + marks.first, rows

    def knowing(marks: Marks, notes: Notes) -> Marks:
        known = (
            np.zeros(len(marks.block.lengths), np.bool_)
            if marks.known is None
            else marks.known.copy()
        )
        known[np.concatenate([rows for _, rows in notes])] = True
        return replace(marks, known=known)

    return marked.with_notes(
        knowing, recall(mined.scan, store).marked.marks.each(ordinals)
    ).stored()
