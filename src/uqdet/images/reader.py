"""Frames, read from the folder or the archive where they lie."""

import os
import threading
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from uqdet.images.decode import decode
from uqdet.images.source import Source, open_source, read_bytes


class FrameReader:
    """Reads the `source` and `file` of a prepared frame. Threads may share one; it survives pickling and forking."""

    def __init__(self, sources: Mapping[str, Path]) -> None:
        self.sources = dict(sources)
        self._per_process: dict[int, tuple[threading.Lock, dict[str, Source]]] = {}

    def __reduce__(self) -> tuple[type, tuple[dict[str, Path]]]:
        return FrameReader, (self.sources,)

    def read(self, source: str, file: str) -> np.ndarray:
        """`(height, width, 3)` uint8 RGB."""
        # A forked worker must not share its parent's position in an archive, nor inherit a held lock.
        lock, opened = self._per_process.setdefault(os.getpid(), (threading.Lock(), {}))
        with lock:
            if source not in opened:
                opened[source] = open_source(self.sources[source])
            content = read_bytes(opened[source], file)
        return decode(content, opened[source].describe(file))
