"""Two ways to keep Numba from compiling the same code many times.

It compiles a kernel anew for each type of argument, a literal's value included, and optimises it
again inside each of its callers.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

# For a number that one kernel passes to another, so that its type is always the same.
wide = cast(Callable[[Any], int], np.int64)
narrow = cast(Callable[[Any], int], np.int32)
NO, YES = cast(bool, np.False_), cast(bool, np.True_)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A small kernel, or one with one caller. It is compiled only as a part of its callers."""
    return cast(Function, numba.njit(inline="always")(function))
