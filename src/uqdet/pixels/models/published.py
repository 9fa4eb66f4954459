"""A pretrained encoder's published files. This needs no torch."""

from pathlib import Path

from uqdet.core.errors import UqdetError
from uqdet.core.files import study_root
from uqdet.models.pretrained.checkpoint import (
    CONFIG,
    HUB_PREFIX,
    WEIGHTS,
    Checkpoint,
    from_hub,
    require_extra,
    require_safetensors,
)
from uqdet.pixels.models.params import Dense

PATCHES = "patches"
"""The `model.encoder` that needs no download: the colours of each patch are its features."""
PATCH_SIDE = 4
_MODEL_TYPES = ("dinov2", "dinov2_with_registers")
_EXAMPLE = "hf:facebook/dinov2-small"


def open_encoder(source: str) -> Checkpoint:
    """Find a DINOv2 checkpoint: `hf:OWNER/NAME`, which may end in `@REVISION`, or a folder of `save_pretrained`."""
    require_extra()
    on_hub = source.startswith(HUB_PREFIX)
    folder = (study_root() / Path(source).expanduser()).resolve()
    checkpoint = from_hub(source, [CONFIG], _EXAMPLE) if on_hub else Checkpoint(str(folder), folder)
    if not (checkpoint.folder / CONFIG).is_file() or checkpoint.config.get("model_type") not in _MODEL_TYPES:
        raise UqdetError(f"{source} is not a DINOv2 model of transformers. Give one such as {_EXAMPLE}, or {PATCHES}.")
    if on_hub:
        checkpoint = from_hub(checkpoint.name, [CONFIG, WEIGHTS], _EXAMPLE)
    require_safetensors(source, checkpoint)
    return checkpoint


def require_fit(model: Dense, checkpoint: Checkpoint | None) -> None:
    patch = checkpoint.config["patch_size"] if checkpoint else PATCH_SIDE
    if any(side % patch for side in model.input_size):
        raise UqdetError(f"model.input_size: each side must be a multiple of the encoder's patches, {patch} pixels.")
    if checkpoint and max(model.layers) > (depth := checkpoint.config["num_hidden_layers"]):
        raise UqdetError(f"model.layers: the encoder has {depth} layers, so there is no layer {max(model.layers)}.")
