"""What an audit's labels show: precision and recall, the verdict on the promise, and two detectors' difference."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from uqdet.metrics.matched import MatchedDetections
from uqdet.monitoring.audit.draw import USUAL_RECALL, Draw, Forecast
from uqdet.monitoring.audit.estimate import Ratio, difference, precision_of, recall_of
from uqdet.monitoring.audit.plan import Deployed, Promise
from uqdet.stats.estimate import MIN_FRAMES
from uqdet.tables.detections import Detections
from uqdet.tables.names import positions

CHANCE = "calibrated_score"
MEASURES = ("precision", "recall")
Verdict = Literal["kept", "broken", "open"]


@dataclass(frozen=True)
class Expected:
    """A detector's detections on all frames, `(detections,)` each. Labels index the detector's `classes`."""

    deployed: Deployed
    frame: np.ndarray
    label: np.ndarray
    chance: np.ndarray
    accepted: np.ndarray
    frames: int

    @classmethod
    def of(cls, deployed: Deployed, found: Detections) -> "Expected":
        rows = found.rows
        frame, label = positions(rows["image"], found.frames["image"]), positions(rows["label"], deployed.classes)
        return cls(deployed, frame, label, rows[CHANCE].to_numpy(float), _accepted(deployed, rows), len(found.frames))

    def forecast(self, classes: Collection[str]) -> Forecast:
        rows = _among(self.deployed, classes)[self.label]
        recall = np.array([self.deployed.recalls.get(name, USUAL_RECALL) for name in self.deployed.classes])
        own = self.frame[rows], self.label[rows], self.chance[rows], self.accepted[rows]
        return Forecast.of(*own, recall, self.frames)


@dataclass(frozen=True)
class Evidence:
    """What the labels of the drawn frames show of one detector. The counts are `(drawn, classes)`."""

    draw: Draw
    expected: Expected
    right: np.ndarray
    judged: np.ndarray
    """Accepted detections, less those on an ignore region."""
    objects: np.ndarray

    @classmethod
    def of(cls, draw: Draw, expected: Expected, split: MatchedDetections, images: Sequence[str]) -> "Evidence":
        """Count the matches in `split`.

        `images` are the drawn frames under the labels' names. The labels' classes start with the detector's.
        """
        place, classes = positions(split.images, images), len(expected.deployed.classes)

        def counts(frame: np.ndarray, label: np.ndarray, counted: np.ndarray) -> np.ndarray:
            counted = counted & (label < classes)
            cell = place[frame[counted]] * classes + label[counted]
            return np.bincount(cell, minlength=len(images) * classes).reshape(-1, classes)

        accepted, match = _accepted(expected.deployed, split.detections.rows), split.match
        right, judged = (counts(split.frame, split.label, accepted & each) for each in (match.correct, ~match.ignored))
        objects = counts(split.object_frame, split.object_label, np.ones(len(split.objects), bool))
        return cls(draw, expected, right, judged, objects)

    def ratios(self, classes: Collection[str], fewest_frames: int = 1) -> dict[str, Ratio | None]:
        """Precision and recall of these classes together. None where too few drawn frames bear on one."""
        forecast, wanted = self.expected.forecast(classes), _among(self.expected.deployed, classes)
        right, judged, objects = (each[:, wanted].sum(axis=1) for each in (self.right, self.judged, self.objects))
        return {
            "precision": self._if_enough(precision_of(self.draw, forecast, right, judged), judged, fewest_frames),
            "recall": self._if_enough(recall_of(self.draw, forecast, right, objects), objects, fewest_frames),
        }

    def promised(self, promise: Promise, groups: Sequence[Sequence[str]]) -> Ratio | None:
        """Estimate what was promised for these groups together: the precision, or 1 less the miss rate."""
        classes = [name for group in groups for name in group]
        if not promise.per_image:
            return self.ratios(classes, MIN_FRAMES)["precision" if promise.goal == "precision" else "recall"]
        member = np.column_stack([_among(self.expected.deployed, group) for group in groups]).astype(int)
        found, objects = self.right @ member, self.objects @ member
        shares, images = (found / np.maximum(objects, 1)).sum(axis=1), (objects > 0).sum(axis=1)
        return self._if_enough(
            recall_of(self.draw, self.expected.forecast(classes), shares, images), images, MIN_FRAMES
        )

    def _if_enough(self, ratio: Ratio | None, trials: np.ndarray, fewest_frames: int) -> Ratio | None:
        return ratio if np.count_nonzero(trials) >= fewest_frames or self.draw.is_complete else None


def figures_of(evidence: Evidence, risk: float) -> dict[str, Any]:
    """One detector's part of summary.json."""
    deployed = evidence.expected.deployed
    by_class = {
        name: {"threshold": threshold, **_keys(evidence.ratios([name], MIN_FRAMES), risk)}
        for name, threshold in deployed.thresholds.items()
    }
    overall = _keys(evidence.ratios(deployed.thresholds), risk)
    return {"name": deployed.name, **overall, **_verdicts(evidence, risk), "classes": by_class}


def paired_difference(first: Evidence, second: Evidence, risk: float) -> dict[str, Any]:
    """The first detector less the second, on the classes for which both have a threshold."""
    classes = [name for name in first.expected.deployed.thresholds if name in second.expected.deployed.thresholds]
    ones, others, keys = first.ratios(classes), second.ratios(classes), dict[str, Any]()
    for name in MEASURES:
        one, other = ones[name], others[name]
        keys |= _named(name, difference(one, other, risk) if one and other else None)
    return keys | {"classes": classes}


def _verdicts(evidence: Evidence, risk: float) -> dict[str, Any]:
    """Judge the promise. It is broken if it is broken for all classes together, or for any group of them.

    The groups share the risk among them.
    """
    if (promise := evidence.expected.deployed.promise) is None:
        return {"promise": None, "goal": None, "target": None, "groups": []}
    least = promise.target if promise.goal == "precision" else 1 - promise.target

    def verdict(groups: Sequence[Sequence[str]], risk: float) -> Verdict:
        ratio = evidence.promised(promise, groups)
        low, high = ratio.interval(risk) if ratio else (0, 1)
        return "kept" if low >= least else "broken" if high < least else "open"

    each = [{"classes": group, "promise": verdict([group], risk / len(promise.groups))} for group in promise.groups]
    overall = "broken" if any(own["promise"] == "broken" for own in each) else verdict(promise.groups, risk)
    goal = "miss_rate_per_image" if promise.per_image else promise.goal
    return {"promise": overall, "goal": goal, "target": promise.target, "groups": each}


def _keys(ratios: dict[str, Ratio | None], risk: float) -> dict[str, float | None]:
    keys: dict[str, float | None] = {}
    for name, ratio in ratios.items():
        keys |= _named(name, (ratio.value, *ratio.interval(risk)) if ratio else None)
    return keys


def _named(name: str, values: tuple[float, float, float] | None) -> dict[str, float | None]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), values or (None, None, None), strict=True))


def _accepted(deployed: Deployed, rows: pd.DataFrame) -> np.ndarray:
    return np.asarray(rows["score"].to_numpy(float) >= rows["label"].map(deployed.thresholds).to_numpy(float))


def _among(deployed: Deployed, classes: Collection[str]) -> np.ndarray:
    return np.array([name in classes for name in deployed.classes])
