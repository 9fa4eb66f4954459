"""Probability-based detection quality (Hall et al., 2020), with the labelled boxes as the objects' masks.

A pair of a detection and an object has the quality sqrt(spatial * label). Pairs are assigned for the highest sum in
each frame, across classes, and PDQ = Σ quality / (TP + FP + FN).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy  # it loads `optimize`, which is slow to import, on first use

from uqdet.metrics.heat_map import REACH, HeatMap, gaussian_heat_map, plain_cells
from uqdet.metrics.matching import UNMATCHED, Boxes, intersections
from uqdet.stats.estimate import UNIT, Estimate, divide
from uqdet.stats.resampling import Resamples, rank_cells

_EPSILON = 1e-14
_LEAST_QUALITY = 1e-8
"""A lower spatial quality is 0."""
_LEAST_COVERED = 1 - math.log(_LEAST_QUALITY) / math.log(_EPSILON)
"""A heat map that reaches a smaller share of the object's pixels cannot have that quality."""
_LEAST_VARIANCE = 1e-12
PARTS = ("spatial", "label", "foreground", "background")


@dataclass(frozen=True)
class Assignment:
    """PDQ's assignment of detections to objects, with one entry per detection.

    Its qualities are 0 without an object.
    """

    object: np.ndarray
    """The index of its object, or UNMATCHED."""
    spatial: np.ndarray
    label: np.ndarray
    foreground: np.ndarray
    background: np.ndarray
    """These two are the factors of `spatial`."""

    @property
    def quality(self) -> np.ndarray:
        return np.sqrt(self.spatial * self.label)


def assign_by_quality(
    detections: Boxes,
    covariance: np.ndarray | None,
    objects: Boxes,
    label_quality: Callable[[np.ndarray, np.ndarray], np.ndarray],
    sizes: np.ndarray,
) -> Assignment:
    """Assign detections to objects for the highest total quality in each frame.

    The boxes' keys are frames, and `sizes` is `(frames, 2)` width and height.

    `covariance` is `(detections, 4, 4)` square pixels over left, top, right and bottom, or None for plain boxes. PDQ's
    corners are independent, so only their two blocks count. `label_quality(detection, object)` takes two arrays of
    indices, and gives the probability that each detection puts on its object's class.
    """
    detection, target, foreground, background = _spatial_qualities(detections, covariance, objects, sizes)
    spatial, label = foreground * background, label_quality(detection, target)
    chosen = _best_pairs(detections.key[detection], detection, target, np.sqrt(spatial * label))
    matched, parts = np.full(len(detections.key), UNMATCHED), np.zeros((len(PARTS), len(detections.key)))
    matched[detection[chosen]] = target[chosen]
    parts[:, detection[chosen]] = np.array([spatial, label, foreground, background])[:, chosen]
    return Assignment(matched, *parts)


def pdq(
    resamples: Resamples, frame: np.ndarray, assigned: Assignment, object_frame: np.ndarray, excused: np.ndarray
) -> dict[str, Estimate]:
    """`pdq`, the mean of each quality over the true positives, and the counts.

    A detection that is `excused` is no false positive.
    """
    true = assigned.object != UNMATCHED
    false = ~true & ~excused
    counted = np.append(object_frame, frame[false])
    values = divide(resamples.total(frame, assigned.quality), resamples.total(counted))
    scores = {"pdq": resamples.estimate(values, counted, "there are no objects and no detections", UNIT)}
    for part in ("quality", *PARTS):
        quality = getattr(assigned, part)[true]
        scores[f"pdq_{part}"] = resamples.mean(frame[true], quality, "no detection is assigned to an object", UNIT)
    counts = {"tp": true.sum(), "fp": false.sum(), "fn": len(object_frame) - true.sum()}
    return scores | {f"pdq_{name}": Estimate(float(count)) for name, count in counts.items()}


def _spatial_qualities(
    detections: Boxes, covariance: np.ndarray | None, objects: Boxes, sizes: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Detection, object, and the foreground and background qualities, of the pairs whose product is not 0."""
    sizes = np.rint(sizes).astype(int)
    # An object is every pixel that its box touches. Like a heat map's cells, these end before their last number.
    masks = np.hstack([np.floor(objects.corners[:, :2]), np.ceil(objects.corners[:, 2:]) + 1])
    masks = masks.clip(0, np.tile(sizes[objects.key], 2))
    pixels = (masks[:, 2:] - masks[:, :2]).prod(axis=1)
    std, correlation = _corner_gaussians(covariance, len(detections.key))
    windows = Boxes(detections.corners + REACH * std * [-1, -1, 1, 1] + [-1, -1, 2, 2], detections.key)
    pairs = [
        np.array([detection, target])[:, shared >= _LEAST_COVERED * pixels[target]]
        for detection, target, shared in intersections(windows, Boxes(masks, objects.key))
    ]
    detection, target = np.hstack(pairs)
    losses, candidates = np.empty((2, len(target))), masks[target]
    if covariance is None:
        losses[:] = _plain_log_losses(detections.corners[detection], sizes[windows.key[detection]], candidates)
    else:
        rows, starts, counts = np.unique(detection, return_index=True, return_counts=True)
        columns = starts, counts, detections.corners[rows], std[rows], correlation[rows], sizes[windows.key[rows]]
        for start, count, *box in zip(*(column.tolist() for column in columns), strict=True):
            losses[:, start : start + count] = _log_losses(gaussian_heat_map(*box), candidates[start : start + count])
    foreground, background = np.exp(losses / pixels[target] + [[math.log(_EPSILON)], [0]]).clip(max=1)
    kept = foreground * background > _LEAST_QUALITY
    return detection[kept], target[kept], foreground[kept], background[kept]


def _corner_gaussians(covariance: np.ndarray | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`(count, 4)` standard deviations, and the `(count, 2)` correlations within the corners."""
    if covariance is None:
        return np.zeros((count, 4)), np.zeros((count, 2))
    std = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2).clip(min=_LEAST_VARIANCE))
    return std, covariance[:, [0, 2], [1, 3]] / (std[:, [0, 2]] * std[:, [1, 3]])


def _log_losses(heat: HeatMap, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Σ log((P + ε) / ε) within each mask, which is 0 wherever P is, and Σ log(1 - P + ε) outside it."""
    across, down = _pixels_within(heat.columns, masks[:, 0::2]), _pixels_within(heat.rows, masks[:, 1::2])
    widths, heights = ((edges[1:] - edges[:-1]).astype(np.float32) for edges in (heat.columns, heat.rows))
    present = np.log(heat.chance + _EPSILON)
    absent = np.log(1 - heat.chance + _EPSILON)
    covered = across.sum(axis=1, dtype=float) * down.sum(axis=1, dtype=float)
    # The outside is summed by itself: taking the inside from the whole would cancel most of float32's digits.
    return (
        (down @ present * across).sum(axis=1) - math.log(_EPSILON) * covered,
        (down @ absent * (widths - across)).sum(axis=1) + (heights - down) @ (absent @ widths),
    )


def _plain_log_losses(boxes: np.ndarray, sizes: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`_log_losses` of boxes without uncertainty, each with one mask. Their maps have three cells each way."""
    (columns, across), (rows, down) = (plain_cells(boxes[:, axis::2], sizes[:, axis]) for axis in (0, 1))
    chance = (down[:, :, None] * across[:, None, :]).astype(np.float32)
    inside = _pixels_within(rows, masks[:, 1::2])[:, :, None] * _pixels_within(columns, masks[:, 0::2])[:, None, :]
    outside = np.diff(rows)[:, :, None] * np.diff(columns)[:, None, :] - inside
    present = np.log(chance + _EPSILON).astype(float) - math.log(_EPSILON)
    return (inside * present).sum(axis=(1, 2)), (outside * np.log(1 - chance + _EPSILON)).sum(axis=(1, 2))


def _pixels_within(edges: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """`(spans, cells)` how many of each cell's pixels lie in each span."""
    inside = np.minimum(np.maximum(edges, spans[:, :1]), spans[:, 1:]).astype(np.float32)
    return inside[:, 1:] - inside[:, :-1]


def _best_pairs(frame: np.ndarray, detection: np.ndarray, target: np.ndarray, quality: np.ndarray) -> np.ndarray:
    """The indices of the pairs that the Hungarian method picks, frame by frame."""
    alone = (np.bincount(detection)[detection] == 1) & (np.bincount(target)[target] == 1)
    chosen, contested = [np.flatnonzero(alone)], np.flatnonzero(~alone)
    contested = contested[np.argsort(frame[contested], kind="stable")]
    # Numbered frame by frame, so that each frame's are consecutive.
    rows, columns = np.zeros((2, len(frame)), int)
    for numbers, index in ((rows, detection), (columns, target)):
        numbers[contested] = rank_cells(frame[contested] * (index.max(initial=0) + 1) + index[contested])[0]
    for pairs in np.split(contested, np.flatnonzero(np.diff(frame[contested])) + 1) if len(contested) else ():
        row, column = rows[pairs] - rows[pairs].min(), columns[pairs] - columns[pairs].min()
        table = np.full((row.max() + 1, column.max() + 1), UNMATCHED)
        table[row, column] = pairs
        picked = table[
            scipy.optimize.linear_sum_assignment(np.where(table == UNMATCHED, 0, quality[table]), maximize=True)
        ]
        chosen.append(picked[picked != UNMATCHED])
    best = np.concatenate(chosen)
    return best[quality[best] > 0]
