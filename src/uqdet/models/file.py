"""The model file: safetensors that describe themselves. Nothing is ever unpickled."""

import json
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_bytes
from uqdet.core.stored import Format
from uqdet.models.detector import TrainableDetector, architecture_named

FORMAT = Format("a uqdet model", 3, "Restore it.")
"""Version 1 has no `anchor_offset`, and version 2 no `corrected_by_default`. They had the defaults."""
# A single key, because safetensors writes several in a random order.
METADATA_KEY = "uqdet.model"
PIXEL_METADATA_KEY = "uqdet.pixels"
_UNNAMED = "retinanet"
"""The architecture of a file that names none."""


def write_model(model: TrainableDetector, path: Path) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.stored_tensors().items()}
    description = FORMAT.stamped({"architecture": model.architecture, "spec": model.spec.model_dump(mode="json")})
    write_bytes(path, save(tensors, {METADATA_KEY: json.dumps(description)}))


def read_model(path: Path) -> TrainableDetector:
    tensors, metadata = read_tensors(path)
    if PIXEL_METADATA_KEY in metadata:
        raise UqdetError(f"{path} is no detector: it predicts classes or depth. Open it with uqdet.load_pixel_model.")
    if METADATA_KEY not in metadata:
        raise UqdetError(f"{path} is not a uqdet model. Use a file from data/models/.")
    with FORMAT.opened(path, metadata[METADATA_KEY]) as description:
        name = str(description.get("architecture", _UNNAMED))
        if (architecture := architecture_named(name)) is None:
            raise UqdetError(f"{path} holds a {name} model, and this uqdet has no such architecture. Upgrade uqdet.")
        spec = architecture.spec_type.model_validate(description["spec"])
        try:
            spec.require_methods()
        except UqdetError as error:
            raise UqdetError(f"{path}: {error}") from None
        model = architecture.restore(spec, tensors)
    require_finite(tensors, str(path))
    return model


def holds_pixel_model(path: Path) -> bool:
    """Whether it is a pixel study's model. False for what cannot be read, which `read_model` then explains."""
    with suppress(OSError, SafetensorError), safe_open(path, framework="pt") as file:
        return PIXEL_METADATA_KEY in (file.metadata() or {})
    return False


def require_finite(tensors: dict[str, Tensor], where: str) -> None:
    """Refuse weights that are not finite. One NaN makes every score NaN, which reads as an image without objects."""
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise UqdetError(f"{where} is damaged: {name} holds NaN or infinite weights. Restore it, or train it anew.")


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    if not path.is_file():
        raise UqdetError(f"{path}: no such model file.")
    try:
        with safe_open(path, framework="pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except SafetensorError:
        if path.suffix == ".safetensors":
            raise UqdetError(
                f"{path} is cut short or damaged. Copy it again, or restore it with `dvc checkout`."
            ) from None
        raise UqdetError(
            f"{path} is not a safetensors file. Pickled checkpoints (.pt, .pth) are never opened: convert it."
        ) from None
