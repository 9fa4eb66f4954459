"""The shift alarm: do windows of frames differ from the reference frames? It needs no labels.

It assumes independent frames. Consecutive frames of a video are not, and fire more often.
"""

from dataclasses import dataclass
from itertools import compress
from typing import Literal, get_args

import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.core.stored import Stored
from uqdet.monitoring.bins import VarianceBins
from uqdet.monitoring.rank_test import pooled_ranks, rank_test, reference_below, smallest_reference
from uqdet.stats.estimate import Estimate
from uqdet.tables.detections import Detections
from uqdet.tables.names import positions

Statistic = Literal["score", "variance", "adjusted_variance", "detections", "brightness"]
STATISTICS: tuple[Statistic, ...] = get_args(Statistic)
_PERMUTATIONS = 1999
_WINDOWS = 2000


class Alarm(Stored):
    min_score: float
    bins: VarianceBins | None
    reference: dict[Statistic, list[float | None]]
    """One value per reference frame; None for a frame without detections."""

    def values(self, detections: Detections, statistic: Statistic) -> np.ndarray | None:
        """One value per frame, in their order: a mean over its detections (NaN without any), or a baseline.

        None if the detections do not allow this statistic.
        """
        rows, frames = detections.rows, detections.frames
        if statistic == "brightness":
            return frames["brightness"].to_numpy(float) if frames["brightness"].notna().all() else None
        score = values = rows["score"].to_numpy(float)
        if statistic in ("variance", "adjusted_variance"):
            if not detections.has("score_var"):
                return None
            values = rows["score_var"].to_numpy(float)
        if statistic == "adjusted_variance":
            if self.bins is None:
                return None
            values = self.bins.adjust(score, values)
        kept = score >= self.min_score
        frame = positions(rows["image"], frames["image"])[kept]
        count = np.bincount(frame, minlength=len(frames)).astype(float)
        if statistic == "detections":
            return count
        return np.bincount(frame, values[kept], len(frames)) / np.where(count > 0, count, np.nan)

    def without_empty_frames(self, detections: Detections) -> tuple["Alarm", list[str]]:
        """The alarm on its frames that have detections, and such frames of `detections`.

        Empty frames rank lowest, so windows would fire if only one side listed them.
        """
        kept = [value is not None for value in self.reference["score"]]
        reference = {statistic: list(compress(values, kept)) for statistic, values in self.reference.items()}
        rows = detections.rows
        images = rows.loc[rows["score"].to_numpy(float) >= self.min_score, "image"].unique()
        return self.model_copy(update={"reference": reference}), list(images)


@dataclass(frozen=True)
class Watch:
    """The alarm's result on consecutive windows."""

    fired: np.ndarray
    higher: np.ndarray
    """`(windows,)` whether each fired, and whether it lies above the reference."""
    expected: float
    """Windows that fire by chance."""
    p_value: float
    """The chance that so many fire without a shift."""


def fit_alarm(reference: Detections, bins: VarianceBins | None, min_score: float) -> Alarm:
    """`bins` must come from other frames than `reference`, or new frames would not be exchangeable with it."""
    blank = Alarm(min_score=min_score, bins=bins, reference={})
    stored = {
        statistic: [None if np.isnan(value) else value for value in values.tolist()]
        for statistic in STATISTICS
        if (values := blank.values(reference, statistic)) is not None
    }
    return blank.model_copy(update={"reference": stored})


def too_few_frames(reference: int, window: int, rate: float) -> str:
    return (
        f"{reference} reference frames are too few for a false-alarm rate of {rate:g} on windows of {window}, "
        f"which takes {smallest_reference(window, rate)}"
    )


def watch(reference: np.ndarray, stream: np.ndarray, window: int, rate: float, seed: int = 0) -> Watch:
    """Test each whole window of the stream.

    The windows share one reference, so their count is not binomial: its p-value comes from permuting all frames.
    """
    test = rank_test(len(reference), window, rate)
    if test is None:
        raise UqdetError(
            f"{too_few_frames(len(reference), window, rate)}. Add frames, or raise the window or the rate."
        )
    rng = np.random.default_rng(seed)
    ranks = pooled_ranks(reference, stream[: len(stream) // window * window], rng)

    def windows(order: np.ndarray) -> np.ndarray:
        return reference_below(order, len(reference)).reshape(-1, window)

    fired = test.fires(windows(ranks))
    as_many = sum(test.fires(windows(rng.permutation(ranks))).sum() >= fired.sum() for _ in range(_PERMUTATIONS))
    higher = windows(ranks).sum(axis=1) > test.pairs / 2
    return Watch(fired, higher, test.rate * len(fired), float((1 + as_many) / (1 + _PERMUTATIONS)))


def alarm_rate(reference: np.ndarray, stream: np.ndarray, window: int, rate: float, seed: int) -> Estimate:
    """The share of windows of distinct frames that fire, given this reference.

    The frames are split into windows many times. The interval counts only the windows of one split as evidence.
    """
    test = rank_test(len(reference), window, rate)
    if test is None:
        return Estimate.missing(too_few_frames(len(reference), window, rate))
    windows = len(stream) // window
    if not windows:
        return Estimate.missing(f"there are fewer than {window} frames")
    rng = np.random.default_rng(seed)
    below = reference_below(pooled_ranks(reference, stream, rng), len(reference))
    orders = rng.permuted(np.tile(below, (-(-_WINDOWS // windows), 1)), axis=1)
    return Estimate(float(test.fires(orders[:, : windows * window].reshape(-1, window)).mean()), trials=windows)
