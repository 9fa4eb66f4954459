"""The frames that each model may learn from. Every result is `(training frames, frames for early stopping)`."""

import math
from dataclasses import replace

from uqdet.core.labels import Labels, load_labels
from uqdet.core.variants import Study
from uqdet.stages.shared.paths import split_file
from uqdet.training.params import Base

_PRETRAIN_CHECK_SHARE = 0.05


def variant_data() -> tuple[Labels, Labels]:
    return load_labels(split_file("train")), load_labels(split_file("val")).half("fit")


def base_data(base: Base, withheld: list[str]) -> tuple[Labels, Labels]:
    """`withheld` applies to the pretrain split, which holds out frames of its own for early stopping."""
    if base.split == "train":
        return variant_data()
    scenes = _without(load_labels(split_file("pretrain")), withheld)
    checked = scenes.sample(int(_PRETRAIN_CHECK_SHARE * len(scenes.frames)), "pretrain")
    return scenes.select(set(scenes.frames["image"]) - set(checked.frames["image"])), checked


def study_data(study: Study, withheld: list[str]) -> tuple[Labels, Labels]:
    """Fractions share one shuffle, so they are nested."""
    if study.is_novelty:
        known = load_labels(split_file("known_train")), load_labels(split_file("known_val")).half("fit")
        train, val = (_without(part, withheld) for part in known)
    else:
        train, val = variant_data()
    train, val = (part.sample(math.ceil(study.fraction * len(part.frames)), "fraction") for part in (train, val))
    return train, val


def study_base_data(study: Study, base: Base, withheld: list[str]) -> tuple[Labels, Labels] | None:
    """What a study's own base learns from, or None if the shared base saw nothing that the study withholds."""
    if base.steps == 0:
        return None
    if base.split == "train":
        return study_data(study, withheld) if study.is_novelty or study.fraction < 1 else None
    if study.is_novelty and load_labels(split_file("pretrain")).boxes["label"].isin(withheld).any():
        return base_data(base, withheld)
    return None


def _without(labels: Labels, withheld: list[str]) -> Labels:
    """The frames that hold none of these classes, with the classes that remain."""
    holding = labels.boxes.loc[labels.boxes["label"].isin(withheld), "image"]
    classes = tuple(name for name in labels.classes if name not in withheld)
    return replace(labels.select(set(labels.frames["image"]) - set(holding)), classes=classes)
