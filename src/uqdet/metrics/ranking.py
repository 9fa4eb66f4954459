"""How well a quantity puts one kind of row above another. None of these depends on its scale."""

from dataclasses import replace

import numpy as np

from uqdet.stats.estimate import UNIT, Estimate, divide
from uqdet.stats.ks import ClusteredValues, ks_statistic
from uqdet.stats.resampling import Resamples, count_frames

ONE_OUTCOME = "it needs both right and wrong detections"


def auroc(
    resamples: Resamples, frame: np.ndarray, key: np.ndarray, positive: np.ndarray, reason: str = ONE_OUTCOME
) -> Estimate:
    """The chance that a positive row has a higher key than a negative one; a tie counts half."""
    if positive.all() or not positive.any():
        return Estimate.missing(reason)

    def statistic(totals: np.ndarray) -> np.ndarray:
        high, low = totals
        return divide((high * (low.cumsum(axis=0) - low / 2)).sum(axis=0), high.sum(axis=0) * low.sum(axis=0))

    frames = min(count_frames(frame[positive]), count_frames(frame[~positive]))
    return Estimate.of(resamples.ranked(statistic, frame, key, [positive, ~positive]), frames, reason, UNIT)


def aurc(resamples: Resamples, frame: np.ndarray, uncertainty: np.ndarray, correct: np.ndarray) -> Estimate:
    """Area under the risk-coverage curve (Geifman et al., 2019): the mean share wrong among the k most certain."""
    if correct.all() or not correct.any():
        return Estimate.missing(ONE_OUTCOME)

    def statistic(totals: np.ndarray) -> np.ndarray:
        rows, wrong = totals
        risk = wrong.cumsum(axis=0) / rows.cumsum(axis=0).clip(min=1)
        return divide((rows * risk).sum(axis=0), rows.sum(axis=0))

    values = resamples.ranked(statistic, frame, uncertainty, [np.ones(len(frame)), ~correct])
    return Estimate.of(values, count_frames(frame), ONE_OUTCOME, UNIT)


def min_uncertainty_error(
    resamples: Resamples, frame: np.ndarray, uncertainty: np.ndarray, correct: np.ndarray
) -> Estimate:
    """Miller et al. (2019): at the best threshold, the mean of the share of right rejected and of wrong accepted."""
    if correct.all() or not correct.any():
        return Estimate.missing(ONE_OUTCOME)
    right, wrong = (ClusteredValues(uncertainty[rows], frame[rows], resamples) for rows in (correct, ~correct))
    gap = ks_statistic(right, wrong, one_sided=True)
    assert gap.draws is not None
    return replace(
        gap, value=(1 - gap.value) / 2, draws=(1 - gap.draws) / 2, too_high=gap.too_low / 2, too_low=gap.too_high / 2
    )
