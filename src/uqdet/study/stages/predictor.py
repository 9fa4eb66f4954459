"""A trained model made ready to predict, with the scales that it needs fitted on `val`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from uqdet.core.boxes import CORNERS, iou
from uqdet.core.defaults import BOX_PRIOR
from uqdet.core.errors import UqdetError
from uqdet.core.families import family_named
from uqdet.core.files import sha256_of
from uqdet.fusion.candidates import Candidates, Fused
from uqdet.fusion.shrinkage import fitted_prior
from uqdet.inference.frames import Frame
from uqdet.inference.params import Inference
from uqdet.inference.predictor import LoadFrames, Predictor
from uqdet.inference.predictors import derived_predictor, open_network, predictor_for
from uqdet.inference.results import FrameResult, to_detections
from uqdet.inference.scales import (
    FORM_FILE,
    FUSION_FILE,
    MOMENTS_FILE,
    load_form,
    load_scale,
    save_fusion_scale,
    save_scale,
    with_fusion_scale,
)
from uqdet.models.recipe import read_recipe
from uqdet.models.threads import prefetched
from uqdet.study.stages.context import RunContext
from uqdet.study.stages.frames import ReadFrame
from uqdet.study.stages.models import PipelineModel
from uqdet.study.stages.outside import scored_frames
from uqdet.tables.detections import Detections
from uqdet.tables.labels import Labels
from uqdet.tables.provenance import Form

_FUSION_FRAMES = 200
"""The most frames that a scale or a prior is fitted on. One number needs no more."""
_MIN_MATCHES = 10
_IOU = 0.5


def open_predictor(context: RunContext, model: PipelineModel, settings: Inference, val: Labels) -> Predictor:
    """Open a model, and fit and save the scales that it needs.

    Those are the scales of `moments` and of BayesOD, and the box prior. They are fitted on the `fit` half of `val`.
    """
    (predictor,) = _opened(context, [model.model_file], settings)
    predictor = _with_moments_scale(context, model, predictor, val)
    return _with_box_prior(context, model, _with_fusion_scale(context, model, predictor, val), val)


def open_derived(context: RunContext, model: PipelineModel, settings: Inference, val: Labels) -> Predictor:
    recipe = read_recipe(model.model_file)
    assert recipe is not None, "the stage train has written it"
    members = _opened(context, recipe.files(model.model_file), settings)
    predictor = _with_fusion_scale(context, model, derived_predictor(recipe, members), val)
    return _with_box_prior(context, model, predictor, val)


def reopen(context: RunContext, model: PipelineModel, settings: Inference) -> Predictor:
    """Open a model again with the scales that `open_predictor` or `open_derived` saved. Nothing is fitted."""
    recipe, folder = read_recipe(model.model_file), model.predictions
    opened = _opened(context, recipe.files(model.model_file) if recipe else [model.model_file], settings)
    predictor = derived_predictor(recipe, opened) if recipe else opened[0]
    if predictor.method == "moments":
        predictor = replace(predictor, scale=load_scale(folder / MOMENTS_FILE, predictor.model_hash))
    if predictor.fusion == "bayesod":
        predictor = with_fusion_scale(predictor, folder / FUSION_FILE)
    if (form := load_form(folder / FORM_FILE, sha256_of(model.model_file))) is None:
        raise UqdetError(f"{model.name}: its predictions are missing, or are another model's. Run `dvc repro`.")
    return predictor.with_settings(box_prior=form.box_prior)


def _opened(context: RunContext, paths: Sequence[Path], settings: Inference) -> list[Predictor]:
    """Open a model, or the members of an ensemble. Members get the same lowest score."""
    opened = []
    for path in paths:
        network = open_network(path, context.distributed.device, context.frozen_cache())
        opened.append(predictor_for(network, settings, sha256_of(path), context.runtime.memory_gb))
    if any(each.form.scores == "corrected" for each in opened):
        return [each.with_settings(min_score=settings.for_corrected_scores().min_score) for each in opened]
    return opened


def _with_fusion_scale(context: RunContext, model: PipelineModel, predictor: Predictor, val: Labels) -> Predictor:
    if predictor.settings.fusion == "bayesod" and predictor.fusion != "bayesod":
        print(f"{model.name}: BayesOD weighs boxes by their variance, and this model has none, so NMS runs")
    if predictor.fusion != "bayesod":
        return predictor
    distributed, chosen = context.distributed, val.half("fit").sample(_FUSION_FRAMES, predictor.settings.seed, "fusion")
    load = frame_loader(context, predictor, chosen)
    scale = distributed.first(fit_fusion_scale(predictor, chosen, load) if distributed.rank == 0 else None)
    if scale is None:
        print(f"{model.name}: fewer than {_MIN_MATCHES} detections on val are right, so BayesOD stays unscaled")
    predictor = replace(predictor, fusion_scale=scale)
    if distributed.writes:
        save_fusion_scale(predictor, model.predictions / FUSION_FILE)
    return predictor


def _with_box_prior(context: RunContext, model: PipelineModel, predictor: Predictor, val: Labels) -> Predictor:
    distributed, settings = context.distributed, predictor.settings
    prior = BOX_PRIOR if settings.box_prior == "fitted" else settings.box_prior
    if settings.box_prior == "fitted" and predictor.box_prior:
        unseen, _ = scored_frames(model.model_file, {"val": val})["val"]
        chosen = unseen.half("fit").sample(_FUSION_FRAMES, settings.seed, "fusion")
        load = frame_loader(context, predictor, chosen)
        fitted = distributed.first(fit_box_prior(predictor, chosen, load) if distributed.rank == 0 else None)
        if fitted is None:
            print(f"{model.name}: fewer than {_MIN_MATCHES} detections on val are right, so the box prior is {prior}")
        prior = fitted or prior
    if distributed.writes:
        asked = Form(scores=settings.scores, box_prior=prior)
        save_scale(asked, sha256_of(model.model_file), model.predictions / FORM_FILE)
    return predictor.with_settings(box_prior=prior)


def _with_moments_scale(context: RunContext, model: PipelineModel, predictor: Predictor, val: Labels) -> Predictor:
    distributed, settings = context.distributed, predictor.settings
    if settings.method == "moments" and predictor.method == "sparse":
        needs = "element-wise subnet dropout, without logit noise, a full covariance or a head of your own"
        print(f"{model.name}: moments needs {needs}, so it runs sparse")
    if predictor.with_settings(method="moments").method != "moments":
        return predictor
    chosen = val.half("fit").sample(settings.moments_frames, settings.seed, "moments")
    frames = frame_loader(context, predictor, chosen)(list(chosen.frames["image"]))
    scale = distributed.first(predictor.fit_scale(frames) if distributed.rank == 0 else None)
    if scale is None and predictor.method == "moments":
        raise UqdetError(
            f"inference.method: {model.name} detects nothing on {len(chosen.frames)} val frames, so the scale of "
            "moments cannot be fitted. Use sparse, or raise inference.moments_frames."
        )
    if scale is not None and distributed.writes:
        save_scale(scale, predictor.model_hash, model.predictions / MOMENTS_FILE)
    return replace(predictor, scale=scale)


def frame_loader(
    context: RunContext, predictor: Predictor, labels: Labels, read: ReadFrame | None = None
) -> LoadFrames:
    """Make the function that loads frames by name. `read` gives their pixels, by default the study's own images."""
    frames, pixels_of = labels.frames, read or context.reader.read
    files = dict(zip(frames["image"], zip(frames["source"], frames["file"], strict=True), strict=True))

    def load(names: Sequence[str]) -> Iterator[Frame]:
        return prefetched(lambda name: predictor.frame(name, pixels_of(*files[name])), names, context.runtime.workers)

    return load


def fit_fusion_scale(predictor: Predictor, fit: Labels, load: LoadFrames) -> float | None:
    """The factor on BayesOD's deviations under which its errors are most likely. None if too few detections match."""
    names = list(fit.frames["image"])
    unscaled = replace(predictor, fusion_scale=None).audited(names, load)
    results = [each[unscaled.passes] for each in unscaled.each(unscaled.run, load(names))]
    return scale_of(to_detections(results, unscaled.provenance()), fit)


def fit_box_prior(predictor: Predictor, fit: Labels, load: LoadFrames) -> float | None:
    """Fit the prior that box variances are shrunk toward. None if too few detections match."""
    names = list(fit.frames["image"])
    audited = predictor.audited(names, load)

    def run(frame: Frame) -> tuple[Fused, FrameResult]:
        fused = audited.fused(frame)
        return fused, FrameResult.of(frame, audited.columns(fused))

    found = list(audited.each(run, load(names)))
    rows, errors = _matched(to_detections([result for _, result in found], audited.provenance()), fit)
    if len(rows) < _MIN_MATCHES:
        return None
    return fitted_prior(Candidates.joined([fused.candidates for fused, _ in found]).take(rows), errors)


def scale_of(detections: Detections, labels: Labels) -> float | None:
    variance, (rows, errors) = detections.box_variance(), _matched(detections, labels)
    if variance is None or len(rows) < _MIN_MATCHES:
        return None
    ratio = errors / np.sqrt(variance[rows].clip(min=1e-8))
    return family_named(detections.provenance.box_family or "gaussian").fit_std(ratio)


def _matched(detections: Detections, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """The row of each found object's best detection, and its `(n, 4)` errors in pixels.

    Nothing comes from `metrics`, lest an edit there rerun inference.
    """
    boxes, score = detections.boxes, detections.rows["score"].to_numpy()
    found = detections.rows.groupby(["image", "label"]).indices
    matched, errors = [np.empty(0, int)], [np.empty((0, 4))]
    for key, objects in labels.boxes[~labels.boxes["ignore"]].groupby(["image", "label"], observed=True):
        if (rows := found.get(key)) is not None:
            truth = objects[CORNERS].to_numpy(float)
            is_near = iou(truth, boxes[rows]) >= _IOU
            best, is_found = rows[(is_near * score[rows]).argmax(axis=1)], is_near.any(axis=1)
            matched.append(best[is_found])
            errors.append((truth - boxes[best])[is_found])
    return np.concatenate(matched), np.concatenate(errors)
