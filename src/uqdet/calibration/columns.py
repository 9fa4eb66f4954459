"""What a calibration adds to new detections. `apply`, `predict --calibration` and the pipeline's files all end here."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from uqdet.calibration.features import OWN_STD, features_of
from uqdet.calibration.learned import match_chance, side_std
from uqdet.core.boxes import CORNERS, SIDES, box_lengths
from uqdet.core.errors import UqdetError
from uqdet.tables.detections import Detections

if TYPE_CHECKING:
    from uqdet.calibration.file import FittedCalibration


def calibrated_columns(fitted: "FittedCalibration", detections: Detections) -> dict[str, Any]:
    """Null where a part could not be fitted, and for a class that the calibration's labels did not have.

    calibrated_score, calibrated_score_isotonic   the chance of being right; the first is Platt's or the model's
    calibrated_std_<side>                         pixels; absent if neither detector nor calibration has any
    inner_x1 ... inner_y2, outer_x1 ... outer_y2  conformal boxes
    accepted                                      only with thresholds
    """
    aliases = {name: own for name, own in fitted.class_aliases.items() if name not in (fitted.classes or ())}
    named = detections.rows["label"].map(lambda name: aliases.get(name, name)).astype("str")
    detections = replace(detections, rows=detections.rows.assign(label=named))
    rows, boxes = detections.rows, detections.boxes
    score, label, lengths = rows["score"].to_numpy(float), rows["label"].to_numpy(object), box_lengths(boxes)
    known = np.full(len(rows), True) if fitted.classes is None else rows["label"].isin(list(fitted.classes)).to_numpy()
    own = _own_std(fitted, detections)
    features = {}
    if fitted.models:
        # Neighbours of a kind that the fit never saw would make a detection look other than it is.
        features = features_of(
            detections, known & (score >= (fitted.score_range.lowest if fitted.score_range else 0)), own
        )

    columns = dict.fromkeys(["calibrated_score", "calibrated_score_isotonic"], np.full(len(rows), np.nan))
    if fitted.scores:
        columns["calibrated_score"] = fitted.scores.apply(score, rows["label"], "platt")
        columns["calibrated_score_isotonic"] = fitted.scores.apply(score, rows["label"], "isotonic")
    if fitted.match_model:
        columns["calibrated_score"] = match_chance(fitted.match_model, features, label)

    std: np.ndarray | None
    if fitted.box_model:
        std = side_std(fitted.box_model, features, label, lengths)
    elif fitted.size_scale:
        std = fitted.size_scale * lengths
    else:
        std = None if own is None else own * (fitted.box_scale or np.nan)
    if std is not None:
        columns |= {f"calibrated_std_{side}": std[:, index] for index, side in enumerate(SIDES)}

    if fitted.conformal.model:
        units = side_std(fitted.conformal.model, features, label, lengths)
    else:
        units = own if own is not None and fitted.conformal.unit == "deviation" else lengths
    for name, corners in zip(("inner", "outer"), fitted.conformal.boxes(boxes, units), strict=True):
        columns |= {f"{name}_{corner}": corners[:, index] for index, corner in enumerate(CORNERS)}

    added: dict[str, Any] = {name: np.where(known, values, np.nan) for name, values in columns.items()}
    if fitted.thresholds:
        added["accepted"] = fitted.thresholds.accepted(score, rows["label"])
    return added


def _own_std(fitted: "FittedCalibration", detections: Detections) -> np.ndarray | None:
    if (variance := detections.box_variance()) is not None:
        return np.sqrt(variance.clip(min=fitted.min_std**2))
    if (
        fitted.conformal.unit != "deviation"
        and not fitted.box_scale
        and all(OWN_STD not in each.terms for each in fitted.models)
    ):
        return None
    if detections.rows.empty:
        return np.empty((0, 4))
    advice = f"Predict as it was fitted: method {fitted.method}, {fitted.passes} passes." if fitted.method else ""
    raise UqdetError(
        "the calibration scales boxes by their standard deviations, and these predictions have none. "
        + (advice or "Give each detection its `bbox_std`, as the results had that it was fitted on.")
    )
