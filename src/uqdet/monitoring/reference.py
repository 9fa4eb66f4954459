"""The shift alarm's reference: one value of each statistic for every frame without a shift.

A calibration stores it, so this module imports no pandas.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Annotated, Literal, Self, get_args

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from uqdet.core.params import Section, Share
from uqdet.core.score_cut import ScoreCut
from uqdet.core.stored import Stored
from uqdet.stats.splitting import halves

if TYPE_CHECKING:
    from uqdet.stats.sequences import Sequences
    from uqdet.tables.detections import Detections

Statistic = Literal["score", "variance", "adjusted_variance", "detections", "brightness"]
STATISTICS: tuple[Statistic, ...] = get_args(Statistic)
_SHORTEST_SEQUENCE = 4
_USUAL_CUTS = (0.25, 0.5)
_Reference = dict[Statistic, list[float | None]]


class AlarmSettings(Section):
    min_score: Share = 0.05
    bins: PositiveInt = 60
    min_bin_count: Annotated[int, Field(ge=2)] = 30


class VarianceBins(Stored):
    """The mean and spread of the score variance, by bin of the score.

    They give the adjusted variance: how unusual a variance is for a detection with that score.
    """

    edges: list[float]
    """The scores at which one bin ends and the next starts."""
    mean: list[float]
    std: list[PositiveFloat]

    def adjust(self, score: np.ndarray, variance: np.ndarray) -> np.ndarray:
        index = np.searchsorted(self.edges, score, "right")
        return (variance - np.array(self.mean)[index]) / np.array(self.std)[index]


class CutReference(Stored):
    """The statistics that a cut changes, from the detections with at least `min_score`."""

    min_score: float
    reference: _Reference


class Alarm(Stored):
    """The alarm's reference frames, and what is needed to compute the same statistics of new frames."""

    min_score: float
    bins: VarianceBins | None
    reference: _Reference
    """One value per reference frame, in order; None for a frame without detections."""
    sequence_starts: list[PositiveInt] = []
    """Where each sequence after the first starts in those lists."""
    under_cuts: list[CutReference] = []
    """The reference for higher values of `min_score`, in rising order, to watch results that a service has cut."""

    @model_validator(mode="after")
    def _lists_agree(self) -> Self:
        references = [self.reference, *(each.reference for each in self.under_cuts)]
        lengths = {len(values) for each in references for values in each.values()}
        ends = [*self.sequence_starts, *lengths]
        if any("score" not in each for each in references) or len(lengths) > 1 or ends != sorted(set(ends)):
            raise ValueError("its reference needs the scores, and one value of each statistic for every frame")
        return self

    def values(self, detections: "Detections", statistic: Statistic) -> np.ndarray | None:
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
        kept, (codes, images) = score >= self.min_score, rows["image"].factorize()
        frame = frames.set_index("image").index.get_indexer(images)[codes[kept]]
        count = np.bincount(frame, minlength=len(frames)).astype(float)
        if statistic == "detections":
            return count
        return np.bincount(frame, values[kept], len(frames)) / np.where(count > 0, count, np.nan)

    def series(self, statistic: Statistic) -> list[np.ndarray]:
        """The reference's values, sequence by sequence."""
        return np.split(np.array(self.reference[statistic], float), self.sequence_starts)

    def under_cut(self, cut: ScoreCut, lowest: float) -> "Alarm | None":
        """The alarm that counts the same scores on both sides, if one was `cut`. None without a reference for that.

        `lowest` is the lowest score of the reference's detections.
        """
        floor = max(self.min_score, min(lowest, cut.lowest))
        held = {floor: self.reference} | {
            each.min_score: self.reference | each.reference for each in self.under_cuts if each.min_score > floor
        }
        within = [score for score in held if cut.at_least <= score <= cut.lowest]
        above = [score for score in held if score > cut.lowest]
        if not within and not above:
            return None
        score = max(within) if within else min(above)
        return self.model_copy(update={"min_score": score, "reference": held[score], "under_cuts": []})

    def without_empty_frames(
        self, detections: "Detections", sequences: "Sequences", but_runs_of: float = math.inf
    ) -> tuple["Alarm", list[str]]:
        """Leave out the frames without detections, except those in runs of at least `but_runs_of`.

        Returns the alarm without them, and the frames of `detections` that remain. Empty frames rank lowest, so windows
        would fire if only one side listed them.
        """

        def stay(scores: np.ndarray) -> np.ndarray:
            run = np.cumsum(~np.isnan(scores))
            return ~np.isnan(scores) | (np.bincount(run, np.isnan(scores))[run] >= but_runs_of)

        kept = np.concatenate([stay(each) for each in self.series("score")])
        reference = {statistic: list(compress(values, kept)) for statistic, values in self.reference.items()}
        starts = sorted({int(kept[:start].sum()) for start in self.sequence_starts} - {0, int(kept.sum())})
        scores, images = self.values(detections, "score"), detections.frames["image"].to_numpy()
        assert scores is not None
        left = [image for each in in_sequences(images, sequences) for image in images[each[stay(scores[each])]]]
        return self.model_copy(update={"reference": reference, "sequence_starts": starts}), left


def in_sequences(images: Iterable[str], sequences: "Sequences") -> list[np.ndarray]:
    """The indices of each sequence's frames, in natural order. Mere pairs of copies are joined into one series."""
    from uqdet.stats.sequences import natural_order

    names = list(images)
    order = natural_order(names)
    number = sequences.numbers([names[index] for index in order])
    order, lengths = order[np.argsort(number, kind="stable")], np.bincount(number, minlength=1)
    return np.split(order, lengths.cumsum()[:-1]) if np.median(lengths) >= _SHORTEST_SEQUENCE else [order]


def fit_alarm(
    known: "Detections",
    settings: AlarmSettings,
    sequences: "Sequences",
    adjusted: bool = True,
    names: Mapping[str, str] | None = None,
    seen: Sequence[str] = (),
    cuts: Sequence[float] = _USUAL_CUTS,
) -> Alarm:
    """Compute the reference from detections without a shift, also under each of the `cuts`.

    For the `adjusted` variance, half of the frames fit its bins, and only the other half are the reference: new frames
    would not be exchangeable with those that the bins were fitted on. Frames that the model has `seen` are that first
    half, with or without bins. `names` are as in `halves`.
    """
    for_bins = seen or halves(names or sequences.unit_names(known.frames["image"]))[0]
    bins = fit_variance_bins(known.select(for_bins), settings) if adjusted and known.has("score_var") else None
    reference = known.select(set(known.frames["image"]).difference(for_bins)) if bins or seen else known
    ordered = in_sequences(reference.frames["image"], sequences)
    starts = np.cumsum([len(each) for each in ordered[:-1]], dtype=int).tolist()
    order = np.concatenate(ordered)

    def from_score(min_score: float, statistics: Sequence[Statistic]) -> _Reference:
        blank = Alarm(min_score=min_score, bins=bins, reference={"score": []})
        return {
            statistic: [None if math.isnan(value) else value for value in values[order].tolist()]
            for statistic in statistics
            if (values := blank.values(reference, statistic)) is not None
        }

    of_detections = [statistic for statistic in STATISTICS if statistic != "brightness"]
    return Alarm(
        min_score=settings.min_score,
        bins=bins,
        reference=from_score(settings.min_score, STATISTICS),
        sequence_starts=starts,
        under_cuts=[
            CutReference(min_score=cut, reference=from_score(cut, of_detections))
            for cut in cuts
            if cut > settings.min_score
        ],
    )


def fit_variance_bins(detections: "Detections", settings: AlarmSettings) -> VarianceBins | None:
    """Fit the bins, merging neighbours until each has `min_bin_count` detections. None if no bin can be fitted."""
    if not detections.has("score_var"):
        return None
    min_score, min_count = settings.min_score, settings.min_bin_count
    score, variance = (detections.rows[name].to_numpy(float) for name in ("score", "score_var"))
    score, variance = score[score >= min_score], variance[score >= min_score]
    if len(score) < min_count or variance.std() == 0:
        return None
    edges, closed = [], 0
    inner = np.linspace(0, 1, settings.bins + 1)[1:-1]
    for edge, count in zip(inner, np.searchsorted(np.sort(score), inner), strict=True):
        if count - closed >= min_count and len(score) - count >= min_count:
            edges.append(float(edge))
            closed = count
    index = np.searchsorted(edges, score, "right")
    groups = [variance[index == number] for number in range(len(edges) + 1)]
    floor = 1e-6 * variance.std()
    return VarianceBins(
        edges=edges,
        mean=[float(group.mean()) for group in groups],
        std=[float(max(group.std(ddof=1), floor)) for group in groups],
    )
