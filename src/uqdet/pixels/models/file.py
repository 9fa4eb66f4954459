"""Building a model, and its file: safetensors that describe themselves and hold the encoder too."""

import json
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_bytes
from uqdet.core.seeds import stable_seed
from uqdet.core.stored import Format
from uqdet.models.file import PIXEL_METADATA_KEY, read_tensors, require_finite
from uqdet.pixels.models.base import PixelModel
from uqdet.pixels.models.dense import ENCODER_PREFIX, DenseModel
from uqdet.pixels.models.encoders import Dinov2, Patches
from uqdet.pixels.models.lenet import LeNetModel
from uqdet.pixels.models.params import LeNet, Spec

FORMAT = Format("a uqdet model", 1, "Restore it.")


def build_model(spec: Spec, encoder_weights: dict[str, Tensor]) -> PixelModel:
    """Build a model around the encoder's weights. All other weights are drawn from the variant's seed."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(stable_seed("weights", spec.variant.seed))
        if isinstance(spec.network, LeNet):
            return LeNetModel(spec, spec.network)
        config = spec.encoder_config
        return DenseModel(
            spec, spec.network, Dinov2(config, encoder_weights, spec.network.layers) if config else Patches()
        )


def write_model(model: PixelModel, path: Path) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.stored_tensors().items()}
    description = FORMAT.stamped({"spec": model.spec.model_dump(mode="json")})
    write_bytes(path, save(tensors, {PIXEL_METADATA_KEY: json.dumps(description)}))


def read_model(path: Path) -> PixelModel:
    tensors, metadata = read_tensors(path)
    if PIXEL_METADATA_KEY not in metadata:
        raise UqdetError(f"{path} is not a uqdet model of segmentation, depth or classes. Use one from data/models/.")
    require_finite(tensors, str(path))
    names = [name for name in tensors if name.startswith(ENCODER_PREFIX)]
    encoder_weights = {name.removeprefix(ENCODER_PREFIX): tensors.pop(name) for name in names}
    with FORMAT.opened(path, metadata[PIXEL_METADATA_KEY]) as description:
        model = build_model(Spec.model_validate(description["spec"]), encoder_weights)
        model.load_state_dict(tensors)
    return model.eval()
