"""What a calibration promises, and what it cannot, in plain words."""

import math

from uqdet.calibration.conformal import fewest_frames
from uqdet.calibration.fitted import FittedCalibration
from uqdet.calibration.parts import Conformal, Threshold, Thresholds
from uqdet.calibration.thresholds import fewest_accepted
from uqdet.core.errors import some
from uqdet.metrics.box_errors import MIN_MATCHES
from uqdet.stats.estimate import MIN_FRAMES
from uqdet.stats.logistic import MIN_PER_OUTCOME

_SCORE_SOURCES = {
    "learned": "its score, box, class and neighbours",
    "platt": "its score (Platt scaling)",
    "isotonic": "its score (isotonic regression)",
}


def promises_of(fitted: FittedCalibration) -> list[str]:
    lines = []
    if fitted.frames is not None:
        lines.append(f"Fitted on {fitted.frames:,} frames. A detection is right if it matches at IoU {fitted.iou:g}.")
    lines += [_on_scores(fitted), _on_stds(fitted), _on_boxes(fitted.conformal)]
    if fitted.thresholds:
        lines += [
            on_threshold(fitted.thresholds, group, len(fitted.classes or ())) for group in fitted.thresholds.groups
        ]
    if unseen := [name for name, objects in (fitted.classes or {}).items() if not objects]:
        lines.append(f"These frames have no object of {some(unseen)}. Nothing is promised for such a class by itself.")
    return [*lines, "The promises are for independent frames like these. A shift, or frames of one video, break them."]


def on_threshold(thresholds: Thresholds, group: Threshold, all_classes: int) -> str:
    if len(group.classes) == 1:
        subject = group.classes[0]
    else:
        subject = f"{'all' if len(group.classes) == all_classes else 'the other'} {len(group.classes)} classes together"
    target = thresholds.target
    if group.score is None:
        refusal = _precision_refused if thresholds.goal == "precision" else _miss_rate_refused
        return f"No threshold for {subject}: {refusal(group, target)}"
    if thresholds.goal == "precision":
        promise = (
            f"At least {_percent(target)} of the accepted detections are right. This is approximate: it holds for 8 or "
            "9 in 10 calibration sets."
        )
    else:
        promise = f"On average, at most {_percent(target)} of an image's objects are missed, in images that have any."
    caution = " The target is near the detector's limit, so new frames may well miss it." if group.near_limit else ""
    return (
        f"Threshold for {subject}: accept from score {group.score:.6g}. {promise} On these frames, pooled precision is "
        f"{group.precision:.3f} and pooled recall {group.recall:.3f}.{caution}"
    )


def _miss_rate_refused(group: Threshold, target: float) -> str:
    if not group.frames:
        return "the frames have no such object. Add frames that do."
    if not group.recall or group.best is None:
        return "no detection matches such an object. Check the classes and the boxes."
    needed = fewest_frames(1 - target)
    few = (
        f" It takes {needed} frames with such an object, and there are {group.frames}." if group.frames < needed else ""
    )
    return (
        f"a miss rate of {target:g} cannot be promised.{few} The best is {group.best:.3f} per image, with every "
        f"detection accepted (pooled recall {group.recall:.3f}). Ask for {math.ceil(1000 * group.best) / 1000:g} or "
        "more, or add frames."
    )


def _precision_refused(group: Threshold, target: float) -> str:
    if group.best is None:
        return (
            f"no precision can be promised. A precision of {target:g} takes {fewest_accepted(target)} confident "
            f"detections in {MIN_FRAMES} frames, nearly all of them right. Add frames."
        )
    if group.best > target:
        # A higher target starts its tests further down, past the wrong detections at the top.
        return (
            f"a precision of {target:g} cannot be promised, since some of the most confident detections are wrong. "
            "Look at them with `uqdet review`, or add frames."
        )
    return f"a precision of {target:g} cannot be promised. The best is {group.best:g}. Ask for that, or add frames."


def _on_scores(fitted: FittedCalibration) -> str:
    if fitted.scores is None:
        return f"No calibrated score: it takes {MIN_PER_OUTCOME} right and {MIN_PER_OUTCOME} wrong detections."
    source = _SCORE_SOURCES[fitted.score_map]
    return f"Scores: calibrated_score estimates the chance that a detection is right, from {source}."


def _on_stds(fitted: FittedCalibration) -> str:
    if fitted.box_model:
        own = "the detector's own and from " if fitted.box_scale else ""
        source = f"from {own}its score, box and neighbours"
    elif fitted.size_scale:
        source = f"as {fitted.size_scale:.1%} of the box's width or height"
    elif fitted.box_scale:
        source = f"as {fitted.box_scale:.3g} times the detector's own"
    else:
        return f"No standard deviations: they take {MIN_MATCHES} right detections whose boxes are not exact."
    return f"Sides: calibrated_bbox_std estimates the standard deviation of a right detection's sides, {source}."


def _on_boxes(conformal: Conformal) -> str:
    level, frames = conformal.level, conformal.frames
    if conformal.quantile is None:
        best = f" The best level is {math.floor(1000 * frames / (frames + 1)) / 1000:g}." if frames else ""
        return (
            f"No inner and outer boxes: a level of {level:g} takes {fewest_frames(level)} frames with a right "
            f"detection, and there are {frames}.{best}"
        )
    return (
        f"Boxes: on average over images, at least {_percent(level)} of the detected objects have all four sides "
        f"between inner_bbox and outer_bbox (from {frames:,} frames). Missed objects are not covered."
    )


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
