"""Transactions as the algorithms see them: chunks of coded rows, wherever those are stored."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Codes, Counts, Hashes, Mask, Ragged
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.algorithms.sets import as_sets, summed


@dataclass(frozen=True)
class Rows:
    """A chunk of transactions. No result may depend on how rows are chunked or ordered."""

    items: Ragged  # sets of codes, or visits; only frequent and sensitive items have a code
    content: Hashes  # of the whole item set, uncoded items included
    key: Hashes  # of the id or the line number; rows with equal content and key are interchangeable
    ordinal: Counts  # unique within a run, but depends on partitioning: an address, not a tie-break
    value: NDArray[np.float32] | None = None  # by cell, to the owner; infinite if it must stay
    multiplicity: Codes | None = None  # by cell of regrouped rows: the transactions that have it

    @staticmethod
    def concat(parts: Sequence[Rows]) -> Rows:
        values = []
        if any(part.value is not None for part in parts):
            values = [
                np.zeros(len(p.items.values), np.float32) if p.value is None else p.value
                for p in parts
            ]
        multiplicities = [p.multiplicity for p in parts if p.multiplicity is not None]
        return Rows(
            Ragged.concat([part.items for part in parts]),
            np.concatenate([part.content for part in parts]),
            np.concatenate([part.key for part in parts]),
            np.concatenate([part.ordinal for part in parts]),
            np.concatenate(values) if values else None,
            np.concatenate(multiplicities) if multiplicities else None,
        )

    def __len__(self) -> int:
        return len(self.ordinal)

    def take(self, indices: NDArray[Any]) -> Rows:
        def take_cells(by_cell: NDArray[Any] | None) -> NDArray[Any] | None:
            if by_cell is None:
                return None
            bits = Ragged(self.items.offsets, by_cell.view(np.int32))
            return bits.take(indices).values.view(by_cell.dtype)

        return Rows(
            self.items.take(indices),
            self.content[indices],
            self.key[indices],
            self.ordinal[indices],
            take_cells(self.value),
            take_cells(self.multiplicity),
        )

    def keep(self, cells: Mask) -> Rows:
        value = None if self.value is None else self.value[cells]
        multiplicity = None if self.multiplicity is None else self.multiplicity[cells]
        return replace(self, items=self.items.keep(cells), value=value, multiplicity=multiplicity)

    def as_sets(self) -> Rows:
        sets = as_sets(self.items)
        value = None if self.value is None else summed(self.value, self.items, sets)
        return replace(self, items=sets, value=value)

    def movable(self, deletable: Mask) -> Mask:
        """By cell: may it be deleted? `deletable` is by code."""
        allowed = deletable[self.items.values]
        return allowed if self.value is None else allowed & np.isfinite(self.value)

    @property
    def identity(self) -> Hashes:
        """What a row's draws follow from."""
        return self.content + scramble(self.key)

    def shard_numbers(self, count: int) -> Codes:
        return (scramble(self.identity) % np.uint64(count)).astype(np.int32)

    def canonical_order(self) -> Counts:
        """An order that the data alone decides."""
        return np.lexsort((scramble(self.ordinal), self.key, self.content))


@dataclass(frozen=True)
class Shard:
    """Rows chosen by a hash and put in canonical order, so the same under any partitioning."""

    number: int
    rows: Rows
    deleted: Mask  # by cell

    @staticmethod
    def of(number: int, rows: Rows, deleted: Mask) -> Shard:
        order = rows.canonical_order()
        flags = Ragged(rows.items.offsets, deleted.astype(np.int32)).take(order).values
        return Shard(number, rows.take(order), flags.astype(np.bool_))


class Shards(Protocol):
    """A plan that lives with the data."""

    def step(self, function: Callable[[Shard], tuple[Shard, Counts]]) -> tuple[Shards, Counts]:
        """The changed shards, and the sum of their tallies. These shards stay as they are."""

    def collect[T](self, function: Callable[[Shard], T]) -> list[T]: ...

    def discard(self) -> None:
        """Free the memory that these shards take."""


class Corpus(Protocol):
    """Each method is one pass: the function is shipped to the data and called once a chunk."""

    @property
    def rows(self) -> int: ...

    @property
    def cells(self) -> int:
        """At least the number of coded cells."""

    def collect[T](self, function: Callable[[Rows], T], bulky: bool = False) -> list[T]:
        """The results, in no set order. `bulky` ones are as large as the rows themselves."""

    def sum(self, function: Callable[[Rows], Counts]) -> Counts:
        """The sum of the results. They are integers, so that their order cannot matter."""

    def select(self, function: Callable[[Rows], Rows]) -> AbstractContextManager[Corpus]:
        """The results as a corpus of their own, cached until the context ends."""

    def deal(self, plan: Callable[[Rows], Mask], count: int) -> AbstractContextManager[Shards]:
        """The rows and their deletions in `count` shards. All steps are freed with the context."""
