"""Fitting a whole calibration on labelled detections.

Every detection counts, whatever its score, so that the promises cover all that `apply` will be given. No promise
rests on a study's half `fit`: it picked the checkpoint, so its frames are not exchangeable with new ones.
"""

import difflib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from uqdet.calibration.conformal import fewest_frames, fit_conformal, sequences_of
from uqdet.calibration.features import DetectionArrays
from uqdet.calibration.fitted import CalibratorSettings, FittedCalibration
from uqdet.calibration.learned import (
    MIN_FRAMES_TO_LEARN,
    SAMPLED_DETECTIONS,
    SAMPLED_FRAMES,
    SAMPLED_MATCHES,
    best_score_map,
    fit_box_model,
    fit_match_model,
    fit_score_maps,
    held_out_chances,
    held_out_stds,
)
from uqdet.calibration.parts import Conformal, LinearModel, ScoreMapName, ScoreRange, Thresholds
from uqdet.calibration.promises import on_threshold
from uqdet.calibration.thresholds import Outcomes, fit_thresholds
from uqdet.core.errors import UqdetError
from uqdet.core.params import validate
from uqdet.core.progress import step
from uqdet.core.variants import BoxFamily
from uqdet.io.read import GivenLabels, GivenPredictions, read
from uqdet.io.results.options import ReadOptions
from uqdet.io.text import decode_text
from uqdet.metrics.box_errors import BoxErrors, fit_scale
from uqdet.metrics.matched import MatchedDetections
from uqdet.monitoring.audit.plan import require_even_frames
from uqdet.monitoring.reference import AlarmSettings, fit_alarm
from uqdet.stats.estimate import MIN_FRAMES
from uqdet.stats.logistic import MIN_PER_OUTCOME, can_fit
from uqdet.stats.params import Statistics
from uqdet.stats.resampling import count_frames
from uqdet.stats.splitting import halves, sample

_REFUSALS_SHOWN = 3


def labelled_frames(
    labels: GivenLabels,
    predictions: GivenPredictions,
    frames: str | Path | Iterable[str] | None,
    sequences: str,
    images: str | Path | None,
    options: ReadOptions,
    iou: float,
) -> MatchedDetections:
    """Read and match what `Calibrator.fit` is given. Refuse frames that are too few to promise anything."""
    if labels is None:
        raise UqdetError("there are no labels. Give those of the predictions' frames.")
    inputs = [labels, predictions, frames, images]
    if isinstance(frames, str | Path):
        if not (file := Path(frames).expanduser()).is_file():
            raise UqdetError(f"frames: {file} is not a file. Give a text file of names, or in Python a list of them.")
        frames = decode_text(file.read_bytes(), str(file)).splitlines()
    statistics = validate({"iou": iou, "sequences": sequences}, Statistics)
    reading = read(labels, predictions, images=images, **options)
    detections = reading.detections
    split = MatchedDetections("fit", detections, reading.labels["test"], statistics)
    if frames is not None:
        wanted = {str(name) for name in frames} - {""}
        if absent := sorted(wanted.difference(detections.frames["image"])):
            raise UqdetError(
                f"frames: {len(absent):,} are not among the labelled frames of {detections.source}, such as "
                f"{absent[0]:.80}. Name frames as the labels do, without the extension."
            )
        if detections.rows["image"].isin(wanted).all():
            # The detector never saw the other frames, so they say nothing about sequences.
            split = MatchedDetections("fit", detections.select(wanted), reading.labels["test"], statistics)
        else:
            split = split.select(wanted)  # with the sequences that all frames show, as in `evaluate`
    require_even_frames(split.labels, inputs)
    if (count := count_frames(split.frame[split.match.correct])) < MIN_FRAMES:
        raise UqdetError(
            f"{detections.source}: too few frames to promise anything. It takes {MIN_FRAMES} with a right "
            f"detection, and {count} of the {len(split.images):,} have one. Add labelled frames."
        )
    return split


@step("fitting the calibration")
def fit_calibration(split: MatchedDetections, settings: CalibratorSettings, alarm: AlarmSettings) -> FittedCalibration:
    """Fit every part. The result depends only on these frames and settings, so every verb gets the same one."""
    unseen = split.select(split.images.difference(split.fit_half)) if split.fit_half else split
    thresholds, provenance = _thresholds(split if settings.best_f1 else unseen, settings), split.detections.provenance
    found = replace(DetectionArrays.of(split.detections, settings.min_std), frame=split.frame)
    errors, judged, score = BoxErrors.of(split), split.judged(0), split.score
    if not len(score):
        found = replace(found, std=None)  # without rows, a column of nulls looks like a filled one
    correct, matches = split.match.correct[judged], found.with_features(errors.rows)
    score_map, match_model = _score_map(found, judged, correct, split.unit, settings)
    box_model = _box_model(matches, errors.residual, errors.family, split.unit)
    has_std = matches.std is not None
    family: BoxFamily = errors.family if has_std else "laplace"
    scale = fit_scale(errors.residual, matches.lengths if matches.std is None else matches.std, family)
    objects = np.bincount(split.object_label, minlength=len(split.classes))
    return FittedCalibration(
        variant=provenance.name,
        **provenance.model_dump(include={"model_hash", "method", "passes", "selection", "fusion", "form"}),
        scores=fit_score_maps(found.take(judged), correct, settings.min_per_class) if can_fit(correct) else None,
        min_std=settings.min_std,
        box_scale=scale if has_std else None,
        conformal=_conformal(matches, errors, settings.level),
        alarm=fit_alarm(split.detections, alarm, split.sequences, names=split.unit_names, seen=split.fit_half),
        iou=settings.iou,
        frames=len(split.images),
        classes=dict(zip(split.classes, objects.tolist(), strict=True)),
        class_aliases=provenance.origin.class_aliases,
        read_as=provenance.origin.read_as,
        size_scale=None if has_std else scale,
        box_family="laplace" if box_model else family,
        match_model=match_model,
        box_model=box_model,
        score_range=ScoreRange(lowest=score.min(), quartile=np.quantile(score, 0.25)) if len(score) else None,
        thresholds=thresholds,
        score_map=score_map,
        neighbours="stronger",
        sequences=None if split.sequences.independent else split.sequences.count_without_strays(unseen.images) or None,
    )


def _score_map(
    found: DetectionArrays, judged: np.ndarray, correct: np.ndarray, unit: np.ndarray, settings: CalibratorSettings
) -> tuple[ScoreMapName, LinearModel | None]:
    """Choose the score map, by the settings or by cross-validation. The model is None unless it is "learned"."""
    name = settings.score_map
    if name == "platt" or name == "isotonic":
        return name, None
    rows = sample(found.frame[judged], SAMPLED_DETECTIONS, SAMPLED_FRAMES)
    sampled, correct = found.with_features(judged[rows], of_sides=False), correct[rows]
    if name == "auto":
        chances = held_out_chances(sampled, correct, settings.min_per_class, unit[sampled.frame])
        name = best_score_map(chances, correct, unit[sampled.frame]) if chances else "platt"
    elif count_frames(sampled.frame) < MIN_FRAMES_TO_LEARN or not can_fit(correct):
        raise UqdetError(
            f"the learned score map takes {MIN_FRAMES_TO_LEARN} frames with detections, of which {MIN_PER_OUTCOME} are "
            f"right and {MIN_PER_OUTCOME} wrong. Add labelled frames, or choose another map."
        )
    return name, fit_match_model(sampled, correct) if name == "learned" else None


def _box_model(
    matches: DetectionArrays, residual: np.ndarray, family: BoxFamily, unit: np.ndarray
) -> LinearModel | None:
    """Fit the model of box errors. None unless it beats a plain scale in cross-validation."""
    rows = sample(matches.frame, SAMPLED_MATCHES, SAMPLED_FRAMES)
    sampled, residual = matches.take(rows), residual[rows]
    wins, _ = held_out_stds(sampled, residual, family, unit[sampled.frame]) or (False, None)
    return fit_box_model(sampled, residual) if wins else None


def _conformal(matches: DetectionArrays, errors: BoxErrors, level: float) -> Conformal:
    """Fit the conformal boxes.

    Half of the frames or sequences fit a model of box errors, and the other half give the quantile. With few frames
    there is no model, and all give the quantile.
    """
    split, residual = errors.split, errors.residual
    names = {image: split.unit_names[image] for image in split.images[errors.frame].unique()}
    first = split.images.isin(split.fit_half or halves(names)[0])[errors.frame]
    if count_frames(split.unit[errors.frame[~first]]) < max(MIN_FRAMES_TO_LEARN, 2 * fewest_frames(level)):
        unseen = ~split.images.isin(split.fit_half)[errors.frame]
        return fit_conformal(matches.take(unseen), residual[unseen], level, sequences_of(split, errors.frame[unseen]))
    model = _box_model(matches.take(first), residual[first], errors.family, split.unit)
    # In full proportion to the standard deviation, a few unsure boxes would get very wide gaps. Its geometric mean with
    # the box's size keeps the same promise with narrower ones.
    model = model.scaled(0.5) if model else None
    return fit_conformal(
        matches.take(~first), residual[~first], level, sequences_of(split, errors.frame[~first]), model
    )


def _thresholds(split: MatchedDetections, settings: CalibratorSettings) -> Thresholds | None:
    """Fit the thresholds. Refuse a target that no class can reach, or that a class asked for by name cannot."""
    if settings.goal is None:
        return None
    for name in settings.classes:
        if name not in split.classes:
            similar = difflib.get_close_matches(name.lower(), split.classes, n=1)
            advice = f"Did you mean {similar[0]}?" if similar else f"They have {', '.join(split.classes[:12])}."
            raise UqdetError(f"the labels have no class {name}. {advice}")
        if split.classes.index(name) not in split.object_label:
            raise UqdetError(f"the frames have no object of the class {name}, so nothing can be promised for it.")
    target = settings.precision or settings.miss_rate
    thresholds = fit_thresholds(Outcomes.of(split), settings.goal, target, settings.classes, settings.per_image)
    refused = [group for group in thresholds.groups if group.score is None]
    if refused and (settings.classes or len(refused) == len(thresholds.groups)):
        shown, is_video = refused, not split.sequences.independent
        if not settings.classes:
            shown = sorted(refused, key=lambda group: (group.best is None, -group.frames))[:_REFUSALS_SHOWN]
        reasons = " ".join(on_threshold(thresholds, group, len(split.classes), is_video) for group in shown)
        if len(shown) < len(refused):
            reasons += " The other classes get none either. Name one with --class to see its best target."
        raise UqdetError(f"{reasons[0].lower()}{reasons[1:]} {split.sequences.describe(split.images)}".strip())
    return thresholds
