"""Mistakes in predictions that would otherwise pass as a poor detector."""

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS, iou
from uqdet.core.errors import UqdetError
from uqdet.core.labels import Labels
from uqdet.data.detections.raw import RawDetections
from uqdet.data.detections.table import variance_columns

_SAMPLE = 500
_ROUNDING = 1e-6
_LAYOUTS = {
    "corners": "x1, y1, x2, y2",
    "xywh": "x, y, width, height",
    "centre": "centre x, centre y, width, height",
    "yx": "y1, x1, y2, x2",
}


def validate_values(raw: RawDetections) -> None:
    rows = raw.rows
    if rows.empty:
        return
    for column in (*CORNERS, "score"):
        _refuse(raw, ~np.isfinite(rows[column]), f"{column} is not a finite number. Correct or remove it.")
    score = rows["score"]
    if score.min() >= 0 and 1 + _ROUNDING < score.max() <= 100:
        _refuse(raw, score == score.max(), f"the score {score.max():g} looks like percent. Give scores from 0 to 1.")
    _refuse(raw, ~score.between(0, 1 + _ROUNDING), "the score is not from 0 to 1. Give probabilities, not logits.")
    if np.abs(_as_written(rows, raw)).max() <= 1.5:
        raise UqdetError(
            f"{raw.where}: the boxes look normalised, as none reaches 2. Give pixels of the original image."
        )
    parts = [variance_columns(part) for part in ("aleatoric", "epistemic", "box")]
    for group in (["score_var"], *parts):
        values = rows.reindex(columns=group)
        if values.isna().all(axis=None):
            continue
        for column in group:
            bad = ~np.isfinite(values[column]) | (values[column] < 0)
            _refuse(raw, bad, f"{column} is missing or negative. Give it for every detection, or for none.")


def validate_order(raw: RawDetections) -> None:
    rows = raw.rows
    reversed_ = (rows["x2"] < rows["x1"]) | (rows["y2"] < rows["y1"])
    _refuse(raw, reversed_, f"the box has a negative width or height. Give boxes as {_expected(raw)}.")


def validate_sizes(frames: pd.DataFrame, labels: Labels, where: object) -> None:
    """Both tables bear the labels' image names."""
    labelled = labels.frames.reindex(columns=["image", "width", "height"])
    both = frames.merge(labelled, on="image", suffixes=("", "_labelled"))
    differs = both[
        ((both["width"] - both["width_labelled"]).abs() > 1) | ((both["height"] - both["height_labelled"]).abs() > 1)
    ]
    for frame in differs.head(1).itertuples():
        raise UqdetError(
            f"{where}: {frame.image} is {frame.width:g}x{frame.height:g} here and {frame.width_labelled:g}x"
            f"{frame.height_labelled:g} in the labels. Predict on the images that were labelled."
        )


def validate_convention(raw: RawDetections, rows: pd.DataFrame, labels: Labels) -> list[str]:
    """Refuse boxes that fit the labels far better when read another way. `rows` bear the labels' image names."""
    top = rows[rows["image"].isin(labels.boxes["image"].unique())].nlargest(_SAMPLE, "score")
    objects = labels.boxes[labels.boxes["image"].isin(top["image"].unique())]
    truth = {image: boxes[CORNERS].to_numpy(float) for image, boxes in objects.groupby("image")}
    of_image = top.groupby("image").indices

    def hits(boxes: np.ndarray) -> int:
        return sum(int((iou(boxes[at], truth[image]).max(axis=1) >= 0.5).sum()) for image, at in of_image.items())

    as_read = hits(top[CORNERS].to_numpy(float))
    written = _as_written(top, raw)
    first, second = written[:, :2], written[:, 2:]
    others = {
        "corners": written,
        "xywh": np.hstack([first, first + second]),
        "centre": np.hstack([first - second / 2, first + second / 2]),
        "yx": written[:, [1, 0, 3, 2]],
    }
    counts = {layout: hits(boxes) for layout, boxes in others.items() if _LAYOUTS[layout] != _expected(raw)}
    best = max(counts, key=counts.__getitem__)
    if counts[best] > max(3 * as_read, 0.1 * len(top), 1):
        raise UqdetError(
            f"{raw.where}: the boxes look like {_LAYOUTS[best]}: read so, {counts[best]} of the {len(top)} most "
            f"confident meet an object, against {as_read}. This format has boxes as {_expected(raw)}."
        )
    if as_read < 0.02 * len(top):
        return [
            f"only {as_read} of the {len(top)} most confident boxes meet an object. Check that they are "
            f"{_expected(raw)} in pixels of the original image, not of the detector's resized input."
        ]
    return []


def review_classes(rows: pd.DataFrame, labels: Labels) -> list[str]:
    """Remark on boxes that meet objects, but nearly always of another class, as when ids are off by one."""
    agrees = []
    top = rows.nlargest(_SAMPLE, "score")
    objects = dict(list(labels.boxes[labels.boxes["image"].isin(top["image"].unique())].groupby("image")))
    for image, detections in top[top["image"].isin(list(objects))].groupby("image"):
        meets = iou(detections[CORNERS].to_numpy(float), objects[image][CORNERS].to_numpy(float)) >= 0.5
        same = detections["label"].to_numpy()[:, None] == objects[image]["label"].to_numpy()
        agrees += list((meets & same).any(axis=1)[meets.any(axis=1)])
    if len(agrees) < 5 or np.mean(agrees) >= 0.1:
        return []
    return [f"of {len(agrees)} confident boxes that meet an object, {sum(agrees)} have its class. Check the class ids."]


def _expected(raw: RawDetections) -> str:
    return _LAYOUTS["xywh" if raw.layout == "xywh" else "corners"]


def _as_written(rows: pd.DataFrame, raw: RawDetections) -> np.ndarray:
    """`(rows, 4)`, the numbers in the file."""
    boxes = rows[CORNERS].to_numpy(float, copy=True)
    if raw.layout != "corners":
        boxes[:, 2:] -= boxes[:, :2] if raw.layout == "xywh" else 1
    return boxes


def _refuse(raw: RawDetections, bad: pd.Series, message: str) -> None:
    if bad.any():
        raise UqdetError(f"{raw.place(int(bad.argmax()))}: {message}")
