"""The factor on BayesOD's standard deviations: the one under which its errors on `fit` frames are most likely."""

from dataclasses import replace

import numpy as np

from uqdet.core.boxes import CORNERS, iou
from uqdet.inference.predictor import LoadFrames, Predictor
from uqdet.inference.results import to_detections
from uqdet.inference.side_by_side import side_by_side
from uqdet.tables.detections import Detections
from uqdet.tables.labels import Labels

FRAMES = 200
"""At most. One number needs no more."""
MIN_MATCHES = 10
_IOU = 0.5


def fit_fusion_scale(predictor: Predictor, fit: Labels, load: LoadFrames) -> float | None:
    """None if too few detections match an object."""
    names = list(fit.frames["image"])
    unscaled = replace(predictor, fusion_scale=None).audited(names, load)
    results = [each[unscaled.passes] for each in side_by_side(unscaled.run, load(names), unscaled.model.device)]
    return scale_of(to_detections(results, unscaled.provenance()), fit)


def scale_of(detections: Detections, labels: Labels) -> float | None:
    """Each object counts with its best detection. Nothing comes from `metrics` lest an edit there rerun inference."""
    variance, boxes, score = detections.box_variance(), detections.boxes, detections.rows["score"].to_numpy()
    if variance is None:
        return None
    found, ratios = detections.rows.groupby(["image", "label"]).indices, [np.empty((0, 4))]
    for key, objects in labels.boxes[~labels.boxes["ignore"]].groupby(["image", "label"], observed=True):
        if (rows := found.get(key)) is not None:
            truth = objects[CORNERS].to_numpy(float)
            is_near = iou(truth, boxes[rows]) >= _IOU
            best = rows[(is_near * score[rows]).argmax(axis=1)]
            ratios.append(((truth - boxes[best]) / np.sqrt(variance[best].clip(min=1e-8)))[is_near.any(axis=1)])
    if len(ratio := np.concatenate(ratios)) < MIN_MATCHES:
        return None
    is_laplace = detections.provenance.box_family == "laplace"
    return float(np.sqrt(2) * np.abs(ratio).mean() if is_laplace else np.sqrt(np.mean(ratio**2)))
