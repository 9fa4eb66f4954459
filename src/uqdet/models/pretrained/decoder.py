"""The decoder, run on a batch of images or on a batch of dropout passes of one image."""

from collections.abc import Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from uqdet.models.dropout import Masks
from uqdet.models.pretrained.encoder import BOX_SCALE, DecoderInputs
from uqdet.models.pretrained.families import FAMILIES

_DROPPED = ("self_attn", "encoder_attn", "mlp")
"""The parts of a layer whose outputs get dropout: where DETR has it in training."""
_UNBATCHED = ("spatial_shapes", "spatial_shapes_list", "level_start_index")
_PER_QUERY = (
    "hidden_states",
    "inputs_embeds",
    "object_queries_position_embeddings",
    "position_embeddings",
    "query_position_embeddings",
    "query_sine_embed",
    "reference_points",
)


class Decoded(NamedTuple):
    """Each is `(images or passes, queries, ...)`."""

    features: Tensor
    logits: Tensor
    """Of the published classes."""
    boxes: Tensor
    """Centre, width and height, as shares of the image."""


class _Call(NamedTuple):
    masks: Masks | None
    rows: int
    one_image: bool


_CALL: ContextVar[_Call] = ContextVar("call")
"""Hooks take no arguments of ours, and two threads may run one network at once."""


def add_hooks(network: Any) -> None:
    for index, layer in enumerate(network.model.decoder.layers):
        layer.encoder_attn.register_forward_pre_hook(_passes_as_queries, with_kwargs=True)
        for part in _DROPPED:
            getattr(layer, part).register_forward_hook(partial(_drop, f"decoder.{index}.{part}"))


def decode(network: Any, images: Sequence[DecoderInputs], masks: Masks | None) -> Decoded:
    """Images of one size with a mask key each, or one image with a key for each pass."""
    rows = len(images) if masks is None else len(masks.keys)
    inputs = dict(images[0])
    for name, value in inputs.items():
        if isinstance(value, Tensor) and name not in _UNBATCHED:
            if len(images) > 1:
                inputs[name] = torch.cat([image[name] for image in images])
            elif name in (*_PER_QUERY, "encoder_attention_mask"):
                inputs[name] = value.expand(rows, *value.shape[1:])
    _CALL.set(_Call(masks, rows, one_image=len(images) == 1))
    scale = inputs.pop(BOX_SCALE, 1)
    output = network.model.decoder.forward(**inputs)
    logits, boxes = FAMILIES[network.config.model_type].readout(network, output, inputs)
    return Decoded(output.last_hidden_state, logits, boxes * scale)


def _passes_as_queries(_: Any, arguments: Any, named: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """In cross-attention no query sees another. So all passes can ask at once, and keys and values are made once."""
    if not _CALL.get().one_image:
        return arguments, named
    queries = {name: named[name].flatten(0, 1)[None] for name in _PER_QUERY if named.get(name) is not None}
    if (mask := named.get("attention_mask")) is not None:
        # It hides the padding, alike in every pass and from every query.
        queries["attention_mask"] = mask[:1, :, :1] if mask.ndim == 4 else mask[:1]
    return arguments, named | queries


def _drop(site: str, _: Any, __: Any, output: Any) -> Any:
    """Attention also returns its weights."""
    masks, rows, _one_image = _CALL.get()
    values = output[0] if isinstance(output, tuple) else output
    values = values.reshape(rows, -1, values.shape[-1])
    if masks is not None:
        queries = torch.arange(values.shape[1], device=values.device)
        values = values * masks.at(site, queries, values.shape[2], values.dtype)
    return (values, *output[1:]) if isinstance(output, tuple) else values
