"""An encoder and a decoder, for segmentation and depth."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from uqdet.models.shared.cache import FrozenCache, digest
from uqdet.pixels.models.base import Encoded, Pass, PixelModel, Sample
from uqdet.pixels.models.decoder import Decoder
from uqdet.pixels.models.encoders import Encoder
from uqdet.pixels.models.params import Dense, Train
from uqdet.pixels.models.spec import Spec
from uqdet.pixels.split import fitted

ENCODER_PREFIX = "encoder."
"""Of the encoder's weights in a model file, which have their published names after it."""
_FIRST_LOG_STD = -1.0
_WHOLE = (slice(None), slice(None))


class DenseModel(PixelModel):
    def __init__(self, spec: Spec, network: Dense, encoder: Encoder) -> None:
        super().__init__()
        self.spec, self.network, self.encoder = spec, network, encoder
        self.decoder = Decoder(encoder.channels, spec.outputs, network)
        self.patches = tuple(side // encoder.patch for side in network.input_size)
        self.cells = tuple(side * network.upsample for side in self.patches)
        self.cache: FrozenCache | None = None
        self.is_frozen = True
        bias = self.decoder.coarse.get_parameter("bias").data.zero_()
        if classes := len(spec.classes):
            bias[:classes], bias[classes:] = torch.tensor(spec.class_shares).log(), _FIRST_LOG_STD

    def set_trainable(self, settings: Train) -> None:
        self.decoder.train()
        if settings.encoder == "trained" and self.is_frozen:
            self.is_frozen, self.backbone = False, self.encoder.thaw(self.device)

    def stored_tensors(self) -> dict[str, Tensor]:
        encoder = {ENCODER_PREFIX + name: tensor for name, tensor in self.encoder.stored_tensors().items()}
        return encoder | self.decoder.state_dict(prefix="decoder.")

    def encode(self, image: np.ndarray) -> Encoded:
        """A frozen encoder's tokens are rounded to half precision, whether or not they pass through the cache."""
        colours = torch.tensor(fitted(image, (*self.cells, 3)), device=self.device)
        if not self.is_frozen:
            return Encoded(*self._tokens(image), colours)

        @torch.no_grad()
        def compute() -> dict[str, Tensor]:
            tokens, summary = self._tokens(image)
            return {"tokens": tokens.half(), "summary": summary.half()}

        if self.cache and (weights := self.encoder.fingerprint):
            key = digest([str((image.shape, self.network.input_size)), image.tobytes()])
            values = self.cache.get(weights, key, compute, self.device)
        else:
            values = compute()
        return Encoded(values["tokens"], values["summary"], colours)

    def start(self, images: np.ndarray) -> Pass:
        return self._start([self.encode(image) for image in images], [_WHOLE] * len(images))

    def start_training(self, samples: Sequence[Sample]) -> Pass:
        encoded = [sample.encoded or self.encode(sample.image) for sample in samples]
        return self._start(encoded, [sample.window for sample in samples])

    def cells_of(self, window: tuple[slice, slice]) -> tuple[slice, ...]:
        factor = self.network.upsample
        return tuple(part if part.start is None else slice(part.start * factor, part.stop * factor) for part in window)

    def _tokens(self, image: np.ndarray) -> tuple[Tensor, Tensor]:
        pixels = torch.tensor(fitted(image, (*self.network.input_size, 3)), device=self.device)
        return self.encoder(pixels.permute(2, 0, 1) / 255)

    def _start(self, encoded: Sequence[Encoded], windows: Sequence[tuple[slice, slice]]) -> Pass:
        axes = (torch.linspace(-1, 1, side, device=self.device) for side in self.patches)
        places = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=2)
        parts = [
            (each.tokens[window], each.summary, places[window], each.colours[self.cells_of(window)])
            for each, window in zip(encoded, windows, strict=True)
        ]
        return partial(self.decoder, self.decoder.trunk(*map(torch.stack, zip(*parts, strict=True))))
