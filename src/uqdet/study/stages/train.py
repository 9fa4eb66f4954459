"""Stages `base`, `train`, `study_base` and `study_train`, and the frames that each model may learn from."""

import math
from dataclasses import replace
from typing import Any

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_bytes, write_json
from uqdet.core.methods import method_digest
from uqdet.core.params import Params
from uqdet.core.variants import LIBRARY_DETECTORS, Variant
from uqdet.models.noise import noise
from uqdet.models.recipe import Outside, Recipe, write_recipe
from uqdet.models.weights import weights_digest, weights_path
from uqdet.study.stages.models import PipelineModel, class_map_of, has_base, mark_off
from uqdet.study.stages.paths import split_file
from uqdet.tables.labels import Labels, load_labels
from uqdet.training.params import Base

_PRETRAIN_VALIDATION_SHARE = 0.05
_SHARED_BASE = PipelineModel("base")


def run(params: Params, stage: str, key: str | None) -> None:
    """Train one model. An ablation has a base of its own only if the shared one saw something that it withholds."""
    model = PipelineModel(key, is_ablation=stage.startswith("study_")) if key else _SHARED_BASE
    is_base = stage in ("base", "study_base")
    if not model.is_on(params):
        return mark_off((model.base_file if is_base else model.model_file).parent)
    if stage == "study_base" and not needs_own_base(params, model):
        return write_bytes(model.base_file, _SHARED_BASE.base_file.read_bytes())
    if stage == "base" and not has_base():
        return _write_no_base()
    if not is_base and not model.variant(params).is_trained:
        return _write_untrained(params, model, model.variant(params))
    if load_labels(split_file("train")).frames.empty:
        raise UqdetError(
            "data.labels: no frame is left for the train split. Give labels that include the train part, "
            "and check that neither data.shifted nor splits.held_out takes every frame."
        )

    from uqdet.study.stages.context import run_context
    from uqdet.study.stages.fitting import fit_base, fit_variant, further_base

    with run_context(params, stage, key) as context:
        if stage == "base":
            return fit_base(context, params, *base_frames(params, model), model.base_file)
        if stage == "study_base":
            trained = further_base(context, params, *base_frames(params, model))
            return write_bytes(model.base_file, trained.read_bytes()) if context.distributed.writes else None
        variant, base_file = model.variant(params), model.base_file
        if variant.own_base and variant.seed and params.get("base", Base).steps:
            base_file = further_base(context, params, *base_frames(params, model), variant.seed)
        fit_variant(context, params, model, base_file, *training_frames(params, model))


def _write_no_base() -> None:
    """Write a placeholder for the base. DVC wants the file that the variants depend on, and warns of an empty one."""
    print("No variant is trained, so there is no base.")
    train = load_labels(split_file("train")).frames
    if len(train) and (train["part"] != "train").all():
        print(
            f"The {len(train):,} frames of the train split are not used. To score them too, set splits.held_out to 1."
        )
    write_bytes(_SHARED_BASE.base_file, b"No variant is trained.\n")


def _write_untrained(params: Params, model: PipelineModel, variant: Variant) -> None:
    if variant.of:
        write_recipe(Recipe(name=model.name, **variant.model_dump(include=set(Recipe.model_fields))), model.model_file)
    else:
        own = _of_detector(params, variant) if variant.detector else {}
        rate = params.get(variant.rate, float)
        write_recipe(Outside(name=model.name, variant=variant, rate=rate, **own), model.model_file)
    write_json(model.model_file.with_suffix(".history.json"), {"of": variant.of})


def _of_detector(params: Params, variant: Variant) -> dict[str, Any]:
    """With its hashes, the model file changes whenever the detector does, and so no calibration outlives that."""
    labels, weights = load_labels(split_file("val")), weights_path(variant)
    return {
        "classes": labels.classes,
        "class_map": class_map_of(variant, params),
        "data_kind": labels.kind,
        "weights_sha256": weights and weights_digest(weights),
        "digest": None if variant.detector in LIBRARY_DETECTORS else method_digest(str(variant.detector)),
        "noise_digest": noise[variant.noise].digest,
    }


def training_frames(params: Params, model: PipelineModel) -> tuple[Labels, Labels]:
    """The frames to train on, and those for early stopping. Fractions share one shuffle, so they are nested."""
    prefix = "known_" if model.withholds_classes(params) else ""
    parts = load_labels(split_file(f"{prefix}train")), load_labels(split_file(f"{prefix}val")).half("fit")
    allowed = (_without(part, _withheld(params, model)) for part in parts)
    train, val = (part.sample(math.ceil(model.fraction(params) * len(part.frames)), "fraction") for part in allowed)
    return train, val


def base_frames(params: Params, model: PipelineModel) -> tuple[Labels, Labels]:
    """The frames to train a base on, and those for early stopping. The split `pretrain` supplies both."""
    if params.get("base", Base).split == "train":
        return training_frames(params, model)
    scenes = _without(load_labels(split_file("pretrain")), _withheld(params, model))
    val = scenes.sample(int(_PRETRAIN_VALIDATION_SHARE * len(scenes.frames)), "pretrain")
    return scenes.select(set(scenes.frames["image"]) - set(val.frames["image"])), val


def needs_own_base(params: Params, ablation: PipelineModel) -> bool:
    """Whether the shared base saw anything that the ablation withholds."""
    base = params.get("base", Base)
    if base.steps == 0:
        return False
    if base.split == "train":
        return ablation.withholds_classes(params) or ablation.fraction(params) < 1
    withheld = _withheld(params, ablation)
    return bool(withheld and load_labels(split_file("pretrain")).boxes["label"].isin(withheld).any())


def _withheld(params: Params, model: PipelineModel) -> list[str]:
    return params.get("novelty.withheld", list[str]) if model.withholds_classes(params) else []


def _without(labels: Labels, withheld: list[str]) -> Labels:
    """The frames that hold none of these classes, with the classes that remain."""
    holding = labels.boxes.loc[labels.boxes["label"].isin(withheld), "image"]
    classes = tuple(name for name in labels.classes if name not in withheld)
    return replace(labels.select(set(labels.frames["image"]) - set(holding)), classes=classes)
