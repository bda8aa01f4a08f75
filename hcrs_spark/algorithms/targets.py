"""How much support a sensitive itemset may keep."""

import math
from fractions import Fraction
from typing import Final, Literal

BELOW_SUPPORT: Final = "below_support"
BLEND: Final = "blend"
type Disclosure = Fraction | Literal["below_support", "blend"]


def target_of(support: int, disclosure: Disclosure, min_count: int, depth: float = 0) -> int:
    """`depth` lowers a `below_support` target by that share of the min count.

    A blended itemset is held to `below_support`'s target. Planning draws a lower one.
    """
    if isinstance(disclosure, Fraction):
        return math.floor(disclosure * support)
    return max(min_count - 1 - math.floor(depth * min_count), 0)
