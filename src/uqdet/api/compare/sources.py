"""What `compare` is given: a revision of a study or a folder of `evaluate`, each with its variants' predictions."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from uqdet.analysis.compare.alike import Stored
from uqdet.analysis.compare.differences import Side
from uqdet.analysis.params import ANALYSIS_SECTIONS
from uqdet.api.evaluate.scored import SCORED, read_scored, scored_detectors
from uqdet.core.errors import UqdetError, some
from uqdet.core.installation import require_dvc
from uqdet.core.params import Params, flattened, validate
from uqdet.stats.sequences import Sequences
from uqdet.study.revisions import Revision, experiments_of, find_revision
from uqdet.study.stages.inputs import load_named
from uqdet.study.stages.models import compared_entries
from uqdet.study.stages.paths import split_file
from uqdet.study.stages.sequences import SEQUENCES_FILE, load_sequences
from uqdet.study.stages.shift_files import INDEX, load_shifts
from uqdet.tables.labels import load_labels

_SETTINGS = ("statistics", "calibration", "regression")
"""The sections that the compared metrics read."""
_UNUSED = {"statistics.baseline", "regression.reference"}


@dataclass(frozen=True)
class Source:
    """One side of a comparison: a revision of a study, or a folder of `evaluate`."""

    side: Side
    settings: dict[str, dict[str, Any]]
    groups: dict[str, str]
    """Each variant's group of replicates, or its own name."""
    load: Callable[[str, str], Stored | None]
    """Loads a variant's predictions and labels on a split."""
    revision: Revision | None = None
    has_only_matches: bool = False
    named_shifts: Sequence[str] = ()

    @property
    def name(self) -> str:
        return self.side.name

    @property
    def params(self) -> Params:
        """Its settings. A comparison needs intervals, even where the revision left them out."""
        statistics = self.settings["statistics"]
        return Params(self.settings | {"statistics": statistics | {"resamples": statistics["resamples"] or 1000}})

    def stored(self, variant: str, with_val: bool) -> dict[str, Stored]:
        splits = ["test", "shifted", *self.named_shifts, *(["val"] if with_val else [])]
        return {split: found for split in splits if (found := self.load(variant, split))}


def open_sources(names: Sequence[str], with_experiments: bool) -> list[Source]:
    sources = [_of_folder(name) if _is_evaluation(name) else _of_revision(find_revision(name)) for name in names]
    if with_experiments:
        first = sources[0].revision
        if not (found := [] if first is None else experiments_of(first)):
            raise UqdetError(f"--experiments: none was run from {names[0]}. `dvc exp list --all-commits` names them.")
        sources += [_of_revision(each) for each in found if each.name not in names]
    later = [source.name for source in sources[1:]]
    if twice := [name for name in later if later.count(name) > 1]:
        raise UqdetError(f"{twice[0]} is given twice. Give it once.")
    return sources


def cautions_on(sources: Sequence[Source]) -> list[str]:
    """Warn where the sources' settings differ, and where params.yaml changed after the predictions were made."""
    first, cautions = flattened(sources[0].settings), []
    for source in sources:
        own = flattened(source.settings)
        if changed := [key for key in first if own[key] != first[key] and key not in _UNUSED]:
            pairs = some(f"{key} ({first[key]} and {own[key]})" for key in changed)
            cautions.append(
                f"The settings of {sources[0].name} and {source.name} differ: {pairs}. "
                f"Both are scored with those of {sources[0].name}."
            )
        if source.revision and (stale := source.revision.unreproduced()):
            cautions.append(
                f"The predictions of {source.name} were made before {some(stale)} changed, and do not show that "
                "change. Run `dvc repro` there."
            )
    return cautions


def paired_variants(first: Source, later: Source, chosen: Sequence[str], cautions: list[str]) -> dict[str, str]:
    """Map each compared variant of `later` to its rival in `first`. Two lone detectors need not share a name."""
    own, theirs = (
        [name for name, group in source.groups.items() if not chosen or {name, group} & set(chosen)]
        or (list(source.groups) if len(source.groups) == 1 else [])
        for source in (first, later)
    )
    if len(own) == len(theirs) == 1 and (own == theirs or None in (first.revision, later.revision)):
        return {theirs[0]: own[0]}
    if not (shared := [name for name in theirs if name in own]):
        raise UqdetError(
            f"{first.name} has {some(own) or 'no such variant'}, and {later.name} has {some(theirs) or 'none'}. "
            "Variants are compared by name; for a folder with one detector, choose its rival with --variant."
        )
    for source, names in ((first, own), (later, theirs)):
        if alone := [name for name in names if name not in shared]:
            other = later if source is first else first
            cautions.append(f"Left out, being in {source.name} and not in {other.name}: {some(alone)}.")
    return {name: name for name in shared}


def _is_evaluation(name: str) -> bool:
    return (Path(name).expanduser() / "summary.json").is_file()


def _of_folder(name: str) -> Source:
    folder = Path(name).expanduser()
    try:
        values = dict(json.loads((folder / "settings.json").read_bytes()))
    except (ValueError, TypeError):
        raise UqdetError(f"{folder / 'settings.json'} is damaged. Run `uqdet evaluate` again.") from None
    detectors = {each: each for each in scored_detectors(folder)}
    is_old = not (folder / SCORED).is_dir()
    return Source(Side(name, "", {}), _settings(name, values), detectors, partial(read_scored, folder), None, is_old)


def _of_revision(revision: Revision) -> Source:
    require_dvc()
    values = revision.params
    variants = validate(values.get("variants"), dict[str, dict[str, Any]], f"{revision.name}: variants")
    models = {model.name: model for model in compared_entries(variants)}
    # A revision from before sequences were recorded does not say that it has none.
    records_sequences = "sequences" in values.get("splits", {})
    labels_at = cache(load_labels)
    shifts = {shift.name: shift for shift in load_shifts(revision.file(INDEX))} if values.get("shifts") else {}

    def load(variant: str, split: str) -> Stored | None:
        model, shift = models[variant], shifts.get(split)
        found = revision.file(model.shift_file(split, shift.severity) if shift else model.predictions_file(split))
        labels_file = revision.file(shift.labels_file if shift else split_file(split))
        if found is None or labels_file is None:
            if split == "test":
                raise UqdetError(f"{revision.name} has no predictions of {variant}. Run `dvc repro` there.")
            return None
        labels, sequences = labels_at(labels_file), None
        if records_sequences:
            path = revision.file(shift.sequences_file if shift else SEQUENCES_FILE)
            sequences = Sequences() if path is None else load_sequences(labels.frames["image"], path)
        detections = load_named(variant, found)
        if (skipped := detections.provenance.coverage.skipped) and split == "test":
            raise UqdetError(f"{revision.name} does not score {variant}: {skipped}. Choose others with --variant.")
        corruption = f"{shift.corruption} at severity {shift.severity}" if shift and shift.corruption else ""
        return (
            Stored(detections, labels, sequences, corruption=corruption) if len(labels.frames) and not skipped else None
        )

    params = flattened({section: own for section, own in values.items() if section != "runtime"})
    groups = {name: variants[name].get("group") or name for name in models}
    side = Side(revision.name, revision.stamp, params)
    return Source(side, _settings(revision.name, values), groups, load, revision, named_shifts=list(shifts))


def _settings(name: str, values: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {
        section: validate(values.get(section, {}), ANALYSIS_SECTIONS[section], f"{name}: {section}").model_dump(
            mode="json"
        )
        for section in _SETTINGS
    }
