"""The tests for a shift: in the mean of any stretch of frames, in the mean of all, or as a sudden jump."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import scipy

from uqdet.monitoring.spread import Series, Spread, drift_variance, is_smooth, normal_scores

_CHANCE_OF_ALL, _CHANCE_OF_STRETCH = 0.009, 0.0015
"""The chance of a false alarm from the mean of all frames, and from any stretch of them."""
_CHANCE_OF_JUMP = 0.01
"""The chance that a step passes the limit without a shift. A jump must meet two more conditions, so it is far rarer."""
_ALWAYS_A_SHIFT = 4.0
"""The largest limit, in standard deviations of the reference. Few or short videos would otherwise set none."""
_BEYOND_RECORD = 1.02
"""A margin on the reference's most extreme mean, so that a rounded score or a repeated row does not pass it."""


class ShiftStart(NamedTuple):
    """Where a shift begins."""

    sequence: int
    frame: int
    higher: bool
    in_empty_frames: bool = False
    """Whether it is the share of frames without detections that changed, and not the value of the others."""


class Comparison:
    """The new frames' distances from the reference's mean, and the limits that the reference sets for them."""

    def __init__(self, reference: Series, stream: Series) -> None:
        self.spread = Spread(reference)
        self.distances = [each - self.spread.mean for each in stream]
        is_denser = is_smooth(stream) and not is_smooth(reference)
        self._video = Spread([each for each in stream if len(each)]) if is_denser else None
        # A short reference of alike frames may not have shown all of their range. The new frames can vouch for more.
        variance = min(drift_variance(stream), self.spread.largest_variance(0.01))
        self._farthest = _ALWAYS_A_SHIFT * math.sqrt(max(self.spread.within(1), variance, 1))
        self.limit = functools.cache(functools.partial(self._limit, self.spread))
        """Takes the lengths of stretches and two chances, as `Spread.limit` does."""

    @classmethod
    def of_ranks(cls, reference: Series, stream: Series) -> Self:
        """Compare the frames' ranks in the reference, on a normal scale, in place of their values."""
        parts = [*reference, *stream]
        scores = normal_scores(np.concatenate(reference), np.concatenate(parts))
        parts = np.split(scores, np.cumsum([len(each) for each in parts[:-1]]))
        return cls(parts[: len(reference)], parts[len(reference) :])

    def first_shift(self, window: int) -> ShiftStart | None:
        """Test stretches of one window, two, four and so on, and then the mean of all frames."""
        filled = [each for each in self.distances if len(each)]
        lengths = tuple(map(len, filled))
        frames, scales = sum(lengths), len(_stretch_lengths(max(lengths), window))
        for number, distances in enumerate(self.distances):
            found = []
            for length in _stretch_lengths(len(distances), window):
                # Overlapping stretches count as about eight tests for each length of frames.
                tests = scales * frames / max(length / 8, 1)
                limit = self.limit((length,), _CHANCE_OF_STRETCH / tests, _CHANCE_OF_STRETCH / len(lengths))
                means = _running_means(distances, length)
                if (is_far := np.abs(means) > limit).any():
                    starts = np.flatnonzero(is_far & self._is_new(means, length))
                    found += [(start + length, means[start]) for start in starts[:1]]
            if found:
                stop, mean = min(found)
                return ShiftStart(number, _onset(distances[:stop], mean), bool(mean > 0))
        # No stretch stands out, so the new frames too can tell how much frames vary.
        pooled, everything = Spread(self.spread.series, filled), np.concatenate(filled)
        mean, limit = everything.mean(), self._limit(pooled, lengths, _CHANCE_OF_ALL, _CHANCE_OF_ALL)
        if abs(mean) <= limit or not self._is_new(mean, frames):
            return None
        onset, starts = _onset(everything, mean), np.cumsum([0, *map(len, self.distances)])
        number = int(np.searchsorted(starts, onset, "right")) - 1
        return ShiftStart(number, int(onset - starts[number]), bool(mean > 0))

    def _is_new(self, means: np.ndarray, length: int) -> np.ndarray:
        """Whether each of these means of `length` frames lies clearly beyond every such mean of the reference.

        Real videos have rare long events, such as an empty road, that the limits take for a shift.
        """
        known = [_running_means(each - self.spread.mean, length) for each in self.spread.series if len(each) >= length]
        reach = _BEYOND_RECORD * np.concatenate([[0], *known])
        return np.asarray((means < reach.min()) | (means > reach.max()))

    def _limit(self, spread: Spread, lengths: tuple[int, ...], chance: float, chance_between: float) -> float:
        limit = spread.limit(np.array(lengths), chance, chance_between)
        if self._video is not None:
            # Against photos, a video's frames count for as little as their likeness implies, and show one scene.
            shares, scene = np.array(lengths) / sum(lengths), max(1 - self._video.within(1), 0)
            variance = shares**2 @ np.minimum([scene + self._video.within(n) for n in lengths], 1)
            limit = max(limit, -float(scipy.special.ndtri(chance / 2)) * math.sqrt(variance))
        return min(limit, self._farthest)


def first_shift(reference: Series, stream: Series, window: int) -> ShiftStart | None:
    """The earliest shift that any test finds."""
    return min(_shifts(reference, stream, window), default=None)


def _shifts(reference: Series, stream: Series, window: int) -> Iterator[ShiftStart]:
    # Empty frames are tested apart, as a reference that has many would hide any fall of the others' values.
    known, new = ([np.isnan(each) for each in side] for side in (reference, stream))
    if shift := Comparison(*([each.astype(float) for each in side] for side in (known, new))).first_shift(window):
        yield shift._replace(in_empty_frames=True)
    usual = [each[~empty] for each, empty in zip(reference, known, strict=True) if not empty.all()]
    rest = [each[~empty] for each, empty in zip(stream, new, strict=True)]
    if usual and any(map(len, rest)):
        for shift in (Comparison.of_ranks(usual, rest).first_shift(window), _first_jump(usual, rest, window)):
            if shift:
                yield shift._replace(frame=int(np.flatnonzero(~new[shift.sequence])[shift.frame]))


def _first_jump(reference: Series, stream: Series, window: int) -> ShiftStart | None:
    """Find the first sudden step to or from a window that is unlike any of the reference.

    Videos drift and differ so much that a short collapse is within the limits of the mean. But they do not jump.
    """
    usual = [_running_means(each, window) for each in reference]
    steps = np.abs(np.concatenate([each[window:] - each[:-window] for each in usual]))
    if len(steps) < 3 * window or not is_smooth(reference):
        return None
    levels, frames = np.concatenate(usual), sum(map(len, stream))
    # The more new frames, the further they may outdo the reference's largest step. Its tail says how far.
    tail = np.maximum(steps - np.quantile(steps, 0.9), 0).mean() / 0.1
    record = steps.max() + tail * math.log1p(frames / len(steps) / _CHANCE_OF_JUMP)
    t = -scipy.special.stdtrit(2 * len(steps) / window, _CHANCE_OF_STRETCH / frames)
    limit = max(record, t * np.sqrt(np.mean(steps**2)), 1e-3 * np.abs(levels).max())
    for number, values in enumerate(stream):
        means, found = _running_means(values, window), []
        for sign in (-1, 1):
            rise = np.append(np.zeros(window), sign * (means[window:] - means[:-window]))
            is_sudden = np.maximum(rise, -np.roll(rise, -window))[: len(means)] > limit
            for start in np.flatnonzero(is_sudden & (sign * means > (sign * levels).max()))[:1]:
                onset = _onset(values[: start + window] - levels.mean(), means[start] - levels.mean())
                found.append(ShiftStart(number, onset, sign > 0))
        if found:
            return min(found)
    return None


def _stretch_lengths(frames: int, window: int) -> list[int]:
    """The lengths of the stretches to test: one window, two, four and so on."""
    shortest = min(window, frames)
    return [shortest * 2**power for power in range((frames // max(shortest, 1)).bit_length())]


def _running_means(values: np.ndarray, length: int) -> np.ndarray:
    totals = np.append(0, values.cumsum())
    return (totals[length:] - totals[:-length]) / length


def _onset(distances: np.ndarray, size: float) -> int:
    """The most likely start of a shift of this size that lasts to the last frame (Page's cumulative sum)."""
    return int(np.argmax((np.sign(size) * (distances - size / 2))[::-1].cumsum()[::-1]))
