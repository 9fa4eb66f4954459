"""Fitting the scale of the `moments` method against sampling, and its file."""

import json
from collections.abc import Iterable
from pathlib import Path

import torch

from uqdet.core.errors import UqdetError
from uqdet.core.files import require_format_version, write_json
from uqdet.inference.retinanet.moments import MomentsScale, propagate, score_moments
from uqdet.inference.retinanet.predictor import RetinaNetPredictor
from uqdet.models.inputs import Frame

FORMAT_VERSION = 1
FILE_NAME = "moments.json"
_REFERENCE_PASSES = 30


def fit_scale(predictor: RetinaNetPredictor, frames: Iterable[Frame]) -> MomentsScale | None:
    """Match the mean standard deviations of scores and sides, on anchors that reach `min_score`. None without any."""
    sampler = predictor.with_settings(method="sparse", passes=_REFERENCE_PASSES)
    model = predictor.model
    logits, boxes = [], []
    for frame in frames:
        with sampler.encode(frame) as image:
            scores, offsets = sampler.estimate(image, {sampler.passes})[sampler.passes]
            assert scores.variance is not None and offsets.epistemic is not None
            passed = scores.mean >= predictor.settings.min_score
            mean, variance = propagate(image, model.class_subnet, scores.cells)
            logits.append(torch.stack([mean[passed], variance[passed], scores.variance[passed]]))
            has_box = passed.any(dim=2)[torch.searchsorted(scores.cells, offsets.cells)]
            _, variance = propagate(image, model.box_subnet, offsets.cells)
            boxes.append(torch.stack([variance[..., :4][has_box], offsets.epistemic[has_box]]).flatten(1))
    if not any(part.shape[1] for part in logits):
        return None
    mean, variance, sampled = torch.cat(logits, dim=1)
    logit = 1.0
    # The score's standard deviation is nearly proportional to the logit's, so this settles in a few rounds.
    for _ in range(8):
        propagated = score_moments(torch.empty(0), mean, variance, logit).variance
        assert propagated is not None
        logit *= float(sampled.sqrt().sum() / propagated.sqrt().sum())
    propagated_box, sampled_box = torch.cat(boxes, dim=1).sqrt().sum(dim=1)
    return MomentsScale(logit=logit, box=float(sampled_box / propagated_box))


def save_scale(scale: MomentsScale, model_hash: str | None, path: Path) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, "model_hash": model_hash, **scale.model_dump()})


def load_scale(path: Path, model_hash: str | None) -> MomentsScale:
    advice = "The `infer` stage writes it beside the model's predictions. Without it, use the method sparse."
    try:
        stored = json.loads(path.read_bytes())
        require_format_version(path, stored["format_version"], FORMAT_VERSION)
        if stored["model_hash"] != model_hash:
            raise UqdetError(f"{path} was fitted for another model. {advice}")
        return MomentsScale.model_validate(stored)
    except FileNotFoundError:
        raise UqdetError(f"the method moments needs its fitted scale, and {path} is not there. {advice}") from None
    except (ValueError, KeyError, TypeError):
        raise UqdetError(f"{path} is not a file of fitted scales. {advice}") from None
