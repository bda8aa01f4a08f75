"""PySpark warnings that do not apply to how it is used here. Imports nothing of PySpark."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def suppress_pandas_warning() -> Iterator[None]:
    """PySpark warns about pandas 3 in some imports, and in `mapInArrow`, which uses only Arrow."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        yield
