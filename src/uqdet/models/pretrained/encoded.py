"""One image on its way through a pretrained detector. Its candidates are the queries."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from uqdet.core.covariance import products
from uqdet.models.detector import PassOutputs
from uqdet.models.dropout import Masks
from uqdet.models.inputs import Frame
from uqdet.models.pretrained.decoder import Decoded, decode
from uqdet.models.pretrained.encoder import DecoderInputs
from uqdet.models.pretrained.heads import HeadOutputs, clues_of
from uqdet.models.threads import once

if TYPE_CHECKING:
    from uqdet.models.pretrained.detector import Pretrained

_PASSES_ON_A_CPU = 6
"""A CPU gains from a batch only while it fits the cache."""
_BYTES_PER_PASS = 2**26


class EncodedQueries:
    """All of it runs in float32: half precision would round a box by about as much as its uncertainty."""

    def __init__(self, model: "Pretrained", frame: Frame) -> None:
        self.model, self.frame = model, frame

    def passes(self, keys: Tensor | None, memory_bytes: float) -> Iterator[PassOutputs]:
        """The members of an ensemble take turns, and the first one serves the pass without keys."""
        if keys is None:
            yield self._outputs(self._plain, first=0)
            return
        size = _PASSES_ON_A_CPU if keys.device.type == "cpu" else max(1, int(memory_bytes // _BYTES_PER_PASS))
        for first in range(0, len(keys), size):
            yield self._outputs(self._sampled(keys[first : first + size]), first)

    def features(self, candidates: Tensor) -> Tensor:
        return self._plain.features[0, candidates]

    @once
    def _inputs(self) -> DecoderInputs:
        with self._float32():
            return self.model.published.encoded(self.frame.resized)

    @once
    def _plain(self) -> Decoded:
        with self._float32():
            if self.model.spec.drops:
                return decode(self.model.published.network, [self._inputs], None)
            return self.model.published.decoded([self.frame.resized], None)

    def _sampled(self, keys: Tensor) -> Decoded:
        spec = self.model.spec
        if not spec.drops:
            return Decoded(*(part.expand(len(keys), -1, -1) for part in self._plain))
        with self._float32():
            return decode(self.model.published.network, [self._inputs], Masks(keys, spec.rate, spec.whole_channels))

    def _outputs(self, decoded: Decoded, first: int) -> PassOutputs:
        model, spec = self.model, self.model.spec
        pixels = torch.tensor([self.frame.width, self.frame.height] * 2, device=model.device)
        with self._float32():
            _, queries = model.queries(decoded)
            if not model.heads:
                return PassOutputs(queries.boxes * pixels, queries.scores)
            clues, passes = clues_of(queries), torch.arange(len(queries.boxes))
            members = [member(queries, clues) for member in model.heads]
            turn = (first + passes) % len(members)
            own = HeadOutputs(*(torch.stack(part)[turn, passes] for part in zip(*members, strict=True)))
        variance = spec.box_head.variance(own.box)
        return PassOutputs(
            (queries.boxes + own.box[..., :4] * queries.units) * pixels,
            own.chance.sigmoid() if spec.chance else queries.scores,
            None if variance is None else variance * products(queries.units * pixels, variance.shape[-1]),
        )

    def _float32(self) -> torch.autocast:
        return torch.autocast(self.model.device.type, enabled=False)
