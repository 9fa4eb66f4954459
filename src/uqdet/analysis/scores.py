"""Uncertainty scores: one number for each detection, higher where it is less sure. The analyses rank by them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, get_args
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uqdet.analysis.named import Named, configured, named
from uqdet.calibration.features import logit
from uqdet.core.boxes import box_lengths
from uqdet.core.methods import Kind
from uqdet.core.params import entries
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.logistic import safe_log
from uqdet.tables.detections import Detections

Use = Literal["ranking", "gain", "referral", "shift"]
"""Telling wrong from right detections, alone and beside the detector's score; referral; and measuring a shift."""
PLAIN = "score"
"""The detector's own score, which every other is compared with."""
LIMITS = ("random", "oracle")
"""The two ways of referring that are no scores."""


class Score(Named):
    """An uncertainty score. Define `compute`; `scores` in params.yaml may set the other attributes of your class."""

    uses: tuple[Use, ...] = get_args(Use)
    is_adjusted = False
    """It is standardised within bins of the detector's score, which are fitted on other frames."""

    def compute(self, detections: Detections) -> ArrayLike | None:
        """`(detections,)` finite numbers, higher where one is less sure. None if the detector gives too little."""
        raise NotImplementedError

    def check(self) -> None:
        super().check()
        if type(self).compute is Score.compute:
            raise self.fault("a score needs a method `compute(self, detections)`.")
        if self.name in LIMITS:
            raise self.fault(f"the tables of referral use the name {self.name}. Choose another.")

    def of(self, split: MatchedDetections) -> np.ndarray | None:
        """Each detection's score, computed once for a split. None if the detector gives too little; see `reason`."""
        if split not in self._known:
            self._known[split] = None if self.lacking(split.detections) else self._of_whole_frames(split)
        return self._known[split]

    def reason(self, split: MatchedDetections) -> str:
        return self.lacking(split.detections) or f"the detector gives no {self.name}"

    def features(self, split: MatchedDetections, rows: np.ndarray, fitted: np.ndarray) -> tuple[np.ndarray, ...]:
        """The score as the input of a linear model, and then any inputs that the model without it gets too.

        Its scale is unknown, so this is the logit of its quantile among `fitted`, its values on the fitting frames.
        """
        values, known = self.of(split), np.sort(fitted)
        assert values is not None
        below = (np.searchsorted(known, values[rows], "left") + np.searchsorted(known, values[rows], "right")) / 2
        return (logit((below + 0.5) / (len(known) + 1)),)

    @cached_property
    def _known(self) -> WeakKeyDictionary[MatchedDetections, np.ndarray | None]:
        return WeakKeyDictionary()

    def _of_whole_frames(self, split: MatchedDetections) -> np.ndarray | None:
        """Compute the score. Refuse one that depends on other frames: it would hide a shift, and spoil intervals."""
        where = f"on the {split.name} frames of {split.detections.provenance.name}"
        if (values := self._computed(split.detections, where)) is None:
            return None
        kept = split.unit % 2 == 0
        part = replace(split.detections[kept[split.frame]], frames=split.detections.frames[kept])
        again, tolerance = self._computed(part, where), 1e-6 * np.abs(values).max(initial=0)
        if again is not None and not np.allclose(again, values[kept[split.frame]], rtol=1e-4, atol=tolerance):
            raise self.fault(
                f"its values change when other frames are left out ({where}). Compute a detection's value from its "
                "own frame or sequence, in the order of the rows, and without chance."
            )
        return values

    def _computed(self, detections: Detections, where: str) -> np.ndarray | None:
        if not len(detections):
            return np.empty(0)
        # Copies, so that an edit reaches no other figure; and without their file's name, which tells the split.
        rows, frames = (table.reset_index(drop=True).copy() for table in (detections.rows, detections.frames))
        with self.running(where):
            result = self.compute(Detections(rows, frames, detections.provenance))
            if result is None:
                return None
            if isinstance(result, pd.Series) and result.index.isin(range(len(result))).all() and result.index.is_unique:
                result = result.sort_index()
            values = np.asarray(result, float)
        if values.shape != (len(detections),):
            raise self.fault(
                f"`compute` gave the shape {values.shape} for {len(detections):,} detections ({where}). "
                "Return one number for each."
            )
        if faulty := np.count_nonzero(~np.isfinite(values)):
            raise self.fault(
                f"`compute` gave {faulty:,} values that are NaN or infinite ({where}). Return finite numbers, or list "
                "a column that this variant leaves empty in the class's `needs`."
            )
        return values


score: Kind[Score] = Kind("score", Score)


def named_scores(values: Mapping[str, Any]) -> list[Score]:
    """The study's scores that params.yaml names. A title that is taken gets the name, since titles head columns."""
    added = [named(score, "scores", *entry) for entry in entries(values, "scores").items()]
    titles = [*LIMITS, *(each.title for each in score.own.values()), *(each.title for each in added)]
    for each in added:
        if titles.count(each.title) > 1:
            each.title = f"{each.title} ({each.name})"
    return added


def scores_for(use: Use, added: Sequence[Score] = ()) -> list[Score]:
    """uqdet's own scores of that use, with PLAIN first, and then the study's."""
    return [each for each in (*map(configured, score.own.values()), *added) if use in each.uses]


class _BuiltIn(Score):
    def of(self, split: MatchedDetections) -> np.ndarray | None:
        values = self.compute(split.detections)
        return None if values is None else np.asarray(values, float)


@score(PLAIN)
class _Plain(_BuiltIn):
    uses: tuple[Use, ...] = ("ranking", "referral", "shift")

    def compute(self, detections: Detections) -> np.ndarray:
        return -detections.rows["score"].to_numpy(float)


@score("variance")
class _Variance(_BuiltIn):
    def compute(self, detections: Detections) -> np.ndarray | None:
        return detections.rows["score_var"].to_numpy(float) if detections.has("score_var") else None

    def reason(self, split: MatchedDetections) -> str:
        return "the detector gives no variance"

    def features(self, split: MatchedDetections, rows: np.ndarray, fitted: np.ndarray) -> tuple[np.ndarray, ...]:
        return (safe_log(split.detections.rows["score_var"].to_numpy(float)[rows]),)


@score("adjusted_variance", title="adjusted variance")
class _AdjustedVariance(_Variance):
    uses: tuple[Use, ...] = ("shift",)
    is_adjusted = True


@score("mean_variance", title="mean variance")
class _MeanVariance(_BuiltIn):
    uses: tuple[Use, ...] = ("referral",)

    def compute(self, detections: Detections) -> np.ndarray | None:
        variances = _class_variances(detections)
        return None if variances is None else variances.mean(axis=1)


@score("mean_std", title="mean SD")
class _MeanStd(_BuiltIn):
    uses: tuple[Use, ...] = ("referral",)

    def compute(self, detections: Detections) -> np.ndarray | None:
        variances = _class_variances(detections)
        return None if variances is None else np.sqrt(variances).mean(axis=1)


@score("box_std", title="box SD")
class _BoxStd(_BuiltIn):
    """The logarithm of the sides' variances, averaged. They grow with the box, so its size is given to both models."""

    uses: tuple[Use, ...] = ("gain",)

    def compute(self, detections: Detections) -> np.ndarray | None:
        variance = detections.box_variance()
        return None if variance is None else safe_log(variance).mean(axis=1)

    def features(self, split: MatchedDetections, rows: np.ndarray, fitted: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.asarray(self.of(split))[rows], np.log(box_lengths(split.boxes[rows])).mean(axis=1)


def _class_variances(detections: Detections) -> np.ndarray | None:
    """`(detections, classes)` the variance of every class's score."""
    columns = [f"score_var_{name}" for name in detections.provenance.classes]
    if not (columns and all(map(detections.has, columns))):
        return None
    return detections.rows[columns].to_numpy().astype(float).clip(min=0)
