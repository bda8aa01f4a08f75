"""The errors that users see. No message may hold more than one item of a sensitive itemset."""

from typing import Any


class HcrsError(Exception):
    """A failure with a known cause."""

    exit_status = 1


class InputError(HcrsError):
    """The config, the data or the sensitive list cannot be used as given."""

    exit_status = 2


class NeedsSpark(InputError):
    """The embedded engine cannot do this. Under `engine: auto` the run starts again on Spark."""

    def __str__(self) -> str:
        return f"Only Spark can handle {self.args[0]}. Set engine: spark."


class VerificationError(HcrsError):
    """The release failed a check. `report` has the figures."""

    exit_status = 3

    def __init__(self, message: str, report: dict[str, Any]) -> None:
        super().__init__(message)
        self.report = report


class HcrsWarning(UserWarning):
    """What the command prints as a warning: the checks passed, but the owner should know."""
