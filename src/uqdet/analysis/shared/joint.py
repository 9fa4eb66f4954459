"""The errors of a box's four sides together."""

import numpy as np

from uqdet.analysis.shared.box_errors import BoxErrors
from uqdet.core.boxes import SIDES
from uqdet.core.covariance import PAIRS, to_matrices
from uqdet.metrics import box_scores
from uqdet.metrics.box_nll import gaussian_box_nll
from uqdet.metrics.box_scores import NO_MATCHES
from uqdet.stats.estimate import Estimate, divide
from uqdet.stats.findings import Findings
from uqdet.stats.resampling import count_frames

_CORRELATION = (-1.0, 1.0)


def add_joint_scores(findings: Findings, errors: BoxErrors, std: np.ndarray, min_std: float) -> None:
    split, frame, residual = errors.split, errors.frame, errors.residual
    if (covariance := _full_covariance(errors)) is None:
        nll = box_scores.nll(residual, std, errors.family).sum(axis=1)
        return findings.pooled(split.name, "joint_nll", split.resamples.mean(frame, nll, NO_MATCHES))
    nll = gaussian_box_nll(residual, covariance, min_std**2)
    gain = nll - box_scores.nll(residual, std, "gaussian").sum(axis=1)
    findings.pooled(split.name, "joint_nll", split.resamples.mean(frame, nll, NO_MATCHES))
    findings.pooled(split.name, "joint_nll_minus_diagonal", split.resamples.mean(frame, gain, NO_MATCHES))
    for first, second in PAIRS:
        pair, stated = f"{SIDES[first]}-{SIDES[second]}", covariance[:, first, second] / std[:, [first, second]].prod(1)
        findings.add(split.name, "stated_correlation", split.resamples.mean(frame, stated, NO_MATCHES), pair)
        a, b = (residual / std)[:, [first, second]].T
        ab, aa, bb = (split.resamples.total(frame, product) for product in (a * b, a * a, b * b))
        observed = Estimate.of(divide(ab, np.sqrt(aa * bb)), count_frames(frame), NO_MATCHES, _CORRELATION)
        findings.add(split.name, "observed_correlation", observed, pair)


def covariance_root(errors: BoxErrors) -> np.ndarray | None:
    """`(n, 4, 4)`; None for independent sides. Cholesky's would fail on the singular covariance of a few passes."""
    if (covariance := _full_covariance(errors)) is None:
        return None
    variance, directions = np.linalg.eigh(covariance)
    return directions * np.sqrt(variance.clip(min=0))[:, None] @ directions.transpose(0, 2, 1)


def _full_covariance(errors: BoxErrors) -> np.ndarray | None:
    detections = errors.split.detections
    packed = detections.covariance_rows() if len(detections.rows) and detections.has_full_covariance else None
    return None if packed is None else to_matrices(packed[errors.rows])
