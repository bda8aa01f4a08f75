"""A set of hashes in bounded memory. It has all that were added, and by chance a few more."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcrs_spark.algorithms.arrays import Mask

type Bitmap = NDArray[np.uint8]
BYTES_EACH = 2


def bitmap_of(parts: Iterable[NDArray[Any]], expected: int, most_bytes: int) -> Bitmap:
    """Bitmaps made with the same numbers can be joined by `|`."""
    bits = np.zeros(min(1 << (BYTES_EACH * expected).bit_length(), most_bytes), np.uint8)
    for hashes in parts:
        np.bitwise_or.at(bits, *_places(bits, hashes))
    return bits


def may_have(bits: Bitmap, hashes: NDArray[Any]) -> Mask:
    byte, bit = _places(bits, hashes)
    return np.asarray(bits[byte] & bit > 0)


def _places(bits: Bitmap, hashes: NDArray[Any]) -> tuple[NDArray[Any], Bitmap]:
    signed = hashes.view(np.int64)
    return signed >> 3 & (len(bits) - 1), np.uint8(1) << (signed & 7).astype(np.uint8)
