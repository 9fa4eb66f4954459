"""Slices of a split, as masks by name: `car`, `size:small`, `weather:rainy`, `occluded:yes`."""

import numpy as np

from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.core.boxes import area

Masks = dict[str, np.ndarray]


def class_slices(split: MatchedDetections, label: np.ndarray) -> Masks:
    return {name: label == number for number, name in enumerate(split.classes)}


def object_slices(split: MatchedDetections) -> Masks:
    """Over `split.objects`, by size, frame attribute and occlusion. Empty slices are left out."""
    masks = _by_size(split, split.object_boxes) | _by_attribute(split, split.object_frame)
    occluded = split.objects["occluded"].astype("boolean")
    masks["occluded:yes"] = occluded.fillna(False).to_numpy(bool)
    masks["occluded:no"] = (~occluded).fillna(False).to_numpy(bool)
    return {name: mask for name, mask in masks.items() if mask.any()}


def detection_slices(split: MatchedDetections) -> Masks:
    """Over the detections, by their own size and by frame attribute. Only an object can be occluded."""
    return _by_size(split, split.boxes) | _by_attribute(split, split.frame)


def _by_size(split: MatchedDetections, boxes: np.ndarray) -> Masks:
    size = np.searchsorted(np.square(sorted(split.statistics.size_limits)), area(boxes), "right")
    return {f"size:{name}": size == number for number, name in enumerate(("small", "medium", "large"))}


def _by_attribute(split: MatchedDetections, frame: np.ndarray) -> Masks:
    frames = split.labels.frames.set_index("image").reindex(split.images)
    return {
        f"{attribute}:{value}": frames[attribute].isin([value]).to_numpy(bool)[frame]
        for attribute in split.statistics.slice_by
        if attribute in frames
        for value in sorted(frames[attribute].dropna().unique())
        if value != ""
    }
