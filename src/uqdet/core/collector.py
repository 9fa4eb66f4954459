"""Python's garbage collector and the C library's allocator, where they only cost time."""

import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


@contextmanager
def collector_paused() -> Iterator[None]:
    """For imports and parsing. They make many objects that stay, and each full collection would visit them all."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def reuse_freed_memory() -> None:
    """For a process of our own. By default glibc maps each large array anew, and the page faults take a quarter of a
    ResNet-50's time and a tenth of `evaluate`'s.
    """
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        for option, value in {_M_MMAP_MAX: 0, _M_ARENA_MAX: 1, _M_TRIM_THRESHOLD: 2**30}.items():
            ctypes.CDLL(None).mallopt(option, value)
