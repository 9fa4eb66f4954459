"""What a model learns from: training samples, and the few numbers that it takes from its data beside its weights.

Each sample is a function of its image and its seed, so a resumed run sees the same ones.
"""

from collections.abc import Sequence

import numpy as np

from uqdet.pixels.models.base import Encoded, PixelModel, Sample
from uqdet.pixels.models.dense import DenseModel
from uqdet.pixels.models.sampling import SCALED, sample
from uqdet.pixels.split import Split, nearest
from uqdet.pixels.studies import VOID


class ImageSamples:
    """Images with one class each, moved by up to `shift` pixels each way."""

    def __init__(self, split: Split, chosen: Sequence[int], shift: int = 0) -> None:
        assert split.targets is not None
        self.split, self.targets, self.chosen, self.shift = split, split.targets, chosen, shift

    def __len__(self) -> int:
        return len(self.chosen)

    def load(self, index: int, seed: int = 0, flip: bool = False) -> Sample:
        row = self.chosen[index]
        image = self.split.images[row, :, :: -1 if flip else 1]
        if self.shift:
            span = 2 * self.shift + 1
            # The seed's lowest bit has decided the flip.
            for axis, step in enumerate(divmod(seed // 2 % span**2, span)):
                image = image.take(np.arange(image.shape[axis]) + step - self.shift, axis, mode="clip")
        return Sample(self.split.names[row], image, self.targets[row], seed)


class DenseSamples:
    """A random window of `crop` by `crop` patches, or the whole image. Each cell learns a random one of its pixels."""

    def __init__(
        self, split: Split, chosen: Sequence[int], model: DenseModel, crop: int | None, kept_bytes: float
    ) -> None:
        assert split.targets is not None
        self.split, self.targets, self.chosen, self.model, self.crop = split, split.targets, chosen, model, crop
        self._kept: dict[tuple[int, bool], Encoded] = {}
        self._room = kept_bytes

    def __len__(self) -> int:
        return len(self.chosen)

    def load(self, index: int, seed: int = 0, flip: bool = False) -> Sample:
        row, rng, order = self.chosen[index], np.random.default_rng(seed), -1 if flip else 1
        image = self.split.images[row, :, ::order]
        rows, columns = (self._window(side, rng) for side in self.model.patches)
        target = nearest(self.targets[row, :, ::order], self.model.cells, (rng.random(), rng.random()))
        encoded = self._encoded(image, (row, flip)) if self.model.is_frozen else None
        cells = target[self.model.cells_of((rows, columns))]
        return Sample(self.split.names[row], image, cells, seed, (rows, columns), encoded)

    def _window(self, side: int, rng: np.random.Generator) -> slice:
        length = min(self.crop or side, side)
        # Windows that would reach over the edge are moved inside, so that the edge is seen about as often as the rest.
        start = int(np.clip(rng.integers(-(length // 2), side - length // 2 + 1), 0, side - length))
        return slice(start, start + length)

    def _encoded(self, image: np.ndarray, key: tuple[int, bool]) -> Encoded:
        if key in self._kept:
            return self._kept[key]
        encoded = self.model.encode(image)
        if self._room > 0:
            self._kept[key], self._room = encoded, self._room - sum(part.nbytes for part in encoded)
        return encoded


def class_shares(split: Split, rows: Sequence[int]) -> tuple[float, ...]:
    """Each class's share of the labelled pixels.

    A class without pixels counts as the rarest one that has some, so that its logarithm is finite.
    """
    assert split.targets is not None
    counts = np.zeros(len(split.classes))
    for row in rows:
        counts += np.bincount(split.targets[row].ravel() - VOID, minlength=len(counts) + 1)[1:]
    counts = counts.clip(min=counts[counts > 0].min(initial=max(counts.sum(), 1)))
    return tuple((counts / counts.sum()).tolist())


def typical_depth(split: Split, rows: Sequence[int]) -> float:
    assert split.targets is not None
    logs = [np.log(depths).mean() for row in rows if len(depths := split.targets[row][split.targets[row] != VOID])]
    return float(np.exp(np.mean(logs))) if logs else 1.0


def relative_scale(model: PixelModel, val: Split) -> float:
    """Fit `Spec.relative_scale` on `val`, with dropout off. A learned scale alone follows the training errors."""
    assert val.targets is not None
    total, pixels = 0.0, 0
    for image, truth in zip(val.images, val.targets, strict=True):
        [(_, predicted)] = sample(model, image[None], truth.shape, [SCALED], seed=0)
        errors = (np.abs(truth - predicted.prediction[0]) / np.sqrt(predicted.aleatoric[0] / 2))[truth != VOID]
        total, pixels = total + float(errors.sum(dtype=float)), pixels + len(errors)
    return model.spec.relative_scale * total / pixels
