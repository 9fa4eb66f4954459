"""Fitting the inner and outer boxes by hierarchical conformal prediction (Lee et al., 2023).

On video that would take nine sequences for a level of 0.9, and with ten would cover 99% of their objects. So there the
quantile is the lowest that `bounds.py` shows to reach the level, over the sequences' objects together.
"""

import math

import numpy as np
import scipy

from uqdet.calibration.bounds import Units, highest_cut
from uqdet.calibration.features import DetectionArrays
from uqdet.calibration.parts import Conformal, LinearModel
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.resampling import count_frames


def fit_conformal(
    matches: DetectionArrays,
    residual: np.ndarray,
    level: float,
    sequences: Units | None = None,
    model: LinearModel | None = None,
) -> Conformal:
    """Fit the quantile of the box errors that gives the inner and outer boxes.

    Errors are measured in the `model`'s standard deviation, or else in the detector's own, or else in the size of the
    box. `sequences` is None for independent frames.
    """
    blank = Conformal(
        level=level,
        unit="model" if model else "size" if matches.std is None else "deviation",
        quantile=None,
        frames=count_frames(matches.frame),
        model=model,
    )
    scores = np.abs(residual / blank.units(matches)).max(axis=1)
    if sequences is None:
        return blank.model_copy(update={"quantile": conformal_quantile(scores, matches.frame, level)})
    cut = highest_cut(-scores, sequences, 1 - level)
    return blank.model_copy(update={"quantile": None if cut is None else abs(cut)})


def sequences_of(split: MatchedDetections, frame: np.ndarray) -> Units | None:
    """Group rows by sequence, given each row's `frame` in `split`. None if the frames are independent."""
    if split.sequences.independent:
        return None
    frames, position = np.unique(frame, return_inverse=True)
    return Units.of(position, split.sequences.units(split.images[frames]))


def conformal_quantile(scores: np.ndarray, frame: np.ndarray, level: float) -> float | None:
    """The quantile of the objects' scores at that level, or None if it is infinite.

    Frames are exchangeable and the objects within a frame are not. So each of n frames shares the weight 1 / (n + 1)
    among its objects, and the frame to come puts its own at infinity.
    """
    _, position, counts = np.unique(frame, return_inverse=True, return_counts=True)
    order = np.argsort(scores)
    reached = (1 / counts[position[order]]).cumsum() >= (len(counts) + 1) * level - 1e-9
    return float(scores[order[reached.argmax()]]) if reached.any() else None


def fewest_frames(level: float) -> int:
    """The fewest frames that give a finite quantile."""
    return math.ceil(level / (1 - level) - 1e-9)


def conformal_rank(count: int, level: float) -> int:
    """The rank, from 1, of the conformal quantile among `count` sorted scores."""
    # The allowance keeps a product that is whole, but for rounding, from going up by one.
    return max(math.ceil((count + 1) * level - 1e-9), 1)


def coverage_range(conformal: Conformal, confidence: float) -> tuple[float, float]:
    """The range in which one calibration set's coverage lies. The level holds only on average over such sets.

    This is the beta law for one object a frame (Vovk, 2012). Further objects narrow the spread.
    """
    rank = conformal_rank(conformal.frames, conformal.level)
    low, high = scipy.special.betaincinv(
        rank, conformal.frames + 1 - rank, [(1 - confidence) / 2, (1 + confidence) / 2]
    )
    return float(low), float(high)
