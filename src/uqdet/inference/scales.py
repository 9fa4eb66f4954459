"""The files that `infer` leaves for `predict`: the scales of moments and of BayesOD, and the study's form."""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pydantic import PositiveFloat

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_json
from uqdet.core.params import OpenShare, Section
from uqdet.core.stored import Format
from uqdet.inference.params import MomentsScale
from uqdet.inference.predictor import Predictor
from uqdet.tables.provenance import Form

FORMAT = Format("the file of a fitted scale", 1, "The pipeline writes it beside the variant's predictions.")
MOMENTS_FILE, FUSION_FILE, FORM_FILE = "moments.json", "fusion.json", "form.json"
_CLUSTER_KEYS = {"min_score", "cluster_iou"}
"""The settings that decide how many boxes a cluster has, and so the scale."""

Scale = TypeVar("Scale", bound=Section)


class FusionScale(Section):
    """The factor on BayesOD's standard deviations, and what it was fitted with."""

    min_score: OpenShare
    cluster_iou: OpenShare
    scale: PositiveFloat | None
    """None if too few detections were right to fit it."""


def save_scale(scale: Section | Form, model_hash: str | None, path: Path) -> None:
    write_json(path, FORMAT.stamped({"model_hash": model_hash, **scale.model_dump()}))


def load_scale(path: Path, model_hash: str | None) -> MomentsScale:
    return _load(MomentsScale, path, model_hash, "the method moments", " Without it, use the method sparse.")


def save_fusion_scale(predictor: Predictor, path: Path) -> None:
    fitted = FusionScale(scale=predictor.fusion_scale, **predictor.settings.model_dump(include=_CLUSTER_KEYS))
    save_scale(fitted, predictor.model_hash, path)


def with_fusion_scale(predictor: Predictor, path: Path) -> Predictor:
    fitted = _load(FusionScale, path, predictor.model_hash, "BayesOD")
    return replace(predictor.with_settings(**fitted.model_dump(include=_CLUSTER_KEYS)), fusion_scale=fitted.scale)


def load_form(path: Path, file_hash: str) -> Form | None:
    """The corrections that a study asked of the model file with this hash. None if `path` does not hold them."""
    if not path.exists():
        return None
    with FORMAT.opened(path) as content:
        return Form.model_validate(content) if content.pop("model_hash") == file_hash else None


def _load(kind: type[Scale], path: Path, model_hash: str | None, method: str, alternative: str = "") -> Scale:
    if not path.exists():
        raise UqdetError(f"{method} needs its fitted scale, and {path} is not there. {FORMAT.advice}{alternative}")
    with FORMAT.opened(path) as content:
        if content.pop("model_hash") != model_hash:
            raise UqdetError(f"{path} was fitted for another model. {FORMAT.advice}{alternative}")
        return kind.model_validate(content)
