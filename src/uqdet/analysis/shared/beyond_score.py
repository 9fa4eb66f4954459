"""Does an uncertainty tell right from wrong detections any better than the score alone does?"""

import numpy as np

from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.calibration.boxes import box_lengths
from uqdet.calibration.scores import logit
from uqdet.metrics.calibration_error import NO_DETECTIONS
from uqdet.metrics.ranking import auroc
from uqdet.stats.estimate import Estimate
from uqdet.stats.logistic import MIN_PER_OUTCOME, Logistic, can_fit, safe_log

GAINS = ("log_loss_gain", "auroc_gain")
UNCERTAINTIES = ("variance", "box_std")
FEW_OUTCOMES = f"the fit frames have fewer than {MIN_PER_OUTCOME} right or wrong detections"


def gain_beyond_score(
    fit: MatchedDetections, scored: MatchedDetections, uncertainty: str, min_score: float
) -> dict[str, Estimate]:
    """GAINS on `scored` of a model of correctness that is fitted on `fit` with the uncertainty, over one without."""
    fit_rows, rows = fit.judged(min_score), scored.judged(min_score)
    outcome, correct = fit.match.correct[fit_rows], scored.match.correct[rows]
    fit_features, features = _features(fit, fit_rows, uncertainty), _features(scored, rows, uncertainty)
    if features is None or fit_features is None:
        return dict.fromkeys(GAINS, Estimate.missing(f"the detector gives no {uncertainty}"))
    if not can_fit(outcome):
        return dict.fromkeys(GAINS, Estimate.missing(FEW_OUTCOMES))
    without = Logistic(fit_features[:, 1:], outcome).log_odds(features[:, 1:])
    having = Logistic(fit_features, outcome).log_odds(features)
    resamples, frame, sign = scored.resamples, scored.frame[rows], np.where(correct, -1, 1)
    saved = np.logaddexp(0, sign * without) - np.logaddexp(0, sign * having)
    return {
        "log_loss_gain": resamples.mean(frame, saved, NO_DETECTIONS),
        "auroc_gain": auroc(resamples, frame, having, correct) - auroc(resamples, frame, without, correct),
    }


def _features(split: MatchedDetections, rows: np.ndarray, uncertainty: str) -> np.ndarray | None:
    """The uncertainty's logarithm, then what the model without it gets.

    That is a cubic in the score's logit and log s(1 - s), so that a variance which only mirrors the score gains
    nothing; and for a box's standard deviation, the size of the box.
    """
    odds = logit(split.score[rows])
    given = [odds, odds**2, odds**3, -np.logaddexp(0, odds) - np.logaddexp(0, -odds)]
    if uncertainty == "variance":
        variance = split.column("score_var")
        return None if variance is None else np.column_stack([safe_log(variance[rows]), *given])
    variance = split.detections.box_variance()
    if variance is None:
        return None
    size = np.log(box_lengths(split.boxes[rows])).mean(axis=1)
    return np.column_stack([safe_log(variance[rows]).mean(axis=1), size, *given])
