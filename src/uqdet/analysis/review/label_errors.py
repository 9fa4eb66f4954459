"""Where labels and detections disagree, how likely is it that the label is at fault?

Each kind of fault has prior odds, times how much better it explains the detections than a right label does. The
detector's side of that comes from models that were fitted on other sequences or frames, so no fault explains itself.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from uqdet.calibration.features import DetectionArrays, logit
from uqdet.calibration.learned import best_score_map, held_out_chances, held_out_stds
from uqdet.core.boxes import CORNERS, area, box_lengths
from uqdet.core.defaults import MIN_PER_CLASS, MIN_STD
from uqdet.core.progress import step
from uqdet.metrics.box_errors import BoxErrors
from uqdet.metrics.error_kinds import NEAR, best_of_each, nearest, overlaps_across_classes
from uqdet.metrics.matched import MatchedDetections
from uqdet.metrics.matching import UNMATCHED, Boxes, Overlaps, find_overlaps
from uqdet.stats.logistic import Logistic, can_fit

KINDS = ("missing_label", "wrong_class", "loose_box", "duplicate", "false_alarm", "missed_object")
PRIOR = 0.03
"""The odds that a label is missing, that it has the wrong class, and that it is misplaced. They are assumed."""
_PRIOR_OF_SURPLUS = 0.003
"""The odds that a label has no object, or repeats another."""
_MISSED_IF_MISTAKEN = 0.7
"""The chance that a rightly labelled object has no match, given that a detection has mistaken its class or extent."""
_MISPLACED_SCALE, _USUAL_SCALE = 0.15, 0.05
"""Laplace scales as shares of the box: of a misplaced label's sides, and of a detector's where none can be fitted."""
_TAIL = 4
"""A box's four errors share a gamma-distributed factor of this shape: a hard box is hard on every side."""
_WORTH_A_LOOK = 0.1
"""The probability from which a matched label is queued."""


def match_tables(split: MatchedDetections) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The split's match table, and its missed objects.

    A wrong detection has the `best_iou` and `best_label` of the object that it overlaps most, of any class. A missed
    object has those and the `best_score` of the detection that it overlaps most.
    """
    pairs, match, rows = overlaps_across_classes(split), split.match, split.detections.rows.reset_index(drop=True)
    wrong = ~match.correct & ~match.ignored
    of_detection = nearest(pairs.detection, pairs.object, pairs.iou, len(rows))
    detections = split.match_table().assign(
        best_iou=np.where(wrong, of_detection.iou, np.nan),
        best_label=split.objects["label"].reindex(np.where(wrong, of_detection.index, -1)).array,
    )
    of_object = nearest(pairs.object, pairs.detection, pairs.iou, len(split.objects))
    closest = rows[["label", "score"]].reindex(of_object.index).add_prefix("best_").reset_index(drop=True)
    objects = split.objects[["image", "label", *CORNERS]].assign(best_iou=of_object.iou).join(closest)
    return detections, objects.drop(index=match.object[match.correct]).reset_index(drop=True)


@dataclass(frozen=True)
class _Evidence:
    real: np.ndarray
    """`(detections,)` log odds that detections like each one match a label."""
    scale: np.ndarray
    """`(detections, 4)` Laplace scale of a match's sides, pixels."""
    missed: np.ndarray
    """`(objects,)` log chance that the detector misses an object of that size."""
    fitted: bool


@step("looking for label errors")
def review_queue(split: MatchedDetections) -> tuple[pd.DataFrame, bool]:
    """One row per finding, likely label errors first, and whether the frames were enough to fit the models.

    Every wrong detection has a row, and every missed object is in one.
    """
    evidence = _evidence(split)
    wrong = _wrong_detections(split, evidence, overlaps_across_classes(split))
    # A faint detection nearby does not stop an object from being missed.
    is_credible = wrong["kind"].isin(["wrong_class", "loose_box"]) & (evidence.real[wrong["detection"]] > -1)
    explained = wrong.loc[is_credible, "object"].to_numpy(int)
    findings = pd.concat([wrong, _misplaced_matches(split, evidence), _lone_labels(split, evidence, explained)])
    return _table(split, findings.reset_index(drop=True)), evidence.fitted


def _evidence(split: MatchedDetections) -> _Evidence:
    found = replace(DetectionArrays.of(split.detections, MIN_STD), frame=split.frame)
    found = found.with_features(np.arange(len(split.score)), neighbours="all")  # these models never meet a cut
    judged, errors = split.judged(0), BoxErrors.of(split)
    correct = split.match.correct[judged]
    unit = split.unit[split.frame]
    matches = held_out_chances(found.take(judged), correct, MIN_PER_CLASS, unit[judged])
    sides = held_out_stds(found.take(errors.rows), errors.residual, errors.family, unit[errors.rows])
    chance, scale = split.score.copy(), _USUAL_SCALE * box_lengths(split.boxes)
    if matches:
        del matches["isotonic"]  # its chances of exactly 0 and 1 would outweigh all other evidence
        chance[judged] = matches[best_score_map(matches, correct, unit[judged])]
    if sides:
        scale[errors.rows] = sides[1] / math.sqrt(2)
    missed = ~np.isin(np.arange(len(split.objects)), split.match.object)
    size = np.log(area(split.object_boxes).clip(min=1))[:, None]
    rate = np.full(len(missed), (missed.sum() + 1) / (len(missed) + 2))
    if can_fit(missed):
        rate = scipy.special.expit(Logistic(size, missed).log_odds(size))
    return _Evidence(logit(chance), scale, np.log(rate), bool(matches and sides))


def _wrong_detections(split: MatchedDetections, evidence: _Evidence, pairs: Overlaps) -> pd.DataFrame:
    """A finding for each wrong detection. If it is real, its label is missing, misplaced or of the wrong class."""
    match, threshold = split.match, split.statistics.iou
    rows = np.flatnonzero(~match.correct & ~match.ignored)
    same = split.label[pairs.detection] == split.object_label[pairs.object]
    close = np.isin(pairs.detection, rows) & (pairs.iou >= np.where(same, min(NEAR, threshold), threshold))
    detection, target, iou, same = pairs.detection[close], pairs.object[close], pairs.iou[close], same[close]

    # A faulty label also explains why nothing matches it. If something does, that match would have to be chance.
    unexplained = np.full(len(split.objects), -math.log(_MISSED_IF_MISTAKEN))
    taken = match.object[match.correct]
    unexplained[taken] = np.minimum(unexplained[taken], -evidence.real[match.correct])
    support = unexplained[target] + np.where(same, np.log(iou / threshold).clip(max=0), 0)
    habit = np.where(same, 0, _habit(split, detection, target))
    best = nearest(detection, np.arange(len(target)), support, len(split.score)).index[rows]
    has_pair = best >= 0
    # Index -1 takes the appended value, which is that of a detection without any label near it.
    columns = (target, UNMATCHED), (iou, 0), (same, False), (support, -np.inf), (habit, 0)
    target, iou, same, support, habit = (np.append(values, alone)[best] for values, alone in columns)

    is_missing = (support < 0) & (evidence.real[rows] > 0) & ~(same & (iou >= threshold))
    kind = np.select(
        [is_missing, ~has_pair, ~same, iou >= threshold],
        ["missing_label", "false_alarm", "wrong_class", "duplicate"],
        "loose_box",
    )
    return pd.DataFrame(
        {
            "kind": kind,
            "log_odds": math.log(PRIOR) + evidence.real[rows] + np.maximum(0, support) - np.where(is_missing, 0, habit),
            "detection": rows,
            "object": np.where(is_missing, UNMATCHED, target),
            "iou": np.where(is_missing | ~has_pair, np.nan, iou),
        }
    )


def _habit(split: MatchedDetections, detection: np.ndarray, target: np.ndarray) -> np.ndarray:
    """For each pair, the log of how much more often than most its two classes are confused in other frames or videos.

    A detector that often calls cows horses is likelier to be wrong about the next horse than the label is.
    """
    first, second = np.sort([split.label[detection], split.object_label[target]], axis=0)
    pairs = pd.DataFrame({"pair": first * len(split.classes) + second, "unit": split.unit[split.frame[detection]]})
    units = pairs.groupby("pair")["unit"].transform("nunique").to_numpy()
    typical = pairs[first != second].groupby("pair")["unit"].nunique().mean()
    return np.log(units / typical) if (first != second).any() else np.zeros(len(pairs))


def _misplaced_matches(split: MatchedDetections, evidence: _Evidence) -> pd.DataFrame:
    """Matches whose sides lie further apart than this detector's do. A weak detection may be the one at fault."""
    rows = np.flatnonzero(split.match.correct)
    target = split.match.object[rows]
    tight = _log_ratio(split.object_boxes[target], split.boxes[rows], evidence.scale[rows])
    log_odds = math.log(PRIOR) - np.logaddexp(tight, -evidence.real[rows])
    found = {
        "kind": "loose_box",
        "log_odds": log_odds,
        "detection": rows,
        "object": target,
        "iou": split.match.iou[rows],
    }
    return pd.DataFrame(found)[scipy.special.expit(log_odds) >= _WORTH_A_LOOK]


def _lone_labels(split: MatchedDetections, evidence: _Evidence, explained: np.ndarray) -> pd.DataFrame:
    """Labels without a detection: missed objects, or repeats of another label."""
    boxes, found = split.object_boxes, np.isin(np.arange(len(split.objects)), split.match.object)
    labels = Boxes(boxes, split.object_frame * len(split.classes) + split.object_label)
    pairs = find_overlaps(labels, np.zeros(len(boxes)), labels, 0.8)
    # Of two labels of one object, the one that a detection took, or else the first, is the original.
    repeats = np.flatnonzero(~found[pairs.detection] & (found[pairs.object] | (pairs.object < pairs.detection)))
    repeats = repeats[best_of_each(pairs.detection[repeats], pairs.iou[repeats])]
    own, original = pairs.detection[repeats], pairs.object[repeats]
    log_odds = math.log(_PRIOR_OF_SURPLUS) - evidence.missed
    log_odds[own] += _log_ratio(boxes[own], boxes[original], _USUAL_SCALE * box_lengths(boxes[original])).clip(min=0)
    is_repeat = np.isin(np.arange(len(boxes)), own)
    rows = np.flatnonzero(is_repeat | ~(found | np.isin(np.arange(len(boxes)), explained)))
    kind = np.where(is_repeat[rows], "duplicate", "missed_object")
    return pd.DataFrame(
        {"kind": kind, "log_odds": log_odds[rows], "detection": UNMATCHED, "object": rows, "iou": np.nan}
    )


def _log_ratio(truth: np.ndarray, boxes: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """How much likelier the sides' gaps are at the detector's `scale` than if the label were misplaced."""
    gap, wide = np.abs(truth - boxes), _MISPLACED_SCALE * box_lengths(boxes)
    mixing = math.lgamma(_TAIL + 4) - math.lgamma(_TAIL) + _TAIL * math.log(_TAIL)
    own = mixing - (_TAIL + 4) * np.log(_TAIL + (gap / scale).sum(axis=1)) - np.log(scale).sum(axis=1)
    return own + (gap / wide + np.log(wide)).sum(axis=1)


def _table(split: MatchedDetections, findings: pd.DataFrame) -> pd.DataFrame:
    detections = split.detections.rows.reset_index(drop=True).reindex(findings["detection"]).reset_index(drop=True)
    objects = split.objects.reindex(findings["object"]).reset_index(drop=True)
    place = detections[["image", *CORNERS]].fillna(objects[["image", *CORNERS]])
    table = pd.DataFrame(
        {
            "image": place["image"],
            "kind": findings["kind"].astype("str"),
            **place[CORNERS],
            "probability": scipy.special.expit(findings["log_odds"].astype(float)),
            "predicted": detections["label"],
            "score": detections["score"],
            "labelled": objects["label"],
            **objects[CORNERS].add_prefix("label_"),
            "iou": findings["iou"].astype(float),
        }
    )
    order = ["probability", "image", *CORNERS]
    return table.sort_values(order, ascending=[name != "probability" for name in order], ignore_index=True)
