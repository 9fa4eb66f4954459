"""Uncertainty from a results file alone: the chance of a match, and a Laplace standard deviation for each side.

Each model is kept only if it beats its plain rival on frames that neither was fitted on.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, xlogy

from uqdet.calibration.boxes import MIN_MATCHES
from uqdet.calibration.features import BOX_FEATURES, MATCH_FEATURES, OWN_STD, Features, rows_of
from uqdet.calibration.linear import LinearModel, fit_linear
from uqdet.calibration.scores import fit_scores
from uqdet.core.variants import BoxFamily
from uqdet.metrics.families import FAMILIES
from uqdet.stats.logistic import can_fit

MIN_FRAMES_TO_LEARN = 20
_FOLDS = 5
_MAX_ROWS = 50_000
"""A few dozen weights gain nothing from more."""
_MATCH_PENALTY, _BOX_PENALTY = 3.0, 100.0


@dataclass(frozen=True)
class Trial:
    """The outcome of cross-validation by frame."""

    model: LinearModel | None
    """Fitted on all frames. None if the plain rival does as well."""
    held_out: np.ndarray
    """The winner's prediction for each row, from a fit on the other folds."""


def match_chance(model: LinearModel, features: Features, label: np.ndarray) -> np.ndarray:
    return expit(model.predict(features, label)[:, 0])


def side_std(model: LinearModel, features: Features, label: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`(n, 4)` pixels. The model gives the logarithm of the Laplace scale over the box's width or height."""
    return math.sqrt(2) * np.exp(model.predict(features, label)) * lengths


def learn_matches(
    features: Features, score: np.ndarray, label: np.ndarray, correct: np.ndarray, frame: np.ndarray, min_per_class: int
) -> Trial | None:
    """Against Platt scaling, by log loss. None on too few frames or detections."""
    from sklearn.linear_model import LogisticRegression

    fold = _folds(frame)
    if fold is None or not all(can_fit(correct[_thinned(np.flatnonzero(fold != n))]) for n in range(_FOLDS)):
        return None

    def fit(rows: np.ndarray) -> LinearModel:
        estimator = LogisticRegression(C=1 / _MATCH_PENALTY, solver="newton-cholesky")
        return fit_linear(estimator, MATCH_FEATURES, rows_of(features, rows), correct[rows, None], label[rows])

    def platt(seen: np.ndarray, new: np.ndarray) -> np.ndarray:
        fitted = fit_scores(score[seen], pd.Series(label[seen]), correct[seen], min_per_class)
        assert fitted is not None
        return fitted.apply(score[new], pd.Series(label[new]), "platt")

    def log_loss(chance: np.ndarray) -> np.ndarray:
        chance = chance.clip(1e-9, 1 - 1e-9)
        return -xlogy(correct, chance) - xlogy(~correct, 1 - chance)

    learned = _out_of_fold(fold, lambda seen, new: match_chance(fit(seen), rows_of(features, new), label[new]))
    plain = _out_of_fold(fold, platt)
    if _is_gain(log_loss(plain) - log_loss(learned), frame):
        return Trial(fit(_thinned(np.arange(len(frame)))), learned)
    return Trial(None, plain)


def learn_sides(
    features: Features,
    label: np.ndarray,
    residual: np.ndarray,
    lengths: np.ndarray,
    frame: np.ndarray,
    own: tuple[np.ndarray, BoxFamily] | None = None,
) -> Trial | None:
    """On matched detections, by NLL. None on too few frames or errors.

    The rival is the detector's `own` standard deviation times a factor, or else a fixed share of the box's size.
    """
    from sklearn.linear_model import GammaRegressor

    fold = _folds(frame)
    if fold is None or any(residual[fold != n].any(axis=1).sum() < MIN_MATCHES for n in range(_FOLDS)):
        return None
    names = (*BOX_FEATURES, OWN_STD) if own else BOX_FEATURES
    unit, family = own or (lengths, "laplace")
    error = (np.abs(residual) / lengths).clip(min=1e-5)

    def fit(rows: np.ndarray) -> LinearModel:
        # Gamma regression minimises error / b + log b, which is the Laplace NLL.
        estimator = GammaRegressor(alpha=_BOX_PENALTY / error[rows].size, solver="newton-cholesky")
        return fit_linear(estimator, names, rows_of(features, rows), error[rows])

    learned = _out_of_fold(
        fold, lambda seen, new: side_std(fit(seen), rows_of(features, new), label[new], lengths[new])
    )
    plain = _out_of_fold(fold, lambda seen, new: FAMILIES[family].fit_std(residual[seen] / unit[seen]) * unit[new])
    gain = FAMILIES[family].nll(residual, plain) - FAMILIES["laplace"].nll(residual, learned)
    if _is_gain(gain.mean(axis=1), frame):
        return Trial(fit(_thinned(np.arange(len(frame)))), learned)
    return Trial(None, plain)


def _folds(frame: np.ndarray) -> np.ndarray | None:
    distinct, position = np.unique(frame, return_inverse=True)
    if len(distinct) < MIN_FRAMES_TO_LEARN:
        return None
    return np.random.default_rng(0).permutation(len(distinct))[position] % _FOLDS


def _out_of_fold(fold: np.ndarray, predict: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    held = [np.flatnonzero(fold == number) for number in range(_FOLDS)]
    parts = [predict(_thinned(np.flatnonzero(fold != number)), rows) for number, rows in enumerate(held)]
    return np.concatenate(parts)[np.argsort(np.concatenate(held))]


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows if len(rows) <= _MAX_ROWS else np.random.default_rng(0).choice(rows, _MAX_ROWS, replace=False)


def _is_gain(gain: np.ndarray, frame: np.ndarray) -> bool:
    """By more than a standard error over frames, so that luck rarely displaces the simpler rival."""
    totals = np.bincount(np.unique(frame, return_inverse=True)[1], gain)
    return bool(totals.mean() > totals.std(ddof=1) / math.sqrt(len(totals)))
