"""The analyses' inputs, read from the prediction cache."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from uqdet.analysis.inputs import Inputs, NoveltyRun
from uqdet.analysis.matching.run import Run, build_run
from uqdet.analysis.params import Epistemic, Novelty, Statistics
from uqdet.core.errors import UqdetError
from uqdet.core.params import Params
from uqdet.core.progress import counted
from uqdet.core.variants import Ablation, Ablations, Variants
from uqdet.metrics.matched import MatchedDetections
from uqdet.study.stages.fractions import full_model
from uqdet.study.stages.models import PipelineModel, compared_variants, trains_any
from uqdet.study.stages.paths import NOVELTY, split_file
from uqdet.study.stages.sequences import SEQUENCES_FILE, load_sequences
from uqdet.study.stages.shift_files import StoredShift, load_shifts
from uqdet.tables.detections import Detections
from uqdet.tables.detections_file import load_detections
from uqdet.tables.labels import load_labels
from uqdet.tables.provenance import MAYBE_TRAINED_MARK

_ONLY_A_FILE = "it is a file of results, which cannot be run on this shift's frames"


class CachedInputs(Inputs):
    """The predictions on disk, loaded one model at a time, so that memory does not grow with their number."""

    def __init__(self, params: Params, with_val: bool = True) -> None:
        self.params, self.with_val = params, with_val

    def runs(self) -> Iterator[Run]:
        for model in counted(compared_variants(self.params), "analysing", "variant"):
            yield self._run(model)

    def corrupted(self) -> Iterator[tuple[Run, Iterator[tuple[int, MatchedDetections]]]]:
        for model in counted(compared_variants(self.params), "analysing", "variant"):
            own = [shift for shift in self._shifts if shift.corruption and model.name in shift.variants]
            if own and not model.is_read:
                run = self._without_shifts(model)
                yield run, self._severities(model, run.splits["test"], own)

    def _severities(
        self, model: PipelineModel, test: MatchedDetections, shifts: list[StoredShift]
    ) -> Iterator[tuple[int, MatchedDetections]]:
        for shift in shifts:
            for severity in shift.severities:
                split = self._shifted(model.name, model.shift_file(shift.name, severity), shift)
                if severity == shift.severities[0]:
                    yield 0, test.select(split.images, shift.name)
                yield severity, split

    def after_passes(self, variant: str) -> Iterator[tuple[int, MatchedDetections]]:
        asked = self.params.get("epistemic", Epistemic).passes
        if not asked or variant not in self.params.get("variants", Variants):
            return
        for passes in sorted({0, *asked}):
            # Counts above T have no file, and neither has a variant without dropout or one that is made of others.
            if (path := PipelineModel(variant).passes_file(passes)).exists():
                yield passes, self._matched(variant, path, "test")

    def fractions(self, variant: str) -> Iterator[tuple[float, Run]]:
        for name, ablation in self._fractions.items():
            if self._full_model(ablation) == variant:
                yield ablation.fraction, self._run(PipelineModel(name, is_ablation=True))

    def lone_studies(self) -> Iterator[Run]:
        for name, ablation in self._fractions.items():
            if self._full_model(ablation) is None:
                yield self._run(PipelineModel(name, is_ablation=True))

    def novelty_runs(self) -> Iterator[NoveltyRun]:
        settings = self.params.get("novelty", Novelty)
        for name, ablation in self.params.get("studies", Ablations).items():
            if not (ablation.is_novelty and settings.enabled and (NOVELTY / name / "novel.parquet").exists()):
                continue
            splits = ("known_val", "known_test", "novel")
            run = NoveltyRun(*(self._matched(name, NOVELTY / name / f"{split}.parquet", split) for split in splits))
            if settings.known not in run.novel.classes:
                classes = ", ".join(run.novel.classes)
                raise UqdetError(f"novelty.known: {settings.known} is not a class. Choose from {classes}.")
            yield run

    @cached_property
    def _shifts(self) -> list[StoredShift]:
        return load_shifts()

    @cached_property
    def _fractions(self) -> dict[str, Ablation]:
        """The ablations on less data that are switched on, by rising share of the data."""
        if not (self.params.get("epistemic", Epistemic).fractions and trains_any(self.params)):
            return {}
        ablations = sorted(self.params.get("studies", Ablations).items(), key=lambda item: item[1].fraction)
        return {name: ablation for name, ablation in ablations if not ablation.is_novelty}

    def _full_model(self, ablation: Ablation) -> str | None:
        return full_model(ablation, self._fractions, self.params.get("variants", Variants))

    def _run(self, model: PipelineModel) -> Run:
        run = self._without_shifts(model)
        test = run.splits["test"].images
        for shift in self._shifts:
            if model.is_ablation or model.name not in shift.variants:
                continue
            path = model.shift_file(shift.name, shift.severity)
            if model.is_read and (shift.corruption or not path.exists()):
                run = replace(run, uncovered={**run.uncovered, shift.name: _ONLY_A_FILE})
                continue
            split = self._shifted(model.name, path, shift)
            run = run.with_shift(split, split.images if shift.corruption else test.difference(shift.among_test))
        skipped = {name: split.detections.provenance.coverage.skipped for name, split in run.splits.items()}
        return replace(run, uncovered={**run.uncovered, **{name: why for name, why in skipped.items() if why}})

    def _without_shifts(self, model: PipelineModel) -> Run:
        def load(split: str) -> MatchedDetections:
            return self._matched(model.name, model.predictions_file(split), split)

        # Nothing is fitted for an ablation, so it has no predictions on val.
        return build_run(
            load("test"), load("shifted"), load("val") if self.with_val and not model.is_ablation else None
        )

    def _shifted(self, name: str, path: Path, shift: StoredShift) -> MatchedDetections:
        return self._matched(name, path, shift.name, shift.labels_file, shift.sequences_file)

    def _matched(
        self, name: str, path: Path, split: str, labels_file: Path | None = None, sequences_file: Path = SEQUENCES_FILE
    ) -> MatchedDetections:
        labels, statistics = load_labels(labels_file or split_file(split)), self.params.get("statistics", Statistics)
        sequences = load_sequences(labels.frames["image"], sequences_file)
        return MatchedDetections(split, load_named(name, path), labels, statistics, sequences)


def load_named(name: str, path: Path) -> Detections:
    """Load predictions, and name them by their key in params.yaml, whatever name the file was written under."""
    detections = load_detections(path)
    model = detections.provenance
    title = model.title + MAYBE_TRAINED_MARK if model.coverage.maybe_trained_on else model.title
    return replace(detections, provenance=model.model_copy(update={"name": name, "title": title}))
