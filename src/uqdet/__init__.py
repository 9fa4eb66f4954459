"""Uncertainty estimation for object detection.

The names in `__all__` are public, and so is `DetectionMetric`, which needs torchmetrics. All else is internal.
"""

import importlib
from typing import TYPE_CHECKING

from uqdet.core.collector import collector_paused
from uqdet.core.installation import __version__ as __version__
from uqdet.core.installation import naming_missing_packages

if TYPE_CHECKING:
    from uqdet.api.apply import apply
    from uqdet.api.calibrate import calibrate
    from uqdet.api.correct import correct
    from uqdet.api.dropout import enable_dropout
    from uqdet.api.evaluate.run import evaluate
    from uqdet.api.export import export
    from uqdet.api.merge import merge
    from uqdet.api.metric import DetectionMetric as DetectionMetric
    from uqdet.api.predict.detector import Detector, load_model
    from uqdet.api.predict.pixels import PixelPredictor, load_pixel_model
    from uqdet.api.review import review
    from uqdet.api.sample import sample_detections
    from uqdet.calibration.calibrated import Calibrated
    from uqdet.calibration.calibrator import Calibrator
    from uqdet.core.errors import UqdetError
    from uqdet.io.labels.read import read_labels
    from uqdet.io.read import read_predictions
    from uqdet.io.results.write import write_predictions
    from uqdet.pixels.prediction import PixelPrediction
    from uqdet.tables.detections import Detections
    from uqdet.tables.labels import Labels

__all__ = [
    "Calibrated",
    "Calibrator",
    "Detections",
    "Detector",
    "Labels",
    "PixelPrediction",
    "PixelPredictor",
    "UqdetError",
    "apply",
    "calibrate",
    "correct",
    "enable_dropout",
    "evaluate",
    "export",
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
    "Calibrated": "calibration.calibrated",
    "Calibrator": "calibration.calibrator",
    "DetectionMetric": "api.metric",
    "Detections": "tables.detections",
    "Detector": "api.predict.detector",
    "Labels": "tables.labels",
    "PixelPrediction": "pixels.prediction",
    "PixelPredictor": "api.predict.pixels",
    "UqdetError": "core.errors",
    "apply": "api.apply",
    "calibrate": "api.calibrate",
    "correct": "api.correct",
    "enable_dropout": "api.dropout",
    "evaluate": "api.evaluate.run",
    "export": "api.export",
    "load_model": "api.predict.detector",
    "load_pixel_model": "api.predict.pixels",
    "merge": "api.merge",
    "read_labels": "io.labels.read",
    "read_predictions": "io.read",
    "review": "api.review",
    "sample_detections": "api.sample",
    "write_predictions": "io.results.write",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'uqdet' has no attribute {name!r}")
    with collector_paused(), naming_missing_packages():
        return getattr(importlib.import_module(f"uqdet.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
