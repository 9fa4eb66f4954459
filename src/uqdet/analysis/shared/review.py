"""Referral to a reviewer who corrects: a false detection goes, and a true one is accepted.

Only the order of the scores counts, so an under- or overconfident detector is treated as a calibrated one is.
"""

from dataclasses import dataclass

import numpy as np

from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.stats.estimate import divide
from uqdet.stats.resampling import middle_ranks, totals_of_first


def best_threshold(split: MatchedDetections, min_score: float) -> float | None:
    """The score to accept from for the best F1; of equals, the highest. None without a right candidate."""
    rows = split.judged(min_score)
    if not split.match.correct[rows].any():
        return None
    scores, cell = np.unique(-split.score[rows], return_inverse=True)
    true, accepted = np.bincount(cell, split.match.correct[rows]).cumsum(), np.bincount(cell).cumsum()
    return float(-scores[np.argmax(true / (accepted + len(split.objects)))])


@dataclass(frozen=True)
class Review:
    """The candidates `rows` of a split, which are accepted from `threshold`."""

    split: MatchedDetections
    rows: np.ndarray
    threshold: float

    @property
    def accepted(self) -> np.ndarray:
        return self.split.score[self.rows] >= self.threshold

    def closeness(self) -> np.ndarray:
        """Minus the number of candidates between each one and the threshold. Ties share their middle rank."""
        return -np.abs(middle_ranks(self.split.score[self.rows]) - np.count_nonzero(~self.accepted))

    def oracle(self) -> np.ndarray:
        """Mistakes first. Accepting a true detection raises F1 at least as much as removing a false one."""
        correct = self.split.match.correct[self.rows]
        return np.where(correct == self.accepted, 0, np.where(correct, 2, 1))

    def after(self, urgency: np.ndarray, budgets: np.ndarray) -> dict[str, np.ndarray]:
        """Precision, recall and F1, each `(budgets, 1 + resamples)`, with so many referrals per frame on average."""
        split, accepted = self.split, self.accepted
        frame, correct = split.frame[self.rows], split.match.correct[self.rows]

        def referred(totals: np.ndarray) -> np.ndarray:
            return totals_of_first(totals, budgets[:, None] * len(split.images))

        columns = [np.ones(len(frame)), correct & ~accepted, ~correct & accepted]
        _, rescued, removed = split.resamples.ranked(referred, frame, -urgency, columns)
        true = split.resamples.total(frame, correct & accepted) + rescued
        false = split.resamples.total(frame, ~correct & accepted) - removed
        false, objects = np.where(false < 1e-9, 0, false), split.resamples.total(split.object_frame)
        return {
            "precision": divide(true, true + false),
            "recall": divide(true, objects),
            "f1": divide(2 * true, true + false + objects),
        }
