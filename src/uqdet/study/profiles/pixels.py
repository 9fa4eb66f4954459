"""The profiles of the studies of segmentation, depth and classification."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uqdet.core.errors import UqdetError
from uqdet.core.params import PIXEL_LOCATIONS, Params, read_yaml
from uqdet.io.images.source import is_url
from uqdet.io.text import under_key
from uqdet.pixels.data.files import list_files
from uqdet.pixels.data.params import Data, LabelCoding, Splits
from uqdet.pixels.data.prepare import read_dataset
from uqdet.pixels.data.splits import with_all_splits
from uqdet.pixels.params import validate_params
from uqdet.pixels.studies import TASKS, Study, Task, study_of, task_of
from uqdet.study.profiles.draft import Draft, absolute_location, parent, parse_pair
from uqdet.study.release import PIXEL_PARAMS
from uqdet.study.yaml_edit import write_params

PROFILES = ("tiny", "laptop", "paper")
_KEPT = ("variants", "runtime", "labels", "data.size", "statistics.baseline", *PIXEL_LOCATIONS)
_OF_DEPTH = ("labels.per_metre", "labels.max_depth", "labels.crop")
_OF_MASKS = ("labels.first_id", "labels.void", "train.logit_samples")
_OF_LENET = ("model.channels", "model.units", "train.shift")
_OF_DECODER = (
    *("model.encoder", "model.layers", "model.input_size", "model.width", "model.blocks", "model.upsample"),
    *("model.detail", "train.encoder", "train.crop", "train.backbone_factor"),
)
_UNUSED: dict[Task, tuple[str, ...]] = {
    "segmentation": (*_OF_DEPTH, *_OF_LENET),
    "depth": ("labels.classes", *_OF_MASKS, *_OF_LENET),
    "classification": (*_OF_DEPTH, *_OF_MASKS, *_OF_DECODER),
}


def profile_values(study: Study, profile: str) -> dict[str, Any]:
    draft = Draft(read_yaml(PIXEL_PARAMS) | {"study": study})
    profiles = read_yaml(Path(__file__).with_suffix(".yaml"))[study]
    for key, value in (profiles["laptop"] | profiles[profile]).items():
        draft.give(key, value)
    for key in _UNUSED[TASKS[study]]:
        section, leaf = parent(draft.values, key)
        del section[leaf]
    return draft.values


def apply_pixel_profile(path: Path, name: str, pairs: Sequence[str]) -> list[str]:
    """Rewrite the file, and return lines for the user. What describes their data, variants and machine stays."""
    if name not in PROFILES:
        raise UqdetError(f"this study has no profile {name}. Choose from {', '.join(PROFILES)}.")
    current, given = read_yaml(path), dict(parse_pair(pair, PIXEL_LOCATIONS) for pair in pairs)
    study = study_of(Params(current))
    values = profile_values(study, name)
    # Rates and sections of the user's own stay, because their variants and stages may name them.
    draft = Draft(current | values | {"dropout": current.get("dropout", {}) | values["dropout"]})
    draft.keep(current, _KEPT)
    for key, value in given.items():
        if key == "study" or key.partition(".")[0] not in draft.values or key in _UNUSED[TASKS[study]]:
            raise UqdetError(f"{key}: the study {study} has no such key to set.")
        draft.give(key, _absolute(key, value))
    if "data.path" in given:
        draft.suggest("data.source", "files")
    params = Params(draft.values)
    validate_params(params)
    notes = _survey(params)
    if name == "paper":
        notes.append("This profile trains the whole network, which needs a GPU.")
    write_params(path, draft.values)
    return notes


def _absolute(key: str, value: Any) -> Any:
    if key == "model.encoder" and isinstance(value, str) and Path(value).expanduser().is_dir():
        return absolute_location(key, value)
    if key not in PIXEL_LOCATIONS or value is None:
        return value
    if isinstance(value, list):
        return [absolute_location(key, str(each)) for each in value]
    return absolute_location(key, value)


def _survey(params: Params) -> list[str]:
    """Count the images of each split, so that a layout that cannot be read shows now and not at `dvc repro`."""
    data, task = params.get("data", Data), task_of(params)
    if data.source != "files" or not data.path or any(map(is_url, data.path)):
        return []
    with under_key("data.path"):
        found = read_dataset(list_files(data.path), task, params.get("labels", LabelCoding))
        splits = with_all_splits(found, task, params.get("splits", Splits)).splits
    counts = (
        f"{len(splits[name]):,} {name}" + ("" if name in found.splits else " (cut from train)")
        for name in ("train", "val", "test")
    )
    return [f"data.path: {', '.join(counts)}."]
