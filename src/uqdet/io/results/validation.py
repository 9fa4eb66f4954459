"""Rows that no detector can give. A few odd ones are scored as pycocotools scores them; more are refused."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.covariance import to_matrices
from uqdet.core.errors import UqdetError
from uqdet.io.results.boxformats import BOX_FORMATS
from uqdet.io.results.options import BoxFormat
from uqdet.io.results.raw import RawDetections
from uqdet.tables.detections import REQUIRED_COLUMNS, VARIANCE_PARTS, covariance_columns, variance_columns
from uqdet.tables.odd_rows import ODD_LABEL, ROUNDING, as_probabilities, how_many, require_few

_HIGHEST = {"score_var(_.+)?": 0.5, "score_mean_.+": 1, "expected_entropy": np.log(2) + 1e-3, "logit_var": np.inf}
"""The upper limits of the columns that cannot be negative. The scores 0 and 1 have a sample variance of 0.5."""


def with_valid_values(raw: RawDetections, may_be_few: bool = False) -> RawDetections:
    """Give odd rows the class ODD_LABEL, and bring the scores into 0 to 1 by `as_probabilities`."""
    if raw.rows.empty:
        return raw
    numbers = [*CORNERS, "score"]
    if not all(np.isfinite(raw.rows[name].to_numpy(float)).all() for name in numbers):
        is_finite = np.isfinite(raw.rows[numbers].to_numpy(float))
        first, column = np.argwhere(~is_finite)[0]
        fault = raw.faults.get(first, f"{numbers[column]} is not a finite number")
        raw = _with_odd(raw, ~is_finite.all(axis=1), fault, "Correct or remove it.")
    _validate_spreads(without_odd(raw))
    score, remarks = as_probabilities(raw.rows["score"].to_numpy(float), raw.place, raw.where, may_be_few=may_be_few)
    return replace(raw, rows=raw.rows.assign(score=score)).remarking(*remarks) if remarks else raw


def with_ordered_corners(raw: RawDetections, box_format: BoxFormat) -> RawDetections:
    """Treat boxes with negative sides as pycocotools does.

    One of negative area is left out, and one with two negative sides becomes empty, and so a false positive.
    """
    x1, y1, x2, y2 = (raw.rows[name].to_numpy(float) for name in CORNERS)
    narrow, low = x2 < x1, y2 < y1
    if not (narrow | low).any():
        return raw
    fault = "the box has a negative width or height"
    advice = f"Give boxes as {BOX_FORMATS[box_format]}, or name their format with --box-format."
    require_few(narrow | low, raw.place, fault, advice, raw.odd)
    if (both := narrow & low).any():
        rows = raw.rows.assign(x2=np.where(both, x1, x2), y2=np.where(both, y1, y2))
        raw = replace(raw, rows=rows).remarking(
            f"boxes of negative width and height count as empty: {how_many(both, raw.place, raw.where)}."
        )
    return _with_odd(raw, narrow ^ low, fault, advice)


def without_odd(raw: RawDetections) -> RawDetections:
    return raw.only((raw.rows["label"] != ODD_LABEL).to_numpy()) if raw.odd else raw


def _with_odd(raw: RawDetections, odd: np.ndarray, fault: str, advice: str) -> RawDetections:
    if not odd.any():
        return raw
    require_few(odd, raw.place, fault, advice, raw.odd)
    remark = f"odd rows are left out: {how_many(odd, raw.place, raw.where, fault)}."
    rows = raw.rows.assign(label=raw.rows["label"].mask(odd, ODD_LABEL))
    return replace(raw, rows=rows, odd=raw.odd + int(odd.sum())).remarking(remark)


def _validate_spreads(raw: RawDetections) -> None:
    rows = raw.rows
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


def without_copies(raw: RawDetections) -> RawDetections:
    """Leave out a row that repeats another, which would count as a false positive."""
    if not raw.origin.may_have_copies:
        return raw
    raw = raw.with_origin(may_have_copies=False)
    # One number rules most rows out, so that few are compared column by column.
    digest = sum(
        np.sqrt(number) * raw.rows[name].to_numpy(float) for number, name in enumerate([*CORNERS, "score"], start=2)
    )
    ordered = np.sort(digest := np.asarray(digest, float))
    if not len(shared := ordered[1:][ordered[1:] == ordered[:-1]]):
        return raw
    repeated = pd.Series(digest).isin(shared).to_numpy(copy=True)
    repeated[repeated] = raw.rows[repeated].duplicated(REQUIRED_COLUMNS)
    if not repeated.any():
        return raw
    remark = f"exact copies of another detection are left out: {repeated.sum():,}."
    return replace(raw, rows=raw.rows[~repeated]).remarking(remark)


def _refuse(raw: RawDetections, bad: pd.Series | np.ndarray, message: str) -> None:
    if bad.any():
        raise UqdetError(f"{raw.place(int(bad.argmax()))}: {message}")
