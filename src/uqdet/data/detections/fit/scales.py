"""Estimates of how an image was resized, from boxes and the objects that they may belong to."""

import numpy as np

from uqdet.core.boxes import paired_iou
from uqdet.data.detections.boxformats import Scale
from uqdet.data.detections.fit.evidence import Pairs

_ALIKE = 0.6
_SPREAD = 0.04
"""Estimates this close, as a share, are the same. A smaller error of scale is left to the detector's account."""
_MAX_VOTES = 600


def likely_scales(boxes: np.ndarray, sizes: np.ndarray, pairs: Pairs) -> list[Scale]:
    """One estimate for each way of resizing. `sizes` is `(boxes, 2)`, NaN where unknown."""
    detection, target = pairs.indices()
    boxes, sizes, objects = boxes[detection], sizes[detection], pairs.boxes[target]
    scales = []
    if not np.isnan(sizes).any():
        long, short = sizes.max(axis=1, keepdims=True), sizes.min(axis=1, keepdims=True)
        if size := _vote(boxes, objects / np.tile(sizes, 2)):
            scales.append(Scale("stretch", *map(_pixels, _evened(size))))
        if size := _vote(boxes, (objects + np.tile(long - sizes, 2) / 2) / long):
            scales.append(Scale("letterbox", *[_pixels(np.mean(size))] * 2))
        if size := _vote(boxes, objects / long):
            scales.append(Scale("fit", *[_pixels(np.mean(size))] * 2))
        if size := _vote(boxes, objects / short):  # as mmdetection and detectron2, whose limit is 1333 for 800
            scales.append(Scale("fit", round(_pixels(np.mean(size)) * 5 / 3), _pixels(np.mean(size))))
    if factor := _vote(boxes, objects):
        scales.append(Scale("factor", *(float(f"{each:.3g}") for each in _evened(factor))))
    return [scale for scale in scales if _changes(scale, sizes)]


def _vote(boxes: np.ndarray, objects: np.ndarray) -> tuple[float, float] | None:
    """The factors in x and y that most pairs agree on. A pair votes for those that make their centres meet."""
    centres, targets = boxes[:, :2] + boxes[:, 2:], objects[:, :2] + objects[:, 2:]
    usable = ((centres > 0) & (targets > 0)).all(axis=1)
    factors = centres[usable] / targets[usable]
    alike = paired_iou(boxes[usable] / np.tile(factors, 2), objects[usable]) >= _ALIKE
    some = np.flatnonzero(alike)[:: alike.sum() // (5 * _MAX_VOTES) + 1]
    if not len(some):
        return None
    votes = np.log(factors[some]).astype(np.float32)
    proposals = votes[:: len(votes) // _MAX_VOTES + 1]
    near = (abs(proposals[:, :1] - votes[:, 0]) < _SPREAD) & (abs(proposals[:, 1:] - votes[:, 1]) < _SPREAD)
    rough = np.exp(proposals[near.sum(axis=1).argmax()])
    # Least squares over the pairs that then meet gives more weight to far boxes, whose factors are the surer.
    meet = paired_iou(boxes[usable] / np.tile(rough, 2), objects[usable]) >= _ALIKE
    centres, targets = centres[usable][meet], targets[usable][meet]
    x, y = (centres * targets).sum(axis=0) / (targets**2).sum(axis=0) if meet.any() else rough
    return float(x), float(y)


def _evened(pair: tuple[float, float]) -> tuple[float, float]:
    mean = (pair[0] + pair[1]) / 2
    return (mean, mean) if abs(pair[0] - pair[1]) < _SPREAD * mean else pair


def _pixels(estimate: float | np.floating) -> int:
    """Detectors' inputs are mostly multiples of 32 or of 100."""
    rounded = min((step * round(estimate / step) for step in (32, 100)), key=lambda size: abs(size - estimate))
    return int(rounded if abs(rounded - estimate) < estimate * _SPREAD / 2 else max(round(estimate), 1))


def _changes(scale: Scale, sizes: np.ndarray) -> bool:
    factor, padding = scale.factor_and_padding(sizes)
    return bool((abs(np.log(factor)) > _SPREAD).any() or (padding > _SPREAD * np.tile(sizes, 2)).any())
