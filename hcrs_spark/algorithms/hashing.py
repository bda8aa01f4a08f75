"""Stable 64-bit hashes: the only source of order and chance that executors may use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import STEP, Counts, Hashes, Ragged
from hcrs_spark.algorithms.jit import kernel


@kernel
def mix(value: Any) -> Any:
    """The SplitMix64 finaliser of one uint64."""
    value = value + np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def _scramble(values: Hashes, salt: Any) -> Hashes:
    for index in range(len(values)):
        values[index] = mix(values[index] ^ mix(salt))
    return values


def scramble(values: NDArray[Any], salt: int = 0) -> Hashes:
    return _scramble(np.array(values, order="C").astype(np.uint64, copy=False), np.uint64(salt))


def sums_of(hashes: Hashes, offsets: Counts) -> Hashes:
    """The sum of each run of hashes, wrapping around."""
    running = np.zeros(len(hashes) + 1, np.uint64)
    np.cumsum(hashes, out=running[1:])
    return np.diff(running[offsets])


def hash_lists(lists: Ragged, hashes: Hashes) -> Hashes:
    """Of each itemset or sequence, given a hash for each code."""
    own = hashes[lists.values]
    own = own if lists.order is None else scramble(own + scramble(lists.order[:, STEP]))
    return sums_of(own, lists.offsets)


def uniform(values: NDArray[Any], salt: int = 0) -> NDArray[np.float64]:
    """A repeatable draw from [0, 1) for each value."""
    return (scramble(values, salt) >> np.uint64(11)) / 2.0**53


@kernel
def hash_texts(offsets: Counts, data: NDArray[np.uint8]) -> Hashes:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for index in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for position in range(offsets[index], offsets[index + 1]):
            state = (state ^ np.uint64(data[position])) * np.uint64(0x100000001B3)
        hashes[index] = mix(state)
    return hashes
