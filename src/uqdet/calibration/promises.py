"""What a calibration promises, and what it cannot, in plain words."""

import math

from uqdet.calibration.bounds import MIN_UNITS
from uqdet.calibration.conformal import fewest_frames
from uqdet.calibration.fitted import FittedCalibration
from uqdet.calibration.parts import Conformal, Threshold, Thresholds
from uqdet.core.errors import some
from uqdet.metrics.box_errors import MIN_MATCHES
from uqdet.stats.logistic import MIN_PER_OUTCOME
from uqdet.stats.sequences import MIN_SEQUENCES

_SCORE_SOURCES = {
    "learned": "its score, box, class and neighbours",
    "platt": "its score (Platt scaling)",
    "isotonic": "its score (isotonic regression)",
}


def promises_of(fitted: FittedCalibration) -> list[str]:
    lines, is_video = [], fitted.sequences is not None
    if fitted.frames is not None:
        lines.append(f"Fitted on {fitted.frames:,} frames. A detection is right if it matches at IoU {fitted.iou:g}.")
    lines += [_on_scores(fitted), _on_stds(fitted), _on_boxes(fitted.conformal, is_video)]
    if thresholds := fitted.thresholds:
        lines += [on_threshold(thresholds, group, len(fitted.classes or ()), is_video) for group in thresholds.groups]
        if thresholds.goal == "best_f1":
            lines.append(
                "The best F1 is no promise: the frames that chose the thresholds flatter them. `uqdet evaluate` "
                "measures them on other frames."
            )
    if unseen := [name for name, objects in (fitted.classes or {}).items() if not objects]:
        lines.append(f"These frames have no object of {some(unseen)}. Nothing is promised for such a class by itself.")
    return [*lines, _on_scope(fitted.sequences)]


def on_threshold(thresholds: Thresholds, group: Threshold, all_classes: int, is_video: bool) -> str:
    """Say what a threshold promises, or why there is none."""
    if len(group.classes) == 1:
        subject = group.classes[0]
    else:
        subject = f"{'all' if len(group.classes) == all_classes else 'the other'} {len(group.classes)} classes together"
    if group.score is None:
        return f"No threshold for {subject}: {_refusal(thresholds, group, is_video)}"
    sentences = [f"Threshold for {subject}: accept from score {group.score:.6g}."]
    if thresholds.target is not None:
        sentences.append(_promise(thresholds, _percent(thresholds.target), is_video))
    if (precision := group.precision) is not None and (recall := group.recall) is not None:
        reached = f"On these frames, pooled precision is {precision:.3f} and pooled recall {recall:.3f}"
        f1 = 2 * precision * recall / (precision + recall or 1)
        sentences.append(f"{reached}: an F1 of {f1:.3f}." if thresholds.goal == "best_f1" else f"{reached}.")
    if group.near_limit:
        sentences.append("The target is near the detector's limit, so new frames may well miss it.")
    return " ".join(sentences)


def _promise(thresholds: Thresholds, share: str, is_video: bool) -> str:
    if thresholds.per_image:
        over = "On average over sequences" if is_video else "On average"
        return f"{over}, at most {share} of an image's objects are missed, in images that have any."
    sets = "8 or 9" if thresholds.confidence is None else f"at least {10 * thresholds.confidence:g}"
    kept = f"In trials, this held for {sets} in 10 calibration sets."
    if thresholds.goal == "precision":
        return f"At least {share} of the accepted detections are right. {kept}"
    return f"At most {share} of all objects are missed. {kept}"


def _refusal(thresholds: Thresholds, group: Threshold, is_video: bool) -> str:
    target, best, units = thresholds.target, group.best, "sequences" if is_video else "frames"
    if not group.frames:
        return "the frames have no such object. Add frames that do."
    if not group.recall or target is None:
        return "no detection matches such an object. Check the classes and the boxes."
    if best is None:
        return f"nothing can be promised. It takes more right detections, in at least {MIN_UNITS} {units}. Add {units}."
    refused = f"a {thresholds.goal.replace('_', ' ')} of {target:g} cannot be promised."
    advice = f"Ask for that, or add {units}."
    if thresholds.goal == "precision":
        if best > target:
            # Before version 3, the tests for a higher target started further down, past the wrong detections.
            return f"{refused} Some of the most confident detections are wrong. Calibrate again."
        return f"{refused} The best is {best:g}. {advice}"
    all_accepted = f"with every detection accepted (pooled recall {group.recall:.3f})"
    if not thresholds.per_image:
        return f"{refused} The best is {best:g}, {all_accepted}. {advice}"
    needed = fewest_frames(1 - target)
    if is_video:
        refused += f" As a mean over images it takes at least {needed} sequences with such an object."
    elif group.frames < needed:
        refused += f" It takes {needed} frames with such an object, and there are {group.frames}."
    return f"{refused} The best is {math.ceil(1000 * best) / 1000:g} per image, {all_accepted}. {advice}"


def _on_scope(sequences: int | None) -> str:
    if sequences is None:
        return "The promises take these frames as independent, and are for frames like them. A shift breaks them."
    if sequences < MIN_SEQUENCES:
        videos = "this one sequence" if sequences == 1 else "these two sequences"
        return f"The promises are for more frames of {videos} alone. For others, calibrate on {MIN_SEQUENCES} or more."
    return (
        f"The promises are for many sequences like these {sequences:,} together, and a single one may fall short. A "
        "shift breaks them."
    )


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


def _on_boxes(conformal: Conformal, is_video: bool) -> str:
    level, frames = conformal.level, conformal.frames
    if conformal.quantile is None and is_video:
        return f"No inner and outer boxes: a level of {level:g} takes right detections in more or longer sequences."
    if conformal.quantile is None:
        best = f" The best level is {math.floor(1000 * frames / (frames + 1)) / 1000:g}." if frames else ""
        return (
            f"No inner and outer boxes: a level of {level:g} takes {fewest_frames(level)} frames with a right "
            f"detection, and there are {frames}.{best}"
        )
    return (
        f"Boxes: on average over {'calibration sets' if is_video else 'images'}, at least {_percent(level)} of the "
        f"detected objects have all four sides between inner_bbox and outer_bbox (from {frames:,} frames). Missed "
        "objects are not covered."
    )


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
