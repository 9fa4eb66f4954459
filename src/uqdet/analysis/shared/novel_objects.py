"""The novelty study's material: predictions of the known class that lie on a known or a withheld object."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uqdet.analysis.params import Novelty
from uqdet.analysis.shared.box_errors import BoxErrors
from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.core.boxes import side_lengths
from uqdet.metrics.matching import Boxes, find_overlaps

ERROR_PREFIX = "reconstruction_error_"
LOWER_IS_NOVEL = ("score", "box_std", "relative_box_std")
"""Fixed in advance. For every other measure, higher means novel."""
_REFERENCE_AREA = 1280 * 720


def candidates(split: MatchedDetections, settings: Novelty) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row per such prediction that is large enough: its `frame` and true `label`, and its measures."""
    score = split.column(f"score_mean_{settings.known}")
    if score is None:
        score = np.where(split.detections.rows["label"] == settings.known, split.score, -1)
    detections = replace(split.detections, rows=split.detections.rows.assign(label=settings.known, score=score))
    objects = split.objects[split.objects["label"].isin([settings.known, *settings.withheld])]
    as_known = replace(split.labels, boxes=objects.assign(label=settings.known), classes=(settings.known,))
    merged = MatchedDetections(split.name, detections.where(score >= settings.min_score), as_known, split.statistics)

    errors = BoxErrors.of(merged)
    rows = merged.detections.rows.iloc[errors.rows]
    measures = {"score": merged.score[errors.rows]}
    if (std := errors.std()) is not None:
        measures |= {"box_std": std.mean(axis=1), "relative_box_std": (std / errors.lengths).mean(axis=1)}
    measures |= {
        name: rows[name].to_numpy(float) for name in rows if name.startswith(ERROR_PREFIX) or name == "mahalanobis"
    }
    measures["box_size"] = np.sqrt(errors.lengths[:, 0] * errors.lengths[:, 1])
    large = is_large(merged, merged.boxes[errors.rows], errors.frame, settings.min_side)
    findings = pd.DataFrame({"frame": errors.frame, "label": objects["label"].to_numpy()[errors.objects]})
    return findings[large], pd.DataFrame(measures)[large]


def is_large(split: MatchedDetections, boxes: np.ndarray, frame: np.ndarray, min_side: float) -> np.ndarray:
    """`min_side` is for a 1280x720 frame, and scales with the root of the frame's area."""
    frames = split.detections.frames
    scale = np.sqrt((frames["width"] * frames["height"]).fillna(_REFERENCE_AREA).to_numpy(float) / _REFERENCE_AREA)
    return side_lengths(boxes).min(axis=1) >= min_side * scale[frame]


def never_detected(split: MatchedDetections) -> np.ndarray:
    """For each object, whether no detection of any class overlaps it enough to match."""
    detections, objects = Boxes(split.boxes, split.frame), Boxes(split.object_boxes, split.object_frame)
    overlaps = find_overlaps(detections, split.score, objects, split.statistics.iou)
    return ~np.isin(np.arange(len(split.objects)), overlaps.object)
