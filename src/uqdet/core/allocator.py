"""Tuning of the C library's allocator. Only uqdet's own commands use it, never a user's process."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def reuse_freed_memory() -> None:
    """Make glibc reuse freed memory.

    By default it maps each large array anew, and the page faults take a quarter of a ResNet-50's time.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in {_M_MMAP_MAX: 0, _M_ARENA_MAX: 1, _M_TRIM_THRESHOLD: 2**30}.items():
            ctypes.CDLL(None).mallopt(option, value)
