"""A study's own analysis. It measures one frame at a time, so that its figure can be resampled by frame."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uqdet.analysis.inputs import Analysis, Inputs, Result, analysis
from uqdet.analysis.matching.run import Run
from uqdet.analysis.named import named
from uqdet.core.params import Params, entries
from uqdet.metrics.matched import MatchedDetections, findings_on
from uqdet.metrics.matching import rows_by_key
from uqdet.stats.estimate import ANY, UNIT, Bounds, Estimate, divide
from uqdet.stats.findings import Findings
from uqdet.stats.params import Statistics
from uqdet.stats.tables import tabulate

WHOLE = ""
"""The group of an analysis's own figure. Each key of a dict that it returns is a group too."""
_ByGroup = dict[str, np.ndarray]
_NO_VALUES = "no frame gives a value"


@dataclass(frozen=True)
class Frame:
    """One frame of a split, also if it has no detections or no objects."""

    detections: pd.DataFrame
    """The columns of `Detections.rows`, with `correct`, `iou` and the matched object's `true_x1` to `true_y2`."""
    objects: pd.DataFrame
    """The labelled boxes, with `found_score`: that of the detection that matches each, or NaN."""
    attributes: dict[str, Any]
    """`image`, `width`, `height`, and what else the labels say of the frame."""


class FrameAnalysis(Analysis):
    """An analysis. Define `measure`; `analyses` in params.yaml may set the other attributes of your class."""

    better: Literal["higher", "lower"] | None = None
    """With None, neither `compare` nor the advice judges it."""
    least_gain: float = 0.0
    """The advice takes a smaller gain to be too small to matter."""
    fits = False

    def measure(self, frame: Frame) -> ArrayLike | Mapping[str, ArrayLike] | None:
        """A number, any count of numbers, or a dict of those. The figure is the mean of those of all frames."""
        raise NotImplementedError

    def combine(self, means: dict[str, float]) -> float:
        """Define it for a figure that is no mean, such as F1. It gets the mean of each key of `measure`'s dicts."""
        raise NotImplementedError

    @property
    def direction(self) -> Literal[1, -1, 0]:
        return 1 if self.better == "higher" else -1 if self.better == "lower" else 0

    @property
    def heading(self) -> str:
        return self.title + {1: " ↑", -1: " ↓", 0: ""}[self.direction]

    @property
    def table(self) -> str:
        """Its file in metrics/, without the extension."""
        return f"analyses/{self.name}"

    def check(self) -> None:
        super().check()
        if type(self).measure is FrameAnalysis.measure:
            raise self.fault("an analysis needs a method `measure(self, frame)`.")
        if self.better not in ("higher", "lower", None):
            raise self.fault(f'`better` must be "higher", "lower" or None, not {self.better!r:.80}.')
        if not (isinstance(self.least_gain, int | float) and 0 <= self.least_gain < math.inf):
            raise self.fault(f"`least_gain` must be a number from 0, not {self.least_gain!r:.80}.")

    def run(self, inputs: Inputs, params: Params) -> Result:
        tables = tabulate(map(self._findings, inputs.runs()), params.get("statistics", Statistics), {})
        return Result(replace(tables, metrics=tables.metrics.assign(heading=self.heading)))  # for its chart

    def estimates(self, split: MatchedDetections) -> dict[str, Estimate]:
        """The figure and its parts with their resamples, by group. WHOLE comes first."""
        if reason := self.lacking(split.detections):
            return {WHOLE: Estimate.missing(reason)}
        variant, resamples = split.detections.provenance.name, split.resamples
        sums, counts, bounds = self._totals(split, variant)
        every = np.arange(len(split.images))
        totals = {key: (resamples.total(every, sums[key]), resamples.total(every, counts[key])) for key in sums}
        means, frames = {key: divide(*each) for key, each in totals.items()}, [np.flatnonzero(counts[k]) for k in sums]
        if not any(map(len, frames)):
            return {WHOLE: Estimate.missing(_NO_VALUES)}
        if type(self).combine is FrameAnalysis.combine:
            mean = divide(*np.sum(list(totals.values()), axis=0))
            whole = resamples.estimate(mean, np.concatenate(frames), _NO_VALUES, bounds)
        else:
            with self.running(f"on the {split.name} frames of {variant}"), np.errstate(all="ignore"):
                columns = zip(*means.values(), strict=True)
                combined = np.array([float(self.combine(dict(zip(means, each, strict=True)))) for each in columns])
            whole = resamples.estimate_of_kinds(combined, frames, "`combine` gives no finite number")
        parts = {
            key: resamples.estimate(means[key], own, _NO_VALUES, bounds) for key, own in zip(means, frames, strict=True)
        }
        return {WHOLE: whole} | {key: parts[key] for key in parts if key != WHOLE}

    def _findings(self, run: Run) -> Findings:
        findings = findings_on(*run.splits.values())
        for split in run.labelled:
            for group, estimate in self.estimates(split).items():
                findings.headline(split.name, self.name, estimate, group)
        findings.skip(run.unusable, self.name)
        return findings

    def _totals(self, split: MatchedDetections, variant: str) -> tuple[_ByGroup, _ByGroup, Bounds]:
        """By group, the sum and the count of each frame's values. The mean of True and False is a share."""
        bounds = UNIT
        sums: _ByGroup = defaultdict(lambda: np.zeros(len(split.images)))
        counts: _ByGroup = defaultdict(lambda: np.zeros(len(split.images)))
        for number, frame in enumerate(_frames(split)):
            where = f"on the {split.name} frame {split.images[number]} of {variant}"
            with self.running(where):
                result = self.measure(frame)
                parts = result if isinstance(result, Mapping) else {WHOLE: result}
                arrays = {str(key): np.asarray([] if each is None else each, float) for key, each in parts.items()}
            if any(np.size(each) and np.asarray(each).dtype != bool for each in parts.values() if each is not None):
                bounds = ANY
            for key, values in arrays.items():
                if not np.isfinite(values).all():
                    raise self.fault(
                        f"`measure` gave a value that is NaN or infinite ({where}). Return None for a frame that does "
                        "not count, or list a column that this variant leaves empty in the class's `needs`."
                    )
                if key != WHOLE or result is not None:
                    sums[key][number], counts[key][number] = values.sum(), values.size
        return sums, counts, bounds


def named_analysis(name: str, options: Mapping[str, Any]) -> FrameAnalysis:
    found = named(analysis, "analyses", name, options)
    if not isinstance(found, FrameAnalysis):
        raise found.fault("an analysis must be a subclass of FrameAnalysis.")
    return found


def named_analyses(values: Mapping[str, Any]) -> list[FrameAnalysis]:
    """The study's analyses that params.yaml names."""
    return [named_analysis(*entry) for entry in entries(values, "analyses").items()]


def _frames(split: MatchedDetections) -> Iterator[Frame]:
    """The split's frames, without the detections that count neither way, as in an ignore region."""
    match, count = split.match, len(split.images)
    found_score = np.full(len(split.objects), np.nan)
    found_score[match.object[match.correct]] = split.score[match.correct]
    detections, objects = split.match_table().drop(columns="ignored"), split.objects.assign(found_score=found_score)
    frames = split.labels.frames.set_index("image", drop=False).loc[split.images].to_dict("records")
    by_frame = zip(rows_by_key(split.frame, count), rows_by_key(split.object_frame, count), frames, strict=True)
    for rows, object_rows, attributes in by_frame:
        yield Frame(detections.take(rows[~match.ignored[rows]]), objects.take(object_rows), attributes)
