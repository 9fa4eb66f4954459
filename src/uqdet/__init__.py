"""Uncertainty estimation for object detection. The names in `__all__` are public; all else is internal."""

import importlib
from typing import TYPE_CHECKING

from uqdet.core.collector import collector_paused

if TYPE_CHECKING:
    from uqdet.api.apply.run import apply
    from uqdet.api.calibrate.run import calibrate
    from uqdet.api.dropout import enable_dropout
    from uqdet.api.evaluate.run import evaluate
    from uqdet.api.merge.functions import sample_detections
    from uqdet.api.merge.run import merge
    from uqdet.api.predict.detector import Detector, load_model
    from uqdet.api.predict.pixels import PixelPredictor, load_pixel_model
    from uqdet.api.review.run import review
    from uqdet.core.errors import UqdetError
    from uqdet.core.labels import Labels
    from uqdet.data.detections.read import read_predictions
    from uqdet.data.detections.table import Detections
    from uqdet.data.detections.write import write_predictions
    from uqdet.data.labels.read import read_labels
    from uqdet.pixels.prediction import PixelPrediction

__all__ = [
    "Detections",
    "Detector",
    "Labels",
    "PixelPrediction",
    "PixelPredictor",
    "UqdetError",
    "apply",
    "calibrate",
    "enable_dropout",
    "evaluate",
    "load_model",
    "load_pixel_model",
    "merge",
    "read_labels",
    "read_predictions",
    "review",
    "sample_detections",
    "write_predictions",
]

# Imported on first use: every stage and command passes through here, and most need no torch.
_MODULES = {
    "Detections": "data.detections.table",
    "Detector": "api.predict.detector",
    "Labels": "core.labels",
    "PixelPrediction": "pixels.prediction",
    "PixelPredictor": "api.predict.pixels",
    "UqdetError": "core.errors",
    "apply": "api.apply.run",
    "calibrate": "api.calibrate.run",
    "enable_dropout": "api.dropout",
    "evaluate": "api.evaluate.run",
    "load_model": "api.predict.detector",
    "load_pixel_model": "api.predict.pixels",
    "merge": "api.merge.run",
    "read_labels": "data.labels.read",
    "read_predictions": "data.detections.read",
    "review": "api.review.run",
    "sample_detections": "api.merge.functions",
    "write_predictions": "data.detections.write",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'uqdet' has no attribute {name!r}")
    with collector_paused():
        return getattr(importlib.import_module(f"uqdet.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
