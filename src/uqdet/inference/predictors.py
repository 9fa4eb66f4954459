"""The fastest predictor that a model's architecture has."""

from uqdet.inference.params import Inference
from uqdet.inference.predictor import Predictor
from uqdet.inference.retinanet.predictor import RetinaNetPredictor
from uqdet.models.shared.detector import DetectionModel

_FASTER: dict[str, type[Predictor]] = {"retinanet": RetinaNetPredictor}


def predictor_for(model: DetectionModel, settings: Inference, model_hash: str, memory_gb: float = 4.0) -> Predictor:
    return _FASTER.get(model.architecture, Predictor)(model, settings, memory_gb, model_hash)
