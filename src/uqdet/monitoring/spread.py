"""How far the mean of consecutive frames strays from the reference's mean when nothing has shifted."""

from collections.abc import Sequence

import numpy as np
import scipy

Series = Sequence[np.ndarray]
"""For each sequence, `(frames,)` one value per frame in order. Independent frames are one sequence."""

_MIN_VARIANCE = 0.25
"""A fair coin's variance. With less, as in a reference without any empty frame, a single frame would fire the alarm."""
_FARTHEST = 10.0
_LAGS = 5


class Spread:
    """How much values vary within their sequences, and between them. `more` sequences count only for the former."""

    def __init__(self, sequences: Series, more: Series = ()) -> None:
        self.series = sequences
        self.lengths = np.array([len(each) for each in sequences])
        means = np.array([each.mean() for each in sequences])
        self.mean = float(np.average(means, weights=self.lengths))
        residuals = [each - each.mean() for each in (*sequences, *more)]
        self._free = sum(map(len, residuals)) - len(residuals)
        self.autocovariance = _autocovariance(residuals)
        """`(lags,)` within sequences, from lag 0. Independent frames have that one alone."""
        self.between = 0.0
        """The variance of the sequences' own levels."""
        if len(sequences) > 1:
            self.between = max(float(means.var(ddof=1) - np.mean([self.within(n) for n in self.lengths])), 0)
        self.autocovariance[0] = max(self.autocovariance[0], _MIN_VARIANCE - self.between, 1e-12)
        self._own_variances = self._variances_of_mean(self.lengths)

    def within(self, frames: int) -> float:
        """The variance of the mean of so many consecutive frames, about their sequence's level."""
        near = self.autocovariance[:frames]
        return float(2 * near @ (1 - np.arange(len(near)) / frames) - near[0]) / frames

    def limit(self, lengths: np.ndarray, chance: float, chance_between: float) -> float:
        """The distance from `mean` beyond which the mean of some new stretches is unlikely.

        The stretches have these `lengths`, and each is from another sequence. Variation within sequences passes the
        limit with the two-sided `chance`, and variation between them with `chance_between`.
        """
        within, between = self._variances_of_mean(lengths) + self._own_variances
        degrees = [self._degrees(lengths.max()), max(len(self.lengths) - 1, 1)]
        t_within, t_between = scipy.special.stdtrit(degrees, [chance / 2, chance_between / 2])
        return float(np.sqrt(t_within**2 * within + t_between**2 * between))

    def largest_variance(self, chance: float) -> float:
        """An upper confidence bound on a frame's variance within its sequence, which few alike frames understate."""
        degrees = self._degrees(1)
        return float(self.within(1) * degrees / scipy.special.chdtri(degrees, 1 - chance))

    def _degrees(self, frames: int) -> float:
        """The degrees of freedom of `within`."""
        lag = np.arange(len(self.autocovariance))
        weight = np.maximum(1 - lag / frames, self.autocovariance / self.autocovariance[0])
        return float(max(self._free / (2 * weight @ weight - 1), 1))

    def _variances_of_mean(self, lengths: np.ndarray) -> np.ndarray:
        weights = (lengths / lengths.sum()) ** 2
        return np.array([weights @ [self.within(n) for n in lengths], weights.sum() * self.between])


def normal_scores(reference: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's rank in the reference, as a standard normal quantile. NaN ranks lowest.

    The scale goes on beyond the reference's range, more slowly on a side where the reference has a long tail.
    """
    order, ranked = np.sort(np.nan_to_num(reference, nan=-np.inf)), np.nan_to_num(values, nan=-np.inf)
    middle = (np.searchsorted(order, ranked, "left") + np.searchsorted(order, ranked, "right") + 1) / 2
    scores, known = scipy.special.ndtri(middle / (len(order) + 1)), reference[~np.isnan(reference)]
    if not len(known):
        return scores
    edge, reach = values.clip(known.min(), known.max()), scipy.special.ndtri(1 - 1 / (len(known) + 2))
    unit = np.maximum(np.abs(edge - np.median(known)) / reach, max(known.std(), 1e-3 * np.abs(known).max(), 1e-12))
    beyond = np.nan_to_num((values - edge) / unit).clip(-_FARTHEST, _FARTHEST)
    # A frame counts as far out only as far as a neighbour is, so that no outlier carries a window.
    around = np.pad(beyond, 1)
    return scores + np.median([around[:-2], beyond, around[2:]], axis=0)


def is_smooth(sequences: Series) -> bool:
    """Whether the values look like video: a frame is nearer to the next than to a later one.

    A correlation would not do, since a shift causes one too.
    """
    long = [each for each in sequences if len(each) > _LAGS]
    gaps = [np.abs(each[_LAGS:] - each[:-_LAGS]) - np.abs(np.diff(each)[: 1 - _LAGS]) for each in long]
    signs = np.sign(np.concatenate([[0], *gaps]))
    return bool(signs.sum() > 3 * np.sqrt(signs @ signs))


def drift_variance(sequences: Series) -> float:
    """Estimate a frame's variance in a way that a sudden shift hardly raises.

    It comes from the median gap between a frame and the one a sixteenth of its sequence later.
    """
    gaps = [np.abs(each[lag:] - each[:-lag]) for each in sequences if (lag := len(each) // 16)]
    return float((np.median(np.concatenate(gaps)) / scipy.special.ndtri(0.75)) ** 2 / 2) if gaps else 0.0


def _autocovariance(residuals: Series) -> np.ndarray:
    """The autocovariance, up to the first lag at which it and its mean over the next lags are within chance."""
    frames = sum(map(len, residuals))
    total = np.zeros(max(map(len, residuals)))
    for each in residuals:
        total[: len(each)] += np.fft.irfft(np.abs(np.fft.rfft(each, 2 * len(each))) ** 2)[: len(each)]
    chance = total[0] / np.sqrt(frames)
    ahead = np.convolve(total, np.ones(2 * _LAGS))[2 * _LAGS - 1 :] / (2 * _LAGS)
    lags = 1 + int(np.argmax(np.append((total <= 2 * chance) & (ahead <= chance / 2), True)[1:]))
    # Each sequence's own mean has taken up this much of its variation.
    lost = sum(min(2 * lags - 1, len(each)) for each in residuals)
    measured = total[:lags].clip(min=0) / max(frames - lost, frames / 2)
    return measured if lags == 1 or not measured[1] else _fading(measured, frames, len(residuals))


def _fading(measured: np.ndarray, frames: int, sequences: int) -> np.ndarray:
    """An autocovariance that falls by the same factor at each lag, unless the measured one lasts clearly longer.

    It is far less noisy, and has the tail that a short series hides.
    """
    factor = measured[1] / measured[0]
    factor = min(factor + sequences * (1 + 3 * factor) / frames, 0.99)  # removing the means has lowered it
    lag = np.arange(len(measured))
    error = np.sqrt(lag / frames) * (1 + factor) / (1 - factor)
    if ((measured / measured[0] - factor**lag).cumsum() > 1.5 * error).any():
        return measured
    return np.asarray(measured[0] * factor ** np.arange(1 + int(np.log(0.01) / np.log(factor))))
