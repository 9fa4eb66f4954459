"""How a stage's process gets its memory."""

import ctypes
import platform

_NETWORK_STAGES = {"base", "train", "infer", "derive", "study_base", "study_train", "study_infer", "autoencoder"}
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def reuse_freed_tensors(stage: str) -> None:
    """By default glibc maps each large feature map anew, and the page faults take a quarter of a ResNet-50's time."""
    if stage in _NETWORK_STAGES and platform.libc_ver()[0] == "glibc":
        for option, value in {_M_MMAP_MAX: 0, _M_ARENA_MAX: 1, _M_TRIM_THRESHOLD: 2**30}.items():
            ctypes.CDLL(None).mallopt(option, value)
