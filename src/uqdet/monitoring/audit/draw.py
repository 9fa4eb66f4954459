"""Which frames to label: what a calibration expects of each frame, and a random draw that favours the unsure ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

_EVEN_PART = 0.2
"""This part of a draw ignores the forecast, so that a wrong one cannot hide any frame."""
USUAL_RECALL = 0.8
"""Stands in where a calibration does not know the recall at the thresholds."""
_LEAST_UNSEEN = 0.1
"""The objects without any detection number at least this share of those with a rejected one."""
_IN_BLANK_FRAMES, _BLANK = 0.3, 0.05
"""The share of undetected objects that are in blank frames, and the expected objects under which a frame is blank."""
_POWER = 0.6
"""A frame's share grows with its variance to this power. 0.5 would be best if its errors were independent."""
_NEARBY = 6
"""The standard deviation, in frames, of the Gaussian that averages over nearby frames."""
_TINY = 1e-9


@dataclass(frozen=True)
class Forecast:
    """Each frame's counts, as the calibrated scores predict them: `(frames,)` each.

    A good forecast makes an audit more precise, and a bad one never biases it.
    """

    accepted: np.ndarray
    right: np.ndarray
    """Accepted detections that are right."""
    rejected: np.ndarray
    """Rejected detections that are right, and whose objects are therefore missed."""
    unseen: np.ndarray
    """Objects without any detection, where the detector sees others of their class."""
    doubt: np.ndarray
    doubt_rejected: np.ndarray
    """The variances of `right` and of `rejected`."""

    @classmethod
    def of(
        cls,
        frame: np.ndarray,
        label: np.ndarray,
        chance: np.ndarray,
        accepted: np.ndarray,
        recall: np.ndarray,
        frames: int,
    ) -> Self:
        """The first four arguments are `(detections,)`. `recall` is `(classes,)`, from the calibration's frames."""
        right, rejected, doubt = chance * accepted, chance * ~accepted, chance * (1 - chance)
        found, under = (np.bincount(label, each, len(recall)) for each in (right, rejected))
        missed = found * (1 / np.clip(recall, 0.05, 1) - 1)
        unseen = np.maximum(missed - under, _LEAST_UNSEEN * under) / (found + under + _TINY)
        terms = accepted, right, rejected, unseen[label] * chance, doubt * accepted, doubt * ~accepted
        return cls(*(np.bincount(frame, term, frames).astype(float) for term in terms))

    @property
    def missed(self) -> np.ndarray:
        return np.asarray(self.rejected + self.unseen)

    @cached_property
    def of_precision(self) -> list[np.ndarray]:
        """The covariates for precision: they predict how far a frame's departs from that of all frames."""
        return [_less_part_of(self.right, self.accepted)]

    @cached_property
    def of_recall(self) -> list[np.ndarray]:
        """The covariates for recall.

        On video, a frame with fewer detections than the frames around it has probably lost an object.
        """
        dip = gaussian_filter1d(self.right, _NEARBY) - self.right
        return [_less_part_of(self.missed, self.right), dip]

    @property
    def variances(self) -> tuple[np.ndarray, np.ndarray]:
        """`(frames,)` each: the variance that a frame adds to the estimate of precision, and to that of recall."""
        recall = self.right.sum() / (self.right.sum() + self.missed.sum() + _TINY)
        # A frame in which the detector sees next to nothing may be empty, or one in which it fails altogether.
        blank = self.unseen.sum() * _shares(1 / (_BLANK + self.right + self.rejected))
        unseen = (1 - _IN_BLANK_FRAMES) * self.unseen + _IN_BLANK_FRAMES * blank
        return self.doubt, (1 - recall) ** 2 * self.doubt + recall**2 * (self.doubt_rejected + unseen)


def frame_shares(forecasts: Sequence[Forecast]) -> np.ndarray:
    """`(frames,)` each frame's share of a draw for these detectors. It grows with the doubt about its labels."""
    # The number of objects stands for the errors that no chance foretells, such as the misses in a crowd.
    variances = [variance for each in forecasts for variance in (*each.variances, each.right + each.missed)]
    spread = np.sqrt(sum(_shares(variance**_POWER) ** 2 for variance in variances))
    return np.asarray((1 - _EVEN_PART) * _shares(spread) + _EVEN_PART / len(spread))


@dataclass(frozen=True)
class Draw:
    """Frames drawn without replacement, in batches. Each batch is spread over all frames in their order.

    Frames are numbered in natural order of their names, so a batch takes from every video and seldom takes neighbours.
    """

    shares: np.ndarray
    """`(frames,)` from `frame_shares`."""
    batches: tuple[np.ndarray, ...] = ()
    """The rising numbers of the frames that were drawn at first, and in each extension."""

    @cached_property
    def frames(self) -> np.ndarray:
        """`(drawn,)` the numbers of the drawn frames, batch after batch."""
        return np.concatenate([np.empty(0, int), *self.batches])

    @cached_property
    def probability(self) -> np.ndarray:
        """`(frames,)` each frame's probability of being in any of the batches."""
        return _probabilities(self.shares, len(self.frames))

    @property
    def is_complete(self) -> bool:
        return len(self.frames) == len(self.shares)

    def extended(self, count: int, rng: np.random.Generator) -> "Draw":
        """With `count` more frames, each as likely as if all had been drawn at once."""
        rest = np.delete(np.arange(len(self.shares)), self.frames)
        before, after = self.probability[rest], _probabilities(self.shares, len(self.frames) + count)[rest]
        chance = _probabilities((after - before + _TINY) / (1 - before + _TINY), count)
        return Draw(self.shares, (*self.batches, rest[_spread_sample(chance, rng)]))

    def even(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Choose `count` frames so that every frame is equally likely, while reusing most of the drawn ones."""
        # A drawn frame's lot lies under its probability, and any other's above it. So each lot is uniform from 0 to 1.
        chance, luck = self.probability, rng.random(len(self.shares))
        lots = chance + luck * (1 - chance)
        lots[self.frames] = (luck * chance)[self.frames]
        return np.sort(np.argsort(lots)[:count])

    def contrasts(self, values: np.ndarray) -> np.ndarray:
        """Turn `(drawn, ...)` values with a mean of 0 into terms whose squares add up to the variance of their sum.

        They are the differences of neighbours in a batch, since a spread draw leaves only local luck.
        """
        parts = np.split(values, np.cumsum([len(batch) for batch in self.batches])[:-1])
        return np.concatenate([(own - np.roll(own, 1, axis=0)) / 2**0.5 if len(own) > 1 else own for own in parts])


def _probabilities(shares: np.ndarray, count: int) -> np.ndarray:
    """Probabilities that add up to `count`, in proportion to the shares but at most 1."""
    if count >= len(shares):
        return np.ones(len(shares))
    sure = np.zeros(len(shares), bool)
    while True:
        chance = np.where(sure, 1, shares * (count - sure.sum()) / shares[~sure].sum())
        if chance.max() <= 1:
            return chance
        sure = chance >= 1


def _spread_sample(chance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Positions drawn with these probabilities, about one from each stretch in which they add up to 1.

    This is ordered pivotal sampling. Unlike a fixed step, it cannot fall in with a rhythm of the data.
    """
    is_sure = chance > 1 - _TINY
    drawn, rest = list(np.flatnonzero(is_sure)), np.flatnonzero(~is_sure)
    ends, count = np.concatenate([[0], chance[rest].cumsum()]), round(chance[rest].sum())
    carried, carried_to = 0, 0.0
    for border in range(1, count + 1):
        across = int(np.searchsorted(ends, border, "right")) - 1 if border < count else None
        point = rng.uniform(border - 1, ends[-1] if across is None else ends[across])
        chosen = carried if point < carried_to else int(np.searchsorted(ends, point, "right")) - 1
        if across is not None:
            # The frame across the border competes with the chosen one, and the loser stands for the part beyond it.
            carried, carried_to = across, ends[across + 1]
            if rng.random() * (border + 1 - carried_to) < border - ends[across]:
                chosen, carried = carried, chosen
        drawn.append(rest[chosen])
    return np.sort(np.array(drawn, int))


def _less_part_of(values: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.asarray(values - values.sum() * _shares(whole))


def _shares(values: np.ndarray) -> np.ndarray:
    return np.asarray(values / values.sum()) if values.any() else np.full(len(values), 1 / len(values))
