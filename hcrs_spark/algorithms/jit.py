"""Numba compilation, cached so that it also works from a zip file or a read-only install."""

import hashlib
import inspect
import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import _CacheLocator
from numba.extending import intrinsic


@cache
def _cache_folder() -> Path:
    """A folder that only this user can write to, because cached kernels are executable code."""
    chosen = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    for parent in (chosen or os.path.expanduser("~/.cache"), tempfile.gettempdir()):  # noqa: PTH111
        folder = Path(parent, f"hcrs-spark-{os.getuid()}")
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            continue
        if folder.stat().st_uid == os.getuid() and os.access(folder, os.W_OK):
            return folder
    return Path(tempfile.mkdtemp(prefix="hcrs-spark-"))


@cache
def _read_module(module_name: str) -> tuple[str, set[str]]:
    """Its source, and the modules of its own package that it imports at the top level."""
    module, package = sys.modules[module_name], module_name.partition(".")[0]
    source = inspect.getsource(module)
    names = set(re.findall(r"^from ([\w.]+) import", source, re.MULTILINE))
    if not hasattr(module, "__path__"):  # a package's attributes depend on what else was imported
        names |= {value.__name__ for value in vars(module).values() if inspect.ismodule(value)}
    return source, {name for name in names if name.startswith(f"{package}.")}


@cache
def compute_source_digest(module_name: str) -> str:
    """Covers all that the module imports: Numba compiles in kernels, constants and intrinsics."""
    sources, pending = dict[str, str](), [module_name]
    while pending:
        if (name := pending.pop()) not in sources:
            sources[name], imported = _read_module(name)
            pending += imported
    texts = [numba.__version__, module_name, *(sources[name] for name in sorted(sources))]
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:20]


class SourceLocator(_CacheLocator):
    """Keys the cache on the source text: Spark unpacks each application under a new path."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        self._py_file = file
        self._function = function

    def get_cache_path(self) -> str:
        return str(_cache_folder() / self.get_source_stamp())

    def get_source_stamp(self) -> str:
        return compute_source_digest(self._function.__module__)

    def get_disambiguator(self) -> str:
        return str(self._function.__code__.co_firstlineno)

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> SourceLocator:
        return cls(function, file)


def _compiled[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    callers_locators = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{SourceLocator.__name__}"
    try:
        compiler = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
        return cast(Function, compiler(function))
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = callers_locators


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use. It runs without the GIL."""
    return _compiled(function)


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that only kernels call and that allocates nothing, so it counts no references."""
    return _compiled(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@intrinsic
def popcount(_context: Any, _word: Any) -> Any:
    """The number of set bits in a 64-bit word, inside a kernel."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), generate
