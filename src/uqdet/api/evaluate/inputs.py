"""Reading what `evaluate` is given into one `Run` for each detector."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from uqdet.analysis.matching.run import Run, build_run
from uqdet.analysis.params import Statistics
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.io.memory import is_path
from uqdet.io.read import GivenLabels, GivenPredictions, read
from uqdet.io.results.options import ReadOptions
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.sequences import rule_for_other_data
from uqdet.tables.detections import Detections, unlisted_frames_remark
from uqdet.tables.labels import Labels
from uqdet.tables.names import is_among
from uqdet.tables.provenance import require_same_detector

BORROWED = 0.5
"""Without predictions to fit on, this share of the test frames stands in for them."""


def distinct_names(sources: Sequence[GivenPredictions], results: Sequence[Detections]) -> list[tuple[str, str]]:
    """A name that is safe as a folder's, and a title, for each detector.

    Detectors with the same name are told apart by file name, else by folder and file name, else by position:
    `a/results.json` and `b/results.json` become `a-results` and `b-results`.
    """
    paths = [Path(source).absolute() if is_path(source) else Path() for source in sources]
    given = [detections.provenance.name for detections in results]
    for names in (
        given,
        [path.stem for path in paths],
        [f"{path.parent.name}-{path.stem}" if path.stem else "" for path in paths],
        [f"{name}-{position}" for position, name in enumerate(given, start=1)],
    ):
        safe = [re.sub(r"[^\w-]", "_", name) for name in names]
        if all(safe) and len({name.lower() for name in safe}) == len(safe):
            break
    titles = [detections.provenance.title for detections in results]
    return [
        (key, name if title == old else title) for key, name, title, old in zip(safe, names, titles, given, strict=True)
    ]


def load_runs(
    labels: GivenLabels,
    sources: dict[str, list[GivenPredictions]],
    statistics: Statistics,
    fits: bool = True,
    options: ReadOptions | None = None,
    images: str | Path | None = None,
) -> tuple[list[Run], list[str]]:
    """Read and match all inputs. Returns the runs, and the remarks on their files, which it has logged.

    `sources` holds one entry per detector under the role `test`, and as many or none under `shifted` and `fit`. Test
    frames are set aside to fit on only if an analysis `fits`.
    """
    if labels is None:
        raise UqdetError("there are no labels. Give those of the predictions' frames.")
    _require_one_per_detector(sources)
    shifted, fit = sources.get("shifted", []), sources.get("fit", [])
    reading = read(labels, *sources["test"], shifted=shifted, fit=fit, images=images, **options or {})
    tests, runs, remarks = reading.results["test"], [], []
    firsts: dict[str, MatchedDetections] = {}
    for index, (name, title) in enumerate(distinct_names(sources["test"], tests)):
        splits, omits_empty_frames, test = {}, False, tests[index].provenance
        for role, results in reading.results.items():
            found = results[index]
            require_same_detector(f"{role}: the file for {title}", found.provenance, test)
            if found.provenance.origin.listing == "none":
                remarks.append(unlisted_frames_remark(found))
                omits_empty_frames = True
            found = replace(found, provenance=found.provenance.model_copy(update={"name": name, "title": title}))
            first = firsts.get(role)
            splits[role] = _matched(role, found, reading.labels.get(role), statistics, first)
            firsts.setdefault(role, splits[role])
        if "fit" in splits and (shared := splits["test"].images.isin(splits["fit"].images).sum()):
            remarks.append(f"{shared:,} frames to fit on are test frames too; no calibration is scored on those.")
        run = build_run(splits["test"], splits.get("shifted"), splits.get("fit"), BORROWED if fits else 0)
        if "fit" in splits and not shared and _shares_sequences(run.held_out["test"], run.val):
            remarks.append(
                "the frames to fit on come from the test frames' own sequences, so the calibrations' scores describe "
                "these sequences alone."
            )
        runs.append(replace(run, omits_empty_frames=omits_empty_frames))
    log_remarks(remarks)
    return runs, list(dict.fromkeys([*reading.remarks, *remarks]))


def _matched(
    role: str, found: Detections, labels: Labels | None, statistics: Statistics, first: MatchedDetections | None
) -> MatchedDetections:
    """Match one detector's results. It takes the `first` detector's sequences, so that differences stay paired."""
    if role == "shifted":
        rule = rule_for_other_data(found.frames if labels is None else labels.frames, statistics.sequences)
        statistics = statistics.model_copy(update={"sequences": rule})
    is_alike = first is not None and is_among(found.frames["image"], first.images).all()
    return MatchedDetections(role, found, labels, statistics, first.sequences if first and is_alike else None)


def _shares_sequences(split: MatchedDetections, other: MatchedDetections) -> bool:
    return bool(split.sequences.shared(split.images, other.sequences, other.images).any())


def _require_one_per_detector(sources: dict[str, list[GivenPredictions]]) -> None:
    count = len(sources["test"])
    if not count:
        raise UqdetError("there are no predictions. Give at least one file.")
    for role, given in sources.items():
        if len(given) not in (0, count):
            raise UqdetError(
                f"{role}: {len(given)} given for {count} predictions. Give one for each, in the same order, or none."
            )
