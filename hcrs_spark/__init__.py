"""Hide sensitive itemsets in baskets and clickstreams, and prove it before release."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hcrs_spark.errors import HcrsError, HcrsWarning, InputError, VerificationError

if TYPE_CHECKING:
    from hcrs_spark.api import Result, mine, sanitize, verify

__version__ = "0.5.0"
__all__ = [
    "HcrsError",
    "HcrsWarning",
    "InputError",
    "Result",
    "VerificationError",
    "mine",
    "sanitize",
    "verify",
]


def __getattr__(name: str) -> Any:
    # Executors import this package for its kernels and should not pay for the driver's imports.
    if name in __all__:
        return getattr(import_module("hcrs_spark.api"), name)
    raise AttributeError(name)
