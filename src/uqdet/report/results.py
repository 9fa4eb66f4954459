"""All that a section may read."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from uqdet.analysis.breakdown import Breakdown
from uqdet.analysis.flags import Flags
from uqdet.analysis.matching.run import methods
from uqdet.analysis.own_analysis import FrameAnalysis
from uqdet.analysis.params import Calibration, Names, Repairs, Report, Statistics
from uqdet.analysis.scores import Score, Use, scores_for
from uqdet.novelty.params import Autoencoder
from uqdet.report.lookup import Lookup
from uqdet.report.survey import Survey
from uqdet.stats.estimate import Measured
from uqdet.tables.provenance import Provenance


@dataclass(frozen=True)
class ShownShift:
    title: str
    read_frame: Callable[[str, str], np.ndarray]
    """Reads a frame's pixels as the variants saw them, so with their corruption."""


@dataclass(frozen=True)
class Results(Lookup):
    models: Sequence[Survey]
    names: Names
    statistics: Statistics
    calibration: Calibration = field(default_factory=Calibration)
    repairs: Repairs = field(default_factory=Repairs)
    settings: Report = field(default_factory=Report)
    autoencoder: Autoencoder | None = None
    method: str | None = None
    """The method of inference that was asked for."""
    read_frame: Callable[[str, str], np.ndarray] | None = None
    remarks: Sequence[str] = ()
    """Warnings about the input."""
    grounds: Sequence[str] = ()
    """How `evaluate` was run."""
    left_out: Collection[str] = ()
    """Analyses that the user chose not to run."""
    costs: Mapping[str, float] = field(default_factory=dict)
    """Multiply-adds for a frame, of the variants where that was counted."""
    fit_options: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """By variant, the options with which `uqdet calibrate` fits on the report's own frames."""
    read_options: Mapping[str, object] = field(default_factory=dict)
    """The options that say how the results are meant."""
    breakdowns: Mapping[tuple[str, str], Breakdown] = field(default_factory=dict)
    """Each later detector against the first, by its name and the split."""
    scores: Sequence[Score] = ()
    analyses: Sequence[FrameAnalysis] = ()
    """The study's own."""
    named_shifts: Mapping[str, ShownShift] = field(default_factory=dict)
    main_shift: str = "shifted"
    """The split that the advice on shifts reads. In a study without `shifted`, a named shift stands in."""
    is_study: bool = True
    """False for `evaluate`, whose page is about the user's detectors and not about the papers."""

    @cached_property
    def variants(self) -> dict[str, Provenance]:
        return {name: model.provenance for name, model in self.surveys.items()}

    @cached_property
    def surveys(self) -> dict[str, Survey]:
        return {model.provenance.name: model for model in self.models}

    @property
    def titles(self) -> Mapping[str, str]:
        return {name: model.title for name, model in self.variants.items()}

    @cached_property
    def methods(self) -> dict[str, list[str]]:
        """The members of each group of replicates, and each other variant by itself."""
        return methods(self.variants.values(), self.baseline)

    @cached_property
    def flags(self) -> Flags:
        return Flags(self.metrics)

    @property
    def baseline(self) -> str:
        """The variant that stands for all where one is enough."""
        scored = [name for name, model in self.variants.items() if not model.coverage.skipped] or list(self.variants)
        return self.statistics.baseline if self.statistics.baseline in scored else scored[0]

    @property
    def data_kind(self) -> str:
        return self.models[0].provenance.data_kind

    @property
    def splits(self) -> dict[str, str]:
        """The display names of `test` and of the `shifts`."""
        return {"test": self.names.test} | self.shifts

    @property
    def shifts(self) -> dict[str, str]:
        """The display names of `shifted` and of the named shifts, if some variant was run on them."""
        titles = {"shifted": self.names.shifted} | {name: shift.title for name, shift in self.named_shifts.items()}
        return {name: title for name, title in titles.items() if any(name in each.by_split for each in self.models)}

    @property
    def shift_words(self) -> str:
        """What a sentence calls `main_shift`."""
        return "the shift" if self.main_shift == "shifted" else self.named_shifts[self.main_shift].title

    @property
    def baseline_method(self) -> str:
        return next(name for name, members in self.methods.items() if self.baseline in members)

    @property
    def has_spread(self) -> bool:
        """Whether any variant gives a variance of its scores or boxes."""
        of_scores = (self.cell("calibration", name, "test", "auroc", "variance") for name in self.variants)
        return any(model.box_family for model in self.variants.values()) or any(cell.known for cell in of_scores)

    def sequences(self, split: str) -> str:
        """The sequences that were found in a split, in words. Empty if its frames count as independent."""
        having = (model for model in (self.surveys[self.baseline], *self.models) if split in model.by_split)
        return next((model.sequences.get(split, "") for model in having), "")

    def saw_other_frames(self, variant: str) -> bool:
        """Whether its test frames differ from the baseline's, so that their figures cannot be compared."""
        return self.surveys[variant].fingerprint != self.surveys[self.baseline].fingerprint

    def score_titles(self, use: Use) -> dict[str, str]:
        """The titles of the scores of that use, by name: uqdet's, and then the study's."""
        return {each.name: each.title for each in scores_for(use, self.scores)}

    def of_method(self, analysis: str, method: str, metric: str) -> Measured:
        """A method's figure on the test split. For a group of replicates it is their mean."""
        return self.cell(
            analysis, method, "test", f"{metric}_replicate_mean" if len(self.methods[method]) > 1 else metric
        )

    def count(self, split: str, metric: str, group: str = "") -> Measured:
        """A split's `frames` or `objects`: the baseline's, or another variant's if the baseline was not run on it."""
        cells = (self.cell("accuracy", name, split, metric, group) for name in (self.baseline, *self.variants))
        return next((cell for cell in cells if cell.known), Measured())

    def chosen(self, variant: str, part: str) -> str:
        """What the variant's calibrator chose for `score_map` or `box_std`. Empty if it could not fit that part."""
        groups = self.distinct("repairs", "group", part)
        return next((group for group in groups if self.cell("repairs", variant, "val", part, group).known), "")

    def calibration_file(self, variant: str) -> str:
        return f"data/calibration/{variant}.json" if self.is_study else f"calibration/{variant}.json"

    def relative_cost(self, method: str) -> float:
        """Its multiply-adds over the baseline's. NaN where they were not counted."""
        return self.costs.get(self.methods[method][0], math.nan) / self.costs.get(self.baseline, math.nan)

    def method_title(self, name: str) -> str:
        """A variant's title, or that of a group's members. If another method has it too, the key is added."""
        members = self.methods.get(name, [name])
        if len(members) == 1:
            return self.title(name)
        title = self.variants[members[0]].title
        others = (model.title for other, model in self.variants.items() if other not in members)
        return f"{title} ({name})" if title in others else title
