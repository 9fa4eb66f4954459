"""A network's published files, on the Hugging Face hub or in a folder. This needs no torch."""

import hashlib
import json
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from uqdet.core.errors import UqdetError
from uqdet.core.files import sha256_of

HUB_PREFIX = "hf:"
MODEL_TYPES = ("conditional_detr", "d_fine", "deformable_detr", "detr", "rt_detr", "rt_detr_v2")
_EXAMPLE = "hf:facebook/detr-resnet-50"
_EXTRA = '"transformers>=5.27,<6" "timm>=1.0"'
"""The packages of the extra `hf`. They are named, since under uqdet-slim pip would fetch the whole `uqdet[hf]`."""
CONFIG, _PROCESSOR = "config.json", "preprocessor_config.json"
WEIGHTS = "model*.safetensors*"
"""What to fetch from the hub. It may match other weights too, which are not read."""
_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """`hf:OWNER/NAME@REVISION`, or the folder's name."""
    folder: Path

    @property
    def config(self) -> dict[str, Any]:
        return _read_json(self.folder / CONFIG)

    @property
    def processor(self) -> dict[str, Any]:
        return _read_json(self.folder / _PROCESSOR)

    @property
    def files(self) -> list[Path]:
        """Its config, its weights and its image processor, which an encoder may lack."""
        return [self.folder / CONFIG, *self.folder.glob(_PROCESSOR), *self.weight_files]

    @property
    def weight_files(self) -> list[Path]:
        """The weights that transformers would open: the one file, or else an index and the shards that it names."""
        if (self.folder / _WHOLE).is_file() or not (self.folder / _INDEX).is_file():
            return list(self.folder.glob(_WHOLE))
        shards = _read_json(self.folder / _INDEX).get("weight_map")
        names = set(map(str, shards.values())) if isinstance(shards, dict) else set()
        if absent := names - {path.name for path in self.folder.glob("*.safetensors")}:
            raise UqdetError(f"{self.folder} lacks {min(absent)}, which its {_INDEX} names. Copy that too.")
        return sorted(self.folder / name for name in (*names, _INDEX))

    @property
    def sha256(self) -> str:
        return hashlib.sha256("".join(map(sha256_of, self.files)).encode()).hexdigest()

    @property
    def labels(self) -> list[str]:
        """The name of each class output."""
        # transformers leaves its default of two unnamed classes out of the file.
        names = self.config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        return [str(names.get(str(index), f"LABEL_{index}")) for index in range(len(names))]


def open_checkpoint(source: str) -> Checkpoint:
    """`source` is `hf:OWNER/NAME`, which may end in `@REVISION`, or a folder that `save_pretrained` wrote."""
    require_extra()
    if source.startswith(HUB_PREFIX):
        # The config comes first, so that nobody waits for the weights of a model that cannot be used.
        checkpoint = from_hub(source, [CONFIG])
        _require_detector(source, checkpoint)
        checkpoint = from_hub(checkpoint.name, [CONFIG, _PROCESSOR, WEIGHTS])
    else:
        folder = Path(source).expanduser().resolve()
        checkpoint = Checkpoint(folder.name, folder)
        _require_detector(source, checkpoint)
    require_safetensors(source, checkpoint)
    if not (checkpoint.folder / _PROCESSOR).is_file():
        raise UqdetError(f"{source} has no {_PROCESSOR}. Call save_pretrained on its image processor too.")
    return checkpoint


def require_safetensors(source: str, checkpoint: Checkpoint) -> None:
    if not checkpoint.weight_files:
        raise UqdetError(
            f"{source} has no model.safetensors, and pickled weights are never opened. "
            "Load it with transformers, call save_pretrained, and give that folder."
        )


def require_extra() -> None:
    for package in ("transformers", "timm"):
        if find_spec(package) is None:
            raise UqdetError(f"a pretrained model needs the package {package}. Run `pip install {_EXTRA}`.")


def from_hub(source: str, patterns: list[str], example: str = _EXAMPLE) -> Checkpoint:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    repository, _, revision = source.removeprefix(HUB_PREFIX).partition("@")
    try:
        with nullcontext() if WEIGHTS in patterns else disable_progress_bars():
            folder = Path(snapshot_download(repository, revision=revision or None, allow_patterns=patterns))
    except Exception as error:  # the hub client's errors have no common base
        raise UqdetError(
            f"{source} could not be fetched from the Hugging Face hub ({type(error).__name__}). Check the name, as in "
            f"{example}, the connection, and HF_TOKEN for a private model; or give a folder that holds the model."
        ) from None
    return Checkpoint(f"{HUB_PREFIX}{repository}@{folder.name}", folder)


def _require_detector(source: str, checkpoint: Checkpoint) -> None:
    if not (checkpoint.folder / CONFIG).is_file():
        raise UqdetError(f"{source} has no {CONFIG}. Give a detector of transformers, such as {_EXAMPLE}.")
    config = checkpoint.config
    kind, classes = config.get("model_type"), config.get("architectures") or []
    if not any(str(name).endswith("ForObjectDetection") for name in classes):
        what = next(iter(classes), kind or config.get("architecture") or "unnamed")
        raise UqdetError(f"{source} is a {what} model, not an object detector. Give one such as {_EXAMPLE}.")
    if kind not in MODEL_TYPES:
        raise UqdetError(
            f"{source} is a {kind} detector, and uqdet runs {', '.join(MODEL_TYPES)}. "
            "Run several passes of it yourself, and give their results to `uqdet merge`."
        )


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise UqdetError(f"{path} is not the JSON that save_pretrained writes. Restore it.") from None
