"""Values that no detector can give."""

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.covariance import to_matrices
from uqdet.core.errors import UqdetError
from uqdet.io.results.boxformats import BOX_FORMATS, sizes_of
from uqdet.io.results.options import BoxFormat
from uqdet.io.results.raw import RawDetections
from uqdet.tables.detections import VARIANCE_PARTS, covariance_columns, variance_columns
from uqdet.tables.labels import Labels

_ROUNDING = 1e-6
_HIGHEST = {"score_var(_.+)?": 0.5, "score_mean_.+": 1, "expected_entropy": np.log(2) + 1e-3, "logit_var": np.inf}
"""Of columns that cannot be negative. The scores 0 and 1 have a sample variance of 0.5."""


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
    parts = [variance_columns(part) for part in VARIANCE_PARTS]
    for group in (["score_var"], *parts):
        if set(group).isdisjoint(rows.columns):
            continue
        values = rows.reindex(columns=group)
        if values.isna().all(axis=None):
            continue
        for column in group:
            bad = ~np.isfinite(values[column]) | (values[column] < 0)
            _refuse(raw, bad, f"{column} is missing or negative. Give it for every detection, or for none.")
    for part in VARIANCE_PARTS:
        _validate_covariance(raw, covariance_columns(part))
    for pattern, highest in _HIGHEST.items():
        for column, values in rows.filter(regex=f"^({pattern})$").select_dtypes("number").items():
            bad = (values < -_ROUNDING) | (values > highest + _ROUNDING)
            value = values.iloc[int(bad.argmax())]
            _refuse(raw, bad, f"{column} is {value:g}, and must be from 0 to {highest:.2g}. Correct or remove it.")


def _validate_covariance(raw: RawDetections, columns: list[str]) -> None:
    if raw.rows.filter(items=columns[4:]).isna().all(axis=None):
        return
    values = raw.rows.reindex(columns=columns)
    for column in columns:
        _refuse(
            raw, ~np.isfinite(values[column]), f"{column} is missing. Give all ten values of a covariance, or four."
        )
    # Rounding can leave the covariance of a few passes just short of valid.
    variances = np.linalg.eigvalsh(to_matrices(values.to_numpy(float)))
    impossible = pd.Series(variances[:, 0] < -0.02 * (variances[:, -1] + 1))
    _refuse(raw, impossible, "no box can have this covariance: it is not positive semi-definite. Correct it.")


def validate_order(raw: RawDetections, box_format: BoxFormat) -> None:
    rows = raw.rows
    reversed_ = (rows["x2"] < rows["x1"]) | (rows["y2"] < rows["y1"])
    advice = f"Give boxes as {BOX_FORMATS[box_format]}, or name their format with --box-format."
    _refuse(raw, reversed_, f"the box has a negative width or height. {advice}")


def validate_sizes(frames: pd.DataFrame, labels: Labels, where: object) -> None:
    """Both tables bear the labels' image names."""
    sizes = frames[["width", "height"]].to_numpy(float)
    labelled = sizes_of(frames, labels.frames.reindex(columns=["image", "width", "height"]))
    for row in np.flatnonzero((abs(sizes - labelled) > 1).any(axis=1))[:1]:
        here, there = (f"{width:g}x{height:g}" for width, height in (sizes[row], labelled[row]))
        raise UqdetError(
            f"{where}: {frames['image'].iloc[row]} is {here} here and {there} in the labels. Predict on the images "
            "that were labelled."
        )


def _refuse(raw: RawDetections, bad: pd.Series, message: str) -> None:
    if bad.any():
        raise UqdetError(f"{raw.place(int(bad.argmax()))}: {message}")
