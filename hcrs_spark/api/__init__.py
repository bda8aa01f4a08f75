"""The library."""

from hcrs_spark.api.calls import Result, mine, sanitize, verify

__all__ = ["Result", "mine", "sanitize", "verify"]
