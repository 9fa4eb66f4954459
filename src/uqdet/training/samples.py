"""Training samples. The n-th sample of a run is a function of n and the seed, so resuming needs no loader state."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor

from uqdet.core.boxes import CORNERS
from uqdet.core.seeds import stable_seed
from uqdet.io.images.reader import FrameReader
from uqdet.models.detector import IGNORE_REGION, DetectionModel, Sample
from uqdet.models.inputs import pinned
from uqdet.tables.labels import Labels

_KEPT_BYTES = 2**30


class SampleSource:
    """The labelled frames as a detector's samples. Objects of a class that the model lacks are ignore regions."""

    def __init__(self, labels: Labels, reader: FrameReader, model: DetectionModel) -> None:
        self.reader, self.resize, self.device = reader, model.resize, model.device
        self.frames = list(labels.frames[["image", "source", "file"]].itertuples(index=False, name=None))
        self.rows_of = labels.boxes.groupby("image").indices
        self.boxes = labels.boxes[CORNERS].to_numpy(np.float32)
        index_of = {name: index for index, name in enumerate(model.spec.classes)}
        classes = labels.boxes["label"].map(index_of).mask(labels.boxes["ignore"])
        self.classes = classes.fillna(IGNORE_REGION).to_numpy(np.int64)
        self._kept: dict[int, tuple[Tensor, tuple[int, ...]]] = {}

    def __len__(self) -> int:
        return len(self.frames)

    def load(self, index: int, seed: int = 0, flip: bool = False) -> Sample:
        name = self.frames[index][0]
        image, original = self._resized(index)
        height, width = image.shape[:2]
        rows = self.rows_of.get(name, [])
        scale = np.array([width / original[1], height / original[0]] * 2, np.float32)
        boxes = self.boxes[rows] * scale
        if flip:
            # A torch kernel would start a pool of threads for this loader, which slows the network's own.
            image = torch.from_numpy(image.numpy()[:, ::-1].copy())
            boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
        return Sample(name, pinned(image, self.device), torch.tensor(boxes), torch.tensor(self.classes[rows]), seed)

    def _resized(self, index: int) -> tuple[Tensor, tuple[int, ...]]:
        """The image and its original shape. A small data set is decoded only once."""
        if index in self._kept:
            return self._kept[index]
        pixels = self.reader.read(*self.frames[index][1:])
        loaded = self.resize(pixels), pixels.shape
        if loaded[0].numel() * len(self) <= _KEPT_BYTES:
            self._kept[index] = loaded
        return loaded


def draws(frames: int, batch: int, seed: int, flip: bool) -> Iterator[list[tuple[int, int, bool]]]:
    """For every step, each sample's arguments to `SampleSource.load`. Each epoch is a new shuffle of all frames."""
    rng = np.random.default_rng(stable_seed("training", seed))
    samples = (
        (int(index), int(sample_seed), flip and bool(sample_seed % 2))
        for _ in count()
        for index, sample_seed in zip(rng.permutation(frames), rng.integers(2**62, size=frames), strict=True)
    )
    while True:
        yield list(islice(samples, batch))
