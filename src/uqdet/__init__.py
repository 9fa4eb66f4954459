"""Uncertainty estimation for object detection. The names in `__all__` are public; all else is internal."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uqdet.core.errors import UqdetError
    from uqdet.core.labels import Labels
    from uqdet.datasets.read import read_labels
    from uqdet.evaluation.run import evaluate
    from uqdet.predict.detector import Detector, load_model
    from uqdet.predictions.detections import Detections
    from uqdet.predictions.read import read_predictions
    from uqdet.predictions.write import write_predictions

__all__ = [
    "Detections",
    "Detector",
    "Labels",
    "UqdetError",
    "evaluate",
    "load_model",
    "read_labels",
    "read_predictions",
    "write_predictions",
]

# Imported on first use: every stage and command passes through here, and most need no torch.
_MODULES = {
    "Detections": "predictions.detections",
    "Detector": "predict.detector",
    "Labels": "core.labels",
    "UqdetError": "core.errors",
    "evaluate": "evaluation.run",
    "load_model": "predict.detector",
    "read_labels": "datasets.read",
    "read_predictions": "predictions.read",
    "write_predictions": "predictions.write",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'uqdet' has no attribute {name!r}")
    return getattr(importlib.import_module(f"uqdet.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
