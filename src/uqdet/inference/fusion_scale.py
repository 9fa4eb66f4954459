"""The file of BayesOD's fitted scale."""

import json
from dataclasses import replace
from pathlib import Path

from pydantic import PositiveFloat

from uqdet.core.errors import UqdetError
from uqdet.core.files import require_format_version, write_json
from uqdet.core.params import OpenShare, Section
from uqdet.inference.predictor import Predictor

FORMAT_VERSION = 1
SCALE_FILE = "fusion.json"
_CLUSTER_KEYS = {"min_score", "cluster_iou"}
"""They decide how many boxes a cluster has, and so the scale."""


class FusionScale(Section):
    """The factor on BayesOD's standard deviations, and what it was fitted with."""

    model_hash: str | None
    min_score: OpenShare
    cluster_iou: OpenShare
    scale: PositiveFloat | None
    """None if too few detections were right to fit it."""


def save_fusion_scale(predictor: Predictor, path: Path) -> None:
    settings = predictor.settings.model_dump(include=_CLUSTER_KEYS)
    fitted = FusionScale(model_hash=predictor.model_hash, scale=predictor.fusion_scale, **settings)
    write_json(path, {"format_version": FORMAT_VERSION, **fitted.model_dump()})


def with_fusion_scale(predictor: Predictor, path: Path) -> Predictor:
    advice = "The pipeline writes it beside the variant's predictions."
    try:
        stored = json.loads(path.read_bytes())
        require_format_version(path, stored.pop("format_version"), FORMAT_VERSION)
        fitted = FusionScale.model_validate(stored)
    except FileNotFoundError:
        raise UqdetError(f"BayesOD needs its fitted scale, and {path} is not there. {advice}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UqdetError(f"{path} is not the file of a fitted scale. {advice}") from None
    if fitted.model_hash != predictor.model_hash:
        raise UqdetError(f"{path} was fitted for another model. {advice}")
    return replace(predictor.with_settings(**fitted.model_dump(include=_CLUSTER_KEYS)), fusion_scale=fitted.scale)
