"""The published network and its image processor, made and stored by transformers itself."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor

from uqdet.core.errors import UqdetError
from uqdet.models.file import require_finite
from uqdet.models.pretrained.checkpoint import Checkpoint, require_extra


def read_weights(checkpoint: Checkpoint) -> dict[str, Tensor]:
    try:
        parts = [load(path.read_bytes()) for path in checkpoint.files if path.suffix == ".safetensors"]
    except SafetensorError:
        raise UqdetError(f"the weights in {checkpoint.folder} are cut short or damaged. Fetch them again.") from None
    weights = {name: tensor for part in parts for name, tensor in part.items()}
    require_finite(weights, checkpoint.name)
    return weights


def make_network(published: dict[str, Any], weights: dict[str, Tensor] | None, with_head: bool = True) -> Any:
    """A frozen network in float32. `weights` have their published names; without them it is random."""
    with _transformers() as transformers:
        # Without these two, anchors and positions are computed for each image, so that any size can run.
        any_size = {key: None for key in ("anchor_image_size", "eval_size") if key in published}
        whole = _without_code(with_backbone_config(published)) | any_size
        config = transformers.CONFIG_MAPPING[published["model_type"]].from_dict(whole)
        kind = (transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING if with_head else transformers.MODEL_MAPPING)[
            type(config)
        ]
        if weights is None:
            return kind(config).eval().requires_grad_(False)
        network, report = kind.from_pretrained(
            None,
            config=config,
            state_dict=weights,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    # transformers would fill these in at random, and only warn.
    if unfilled := sorted({*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}):
        raise UqdetError(f"the weights do not fit the model's config.json: {unfilled[0]} is absent or misshapen.")
    return network.eval().requires_grad_(False)


def with_backbone_config(published: dict[str, Any]) -> dict[str, Any]:
    """The config with its backbone described in full. For one that is only named, transformers would ask the hub."""
    name, options = published.get("backbone"), published.get("backbone_kwargs") or {}
    if published.get("backbone_config") or not name:
        return published
    if published.get("use_timm_backbone", True) and "/" not in name:
        # Without options, transformers knows the defaults of each kind of detector, and asks nobody.
        backbone = {"model_type": "timm_backbone", "backbone": name, **options} if options else None
        return published | {"backbone_config": backbone} if backbone else published
    with _transformers() as transformers:
        try:
            backbone, _ = transformers.PreTrainedConfig.get_config_dict(name)
        except (OSError, ValueError):
            raise UqdetError(
                f"the model's config.json only names its backbone, {name}, whose config could not be fetched. "
                "Check the connection, or put that config under backbone_config."
            ) from None
    return published | {"backbone_config": _without_code(backbone) | options}


def published_weights(network: Any) -> dict[str, Tensor]:
    """Under the names that `save_pretrained` writes. Those in memory change between versions of transformers."""
    with _transformers(), tempfile.TemporaryDirectory() as folder:
        network.save_pretrained(folder)
        parts = [load(path.read_bytes()) for path in Path(folder).glob("*.safetensors")]
    return {name: tensor for part in parts for name, tensor in part.items()}


def make_processor(published: dict[str, Any], model_type: str) -> Any:
    with _transformers() as transformers, tempfile.TemporaryDirectory() as folder:
        # The library picks the class, from files alone.
        Path(folder, "preprocessor_config.json").write_text(json.dumps(published))
        Path(folder, "config.json").write_text(json.dumps({"model_type": model_type}))
        return transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)


def _without_code(config: dict[str, Any]) -> dict[str, Any]:
    """A copy without the keys through which a config can make transformers fetch and run code."""
    return {
        key: _without_code(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not key.startswith("_") and not key.endswith(("_implementation", "auto_map", "quantization_config"))
    }


@contextmanager
def _transformers() -> Iterator[Any]:
    """The library, without its progress bars and its reports on unused weights."""
    require_extra()
    import transformers

    logging = transformers.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
