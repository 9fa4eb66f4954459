"""The learned models of `calibration/learned.py`, tried on labelled detections."""

import numpy as np

from uqdet.analysis.params import Regression, Repairs
from uqdet.calibration.features import Features, features_of, rows_of
from uqdet.calibration.learned import Trial, learn_matches, learn_sides
from uqdet.metrics.box_errors import BoxErrors
from uqdet.metrics.matched import MatchedDetections

_MIN_STD = Regression().min_std


def split_features(split: MatchedDetections) -> Features:
    variance = split.detections.box_variance()
    return features_of(split.detections, std=None if variance is None else np.sqrt(variance.clip(min=_MIN_STD**2)))


def match_trial(split: MatchedDetections, features: Features) -> Trial | None:
    """On the rows of `split.judged(0)`."""
    rows = split.judged(0)
    outcomes = split.score[rows], _names(split, rows), split.match.correct[rows], split.frame[rows]
    return learn_matches(rows_of(features, rows), *outcomes, Repairs().min_per_class)


def side_trial(errors: BoxErrors, features: Features) -> Trial | None:
    std, label = errors.std(floor=_MIN_STD), _names(errors.split, errors.rows)
    own = None if std is None else (std, errors.family)
    return learn_sides(rows_of(features, errors.rows), label, errors.residual, errors.lengths, errors.frame, own)


def _names(split: MatchedDetections, rows: np.ndarray) -> np.ndarray:
    return np.array(split.classes, object)[split.label[rows]]
