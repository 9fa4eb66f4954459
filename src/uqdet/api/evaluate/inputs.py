"""From the files or objects that `evaluate` is given to one Run per detector."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from uqdet.analysis.matching.matched import MatchedDetections
from uqdet.analysis.matching.run import Run, build_run
from uqdet.analysis.params import Statistics
from uqdet.api.comparable import require_same_detector, unlisted_frames_remark
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.io.read import GivenLabels, GivenPredictions, is_path, read_inputs
from uqdet.io.results.options import ReadOptions
from uqdet.tables.detections import Detections

BORROWED = 0.5
"""Without predictions to fit on, this share of the test frames stands in for them."""


def distinct_names(sources: Sequence[GivenPredictions], read: Sequence[Detections]) -> list[tuple[str, str]]:
    """A name that is safe as a folder's, and a title, for each detector.

    Detectors with the same name are told apart by file name, else by folder and file name, else by position:
    `a/results.json` and `b/results.json` become `a-results` and `b-results`.
    """
    paths = [Path(source).absolute() if is_path(source) else Path() for source in sources]
    given = [detections.provenance.name for detections in read]
    for names in (
        given,
        [path.stem for path in paths],
        [f"{path.parent.name}-{path.stem}" if path.stem else "" for path in paths],
        [f"{name}-{position}" for position, name in enumerate(given, start=1)],
    ):
        safe = [re.sub(r"[^\w-]", "_", name) for name in names]
        if all(safe) and len({name.lower() for name in safe}) == len(safe):
            break
    titles = [detections.provenance.title for detections in read]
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
    """The runs, and the remarks on their files, which have been logged.

    `sources` holds one entry per detector under the role `test`, and as many or none under `shifted` and `fit`.
    Unless an analysis `fits`, no frames are set aside for that.
    """
    if labels is None:
        raise UqdetError("there are no labels. Give those of the predictions' frames.")
    _require_one_per_detector(sources)
    reading = read_inputs(labels, sources, options=options, images=images)
    tests = [file.valid.detections for file in reading.results["test"]]
    runs, remarks = [], []
    for index, (name, title) in enumerate(distinct_names(sources["test"], tests)):
        splits, omits_empty_frames = {}, False
        aliases: dict[str, str] = {}
        for role, files in reading.results.items():
            file = files[index].valid
            _require_same_model(tests[index], file.detections, role, title)
            if role not in reading.labels and file.listing == "none":
                remarks.append(unlisted_frames_remark(file.where))
                omits_empty_frames = True
            provenance = file.detections.provenance.model_copy(update={"name": name, "title": title})
            detections = replace(file.detections, provenance=provenance)
            splits[role] = MatchedDetections(role, detections, reading.labels.get(role), statistics)
            aliases |= files[index].class_aliases
        if "fit" in splits and (shared := splits["test"].images.isin(splits["fit"].images).sum()):
            remarks.append(f"{shared:,} frames to fit on are test frames too; no calibration is scored on those.")
        run = build_run(splits["test"], splits.get("shifted"), splits.get("fit"), BORROWED if fits else 0)
        read_as = dict(reading.results["test"][index].valid.read_as)
        runs.append(replace(run, omits_empty_frames=omits_empty_frames, class_aliases=aliases, read_as=read_as))
    log_remarks(remarks)
    return runs, list(dict.fromkeys([*reading.remarks, *remarks]))


def _require_one_per_detector(sources: dict[str, list[GivenPredictions]]) -> None:
    count = len(sources["test"])
    if not count:
        raise UqdetError("there are no predictions. Give at least one file.")
    for role, given in sources.items():
        if len(given) not in (0, count):
            raise UqdetError(
                f"{role}: {len(given)} given for {count} predictions. Give one for each, in the same order, or none."
            )


def _require_same_model(test: Detections, other: Detections, role: str, title: str) -> None:
    ours, theirs = test.provenance, other.provenance
    if ours.model_hash and theirs.model_hash and ours.model_hash != theirs.model_hash:
        raise UqdetError(
            f"{role}: the file for {title} was made by another model ({theirs.title}). "
            "Give each detector's own, in the order of the predictions."
        )
    require_same_detector(f"{role}: the file for {title}", theirs, ours)
