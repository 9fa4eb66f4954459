"""The fastest predictor that a model's architecture has, and that of a variant which is made of others."""

from collections.abc import Sequence
from dataclasses import replace

from uqdet.inference.ensemble import EnsemblePredictor
from uqdet.inference.params import Inference
from uqdet.inference.predictor import Predictor
from uqdet.inference.retinanet.predictor import RetinaNetPredictor
from uqdet.models.shared.detector import DetectionModel
from uqdet.models.shared.recipe import Recipe

_FASTER: dict[str, type[Predictor]] = {"retinanet": RetinaNetPredictor}


def predictor_for(model: DetectionModel, settings: Inference, model_hash: str, memory_gb: float = 4.0) -> Predictor:
    return _FASTER.get(model.architecture, Predictor)(model, settings, memory_gb, model_hash)


def derived_predictor(recipe: Recipe, members: Sequence[Predictor]) -> Predictor:
    """It samples where its members would use moments, whose scale is fitted for them alone."""
    settings = members[0].settings
    own = {"fusion": recipe.fusion or settings.fusion, "method": "dense" if settings.method == "dense" else "sparse"}
    named = [
        replace(each.with_settings(**own), model=each.model.with_spec(name=recipe.name, group=recipe.group))
        for each in members
    ]
    return EnsemblePredictor.of(named, recipe.merge) if len(named) > 1 else named[0]
