"""Rows that no detector can give."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.covariance import to_matrices
from uqdet.core.errors import UqdetError
from uqdet.io.results.boxformats import BOX_FORMATS
from uqdet.io.results.options import BoxFormat
from uqdet.io.results.raw import RawDetections
from uqdet.tables.detections import REQUIRED_COLUMNS, ROUNDING, VARIANCE_PARTS, covariance_columns, variance_columns

_HIGHEST = {"score_var(_.+)?": 0.5, "score_mean_.+": 1, "expected_entropy": np.log(2) + 1e-3, "logit_var": np.inf}
"""Of columns that cannot be negative. The scores 0 and 1 have a sample variance of 0.5."""


def validate_values(raw: RawDetections) -> None:
    rows = raw.rows
    if rows.empty:
        return
    for column in (*CORNERS, "score"):
        _refuse(raw, ~np.isfinite(rows[column]), f"{column} is not a finite number. Correct or remove it.")
    score = rows["score"]
    if score.min() >= 0 and 1 + ROUNDING < score.max() <= 100:
        _refuse(raw, score == score.max(), f"the score {score.max():g} looks like percent. Give scores from 0 to 1.")
    _refuse(raw, ~score.between(0, 1 + ROUNDING), "the score is not from 0 to 1. Give probabilities, not logits.")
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
            bad = (values < -ROUNDING) | (values > highest + ROUNDING)
            value = values.iloc[int(bad.argmax())]
            _refuse(raw, bad, f"{column} is {value:g}, and must be from 0 to {highest:.2g}. Correct or remove it.")


def _validate_covariance(raw: RawDetections, columns: list[str]) -> None:
    if all(raw.rows[column].isna().all() for column in columns[4:] if column in raw.rows):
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


def without_copies(raw: RawDetections) -> RawDetections:
    """Leave out a row that repeats another, which would count as a false positive."""
    if not raw.origin.may_have_copies:
        return raw
    raw = raw.with_origin(may_have_copies=False)
    # One number rules most rows out, so that few are compared column by column.
    digest = sum(np.sqrt(number) * raw.rows[name] for number, name in enumerate([*CORNERS, "score"], start=2))
    repeated = pd.Series(digest).duplicated(keep=False).to_numpy(copy=True)
    repeated[repeated] = raw.rows[repeated].duplicated(REQUIRED_COLUMNS)
    if not repeated.any():
        return raw
    remark = f"exact copies of another detection are left out: {repeated.sum():,}."
    return replace(raw, rows=raw.rows[~repeated]).remarking(remark)


def _refuse(raw: RawDetections, bad: pd.Series, message: str) -> None:
    if bad.any():
        raise UqdetError(f"{raw.place(int(bad.argmax()))}: {message}")
