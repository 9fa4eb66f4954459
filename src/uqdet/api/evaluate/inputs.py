"""From the files or objects that `evaluate` is given to one Run per detector."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from uqdet.analysis.params import Statistics
from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.analysis.shared.run import Run, build_run
from uqdet.api.comparable import require_same_detector, unlisted_frames_remark
from uqdet.api.evaluate.names import distinct_names
from uqdet.api.evaluate.unnamed import share_unnamed
from uqdet.core.errors import UqdetError
from uqdet.core.labels import Labels
from uqdet.data.detections.align import has_labels
from uqdet.data.detections.parse import parse_file, parse_table
from uqdet.data.detections.raw import RawDetections
from uqdet.data.detections.read import ValidDetections, validate
from uqdet.data.detections.table import Detections

Predictions = str | Path | Detections
BORROWED = 0.5
"""Without predictions to fit on, this share of the test frames stands in for them."""


def load_runs(
    labels: Labels, sources: dict[str, list[Predictions]], statistics: Statistics
) -> tuple[list[Run], list[str]]:
    """The runs, and remarks on their files.

    `sources` holds one entry per detector under the role `test`, and as many or none under `shifted` and `fit`.
    """
    _require_one_per_detector(sources)
    read, shares, remarks = _read(labels, sources)
    names = distinct_names(sources["test"], [file.detections for file in read["test"]])
    runs = []
    for index, (name, title) in enumerate(names):
        splits, omits_empty_frames = {}, False
        for role, files in read.items():
            file = files[index]
            _require_same_model(read["test"][index].detections, file.detections, role, title)
            if role not in shares and file.listing == "none":
                remarks.append(unlisted_frames_remark(file.where))
                omits_empty_frames = True
            provenance = file.detections.provenance.model_copy(update={"name": name, "title": title})
            detections = replace(file.detections, provenance=provenance)
            splits[role] = MatchedDetections(role, detections, shares.get(role), statistics)
        if "fit" in splits and (shared := splits["test"].images.isin(splits["fit"].images).sum()):
            remarks.append(f"{shared:,} frames to fit on are test frames too; no calibration is scored on those.")
        run = build_run(splits["test"], splits.get("shifted"), splits.get("fit"), BORROWED)
        runs.append(replace(run, omits_empty_frames=omits_empty_frames))
    return runs, list(dict.fromkeys(remarks))


def _require_one_per_detector(sources: dict[str, list[Predictions]]) -> None:
    count = len(sources["test"])
    if not count:
        raise UqdetError("there are no predictions. Give at least one file.")
    for role, given in sources.items():
        if len(given) not in (0, count):
            raise UqdetError(
                f"{role}: {len(given)} given for {count} predictions. Give one for each, in the same order, or none."
            )


def _read(
    labels: Labels, sources: dict[str, list[Predictions]]
) -> tuple[dict[str, list[ValidDetections]], dict[str, Labels], list[str]]:
    """Each role's detections, the labels of each role that has some, and remarks."""
    parsed, remarks = _parse(sources), []
    labelled = list(parsed)
    # A file without any frame found nothing, which says nothing against the labels.
    if not all(raw.frames.empty or has_labels(raw, labels) for raw in parsed.get("shifted", [])):
        labelled.remove("shifted")
        remarks.append("no shifted frame is in the labels, so only the analyses that need none use them.")
    read = {role: [validate(raw, labels if role in labelled else None) for raw in parsed[role]] for role in parsed}
    shares = {"test": labels}
    if len(read) > 1:
        shares, on_shares = _share_frames(labels, {role: read[role] for role in labelled})
        remarks += on_shares
    read |= {role: [file.on_labelled_frames(own) for file in read[role]] for role, own in shares.items()}
    remarks += [remark for files in read.values() for file in files for remark in file.remarks]
    return read, shares, remarks


def _parse(sources: dict[str, list[Predictions]]) -> dict[str, list[RawDetections]]:
    """Of the roles that are given. A file in two roles is read once."""
    parse_once = cache(parse_file)
    return {
        role: [parse_table(each) if isinstance(each, Detections) else parse_once(Path(each)) for each in given]
        for role, given in sources.items()
        if given
    }


def _share_frames(labels: Labels, read: dict[str, list[ValidDetections]]) -> tuple[dict[str, Labels], list[str]]:
    """The labels of each role's frames, so that the shifted frames' objects are not counted as missed on test."""
    named = {role: {image for file in read[role] for image in file.detections.frames["image"]} for role in read}
    complete = {role for role, files in read.items() if all(file.listing == "every" for file in files)}
    shares, remarks = share_unnamed(labels.frames, named, complete)
    return {role: labels.select(images) for role, images in shares.items()}, remarks


def _require_same_model(test: Detections, other: Detections, role: str, title: str) -> None:
    ours, theirs = test.provenance, other.provenance
    if ours.model_hash and theirs.model_hash and ours.model_hash != theirs.model_hash:
        raise UqdetError(
            f"{role}: the file for {title} was made by another model ({theirs.title}). "
            "Give each detector's own, in the order of the predictions."
        )
    require_same_detector(f"{role}: the file for {title}", theirs, ours)
