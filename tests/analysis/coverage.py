"""How often the intervals hold the truth, on simulated frames whose detections are not independent.

`python -m tests.analysis.coverage` prints the table in docs/validation.md.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit
from scipy.stats import norm

from uqdet.metrics.average_precision import average_precision, mean_ap
from uqdet.metrics.calibration_error import Forecasts, calibration_error
from uqdet.metrics.ranking import auroc, cross_validated_auroc, min_uncertainty_error
from uqdet.stats.ranks import ClusteredValues, ks_statistic
from uqdet.stats.resampling import Resamples

PER_FRAME = 15


class Draw(NamedTuple):
    resamples: Resamples
    frame: np.ndarray
    chance: np.ndarray
    correct: np.ndarray
    noise: np.ndarray
    """Standard normal; a third of its variance is shared within a frame."""


def draw(rng, frames, resamples):
    frame = np.repeat(np.arange(frames), rng.poisson(PER_FRAME, frames))

    def clustered():
        return np.sqrt(1 / 3) * rng.normal(size=frames)[frame] + np.sqrt(2 / 3) * rng.normal(size=len(frame))

    chance = 0.05 + 0.9 * expit(2 * clustered() - 1)
    return Draw(
        Resamples(frames, resamples, rng.integers(2**32)), frame, chance, norm.cdf(clustered()) < chance, clustered()
    )


def ap(data, blur=0.0):
    return average_precision(
        data.resamples, data.frame, logit(data.chance) + blur * data.noise, data.correct, data.frame[data.correct]
    )


def rare_map(data):
    label = _labels(data)
    parts = (
        data._replace(**{name: getattr(data, name)[label == number] for name in data._fields[1:]})
        for number in range(4)
    )
    return mean_ap(map(ap, parts))


def _labels(data):
    """Four classes, with 70, 20, 8 and 2% of the detections."""
    return np.searchsorted([0.7, 0.9, 0.98], np.random.default_rng(0).random(len(data.frame)))


def d_ece(data, excess):
    return calibration_error(data.resamples, Forecasts(data.frame, data.chance + excess, data.correct), 60)


def laece(data, excess):
    overlap = 0.95 + 0.1 * (norm.cdf(data.noise) - 0.5)
    label = _labels(data)
    return calibration_error(
        data.resamples, Forecasts(data.frame, 0.95 * data.chance + excess, overlap * data.correct, label), 25
    )


def ks(first, second, distance):
    """Between two normal distributions whose true KS statistic is `distance`."""
    offset = 2 * norm.ppf((1 + distance) / 2)
    return ks_statistic(
        ClusteredValues(first.noise, first.frame, first.resamples),
        ClusteredValues(second.noise + offset, second.frame, second.resamples),
    )


def ks_with_a_steady_tail(first, second):
    """A gap of 0.04 among the highest values, which hardly varies, and the largest, of 0.06, in the noisy middle."""

    def sample(data, offset, in_tail):
        place = np.arange(len(data.frame)) % 50
        values = np.where(place < in_tail, 200, np.where(place < 5, 100, data.noise + offset))
        return ClusteredValues(values, data.frame, data.resamples)

    return ks_statistic(sample(first, 0, 3), sample(second, 2 * norm.ppf((1 + 0.06 / 0.9) / 2), 1))


def auroc_gain(data, gain):
    """Of a second normal feature, over a first with an AUROC of 0.65, on a fifth of the rows."""
    rng = np.random.default_rng(int(1e9 * data.chance[0]))
    rows = rng.random(len(data.frame)) < 0.2
    frame, positive = data.frame[rows], rng.random(rows.sum()) < 0.25
    first, both = np.sqrt(2) * norm.ppf([0.65, 0.65 + gain])
    features = np.column_stack([rng.normal(size=len(frame)), data.noise[rows]])
    features += positive[:, None] * [first, np.sqrt(both**2 - first**2)]
    together, alone = (
        cross_validated_auroc(data.resamples, frame, frame % 5, features[:, :count], positive, "") for count in (2, 1)
    )
    return together - alone


def _score_ks(a, b):
    return ks_statistic(
        ClusteredValues(a.chance, a.frame, a.resamples), ClusteredValues(b.chance, b.frame, b.resamples)
    )


# Name: the estimate from two independent draws, and its true value (None: from a very large draw).
CASES: dict[str, tuple[Callable, float | None]] = {
    "a mean": (lambda a, _: a.resamples.mean(a.frame, a.noise, ""), 0.0),
    "AP": (lambda a, _: ap(a), None),
    "AP, paired difference": (lambda a, _: ap(a, 0.5) - ap(a), None),
    "mAP with a class of 2%": (lambda a, _: rare_map(a), None),
    "AUROC": (lambda a, _: auroc(a.resamples, a.frame, a.chance, a.correct), None),
    **{
        f"cross-validated AUROC gain of {true}": (lambda a, _, true=true: auroc_gain(a, true), true)
        for true in (0, 0.02)
    },
    "minimum uncertainty error": (lambda a, _: min_uncertainty_error(a.resamples, a.frame, -a.chance, a.correct), None),
    **{f"D-ECE of {true}": (lambda a, _, true=true: d_ece(a, true), true) for true in (0, 0.01, 0.05)},
    "D-ECE, paired difference of 0.05": (lambda a, _: d_ece(a, 0.05) - d_ece(a, 0), 0.05),
    **{f"LaECE of {true}": (lambda a, _, true=true: laece(a, true), true) for true in (0, 0.05)},
    **{f"KS of {true}": (partial(ks, distance=true), true) for true in (0, 0.03, 0.3)},
    "KS of 0.06, beside a steady gap of 0.04": (ks_with_a_steady_tail, 0.06),
    "KS, paired difference of 0.1": (lambda a, b: ks(a, b, 0.1) - _score_ks(a, b), 0.1),
}


@cache
def _population():
    return draw(np.random.default_rng(99), 50_000, 1)


def coverage(name, frames, trials, resamples):
    """The share of intervals that hold the truth, and their mean width over what the estimates' real errors need."""
    estimator, truth = CASES[name]
    truth = estimator(_population(), None).value if truth is None else truth
    rng = np.random.default_rng(0)
    estimates = [estimator(draw(rng, frames, resamples), draw(rng, frames, resamples)) for _ in range(trials)]
    value, low, high = np.array([(estimate.value, *estimate.interval(0.95)[:2]) for estimate in estimates]).T
    # An interval around its estimate must span the spread over the trials, and reach across the bias.
    needed = 2 * norm.ppf(0.975) * value.std() + abs(value.mean() - truth)
    return float(np.mean((low <= truth) & (truth <= high))), float(np.mean(high - low) / needed)


if __name__ == "__main__":
    for case in CASES:
        shares = [f"{coverage(case, frames, trials=400, resamples=300)[0]:.2f}" for frames in (30, 120, 500)]
        print(f"| {case} | {' | '.join(shares)} |", flush=True)
