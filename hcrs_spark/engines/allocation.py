"""Let glibc reuse the memory of large arrays. By default each gets fresh pages from the system."""

import ctypes
import platform

MMAP_THRESHOLD, TRIM_THRESHOLD = -3, -1


def reuse_memory() -> None:
    """For a process of our own only."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(TRIM_THRESHOLD, 256 << 20)
