"""A frame on its way through any detector, and two frames at once on a CPU."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from uqdet.models.threads import Item, Result, ahead


class Frame:
    """An image to run inference on, with the part of the work done that loading threads can do."""

    def __init__(self, name: str, pixels: np.ndarray, resized: Tensor) -> None:
        self.name, self.resized = name, resized
        self.height, self.width = pixels.shape[:2]
        self.brightness = float(pixels.mean()) / 255
        self.checksum = zlib.crc32(np.ascontiguousarray(pixels).data)
        """Seeds the masks, so the same picture gives the same result under any name and in any company."""
        self.views: list[tuple[Frame, bool]] = []
        """For test-time augmentation: each view of this image, and whether it is mirrored."""


class PassOutputs(NamedTuple):
    """A batch of passes on one image. A candidate is an anchor or a query, and is the same one in every pass."""

    boxes: Tensor
    """`(passes, candidates, 4)` xyxy, pixels of the original image."""
    scores: Tensor
    """`(passes, candidates, classes)` from 0 to 1."""
    box_variance: Tensor | None = None
    """`(passes, candidates, 4 or 10)` square pixels as in `core.covariance`, if it is learned."""
    logit_variance: Tensor | None = None
    """`(passes, candidates, classes)`, if it is learned."""


class EncodedFrame(Protocol):
    """One image on its way through a model. What all passes share is computed once."""

    frame: Frame

    def passes(self, keys: Tensor | None, memory_bytes: float) -> Iterator[PassOutputs]:
        """In batches: one pass for each key of dropout masks, or without keys one pass with dropout off."""

    def features(self, candidates: Tensor) -> Tensor:
        """`(candidates, features)` what the model saw at these candidates, with dropout off."""


class once(Generic[Result]):
    """`cached_property` without its lock, which before Python 3.12 makes all instances wait for each other."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self.compute = compute

    def __get__(self, instance: object, owner: type) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value


def side_by_side(run: Callable[[Item], Result], items: Iterable[Item], device: torch.device) -> Iterator[Result]:
    """`map(run, items)`. A CPU runs two at once on half its threads each, since small tensors leave threads idle."""
    threads = torch.get_num_threads()
    if device.type != "cpu" or threads % 2:
        yield from map(run, items)
        return
    try:
        yield from ahead(
            ThreadPoolExecutor(2, initializer=torch.set_num_threads, initargs=(threads // 2,)), run, items, 2
        )
    finally:
        torch.set_num_threads(threads)
