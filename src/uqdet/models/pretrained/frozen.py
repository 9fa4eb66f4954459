"""The published network, cut at its decoder. What frozen layers give for an image is computed once."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

from uqdet.models.cache import FrozenCache, Values, code_of, digest
from uqdet.models.dropout import Masks
from uqdet.models.pretrained import decoder, encoder, families, network
from uqdet.models.pretrained.decoder import Decoded, add_hooks, decode
from uqdet.models.pretrained.encoder import DecoderInputs, encode, speed_up_batch_norm, stop_at_decoder
from uqdet.models.pretrained.network import make_network, make_processor
from uqdet.models.pretrained.spec import PretrainedSpec

_TUNED = "model.decoder.layers."


class CutNetwork(nn.Module):
    """It stays in evaluation mode: the only dropout is that of `Masks`, and batch norm never learns."""

    def __init__(self, spec: PretrainedSpec, weights: dict[str, Tensor] | None) -> None:
        super().__init__()
        self.network: Any = make_network(spec.config, weights)
        self.processor = make_processor(spec.processor, spec.config["model_type"])
        self.cache: FrozenCache | None = None
        # The size is left out, since the resized image is part of each key.
        self._settings = json.dumps([spec.config, spec.processor | {"size": None}], sort_keys=True)
        self._digests: dict[bool, str] = {}
        self._is_tuned = False
        stop_at_decoder(self.network)
        speed_up_batch_norm(self.network)
        add_hooks(self.network)

    def train(self, mode: bool = True) -> "CutNetwork":
        return super().train(False)

    def tune_decoder(self, tuned: bool) -> None:
        self.network.model.decoder.layers.requires_grad_(tuned)
        self._is_tuned = tuned
        self._digests.pop(True, None)

    def encoded(self, image: Tensor) -> DecoderInputs:
        return self._once(image, lambda: encode(self.network, self.processor, image), with_decoder=False)

    def decoded(self, images: Sequence[Tensor], masks: Masks | None) -> Decoded:
        """Resized images, with a mask key each."""
        if masks is None and not self._is_tuned:
            parts = [Decoded(**self._once(image, self._plain(image), with_decoder=True)) for image in images]
        else:
            parts = []
            for _, run in groupby(range(len(images)), key=lambda index: images[index].shape):
                rows = list(run)
                own = masks and replace(masks, keys=masks.keys[rows])
                parts.append(decode(self.network, [self.encoded(images[row]) for row in rows], own))
        return Decoded(*map(torch.cat, zip(*parts, strict=True)))

    def _plain(self, image: Tensor) -> Callable[[], Values]:
        return lambda: decode(self.network, [self.encoded(image)], None)._asdict()

    def _once(self, image: Tensor, compute: Callable[[], Values], with_decoder: bool) -> Values:
        if self.cache is None:
            return compute()
        if with_decoder not in self._digests:
            self._digests[with_decoder] = self._digest(with_decoder)
        return self.cache.get(self._digests[with_decoder], digest([image]), compute, self.network.device)

    def _digest(self, with_decoder: bool) -> str:
        """Of the weights, the settings and the code that a result depends on."""
        state = self.network.state_dict()
        weights = [state[name] for name in sorted(state) if with_decoder or not name.startswith(_TUNED)]
        modules = (network, encoder, decoder, families) if with_decoder else (network, encoder)
        code = code_of(__file__, *modules)
        return digest([self._settings, *map(version, ("transformers", "timm", "torch")), *code, *weights])
