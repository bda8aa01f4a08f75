"""Draws that follow from the owner's key and the items' names, and from nothing in the release."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from hcrs_spark.algorithms.arrays import Floats, Hashes, Ragged
from hcrs_spark.algorithms.hashing import scramble, sums_of, uniform


class Purpose(IntEnum):
    """Draws for different purposes are unrelated."""

    TARGET = 1
    DECOY = 2
    RESERVE = 3
    SEARCH = 5


def subkey(key: int, purpose: Purpose) -> np.uint64:
    return np.uint64(scramble(np.array([key], np.uint64), int(purpose))[0])


@dataclass(frozen=True)
class Draws:
    key: int
    item_hash: Hashes  # by code

    def of_items(self, purpose: Purpose) -> Hashes:
        return scramble(self.item_hash ^ subkey(self.key, purpose))

    def of(self, itemsets: Ragged, purpose: Purpose) -> Floats:
        """From [0, 1), for each itemset, whatever its items' codes and order."""
        return uniform(sums_of(self.of_items(purpose)[itemsets.values], itemsets.offsets))
