"""What runs around every task in Spark's Python workers."""

import gc
import os
import pickle
import signal
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from pyspark import TaskContext

from hcrs_spark.engines.allocation import reuse_memory
from hcrs_spark.errors import HcrsError

OWN_WORKERS = "HCRS_OWN_WORKERS"  # set where the workers run nobody else's code


@dataclass(frozen=True)
class Failure:
    """Travels in the place of a value and is raised where it is unpickled.

    Raised on the executor, the error would be retried and logged with its stack.
    """

    error: HcrsError

    def __reduce__(self) -> tuple[Any, ...]:
        return _raise, (self.error,)


def _raise(error: HcrsError) -> None:
    raise error


def partition_number() -> int:
    task = TaskContext.get()
    assert task
    return task.partitionId()


def as_task(function: bytes, batches: Iterator[Any]) -> Iterator[Any]:
    if OWN_WORKERS in os.environ:
        # Spark dismisses an idle worker by closing its socket, which would print a traceback.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        warnings.simplefilter("ignore")
        reuse_memory()
    yield from pickle.loads(function)(batches)
    for _ in batches:
        pass  # Spark discards a worker that leaves input unread
    _freeze_imports()


@cache
def _freeze_imports() -> None:
    """Spark collects garbage after each task, which takes 0.1 s if it walks Numba and pandas."""
    gc.freeze()
