"""Fitting the score maps and the model of box errors, and choosing among them by cross-validation.

A map or model replaces a plainer one only if it is better by more than a standard error. Folds and standard errors go
by `unit`, which is `(rows,)`: each row's sequence, or its frame if the frames are independent.
"""

import math
from collections.abc import Callable, Sequence
from typing import get_args

import numpy as np
import scipy  # it loads `optimize`, which is slow to import, on first use

from uqdet.calibration.features import BOX_FEATURES, MATCH_FEATURES, OWN_STD, DetectionArrays, logit
from uqdet.calibration.parts import PLAIN_MAPS, LinearModel, ScoreMap, ScoreMapName, ScoreMaps, Term, term_value
from uqdet.core.families import family_named
from uqdet.core.variants import BoxFamily
from uqdet.metrics.box_errors import MIN_MATCHES
from uqdet.metrics.matching import rows_by_key
from uqdet.stats.logistic import can_fit, fit_logistic
from uqdet.stats.resampling import count_frames
from uqdet.stats.splitting import folds, sample

MIN_FRAMES_TO_LEARN = 20
SAMPLED_DETECTIONS, SAMPLED_MATCHES, SAMPLED_FRAMES = 20_000, 5_000, 100
"""The learned models see a sample of frames with this many rows. A few dozen weights gain little from more."""
_MATCH_PENALTY, _BOX_PENALTY = 3.0, 100.0
_MAX_CLASSES, _MIN_ROWS_OF_CLASS = 100, 20
_NEWTON_STEPS, _CONVERGED = 100, 1e-3

_Derivatives = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Takes each row's linear sum and target, and returns the first and second derivative of its loss."""


def fit_score_maps(found: DetectionArrays, correct: np.ndarray, min_per_class: int) -> ScoreMaps:
    """Platt's and the isotonic map. A class gets its own if it has `min_per_class` right and wrong detections."""
    return ScoreMaps(
        pooled=_fit_map(found.score, correct),
        by_class={
            name: _fit_map(found.score[rows], correct[rows])
            for name, rows in zip(found.classes, rows_by_key(found.label, len(found.classes)), strict=True)
            if min(correct[rows].sum(), (~correct[rows]).sum()) >= min_per_class
        },
    )


def fit_match_model(found: DetectionArrays, correct: np.ndarray) -> LinearModel:
    """Logistic regression on the features, with an offset for each of the commonest classes."""

    def log_loss(total: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chance = scipy.special.expit(total)
        return chance - target, chance * (1 - chance)

    counts = np.bincount(found.label)
    common = sorted(n for n in np.argsort(-counts, kind="stable")[:_MAX_CLASSES] if counts[n] >= _MIN_ROWS_OF_CLASS)
    start = math.log(correct.sum() / (~correct).sum())
    return _fit_linear(found, MATCH_FEATURES, common, correct[:, None], log_loss, start, _MATCH_PENALTY)


def fit_box_model(found: DetectionArrays, residual: np.ndarray) -> LinearModel:
    """Minimise the Laplace NLL, error / b + log b, where log b is linear in the features."""

    def laplace_nll(total: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ratio = target * np.exp(-total)
        return 1 - ratio, ratio

    names = BOX_FEATURES if found.std is None else (*BOX_FEATURES, OWN_STD)
    error = (np.abs(residual) / found.lengths).clip(min=1e-5)
    return _fit_linear(found, names, [], error, laplace_nll, math.log(error.mean()), _BOX_PENALTY)


def held_out_chances(
    found: DetectionArrays, correct: np.ndarray, min_per_class: int, unit: np.ndarray
) -> dict[ScoreMapName, np.ndarray] | None:
    """Each map's chances, from fits on the other folds. None on too few frames, or right or wrong detections."""
    splits = _cross_validation(found, unit, SAMPLED_DETECTIONS)
    if not splits or not all(can_fit(correct[seen]) for seen, _ in splits):
        return None
    chances: dict[ScoreMapName, np.ndarray] = {name: np.empty(len(correct)) for name in get_args(ScoreMapName)}
    for seen, new in splits:
        training, held_out = found.take(seen), found.take(new)
        chances["learned"][new] = fit_match_model(training, correct[seen]).chance(held_out)
        maps = fit_score_maps(training, correct[seen], min_per_class)
        for name in PLAIN_MAPS:
            chances[name][new] = maps.chance(held_out, name)
    return chances


def best_score_map(chances: dict[ScoreMapName, np.ndarray], correct: np.ndarray, unit: np.ndarray) -> ScoreMapName:
    """Choose a score map by its held-out chances.

    The learned model must beat Platt's map by log loss. The isotonic map must beat the winner by the Brier score, since
    it gives chances of exactly 0 and 1, whose log loss may be infinite.
    """
    of_outcome = {name: np.where(correct, chance, 1 - chance).clip(min=1e-9) for name, chance in chances.items()}
    best: ScoreMapName = "learned" if _is_gain(np.log(of_outcome["learned"] / of_outcome["platt"]), unit) else "platt"
    if "isotonic" in chances and _is_gain((1 - of_outcome[best]) ** 2 - (1 - of_outcome["isotonic"]) ** 2, unit):
        return "isotonic"
    return best


def held_out_stds(
    found: DetectionArrays, residual: np.ndarray, family: BoxFamily, unit: np.ndarray
) -> tuple[bool, np.ndarray] | None:
    """Whether the learned model beats its rival by NLL, and the winner's standard deviations from the other folds.

    The rival is the detector's own standard deviation of that `family` times a factor, or without one a fixed share
    of the box's size. None on too few frames or box errors.
    """
    splits = _cross_validation(found, unit, SAMPLED_MATCHES)
    if not splits or any(residual[seen].any(axis=1).sum() < MIN_MATCHES for seen, _ in splits):
        return None
    basis, rival = (found.lengths, family_named("laplace")) if found.std is None else (found.std, family_named(family))
    learned, plain = np.empty_like(residual), np.empty_like(residual)
    for seen, new in splits:
        learned[new] = fit_box_model(found.take(seen), residual[seen]).std(found.take(new))
        plain[new] = rival.fit_std(residual[seen] / basis[seen]) * basis[new]
    wins = _is_gain((rival.nll(residual, plain) - family_named("laplace").nll(residual, learned)).mean(axis=1), unit)
    return wins, learned if wins else plain


def _cross_validation(found: DetectionArrays, unit: np.ndarray, most_rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each fold, the rows to fit on and the rows to predict. Empty on too few frames."""
    if count_frames(found.frame) < MIN_FRAMES_TO_LEARN or count_frames(unit) < 2:
        return []
    fold = folds(unit)
    others = [np.flatnonzero(fold != number) for number in range(fold.max() + 1)]
    return [
        (seen[sample(found.frame[seen], most_rows, SAMPLED_FRAMES)], np.flatnonzero(fold == number))
        for number, seen in enumerate(others)
    ]


def _is_gain(gain: np.ndarray, unit: np.ndarray) -> bool:
    """Whether the gain exceeds its standard error over units, so that luck rarely displaces the plainer rival."""
    totals = np.bincount(np.unique(unit, return_inverse=True)[1], gain)
    return bool(totals.mean() > totals.std(ddof=1) / math.sqrt(len(totals)))


def _fit_map(score: np.ndarray, correct: np.ndarray) -> ScoreMap:
    # The weak penalty keeps the slope finite when the score separates right from wrong perfectly.
    slope, intercept = fit_logistic(logit(score), correct, np.ones((len(score), 1)), ridge=0.01)[0]
    scores, place, counts = np.unique(score, return_inverse=True, return_counts=True)
    rising = scipy.optimize.isotonic_regression(np.bincount(place, correct) / counts, weights=counts)
    knots = np.union1d(rising.blocks[:-1], rising.blocks[1:] - 1)
    return ScoreMap(slope=slope, intercept=intercept, scores=scores[knots].tolist(), chances=rising.x[knots].tolist())


def _fit_linear(
    found: DetectionArrays,
    names: Sequence[str],
    classes: Sequence[int],
    target: np.ndarray,
    derivatives: _Derivatives,
    start: float,
    penalty: float,
) -> LinearModel:
    """Newton's method from the intercept `start`, with a ridge on the standardised features and the class offsets.

    `target` is `(n, 1)` or `(n, 4)`. Importing scikit-learn for this would take longer than all fits of a calibration.
    """
    values = np.array([np.broadcast_to(term_value(found, name), target.shape).ravel() for name in names]).T
    mean, spread = values.mean(axis=0), values.std(axis=0)
    spread = np.where(spread < 1e-9, 1, spread)
    dense = np.column_stack([np.ones(target.size), (values - mean) / spread])
    # A row has at most one class. As dense columns, 80 classes would take ten times as long as the features.
    number = np.full(len(found.classes), len(classes))
    number[list(classes)] = np.arange(len(classes))
    offset = number[found.label].repeat(target.shape[1])
    width = dense.shape[1]
    ridge, fit = np.full(width + len(classes), penalty), np.zeros(width + len(classes))
    ridge[0], fit[0] = 1e-9, start

    def predicted(weights: np.ndarray) -> np.ndarray:
        return dense @ weights[:width] + (np.append(weights[width:], 0)[offset] if len(classes) else 0)

    def by_class(column: np.ndarray) -> np.ndarray:
        return np.bincount(offset, column, len(classes) + 1)[:-1] if len(classes) else np.empty(0)

    for _ in range(_NEWTON_STEPS):
        slope, curvature = derivatives(predicted(fit), target.ravel())
        weighted = dense * curvature[:, None]
        mixed = np.column_stack([by_class(column) for column in weighted.T])
        hessian = np.block([[dense.T @ weighted, mixed.T], [mixed, np.diag(mixed[:, 0])]])
        gradient = np.append(slope @ dense, by_class(slope))
        step = np.linalg.solve(hessian + np.diag(ridge), gradient + ridge * fit)
        # A full step can overshoot where right and wrong hardly overlap, or where a few errors are huge.
        fit -= step / max(np.sqrt(np.mean(predicted(step) ** 2)), 1)
        if np.abs(step).max() < _CONVERGED:
            break
    weights = fit[1 : 1 + len(names)] / spread
    terms = {
        # A score below any that was seen must go on lowering the result.
        name: Term(weight=weight, low=None if name == "logit" else low, high=high)
        for name, weight, low, high in zip(names, weights, values.min(axis=0), values.max(axis=0), strict=True)
    }
    offsets = {found.classes[label]: value for label, value in zip(classes, fit[1 + len(names) :], strict=True)}
    return LinearModel(intercept=fit[0] - weights @ mean, terms=terms, by_class=offsets)
