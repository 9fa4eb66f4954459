"""Training samples. Each is a function of its image and its seed, so a resumed run sees the same ones."""

from collections.abc import Sequence

import numpy as np

from uqdet.pixels.models.base import Encoded, Sample
from uqdet.pixels.models.dense import DenseModel
from uqdet.pixels.split import Split, nearest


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
