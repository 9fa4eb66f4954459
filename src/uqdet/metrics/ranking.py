"""How well a quantity orders rows, such as wrong ones before right ones. None of these depends on its scale.

Sparsification (Ilg et al., 2018) is the mean error that is left as the most uncertain rows are removed.
"""

from dataclasses import dataclass, replace

import numpy as np

from uqdet.stats.estimate import POSITIVE, UNIT, Estimate, divide
from uqdet.stats.logistic import Logistic, can_fit
from uqdet.stats.ranks import ClusteredValues, ks_statistic
from uqdet.stats.resampling import Resamples, leading_totals

ONE_OUTCOME = "it needs both right and wrong detections"
REMOVED = np.arange(20) / 20
_HALF = 10
_VALUES_AT_ONCE = 2_000_000


def auroc(
    resamples: Resamples, frame: np.ndarray, key: np.ndarray, positive: np.ndarray, reason: str = ONE_OUTCOME
) -> Estimate:
    """The chance that a positive row has a higher key than a negative one; a tie counts half."""
    if positive.all() or not positive.any():
        return Estimate.missing(reason)

    def statistic(totals: np.ndarray) -> np.ndarray:
        high, low = totals
        return divide((high * (low.cumsum(axis=0) - low / 2)).sum(axis=0), high.sum(axis=0) * low.sum(axis=0))

    values = resamples.ranked(statistic, frame, key, [positive, ~positive])
    return resamples.estimate_of_kinds(values, [frame[positive], frame[~positive]], reason, UNIT)


def aurc(resamples: Resamples, frame: np.ndarray, uncertainty: np.ndarray, correct: np.ndarray) -> Estimate:
    """Area under the risk-coverage curve (Geifman et al., 2019): the mean share wrong among the k most certain."""
    if correct.all() or not correct.any():
        return Estimate.missing(ONE_OUTCOME)

    def statistic(totals: np.ndarray) -> np.ndarray:
        rows, wrong = totals
        risk = wrong.cumsum(axis=0) / rows.cumsum(axis=0).clip(min=1)
        return divide((rows * risk).sum(axis=0), rows.sum(axis=0))

    values = resamples.ranked(statistic, frame, uncertainty, [np.ones(len(frame)), ~correct])
    return resamples.estimate(values, frame, ONE_OUTCOME, UNIT)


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


@dataclass(frozen=True)
class Sparsification:
    errors: np.ndarray
    """`(REMOVED, 1 + resamples)`."""
    resamples: Resamples
    frame: np.ndarray

    @classmethod
    def of(
        cls, resamples: Resamples, frame: np.ndarray, uncertainty: np.ndarray, error: np.ndarray
    ) -> "Sparsification":
        """Compute the curve from one or more rows. With the error as its own uncertainty, this is the oracle."""

        def mean_of_rest(totals: np.ndarray) -> np.ndarray:
            rows, total = leading_totals(totals, 1 - REMOVED)
            return divide(total, rows)

        return cls(resamples.ranked(mean_of_rest, frame, uncertainty, [np.ones(len(frame)), error]), resamples, frame)

    def drop_at_half(self) -> Estimate:
        """The error of all rows minus that of the more certain half."""
        return self.resamples.estimate(self.errors[0] - self.errors[_HALF], self.frame, "the errors are not finite")

    def ause(self, oracle: "Sparsification") -> Estimate:
        """The area between this curve and the oracle's, over the error of all rows."""
        area = divide((self.errors - oracle.errors).mean(axis=0).clip(min=0), self.errors[0])
        return self.resamples.estimate(area, self.frame, "there is no error to remove", POSITIVE)


def cross_validated_auroc(
    resamples: Resamples, frame: np.ndarray, fold: np.ndarray, features: np.ndarray, positive: np.ndarray, reason: str
) -> Estimate:
    """The AUROC of a logistic regression on `features`, with each row predicted by a fit on the other folds.

    `reason` says that a fit has too few rows of one kind.

    Every resample is fitted anew: what a weak feature gains is mostly the luck of its fitted weight.
    """
    held_out = [fold == number for number in np.unique(fold)]
    if not held_out or not all(can_fit(positive[~held]) for held in held_out):
        return Estimate.missing(reason)
    # Balanced, or each fold's intercept would mirror the share of positives that it left out.
    models = [Logistic(features[~held], positive[~held], balanced=True) for held in held_out]
    batches = -(-len(frame) * resamples.weights.shape[1] // _VALUES_AT_ONCE)
    values = []
    for frame_weights in np.array_split(resamples.weights, batches, axis=1):
        weights = frame_weights[frame]
        odds = np.empty_like(weights)
        for model, held in zip(models, held_out, strict=True):
            odds[held] = model.refitted_log_odds(weights[~held], features[held])
        values += [_weighted_auroc(*column, positive) for column in zip(odds.T, weights.T, strict=True)]
    return resamples.estimate_of_kinds(np.array(values), [frame[positive], frame[~positive]], reason, UNIT)


def _weighted_auroc(key: np.ndarray, weights: np.ndarray, positive: np.ndarray) -> np.ndarray:
    cell = np.unique(key, return_inverse=True)[1]
    high, low = np.bincount(cell, weights * positive), np.bincount(cell, weights * ~positive)
    return divide(high @ (low.cumsum() - low / 2), high.sum() * low.sum())
