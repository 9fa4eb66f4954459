"""All that a section may read, and what the report calls each figure."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from uqdet.analysis.params import Statistics
from uqdet.pixels.analysis.papers import PUBLISHED
from uqdet.pixels.analysis.roles import Roles
from uqdet.pixels.models.params import Dense
from uqdet.pixels.split import Split
from uqdet.pixels.studies import TASKS, Study, Task
from uqdet.report.lookup import Lookup
from uqdet.stats.estimate import Measured

Maps = dict[str, np.ndarray]
"""One image's `PixelPrediction.maps`."""
HEADINGS = {
    "miou": "mIoU",
    "accuracy": "pixel accuracy",
    "error": "error",
    "nll": "NLL",
    "ece": "ECE",
    "rel": "rel",
    "rms": "RMS",
    "rms_pooled": "pooled RMS",
    "log10": "log10",
    "delta1": "δ < 1.25",
    "calibration_error": "calibration error",
    "coverage90": "90% coverage",
}
RANKING_NAMES = {
    "aleatoric": "aleatoric uncertainty",
    "epistemic": "epistemic uncertainty",
    "doubt": "the predicted class's probability",
}
_CLASS_SCORES = (
    "NLL is minus the log of the true class's probability. ECE is the mean gap between the predicted class's "
    "probability and how often it is right. For both, lower is better. Shares are fractions: 0.01 is 1%."
)
MEANINGS: dict[Task, str] = {
    "segmentation": f"mIoU is the intersection over union, averaged over the classes. {_CLASS_SCORES}",
    "classification": f"With scaled weights, dropout is off and one pass is run. {_CLASS_SCORES}",
    "depth": (
        "rel is the mean of |predicted - true| / true. RMS is in metres: a mean of each image's own, or pooled over "
        "all pixels. δ is the larger of the two depths over the smaller. NLL and coverage are those of a Laplace "
        "distribution with the sum of both variances. The calibration error is the mean gap between an interval's "
        "level and its coverage. A model that learns no scale has one in proportion to its depth. Every model's "
        "scale has one factor that is fitted on the validation images."
    ),
}
_CLASS_UNCERTAINTIES = (
    "Aleatoric is the mean entropy of the passes, in nats. Epistemic is the variance of the probabilities between "
    "passes, averaged over the classes."
)
UNCERTAINTIES: dict[Task, str] = {
    "segmentation": _CLASS_UNCERTAINTIES,
    "classification": _CLASS_UNCERTAINTIES,
    "depth": (
        "Aleatoric is the predicted variance of the noise, after the factor fitted on the validation images; "
        "as learned, it lacks that factor. Epistemic is the variance between passes. All are in m²."
    ),
}


@dataclass(frozen=True)
class PixelResults(Lookup):
    study: Study
    roles: Roles
    description: Mapping[str, Any]
    """The prepared data's description.json."""
    splits: Mapping[str, Split]
    statistics: Statistics
    network: Dense | None
    encoder_is_trained: bool
    passes: int
    maps: Mapping[tuple[str, int], Maps]
    """The maps that `roles.richest` predicted for the pictures, by split and row."""
    sums: pd.DataFrame
    """The sums of `roles.richest` on the test split."""

    @property
    def titles(self) -> Mapping[str, str]:
        return {name: name for name in self.roles.groups}

    @property
    def task(self) -> Task:
        return TASKS[self.study]

    @property
    def full(self) -> list[str]:
        """The variants that were trained on all the data."""
        return [name for name, variant in self.roles.variants.items() if variant.is_full]

    @property
    def replicated(self) -> dict[str, list[str]]:
        """The models of each variant that has several seeds."""
        return {name: members for name, members in self.roles.members.items() if len(members) > 1}

    @property
    def has_published_splits(self) -> bool:
        """Whether the splits have as many images as the published ones."""
        published, counts = PUBLISHED[self.study], self.description["counts"]
        is_whole = published.train in (counts["train"], counts["train"] + counts["val"])
        return self.splits["test"].data_kind == "real" and is_whole and counts["test"] == published.test

    def figure(self, variant: str, metric: str, group: str = "", split: str = "test") -> Measured:
        """One figure of a variant. With replicates it is their mean, with an interval over seeds and images."""
        is_pooled = len(self.roles.members[variant]) > 1 and split != "train"
        found = self.cell("results", variant, split, f"{metric}_replicate_mean" if is_pooled else metric, group)
        # The page gives the number of seeds once. A cell keeps its note if it rests on fewer.
        usual = f"{len(self.roles.members[variant])} replicates"
        return replace(found, note="; ".join(note for note in found.note.split("; ") if note != usual))
