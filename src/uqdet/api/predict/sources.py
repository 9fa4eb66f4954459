"""The two kinds of model that `load_model` opens: a file that a study trained, and a published detector."""

import logging
from dataclasses import replace
from pathlib import Path

import torch

from uqdet.core.files import sha256_of
from uqdet.inference.params import Inference
from uqdet.inference.predictor import Predictor
from uqdet.inference.predictors import predictor_for
from uqdet.inference.pretrained.published import PublishedPredictor, published_model
from uqdet.inference.retinanet.moments import MomentsScale
from uqdet.inference.retinanet.moments_scale import FILE_NAME, load_scale
from uqdet.inference.retinanet.predictor import RetinaNetPredictor
from uqdet.models.pretrained.checkpoint import open_checkpoint
from uqdet.models.shared.file import read_model


class TrainedModel:
    default_passes = 30

    def __init__(self, path: Path, device: torch.device) -> None:
        self.path, self.model, self.hash = path, read_model(path).place_on(device), sha256_of(path)

    def predictor(self, settings: Inference) -> Predictor:
        predictor = predictor_for(self.model, settings, self.hash)
        if settings.method == "moments" and predictor.method not in ("moments", "plain"):
            logging.getLogger("uqdet").warning(
                f"warning: moments needs element-wise subnet dropout, so {predictor.method} runs"
            )
        if isinstance(predictor, RetinaNetPredictor) and predictor.method == "moments":
            return replace(predictor, scale=self._scale())
        return predictor

    def _scale(self) -> MomentsScale:
        """From `<model>.moments.json` beside the model, or from where the pipeline writes it."""
        beside = self.path.with_suffix(f".{FILE_NAME}")
        in_pipeline = self.path.absolute().parent.parent / "predictions" / self.path.stem / FILE_NAME
        return load_scale(in_pipeline if in_pipeline.exists() and not beside.exists() else beside, self.hash)


class PublishedModel:
    default_passes = 1

    def __init__(self, source: str, device: torch.device) -> None:
        checkpoint = open_checkpoint(source)
        self.model, self.hash = published_model(checkpoint).place_on(device), checkpoint.sha256

    def predictor(self, settings: Inference) -> Predictor:
        return PublishedPredictor.of(self.model, settings, self.hash)
