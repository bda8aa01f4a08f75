"""A bitset for each item, over some of the rows."""

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Hashes
from hcrs_spark.algorithms.inlining import wide
from hcrs_spark.algorithms.jit import inner_kernel, popcount

ROW_WORDS = 8  # where all codes fit in so many words, a row is a bitset too
WORDS_AT_ONCE = 8
LANES = ROW_WORDS * WORDS_AT_ONCE


@inner_kernel
def project(
    offsets: Counts, values: Codes, holders: Codes, item: int, slot: Codes, bits: Hashes, words: int
) -> None:
    """Set bit r of bitset `slot[c]` for each code c above `item` in row `holders[r]`.

    Unwanted codes have slot 0, a bitset that nobody reads: that is faster than a branch.
    """
    for index in range(len(holders)):
        word, bit = index >> 6, np.uint64(1) << np.uint64(index & 63)
        cell = offsets[holders[index] + 1] - 1
        while values[np.uint64(cell)] != item:
            bits[np.uint64(slot[np.uint32(values[np.uint64(cell)])] * words + word)] |= bit
            cell -= 1


@inner_kernel
def as_bits(offsets: Counts, values: Codes, row_bits: Hashes) -> None:
    for row in range(len(offsets) - 1):
        for cell in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            value = np.uint64(values[cell])
            word = np.uint64(row * ROW_WORDS) + (value >> np.uint64(6))
            row_bits[word] |= np.uint64(1) << (value & np.uint64(63))


@inner_kernel
def _swap_corners(square: Hashes, size: int, mask: int) -> None:
    for start in range(0, 64 * LANES, 2 * size * LANES):
        upper, lower = square[start:], square[start + size * LANES :]
        for word in range(size * LANES):
            first, second = upper[word], lower[word]
            differing = (first >> np.uint64(size) ^ second) & np.uint64(mask)
            upper[word], lower[word] = first ^ differing << np.uint64(size), second ^ differing


@inner_kernel
def project_narrow(
    row_bits: Hashes, holders: Codes, slotted: Codes, square: Hashes, bits: Hashes, words: int
) -> None:
    """As `project`, with no branch for each item: squares of 64 by 64 bits are transposed."""
    for first in range(0, words, WORDS_AT_ONCE):
        some = holders[64 * first : 64 * (first + WORDS_AT_ONCE)]
        if len(some) < 64 * WORDS_AT_ONCE:
            square[:] = 0
        for index in range(len(some)):
            source = np.uint64(some[index]) * np.uint64(ROW_WORDS)
            target = np.uint64((index & 63) * LANES + (index >> 6) * ROW_WORDS)
            for part in range(np.uint64(ROW_WORDS)):
                square[target + part] = row_bits[source + part]
        size, mask = wide(32), wide(0xFFFFFFFF)
        while size:
            _swap_corners(square, size, mask)
            size >>= 1
            mask ^= mask << size
        for slot in range(1, len(slotted)):
            place = (slotted[slot] & 63) * LANES + (slotted[slot] >> 6)
            for word in range(min(WORDS_AT_ONCE, words - first)):
                bits[np.uint64(slot * words + first + word)] = square[
                    np.uint64(place + word * ROW_WORDS)
                ]


@inner_kernel
def intersect(bits: Hashes, left: int, right: int, into: int, words: int) -> int:
    """AND the bitsets that start at `left` and `right`; count the result's bits."""
    total = 0
    for word in range(words):
        both = bits[np.uint64(left + word)] & bits[np.uint64(right + word)]
        bits[np.uint64(into + word)] = both
        total += popcount(both)
    return total


@inner_kernel
def overlap(bits: Hashes, left: int, right: int, words: int) -> int:
    total = 0
    for word in range(words):
        total += popcount(bits[np.uint64(left + word)] & bits[np.uint64(right + word)])
    return total
