"""Where is a later detector worse than the first: in which classes and slices, by which errors, on which objects?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from uqdet.analysis.matching.average_precision import class_aps, slice_maps
from uqdet.analysis.matching.run import Run
from uqdet.core.boxes import CORNERS
from uqdet.core.errors import some
from uqdet.core.progress import step
from uqdet.metrics.average_precision import mean_ap
from uqdet.metrics.error_kinds import OF_DETECTIONS, Errors, classify, error_counts, map_lost
from uqdet.metrics.matched import MatchedDetections
from uqdet.metrics.matching import UNMATCHED
from uqdet.stats.estimate import MIN_FRAMES, Estimate, Measured, NoInterval
from uqdet.stats.resampling import count_frames
from uqdet.stats.seeds import pool
from uqdet.stats.tables import METRIC_COLUMNS

Parts = dict[tuple[str, str], Estimate]
"""By metric and group."""
MIN_OBJECTS = 10
"""A class with fewer distinct objects is not judged by itself. On video, many frames may show just one."""


class DetectorFigures:
    """One detector's figures in a breakdown. Each is computed once, when it is first needed."""

    def __init__(self, split: MatchedDetections) -> None:
        self.split = split

    @cached_property
    def aps(self) -> dict[str, Estimate]:
        return {name: ap for name, ap in class_aps(self.split, self.split.match).items() if ap.known}

    @cached_property
    def map(self) -> Estimate:
        return mean_ap(self.aps.values())

    @cached_property
    def errors(self) -> Errors:
        return classify(self.split)

    @cached_property
    def parts(self) -> Parts:
        by_metric = {
            "map": {"": self.map} | slice_maps(self.split),
            "ap": self.aps,
            "map_lost": map_lost(self.split, self.errors),
            "errors": {kind: Estimate(count) for kind, count in error_counts(self.split, self.errors).items()},
        }
        return {(metric, group): each for metric, own in by_metric.items() for group, each in own.items()}


@dataclass(frozen=True)
class Breakdown:
    """Two detectors on the same frames, and their differences."""

    first: DetectorFigures
    later: DetectorFigures

    @property
    def before(self) -> Parts:
        return self.first.parts

    @property
    def after(self) -> Parts:
        return self.later.parts

    @cached_property
    def classes(self) -> "ClassVerdicts":
        return judge_classes([self], self.first.split.statistics.level)

    @cached_property
    def differences(self) -> Parts:
        """Later minus first, and the counts `objects_lost` and `objects_gained`, in all and by class."""
        parts = {key: self.after[key] - before for key, before in self.before.items()}
        # Dropping misses does not raise an AP of 0, so losing a whole class may even lower their cost.
        blind = [name for name, ap in self.first.aps.items() if (ap.value == 0) != (self.later.aps[name].value == 0)]
        note = f"this understates the misses of a class that one of the two never finds: {some(blind)}"
        for kind in ("missed", "all_unfound_objects") if blind else ():
            parts["map_lost", kind] = parts["map_lost", kind].noting(note)
        for change in ("lost", "gained"):
            labels = self.objects.loc[self.objects["change"] == change, "label"]
            counts = {"": len(labels)} | labels.value_counts().reindex(list(self.first.aps), fill_value=0).to_dict()
            parts |= {(f"objects_{change}", str(name)): Estimate(count) for name, count in counts.items()}
        return parts

    @cached_property
    def objects(self) -> pd.DataFrame:
        """The objects that only one of the two finds, by falling `score`. `error` is the mistake that the other made.

        The index is each one's row in the splits' `objects`.
        """
        tables = []
        for change, finder, other in (("lost", self.first, self.later), ("gained", self.later, self.first)):
            rows = np.flatnonzero((finder.errors.found_by != UNMATCHED) & (other.errors.found_by == UNMATCHED))
            # Index -1 takes the appended value, in both look-ups.
            kind = np.append(other.errors.kind, -1)[other.errors.almost_found_by[rows]]
            table = finder.split.objects.loc[rows, ["image", "label", *CORNERS]].assign(
                change=change,
                score=finder.split.score[finder.errors.found_by[rows]],
                error=np.array([*OF_DETECTIONS, "missed"])[kind],
            )
            tables.append(table.sort_values("score", ascending=False, kind="stable"))
        return pd.concat(tables)


def breakdown(first: MatchedDetections, later: MatchedDetections) -> Breakdown:
    """Compare two detectors that have the same frames, labels and classes."""
    return Breakdown(DetectorFigures(first), DetectorFigures(later))


def breakdowns(runs: Sequence[Run]) -> dict[tuple[str, str], Breakdown]:
    """Compare each later detector with the first, on each labelled split where both saw the same frames."""
    firsts = {split.name: DetectorFigures(split) for split in runs[0].labelled if not split.objects.empty}
    return {
        (run.provenance.name, split.name): Breakdown(firsts[split.name], DetectorFigures(split))
        for run in runs[1:]
        for split in run.labelled
        if split.name in firsts and split.fingerprint == firsts[split.name].split.fingerprint
    }


@step("comparing the detectors")
def breakdown_table(found: Mapping[tuple[str, str], Breakdown]) -> pd.DataFrame:
    """The tidy table of `breakdowns`. Each detector's own AP by class and slice is in that of `accuracy`."""
    rows = {}
    for pair in found.values():
        for split, (metric, group), estimate in _new_figures(pair):
            model, each = split.detections.provenance, estimate.measured(split.statistics.level)
            rows[model.name, split.name, metric, group] = each.value, each.low, each.high, model.data_kind, each.note
    table = pd.DataFrame([(*key, *values) for key, values in rows.items()], columns=METRIC_COLUMNS)
    return table.astype({"value": float, "low": float, "high": float})


def _new_figures(pair: Breakdown) -> Iterator[tuple[MatchedDetections, tuple[str, str], Estimate]]:
    for side in (pair.first, pair.later):
        yield from ((side.split, key, each) for key, each in side.parts.items() if key[0] in ("map_lost", "errors"))
    for (metric, group), each in pair.differences.items():
        yield pair.later.split, (f"{metric}_minus_baseline" if (metric, group) in pair.before else metric, group), each


@dataclass(frozen=True)
class ClassVerdicts:
    worse: dict[str, str]
    """From a class to the reason. The largest fall comes first."""
    judged: list[str]
    too_rare: list[str]
    gone: list[str]
    """Those too rare to judge that the first detector finds, and the later does not."""
    mean: str = "mAP"
    """What the mean over the classes is called."""

    @property
    def scope(self) -> str:
        """Which classes the verdicts cover."""
        words = f"Classes judged one by one: {len(self.judged):,} of {len(self.judged) + len(self.too_rare):,}."
        if self.too_rare:
            words += f" The others have too few objects, frames or sequences, and count only in {self.mean}."
        if self.gone:
            words += f" Of those, no longer found at all: {some(self.gone)}."
        return words

    def lines(self) -> list[str]:
        return [*(f"{name}: {reason}" for name, reason in self.worse.items()), self.scope]


def judge_classes(replicates: Sequence[Breakdown], level: float, comparisons: int = 1) -> ClassVerdicts:
    """Which classes are worse. All their intervals, of that many `comparisons`, hold together at `level`.

    A class that is no longer found is worse whatever its interval, unless luck explains that: few objects or videos
    give wide intervals or none.
    """
    split = replicates[0].first.split
    objects = dict(zip(split.classes, split.objects_by_class, strict=True))
    names = [name for name in split.classes if all(name in each.first.aps for each in replicates)]
    changes = {name: _change(replicates, name, level) for name in names}
    tested = [name for name in names if changes[name].has_interval and _are_many(split, objects[name])]
    worse, gone = {}, []
    risk = (1 - level) / 2 / (max(len(names), 1) * comparisons)
    for name in sorted(names, key=lambda name: changes[name].value):
        before = float(np.mean([each.first.aps[name].value for each in replicates]))
        after = float(np.mean([each.later.aps[name].value for each in replicates]))
        fall, is_gone = f"AP fell from {before:.3f} to {after:.3f}", before > 0 and after == 0
        if name in tested:
            low, high = changes[name].interval(level, len(tested) * comparisons)
            if high < 0:
                worse[name] = f"{fall}, {changes[name].value:+.3f} [{max(low, -1):+.3f}, {high:+.3f}]."
        if is_gone:
            found = [objects[name][np.isin(objects[name], each.first.split.match.object)] for each in replicates]
            if name in worse or all(
                _is_gone_beyond_luck(each, name, objects[name], own, risk)
                for each, own in zip(replicates, found, strict=True)
            ):
                count = f"Of its {len(objects[name]):,} labelled boxes, {len(found[0]):,} were found, and now none is."
                worse[name] = f"{worse.get(name, f'{fall}.')} {count}"
            elif name not in tested:
                gone.append(name)
    judged = [name for name in names if name in tested or name in worse]
    return ClassVerdicts(worse, judged, [name for name in names if name not in judged], gone)


def _change(replicates: Sequence[Breakdown], name: str, level: float) -> Measured:
    pooled = pool([each.later.aps[name] - each.first.aps[name] for each in replicates])
    change = replace(pooled.mean.measured(level), seed_error=pooled.error, seeds=pooled.seeds)
    return replace(change, low=change.value, high=change.value) if change.no_interval is NoInterval.CONSTANT else change


def _is_gone_beyond_luck(pair: Breakdown, name: str, objects: np.ndarray, found: np.ndarray, risk: float) -> bool:
    """Whether chance cannot explain that the later detector finds none of a class.

    `found` are those of the class's `objects` that the first finds.

    If the later never names the class, the first's false detections of it are evidence too.
    """
    first = pair.first.split

    def units(frames: np.ndarray) -> int:
        return len(np.unique(first.unit[frames]))

    chances = [_chance_to_vanish(units(first.object_frame[found]), units(first.object_frame[objects]))]
    if not (pair.later.split.detections.rows["label"] == name).any():
        named = first.frame[(first.detections.rows["label"] == name).to_numpy(bool)]
        chances.append(_chance_to_vanish(units(named), len(np.unique(first.unit))))
    return _are_many(first, found) or min(chances) <= risk


def _chance_to_vanish(hits: int, tries: int) -> float:
    """The chance that a detector has this many hits or more in independent tries, and an equal one has none.

    It is taken at the rate of hits that makes it highest. Detectors that find the same tries hard only lower it.
    """
    rate = np.geomspace(0.1 / tries, 1, 200)
    return float(np.max(scipy.special.bdtrc(hits - 1, tries, rate) * (1 - rate) ** tries))


def _are_many(split: MatchedDetections, objects: np.ndarray) -> bool:
    """Whether these rows of `split.objects` lie in enough frames, and are enough distinct objects.

    A sequence has at least as many as its fullest frame, and as its tracks where the labels have those.
    """
    frame = split.object_frame[objects]
    if count_frames(frame) < MIN_FRAMES:
        return False
    distinct = np.zeros(split.unit.max() + 1, int)
    np.maximum.at(distinct, split.unit[frame], np.bincount(frame)[frame])
    tracks = (
        split.objects["track_id"].iloc[objects].groupby(split.unit[frame]).nunique().sum()
        if "track_id" in split.objects
        else 0
    )
    return bool(max(distinct.sum(), tracks) >= MIN_OBJECTS)
