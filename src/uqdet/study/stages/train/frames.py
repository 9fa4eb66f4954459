"""The frames that each model may learn from, as `(training frames, validation frames for early stopping)`."""

import math
from dataclasses import replace

from uqdet.core.params import Params
from uqdet.study.stages.models import PipelineModel
from uqdet.study.stages.paths import split_file
from uqdet.tables.labels import Labels, load_labels
from uqdet.training.params import Base

_PRETRAIN_VALIDATION_SHARE = 0.05


def training_frames(params: Params, model: PipelineModel) -> tuple[Labels, Labels]:
    """Fractions share one shuffle, so they are nested."""
    prefix = "known_" if model.withholds_classes(params) else ""
    parts = load_labels(split_file(f"{prefix}train")), load_labels(split_file(f"{prefix}val")).half("fit")
    allowed = (_without(part, _withheld(params, model)) for part in parts)
    train, val = (part.sample(math.ceil(model.fraction(params) * len(part.frames)), "fraction") for part in allowed)
    return train, val


def base_frames(params: Params, model: PipelineModel) -> tuple[Labels, Labels]:
    """The pretrain split holds out validation frames of its own."""
    if params.get("base", Base).split == "train":
        return training_frames(params, model)
    scenes = _without(load_labels(split_file("pretrain")), _withheld(params, model))
    val = scenes.sample(int(_PRETRAIN_VALIDATION_SHARE * len(scenes.frames)), "pretrain")
    return scenes.select(set(scenes.frames["image"]) - set(val.frames["image"])), val


def needs_own_base(params: Params, study: PipelineModel) -> bool:
    """Whether the shared base saw anything that the study withholds."""
    base = params.get("base", Base)
    if base.steps == 0:
        return False
    if base.split == "train":
        return study.withholds_classes(params) or study.fraction(params) < 1
    withheld = _withheld(params, study)
    return bool(withheld and load_labels(split_file("pretrain")).boxes["label"].isin(withheld).any())


def _withheld(params: Params, model: PipelineModel) -> list[str]:
    return params.get("novelty.withheld", list[str]) if model.withholds_classes(params) else []


def _without(labels: Labels, withheld: list[str]) -> Labels:
    """The frames that hold none of these classes, with the classes that remain."""
    holding = labels.boxes.loc[labels.boxes["label"].isin(withheld), "image"]
    classes = tuple(name for name in labels.classes if name not in withheld)
    return replace(labels.select(set(labels.frames["image"]) - set(holding)), classes=classes)
