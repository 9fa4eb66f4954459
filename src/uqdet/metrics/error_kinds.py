"""The kinds of error of TIDE (Bolya et al., 2020), and the mAP that each one costs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from uqdet.metrics.average_precision import average_precision, mean_ap
from uqdet.metrics.matched import MatchedDetections
from uqdet.metrics.matching import UNMATCHED, Boxes, Overlaps, find_overlaps, rows_by_key
from uqdet.stats.estimate import UNIT, Estimate

NEAR = 0.1
"""The IoU from which a detection and a label may mean the same object."""
OF_DETECTIONS = ("wrong_class", "loose_box", "wrong_class_and_box", "duplicate", "background")
_RECALLS = np.arange(101) / 100


@dataclass(frozen=True)
class Nearest:
    """One entry per row: the index of what it overlaps most, or -1, and their IoU."""

    index: np.ndarray
    iou: np.ndarray


def overlaps_across_classes(split: MatchedDetections) -> Overlaps:
    return find_overlaps(Boxes(split.boxes, split.frame), split.score, Boxes(split.object_boxes, split.object_frame), 0)


def nearest(own: np.ndarray, other: np.ndarray, iou: np.ndarray, count: int) -> Nearest:
    """Find what each of `count` rows overlaps most, given pairs of a row (`own`) and an `other` with their IoU."""
    best = best_of_each(own, iou)
    index, overlap = np.full(count, -1), np.zeros(count)
    index[own[best]], overlap[own[best]] = other[best], iou[best]
    return Nearest(index, overlap)


def best_of_each(group: np.ndarray, value: np.ndarray) -> np.ndarray:
    """The position of each group's highest value; of equals, the first."""
    groups = group.max(initial=-1) + 1
    highest, first = np.full(groups, -np.inf), np.full(groups, len(group))
    np.fmax.at(highest, group, value.astype(float))
    rows = np.flatnonzero(~(value < highest[group]))
    np.minimum.at(first, group[rows], rows)
    return first[first < len(group)]


@dataclass(frozen=True)
class Errors:
    kind: np.ndarray
    """`(detections,)` the place in OF_DETECTIONS, or -1 for a right one. An ignored one has a kind too."""
    found_by: np.ndarray
    """`(objects,)` the detection that matches each, or UNMATCHED."""
    almost_found_by: np.ndarray
    """`(objects,)` for one without a match, the best detection that has only its class or only its box wrong."""

    @property
    def missed(self) -> np.ndarray:
        return (self.found_by == UNMATCHED) & (self.almost_found_by == UNMATCHED)

    def rows_of(self, kind: str) -> np.ndarray:
        return np.asarray(self.kind == OF_DETECTIONS.index(kind))


def classify(split: MatchedDetections) -> Errors:
    """Give each wrong detection its kind of error, and find which objects were missed or almost found."""
    pairs, match, threshold = overlaps_across_classes(split), split.match, split.statistics.iou
    is_same = split.label[pairs.detection] == split.object_label[pairs.object]
    own, other = (
        nearest(pairs.detection[kept], pairs.object[kept], pairs.iou[kept], len(split.score))
        for kept in (is_same, ~is_same)
    )
    # The first rule that holds decides.
    rules = {
        "loose_box": (own.iou >= NEAR) & (own.iou < threshold),
        "wrong_class": other.iou >= threshold,
        "duplicate": own.iou >= threshold,
        "wrong_class_and_box": other.iou > NEAR,
    }
    kind = np.select(list(rules.values()), list(map(OF_DETECTIONS.index, rules)), OF_DETECTIONS.index("background"))
    found_by, almost_found_by = np.full((2, len(split.objects)), UNMATCHED)
    found_by[match.object[match.correct]] = np.flatnonzero(match.correct)
    rows = np.flatnonzero(~match.correct & (rules["loose_box"] | rules["wrong_class"]))
    meant = np.where(rules["loose_box"], own.index, other.index)[rows]
    best = best_of_each(meant, split.score[rows])
    almost_found_by[meant[best]] = rows[best]
    return Errors(
        np.where(match.correct, -1, kind), found_by, np.where(found_by == UNMATCHED, almost_found_by, UNMATCHED)
    )


def error_counts(split: MatchedDetections, errors: Errors) -> dict[str, int]:
    counts = {kind: int((errors.rows_of(kind) & ~split.match.ignored).sum()) for kind in OF_DETECTIONS}
    totals = {
        "all_false_detections": sum(counts.values()),
        "all_unfound_objects": int((errors.found_by == UNMATCHED).sum()),
    }
    return counts | {"missed": int(errors.missed.sum())} | totals


@dataclass(frozen=True)
class _Outcome:
    """All that AP depends on. `objects` is a mask over the objects, and the rest are over the detections."""

    label: np.ndarray
    score: np.ndarray
    correct: np.ndarray
    counted: np.ndarray
    objects: np.ndarray


def map_lost(split: MatchedDetections, errors: Errors) -> dict[str, Estimate]:
    """By kind, what mAP would gain if those errors alone were mended.

    The values are TIDE's. Their spread is that of the all-point AP under the same mending.
    """
    if split.objects.empty:
        return {}
    plain = _Outcome(
        split.label, split.score, split.match.correct, ~split.match.ignored, np.ones(len(split.objects), bool)
    )
    before, aps, _ = _scored(split, plain)
    lost = {}
    for kind, outcome in _mended(split, errors, plain):
        after, mended_aps, classes = _scored(split, outcome)
        value = max(after - before, 0.0) if classes else 0.0
        # A class that is left without objects gains nothing in any resample.
        gains = [(new if new.known else old) - old for old, new in zip(aps, mended_aps, strict=True) if old.known]
        gain, scale = mean_ap(gains), len(gains) / max(classes, 1)
        assert gain.draws is not None
        draws = value + scale * (gain.draws - gain.value)
        lost[kind] = replace(gain, value=value, draws=draws, bias=scale * gain.bias, bounds=UNIT)
    return lost


def _mended(split: MatchedDetections, errors: Errors, plain: _Outcome) -> Iterator[tuple[str, _Outcome]]:
    """For each kind of error, the outcome without it.

    Errors are dropped, except that a free object's best near miss becomes its match.
    """
    near = np.flatnonzero(errors.almost_found_by != UNMATCHED)
    for kind in OF_DETECTIONS:
        wrong = errors.rows_of(kind)
        objects = near[wrong[errors.almost_found_by[near]]]
        label, correct = plain.label.copy(), plain.correct.copy()
        label[errors.almost_found_by[objects]] = split.object_label[objects]
        correct[errors.almost_found_by[objects]] = True
        yield kind, replace(plain, label=label, correct=correct, counted=correct | (plain.counted & ~wrong))
    yield "missed", replace(plain, objects=~errors.missed)
    yield "all_false_detections", replace(plain, score=plain.correct.astype(float))
    yield "all_unfound_objects", replace(plain, objects=errors.found_by != UNMATCHED)


def _scored(split: MatchedDetections, outcome: _Outcome) -> tuple[float, list[Estimate], int]:
    """TIDE's mAP, each class's all-point AP, and the classes in TIDE's mean: those with an object or a detection."""
    sampled, aps = [], []
    for own, own_objects in zip(rows_by_key(outcome.label, len(split.classes)), split.objects_by_class, strict=True):
        rows, objects = own[outcome.counted[own]], own_objects[outcome.objects[own_objects]]
        score, correct = outcome.score[rows], outcome.correct[rows]
        aps.append(average_precision(split.resamples, split.frame[rows], score, correct, split.object_frame[objects]))
        if len(rows) or len(objects):
            sampled.append(_sampled_ap(score, correct, len(objects)))
    return sum(sampled) / max(len(sampled), 1), aps, len(sampled)


def _sampled_ap(score: np.ndarray, correct: np.ndarray, objects: int) -> float:
    """The precision envelope's mean at 101 recalls. Detections with equal scores enter together."""
    if not correct.any():
        return 0.0
    order = np.argsort(-score)
    ends = np.flatnonzero(np.diff(score[order], append=-np.inf))
    hits = correct[order].cumsum()[ends]
    envelope = np.maximum.accumulate(np.append(hits / (ends + 1), 0)[::-1])[::-1]
    return float(envelope[np.searchsorted(hits / objects, _RECALLS)].mean())
