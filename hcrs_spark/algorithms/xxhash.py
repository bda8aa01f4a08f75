"""XXH64 with Spark's seed. Keys of ids are made with it, and stored fingerprints depend on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Counts, Hashes
from hcrs_spark.algorithms.jit import inner_kernel, kernel

P1, P2, P3 = map(np.uint64, (0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9))
P4, P5, SEED = map(np.uint64, (0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5, 42))
ZERO, R1, R7, R11, R12, R18, R23, R27, R31 = map(np.uint64, (0, 1, 7, 11, 12, 18, 23, 27, 31))
FOUR, EIGHT = np.int64(4), np.int64(8)


@inner_kernel
def _rotated(value: Any, bits: Any) -> Any:
    return value << bits | value >> (np.uint64(64) - bits)


@inner_kernel
def _word(data: NDArray[np.uint8], at: int, size: Any) -> Any:
    word = ZERO
    for place in range(size):
        word |= np.uint64(data[np.uint64(at + place)]) << np.uint64(8 * place)
    return word


@inner_kernel
def _round(state: Any, word: Any) -> Any:
    return _rotated(state + word * P2, R31) * P1


@kernel
def xxhash64(offsets: Counts, data: NDArray[np.uint8]) -> Hashes:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for index in range(len(hashes)):
        at, end, state = offsets[index], offsets[index + 1], SEED + P5
        if end - at >= 32:
            a, b, c, d = SEED + P1 + P2, SEED + P2, SEED, SEED - P1
            while end - at >= 32:
                a, b = _round(a, _word(data, at, EIGHT)), _round(b, _word(data, at + 8, EIGHT))
                c = _round(c, _word(data, at + 16, EIGHT))
                d, at = _round(d, _word(data, at + 24, EIGHT)), at + 32
            state = _rotated(a, R1) + _rotated(b, R7) + _rotated(c, R12) + _rotated(d, R18)
            for lane in (a, b, c, d):
                state = (state ^ _round(ZERO, lane)) * P1 + P4
        state += np.uint64(end - offsets[index])
        while end - at >= 8:
            state, at = (
                _rotated(state ^ _round(ZERO, _word(data, at, EIGHT)), R27) * P1 + P4,
                at + 8,
            )
        if end - at >= 4:
            state, at = _rotated(state ^ _word(data, at, FOUR) * P1, R23) * P2 + P3, at + 4
        for place in range(at, end):
            state = _rotated(state ^ np.uint64(data[place]) * P5, R11) * P1
        state = (state ^ state >> np.uint64(33)) * P2
        state = (state ^ state >> np.uint64(29)) * P3
        hashes[index] = state ^ state >> np.uint64(32)
    return hashes
