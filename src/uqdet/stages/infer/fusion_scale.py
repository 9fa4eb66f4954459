"""The factor on BayesOD's standard deviations: the one under which its errors on `fit` frames are most likely."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.labels import Labels
from uqdet.data.detections.table import Detections
from uqdet.inference.predictor import LoadFrames, Predictor
from uqdet.inference.results import to_detections
from uqdet.inference.side_by_side import side_by_side
from uqdet.metrics.families import FAMILIES
from uqdet.metrics.matching import Boxes, assign, find_overlaps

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
    rows, objects = detections.rows, labels.boxes[~labels.boxes["ignore"]]
    both = pd.concat([rows[["image", "label"]], objects[["image", "label"]]]).astype("str")
    key, truth = both.groupby(["image", "label"]).ngroup().to_numpy(), objects[CORNERS].to_numpy(float)
    overlaps = find_overlaps(
        Boxes(detections.boxes, key[: len(rows)]), rows["score"].to_numpy(), Boxes(truth, key[len(rows) :]), _IOU
    )
    match, variance = assign(overlaps, np.zeros(len(rows)), _IOU), detections.box_variance()
    if variance is None or match.correct.sum() < MIN_MATCHES:
        return None
    residual = truth[match.object[match.correct]] - detections.boxes[match.correct]
    family = FAMILIES[detections.provenance.box_family or "gaussian"]
    return family.fit_std(residual / np.sqrt(variance[match.correct].clip(min=1e-8)))
