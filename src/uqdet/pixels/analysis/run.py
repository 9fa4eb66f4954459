"""All findings on one variant, and its row of `dvc metrics`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from uqdet.analysis.params import Statistics
from uqdet.core.seeds import stable_seed
from uqdet.pixels.analysis.measures import (
    KINDS,
    SCALED_GROUP,
    Totals,
    add_classification,
    add_depth,
    add_segmentation,
    add_sparsification,
    add_uncertainty,
)
from uqdet.pixels.split import Split
from uqdet.pixels.studies import Task
from uqdet.stats.dependence import centred
from uqdet.stats.estimate import divide
from uqdet.stats.findings import Findings
from uqdet.stats.resampling import Resamples, resamples_of
from uqdet.stats.sequences import Sequences, find_sequences

CURVES = {
    "sparsification": ["group", "removed", "error"],
    "calibration": ["group", "expected", "observed"],
    "passes": ["group", "passes", "error"],
}
MAIN_METRIC: dict[Task, str] = {"segmentation": "miou", "depth": "rel", "classification": "error"}
SUMMARY: dict[Task, tuple[str, ...]] = {
    "segmentation": ("miou", "accuracy", "nll", "ece"),
    "depth": ("rel", "rms", "rms_pooled", "log10", "delta1", "nll", "calibration_error", "coverage90"),
    "classification": ("error", "nll", "ece"),
}
_SIGNALS = [
    *((name, "pixels") for name in ("right", "nll", "relative_error")),
    *((f"{kind}_anywhere", "pixels_anywhere") for kind in KINDS),
]


@dataclass(frozen=True)
class _Subject:
    name: str
    title: str
    data_kind: str
    group: str | None


def sequences_of(split: Split, sums: pd.DataFrame, rule: str) -> Sequences:
    """Find the split's video sequences, from one variant's errors and uncertainty on each image."""

    def signals() -> np.ndarray:
        totals = Totals(sums, Resamples(len(split), 0, 0))
        values = np.column_stack([divide(totals.by_image(name), totals.by_image(over)) for name, over in _SIGNALS])
        # Images of classes are filed and named by their class.
        if split.targets is not None and split.targets.shape[1:] == (1, 1):
            return centred(values, split.targets.ravel().astype(int))
        return values

    return find_sequences(pd.DataFrame({"image": split.names}), rule, signals)


def analyse(
    name: str,
    sums: Mapping[str, pd.DataFrame],
    task: Task,
    classes: Sequence[str],
    data_kind: str,
    statistics: Statistics,
    units: Mapping[str, np.ndarray] | None = None,
    group: str | None = None,
) -> Findings:
    """Measure one variant. `sums` has `test`, and may have `val` and `other`; all variants saw the same images.

    `units` numbers each image's sequence, by split. Without it, the images are independent.
    Models of one `group` are replicates.
    """
    fingerprints = {split: stable_seed(split) for split in sums}
    found, totals = Findings(_Subject(name, name, data_kind, group), fingerprints), {}
    for split, table in sums.items():
        images = int(table["image"].max()) + 1
        unit = np.arange(images) if units is None else units[split]
        totals[split] = Totals(table, resamples_of(unit, fingerprints[split], statistics.resamples, statistics.seed))
        found.add(split, "images", images)
        if split == "other":
            continue
        if task == "segmentation":
            add_segmentation(found, split, totals[split], classes)
        else:
            (add_depth if task == "depth" else add_classification)(found, split, totals[split])
    add_uncertainty(found, totals)
    add_sparsification(found, totals["test"], task == "depth")
    return found


def summary(found: Findings, task: Task) -> dict[str, object]:
    """The variant's row of `dvc metrics`. Keys without `val_` are of the test split, and what it lacks is null."""
    keys = {metric: ("test", metric, "") for metric in (*SUMMARY[task], *KINDS)}
    if task == "classification":
        keys |= {f"{metric}_scaled": ("test", metric, SCALED_GROUP) for metric in ("error", "nll")}
    keys |= {f"val_{metric}": ("val", metric, "") for metric in (MAIN_METRIC[task], "nll")}
    # DVC takes a key named `error` for its own failure to read the file.
    estimates = {"error_rate" if name == "error" else name: found.estimates.get(key) for name, key in keys.items()}
    values = {name: float(f"{each.value:.4g}") if each and each.known else None for name, each in estimates.items()}
    return {"data": found.subject.data_kind, **values}
