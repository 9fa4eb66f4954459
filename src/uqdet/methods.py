"""What a file in a study's `methods/` imports. See docs/own-method.md."""

import importlib
from typing import Any

# Imported on first use, so that a method loads only the part of uqdet that it belongs to.
_MODULES = {
    "BoxHead": "models.heads",
    "Family": "core.families",
    "Fusion": "fusion.fusions",
    "box_family": "core.families",
    "box_head": "models.heads",
    "box_loss": "models.box_losses",
    "fusion": "fusion.fusions",
    "noise": "models.noise",
    "detector": "inference.wrapped.model",
    "score": "analysis.scores",
    "Score": "analysis.scores",
    "analysis": "analysis.inputs",
    "FrameAnalysis": "analysis.own_analysis",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'uqdet.methods' has no attribute {name!r}")
    return getattr(importlib.import_module(f"uqdet.{_MODULES[name]}"), name)
