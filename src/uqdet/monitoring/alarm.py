"""The shift alarm: do new frames differ from the reference by more than its own frames and sequences do?

It needs no labels. A frame's value is NaN if it has no detections.
"""

import bisect
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.monitoring.shifts import Comparison, ShiftStart, first_shift
from uqdet.monitoring.spread import Series
from uqdet.stats.estimate import Estimate

_WINDOWS = 2000
_MOST_FRAMES = 10**9


class Window(NamedTuple):
    """Consecutive frames of one sequence, from `start` to before `stop`. A sequence's last one may be shorter."""

    sequence: int
    start: int
    stop: int
    fired: bool
    """Whether it differs from the reference. Some windows do so by chance."""
    higher: bool


@dataclass(frozen=True)
class Watch:
    """The test of each window, and the start of the first shift, if there is one."""

    windows: list[Window]
    shift: ShiftStart | None


def watch(reference: Series, stream: Series, window: int, rate: float) -> Watch:
    """Test each window at the false-alarm `rate`, and all the frames for a shift."""
    if reason := _too_few_frames(sum(map(len, reference)), window, rate):
        raise UqdetError(f"{reason}. Add frames, or raise the window or the rate.")
    comparison, windows = Comparison.of_ranks(reference, stream), []
    for number, distances in enumerate(comparison.distances):
        for start in range(0, len(distances), window):
            stop = min(start + window, len(distances))
            mean = float(distances[start:stop].mean())
            windows.append(
                Window(number, start, stop, abs(mean) > comparison.limit((stop - start,), rate, rate), mean > 0)
            )
    return Watch(windows, first_shift(reference, stream, window))


def alarm_rate(reference: Series, stream: Series, window: int, rate: float, seed: int | None) -> Estimate:
    """The share of whole windows that fire, given this reference.

    With a `seed`, the frames are independent, and are dealt into windows many times. The interval counts as evidence
    only the windows of one deal, or else the sequences.
    """
    if reason := _too_few_frames(sum(map(len, reference)), window, rate):
        return Estimate.missing(reason)
    stream = [each for each in stream if len(each) >= window]
    if not stream:
        return Estimate.missing(f"there are fewer than {window} frames in a row")
    comparison = Comparison.of_ranks(reference, stream)
    orders, trials = [each[None] for each in comparison.distances], len(stream)
    if seed is not None:
        trials = len(stream[0]) // window
        orders = [np.random.default_rng(seed).permuted(np.tile(orders[0], (-(-_WINDOWS // trials), 1)), axis=1)]
    means = [each[:, : each.shape[1] // window * window].reshape(-1, window).mean(axis=1) for each in orders]
    fired = np.abs(np.concatenate(means)) > comparison.limit((window,), rate, rate)
    return Estimate(float(fired.mean()), trials=trials)


def _too_few_frames(reference: int, window: int, rate: float) -> str | None:
    """Why the reference is too small for this false-alarm rate, or None if it is large enough.

    It is too small if even the most extreme order of the frames is more likely than the rate.
    """

    def suffices(frames: int) -> bool:
        log_orders = math.lgamma(frames + window + 1) - math.lgamma(frames + 1) - math.lgamma(window + 1)
        return log_orders >= math.log(2) - math.log(rate) - 1e-9

    if suffices(reference):
        return None
    smallest = bisect.bisect(range(_MOST_FRAMES), False, key=suffices)
    return (
        f"{reference} reference frames are too few for a false-alarm rate of {rate:g} on windows of {window}, "
        f"which takes {smallest:,}{' or more' if smallest == _MOST_FRAMES else ''}"
    )
