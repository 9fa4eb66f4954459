"""The changes of each variant of a pixel study, from the sums that it caches for each test image."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from uqdet.analysis.breakdown import ClassVerdicts
from uqdet.analysis.compare.differences import ZERO, Change, Metric, Paired, changes_of, paired
from uqdet.analysis.matching.run import members_by_group
from uqdet.analysis.params import Statistics
from uqdet.api.compare.sources import Source, paired_variants
from uqdet.core.errors import UqdetError
from uqdet.core.progress import counted
from uqdet.pixels.analysis.run import analyse, sequences_of
from uqdet.pixels.split import ABOUT, TARGETS, Split
from uqdet.pixels.studies import Task
from uqdet.stats.estimate import MIN_FRAMES, Estimate
from uqdet.stats.findings import Key
from uqdet.study.stages.paths import PREDICTIONS, PREPARED
from uqdet.tables.parquet import read_parquet

_OF_CLASSES = {"nll": Metric("NLL", -1), "ece": Metric("ECE", -1)}
PIXEL_METRICS: dict[Task, dict[str, Metric]] = {
    "segmentation": {"miou": Metric("mIoU", 1), "accuracy": Metric("accuracy", 1), **_OF_CLASSES},
    "classification": {"error": Metric("error", -1), **_OF_CLASSES},
    "depth": {
        "rel": Metric("relative error", -1),
        "rms": Metric("RMS", -1),
        "log10": Metric("log10 error", -1, is_main=False),
        "delta1": Metric("delta1", 1),
        "nll": Metric("NLL", -1),
        "calibration_error": Metric("calibration error", -1),
        "coverage90": Metric("90% coverage", 0, is_main=False),
    },
}


@dataclass
class PixelComparer:
    """Compares later revisions of a pixel study with `first`."""

    first: Source
    revisions: int
    """How many later sources there are."""
    metrics: Sequence[str]
    variants: Sequence[str]
    task: Task
    cautions: list[str] = field(default_factory=list)
    grounds: list[str] = field(default_factory=list)
    data_kind: str = "real"
    classes: dict[tuple[str, str, str], ClassVerdicts] = field(default_factory=dict)

    def changes(self, later: Source) -> list[Change]:
        statistics, changes = self.first.params.get("statistics", Statistics), []
        splits = _test_split(self.first), _test_split(later)
        rows = self._shared(splits, later)
        names, targets = [splits[0].names[row] for row in rows[0]], splits[0].targets
        is_of_images = self.task == "classification" and targets is not None
        shared = replace(splits[0], names=names, targets=np.asarray(targets)[rows[0]] if is_of_images else None)
        variants = list(paired_variants(self.first, later, self.variants, self.cautions))
        rule = self.first.side.params.get("splits.sequences", "auto")
        sequences = sequences_of(shared, _sums(self.first, variants[-1], rows[0]), rule)
        self.grounds.append(
            sequences.describe(names) or f"Each of the {len(names):,} test images counts as independent."
        )
        self.data_kind, units = shared.data_kind, {"test": sequences.units(names)}

        def scores(sums: pd.DataFrame, split: Split) -> dict[Key, Estimate]:
            found = analyse("", {"test": sums}, self.task, split.classes, split.data_kind, statistics, units).estimates
            wanted = [("test", metric, "") for metric in self.metrics] + [key for key in found if key[1] == "iou"]
            return {key: found[key] for key in wanted}

        def pairs(name: str) -> dict[Key, Paired]:
            own, theirs = _sums(self.first, name, rows[0]), _sums(later, name, rows[1])
            before = scores(own, splits[0])
            if own.equals(theirs):
                return {key: Paired(each, each, ZERO) for key, each in before.items() if not key[2]}
            return paired(before, scores(theirs, splits[1]))

        groups = members_by_group({name: later.groups[name] for name in variants})
        for name, members in counted(list(groups.items()), f"comparing {later.name}", "variant"):
            found = changes_of(later.name, name, [pairs(member) for member in members], statistics.level)
            if ious := [each for each in found if each.metric == "iou" and each.difference.known]:
                own = _sums(self.first, members[0], rows[0])
                hits = own.loc[own["quantity"] == "right", "cell"].value_counts()
                often = {splits[0].classes[cell] for cell in hits.index[hits >= MIN_FRAMES]}
                verdicts = _judge_classes(ious, often, statistics.level, len(groups) * self.revisions)
                self.classes[later.name, name, "test"] = verdicts
                found = [replace(each, verdict="worse") if each.group in verdicts.worse else each for each in found]
            changes += found
        return changes

    def _shared(self, splits: tuple[Split, Split], later: Source) -> np.ndarray:
        """`(2, images)` the rows of the images that both have. Sums cannot be scored anew on other labels."""
        both, (first, second) = f"{self.first.name} and {later.name}", splits
        places = {name: row for row, name in enumerate(second.names)}
        pairs = [(row, places[name]) for row, name in enumerate(first.names) if name in places]
        if not pairs:
            raise UqdetError(f"{both} share no test image. Run both on the same data.")
        if {len(first), len(second)} != {len(pairs)}:
            self.cautions.append(
                f"The test images differ: {self.first.name} has {len(first):,} and {later.name} has {len(second):,}. "
                f"Both are scored on the {len(pairs):,} that they share."
            )
        assert first.targets is not None
        assert second.targets is not None
        alike = [(own, theirs) for own, theirs in pairs if np.array_equal(first.targets[own], second.targets[theirs])]
        if len(alike) < len(pairs):
            found = f"The labels of {both} differ on {len(pairs) - len(alike):,} of {len(pairs):,} test images."
            if 2 * len(alike) < len(pairs):
                self.cautions.append(f"{found} Each is scored on its own, so a difference may come from the labels.")
            else:
                self.cautions.append(f"{found} Both are scored on the others.")
                pairs = alike
        return np.array(pairs).T


def _judge_classes(ious: Sequence[Change], often_found: set[str], level: float, comparisons: int) -> ClassVerdicts:
    """Find the worse classes, as for detectors: by intervals that hold together, or as a common class is gone."""
    tested = [each.group for each in ious if each.difference.has_interval]
    worse, gone = {}, []
    for each in sorted(ious, key=lambda each: each.difference.value):
        name, fall = each.group, f"IoU fell from {each.before.value:.3f} to {each.after.value:.3f}"
        low, high = each.difference.interval(level, max(len(tested), 1) * comparisons)
        is_gone = each.before.value > 0 and each.after.value == 0
        if high < 0:
            worse[name] = f"{fall}, {each.difference.value:+.3f} [{max(low, -1):+.3f}, {high:+.3f}]."
        elif is_gone and name in often_found:
            worse[name] = f"{fall}. None of its pixels is found any more."
        elif is_gone and name not in tested:
            gone.append(name)
    judged = [each.group for each in ious if each.group in tested or each.group in worse]
    return ClassVerdicts(worse, judged, [each.group for each in ious if each.group not in judged], gone, "mIoU")


def _test_split(source: Source) -> Split:
    """Load the test split without its images, which no metric reads."""
    about = json.loads(_file(source, PREPARED / "test" / ABOUT).read_bytes())
    targets = np.load(_file(source, PREPARED / "test" / TARGETS), mmap_mode="r")
    return Split(about["names"], np.empty(0), targets, tuple(about["classes"]), about["data_kind"])


def _sums(source: Source, variant: str, rows: np.ndarray) -> pd.DataFrame:
    """Load a variant's sums for the images at `rows`, and number those from 0 in that order."""
    sums = read_parquet(_file(source, PREDICTIONS / variant / "test.parquet"))[0].to_pandas()
    sums = sums.assign(image=pd.Index(rows).get_indexer(sums["image"]))
    return sums[sums["image"] >= 0].sort_values(["image", "quantity", "cell"], ignore_index=True)


def _file(source: Source, path: Path) -> Path:
    if source.revision is None or (found := source.revision.file(path)) is None:
        raise UqdetError(f"{source.name} has no {path.as_posix()}. Run `dvc repro` there.")
    return found
