"""Sparsification (Ilg et al., 2018): the mean error that is left as the most uncertain rows are removed."""

from dataclasses import dataclass

import numpy as np

from uqdet.stats.estimate import POSITIVE, Estimate, divide
from uqdet.stats.resampling import Resamples, count_frames, leading_totals

REMOVED = np.arange(20) / 20
_HALF = 10


@dataclass(frozen=True)
class Sparsification:
    errors: np.ndarray
    """`(REMOVED, 1 + resamples)`."""
    frames: int

    @classmethod
    def of(
        cls, resamples: Resamples, frame: np.ndarray, uncertainty: np.ndarray, error: np.ndarray
    ) -> "Sparsification":
        """Of one or more rows. With the error as its own uncertainty, this is the oracle."""

        def mean_of_rest(totals: np.ndarray) -> np.ndarray:
            rows, total = leading_totals(totals, 1 - REMOVED)
            return divide(total, rows)

        return cls(
            resamples.ranked(mean_of_rest, frame, uncertainty, [np.ones(len(frame)), error]), count_frames(frame)
        )

    def drop_at_half(self) -> Estimate:
        """The error of all rows minus that of the more certain half."""
        return Estimate.of(self.errors[0] - self.errors[_HALF], self.frames, "the errors are not finite")

    def ause(self, oracle: "Sparsification") -> Estimate:
        """The area between this curve and the oracle's, over the error of all rows."""
        area = divide((self.errors - oracle.errors).mean(axis=0).clip(min=0), self.errors[0])
        return Estimate.of(area, self.frames, "there is no error to remove", POSITIVE)
