"""An encoder and a decoder, for segmentation and depth. The decoder holds all the dropout."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate, pixel_shuffle

from uqdet.models.cache import FrozenCache, digest
from uqdet.models.dropout import Masks
from uqdet.pixels.models.base import Encoded, Pass, PixelModel, Sample
from uqdet.pixels.models.encoders import Encoder
from uqdet.pixels.models.params import Dense, Spec, Train
from uqdet.pixels.split import fitted

ENCODER_PREFIX = "encoder."
"""In a model file, the encoder's weights have this before their published names."""
_FIRST_LOG_STD = -1.0
_WHOLE = (slice(None), slice(None))


class Trunk(NamedTuple):
    """What all passes share, as `(images, channels, rows, columns)`."""

    patches: Tensor
    cells: Tensor


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.spatial, self.mix = nn.Conv2d(width, width, 3, padding=1, groups=width), nn.Conv2d(width, width, 1)

    def forward(self, features: Tensor, masks: Masks | None, site: str) -> Tensor:
        change = gelu(self.mix(self.spatial(features)))
        return features + (masks.drop(change, site) if masks else change)


class Decoder(nn.Module):
    """Outputs are the sum of a coarse head on the patches and a fine one that also sees the colour of each cell."""

    def __init__(self, channels: int, outputs: int, settings: Dense) -> None:
        super().__init__()
        width, detail, self.upsample = settings.width, settings.detail, settings.upsample
        self.project, self.context = nn.Linear(channels, width), nn.Linear(channels, width, bias=False)
        self.place = nn.Linear(2, width, bias=False)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(settings.blocks))
        self.coarse, self.spread = nn.Conv2d(width, outputs, 1), nn.Conv2d(width, detail * self.upsample**2, 1)
        self.colours = nn.Conv2d(3, detail, 3, padding=1)
        self.refine, self.fine = nn.Conv2d(detail, detail, 3, padding=1), nn.Conv2d(detail, outputs, 1, bias=False)
        for weight in (self.context.weight, self.coarse.weight, self.fine.weight):
            nn.init.zeros_(weight)

    def trunk(self, tokens: Tensor, summary: Tensor, places: Tensor, colours: Tensor) -> Trunk:
        """Compute what all passes share, from a batch of each part of `Encoded`.

        `places` is `(images, rows, columns, 2)`, from -1 to 1 across the image.
        """
        patches = self.project(tokens.float()) + self.context(summary.float())[:, None, None] + self.place(places)
        return Trunk(gelu(patches).permute(0, 3, 1, 2), self.colours(colours.permute(0, 3, 1, 2) / 63.75 - 2))

    def forward(self, trunk: Trunk, masks: Masks | None) -> Tensor:
        features = masks.drop(trunk.patches, "trunk") if masks else trunk.patches
        for index, block in enumerate(self.blocks):
            features = block(features, masks, f"block {index}")
        cells = torch.relu(pixel_shuffle(self.spread(features), self.upsample) + trunk.cells)
        coarse = interpolate(self.coarse(features), scale_factor=self.upsample, mode="bilinear")
        return coarse + self.fine(self.refine(cells).relu())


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
        """Encode one image. A frozen encoder's tokens are rounded to half precision, with or without a cache."""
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
