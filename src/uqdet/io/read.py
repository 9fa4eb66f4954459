"""The one place where the commands read labels and results, from files or from memory."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from uqdet.core.collector import collector_paused
from uqdet.core.errors import log_remarks
from uqdet.io.checks.numberings import numberings_of
from uqdet.io.checks.unnamed import share_unnamed
from uqdet.io.images.files import ImageFiles
from uqdet.io.images.source import open_source
from uqdet.io.labels.read import read_labels_with_remarks
from uqdet.io.labels.scan import Fallback
from uqdet.io.memory.coco import as_json_file
from uqdet.io.memory.labels import label_table, to_labels
from uqdet.io.memory.predictions import parse_memory
from uqdet.io.memory.tables import BoxTable
from uqdet.io.results.align import class_of, has_labels
from uqdet.io.results.options import ReadOptions, Stated
from uqdet.io.results.parse import parse_file, parse_table
from uqdet.io.results.raw import RawDetections
from uqdet.io.results.read import ValidDetections, validate
from uqdet.tables.detections import Detections
from uqdet.tables.labels import Labels

GivenLabels = Any
"""A path, Labels, a COCO dict, a DataFrame, or a list with one dict or array per image."""
GivenPredictions = Any
"""A path, Detections, COCO results, a DataFrame, an array, or a list with one dict or array per image."""

_WRITTEN = "label as written"


@dataclass(frozen=True)
class Read:
    """One detector's results in one role."""

    valid: ValidDetections
    raw: RawDetections
    class_aliases: dict[str, str]
    """From an id or another name in the results to the labels' class."""


@dataclass(frozen=True)
class Reading:
    results: dict[str, list[Read]]
    """By role, for the roles that were given."""
    labels: dict[str, Labels]
    """Of each role that has any."""
    remarks: list[str]
    """They have been logged."""


@collector_paused()
def read_inputs(
    labels: GivenLabels | None,
    sources: Mapping[str, Sequence[GivenPredictions]],
    keep_copies: bool = False,
    options: ReadOptions | None = None,
    images: str | Path | None = None,
) -> Reading:
    """Read the results of each role (`test`, and perhaps `shifted` and `fit`), and align them to the labels.

    `keep_copies` keeps a detection that repeats another, for a caller that must return every row. `options`
    say how all the results are meant. `images`, a folder or zip, gives sizes to YOLO labels that have no images, and
    to results without labels.
    """
    options = options or {}
    size = Stated.of(options).image_size
    fallback = images or (None if size is None else (size[0], size[1]))
    known, table, on_labels = (None, None, []) if labels is None else _read_labels(labels, fallback)
    log_remarks(on_labels)  # at once, as they may explain why the predictions are refused
    order = None if known is None else table.images if table and isinstance(labels, list | tuple) else []
    parsed = _parse(sources, known, order)
    if images and known is None:
        parsed = {role: [_with_sizes(raw, images, options) for raw in raws] for role, raws in parsed.items()}
    if keep_copies:
        parsed = {role: [replace(raw, may_have_copies=False) for raw in raws] for role, raws in parsed.items()}
    if known is not None and table is not None and not (options.get("class_map") or options.get("class_ids")):
        known = _with_predicted_classes(known, [raw for raws in parsed.values() for raw in raws])
    results, shares, remarks = _align(parsed, known, options)
    remarks += [remark for files in results.values() for file in files for remark in file.valid.remarks]
    log_remarks(remarks)
    return Reading(results, shares, list(dict.fromkeys([*on_labels, *remarks])))


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def _read_labels(given: GivenLabels, fallback: Fallback | None) -> tuple[Labels, BoxTable | None, list[str]]:
    """With the table that they were made from, if they came as one."""
    if isinstance(given, Labels):
        return given, None, []
    if is_path(given):
        labels, remarks = read_labels_with_remarks(given, fallback=fallback)
        return labels, None, remarks
    given = getattr(given, "dataset", given)  # pycocotools' COCO
    if table := label_table(given):
        made, remarks = to_labels(table)
        return made, table, remarks
    with as_json_file(given, "labels") as path:
        labels, remarks = read_labels_with_remarks(path)
    return labels, None, [remark.replace(str(path), "labels") for remark in remarks]


def _parse(
    sources: Mapping[str, Sequence[GivenPredictions]], labels: Labels | None, order: list[str] | None
) -> dict[str, list[RawDetections]]:
    """A file in two roles is read once. Only the test frames can be paired with the labels by their position."""
    parse_once = cache(parse_file)

    def parse(given: GivenPredictions, role: str) -> RawDetections:
        if is_path(given):
            return parse_once(Path(given))
        if isinstance(given, Detections):
            return parse_table(given)
        where = "predictions" if role == "test" else role
        return parse_memory(given, where, labels, {"test": order, "fit": []}.get(role))

    return {role: [parse(each, role) for each in given] for role, given in sources.items() if given}


def _with_sizes(raw: RawDetections, images: str | Path, options: ReadOptions) -> RawDetections:
    """The images are opened only for boxes that are not in their pixels."""
    if not (raw.in_fractions or options.get("box_scale")):
        return raw
    files = ImageFiles(open_source(Path(images).expanduser()))
    sizes = [files.size_of(files.find(name) or "") or (math.nan, math.nan) for name in raw.frames["image"]]
    return replace(raw, frames=raw.frames.fillna(pd.DataFrame(sizes, raw.frames.index, ["width", "height"], float)))


def _with_predicted_classes(labels: Labels, parsed: Sequence[RawDetections]) -> Labels:
    """A table of boxes does not list its classes, and a few frames lack objects of some that the detector knows."""
    predicted = {name for raw in parsed for name in raw.rows["label"].unique()}
    present = {name.casefold() for name in labels.classes}
    absent = sorted(name for name in predicted if name.casefold() not in present)
    if len(absent) == len(predicted) and labels.classes and not all(map(str.isdigit, [*absent, *present])):
        return labels  # with no class in common they name classes differently, which aligning will say
    numbered: dict[str, Any] = {"category_ids": getattr(labels, "category_ids", {}) | {name: {name} for name in absent}}
    return replace(labels, classes=(*labels.classes, *absent), **numbered)


def _align(
    parsed: dict[str, list[RawDetections]], labels: Labels | None, options: ReadOptions
) -> tuple[dict[str, list[Read]], dict[str, Labels], list[str]]:
    if labels is None:
        return {role: [_validate(raw, None, options) for raw in raws] for role, raws in parsed.items()}, {}, []
    labelled, remarks = list(parsed), []
    # A file without any frame found nothing, which says nothing against the labels.
    if not all(raw.frames.empty or has_labels(raw, labels) for raw in parsed.get("shifted", [])):
        labelled.remove("shifted")
        remarks.append("no shifted frame is in the labels, so only the analyses that need none use them.")
    read = {role: [_validate(raw, labels, options) for raw in parsed[role]] for role in labelled}
    for role in parsed.keys() - read.keys():
        read[role] = [_like(test, raw, labels, options) for test, raw in zip(read["test"], parsed[role], strict=True)]
    shares = {"test": labels}
    if len(read) > 1:
        shares, on_shares = _share_frames(labels, {role: [file.valid for file in read[role]] for role in labelled})
        remarks += on_shares
    for role, own in shares.items():
        read[role] = [replace(file, valid=file.valid.on_labelled_frames(own)) for file in read[role]]
    return read, shares, remarks


def _like(test: Read, raw: RawDetections, labels: Labels, options: ReadOptions) -> Read:
    """Unlabelled frames keep the classes that the same detector's test frames do. Others would look like a shift."""
    then: Any = test.valid.read_as.get("class_ids")
    if raw.label_is_id is not None and raw.label_is_id.any() and not (then or options.get("class_ids")):
        return _validate(raw, None, options)
    if raw.has_label_ids == test.raw.has_label_ids:
        options = {**options, "class_ids": options.get("class_ids") or then}
    return _validate(raw, labels, options, classes_only=True)


def _validate(raw: RawDetections, labels: Labels | None, options: ReadOptions, classes_only: bool = False) -> Read:
    """Each row carries its class as written through the alignment, which so tells what each spelling stood for."""
    marked = replace(raw, rows=raw.rows.assign(**{_WRITTEN: raw.rows["label"]}))
    valid = validate(marked, labels, classes_only=classes_only, **options)
    rows = valid.detections.rows
    seen = dict(rows[[_WRITTEN, "label"]].drop_duplicates().to_numpy().tolist())
    stated = Stated.of(options)
    if labels is not None and "class_ids" in valid.read_as:
        seen = _classes_by_id(labels, valid.read_as["class_ids"], stated, seen) | seen
    seen |= {name: left_out(name) for name, target in stated.class_map.items() if target is None}
    aliases = {written: name for written, name in sorted(seen.items()) if written != name}
    return Read(replace(valid, detections=replace(valid.detections, rows=rows.drop(columns=_WRITTEN))), raw, aliases)


def _classes_by_id(labels: Labels, chosen: str, stated: Stated, seen: dict[str, str]) -> dict[str, str]:
    """For classes that were not detected. Where the numbering was inferred, all those that fit have to agree."""
    ids = {key: name for key, name in seen.items() if key.isdecimal() and key not in stated.class_map}
    is_settled = chosen in ("labels", stated.class_ids)
    # Where the labels' files disagree on any id, they have no numbering to go by.
    numberings = numberings_of(labels, list(filter(str.isdecimal, getattr(labels, "category_ids", {}))))
    readings = [
        {str(key): class_of(name, labels, stated.class_map) for key, name in numbering.items()}
        for option, numbering in numberings.items()
        if option == chosen or not is_settled
    ]
    fitting = [reading for reading in readings if ids.items() <= reading.items()]
    meanings = {key: {reading.get(key) for reading in fitting} for reading in fitting for key in reading}
    agreed = {key: names.pop() for key, names in meanings.items() if len(names) == 1 and key not in stated.class_map}
    return {key: name for key, name in agreed.items() if name}


def left_out(name: str) -> str:
    """What a class is called that the class map leaves out, so that no calibration knows it."""
    return f"{name} (left out)"


def _share_frames(labels: Labels, read: dict[str, list[ValidDetections]]) -> tuple[dict[str, Labels], list[str]]:
    """The labels of each role's frames, so that the shifted frames' objects are not counted as missed on test."""
    named = {role: {image for file in read[role] for image in file.detections.frames["image"]} for role in read}
    complete = {role for role, files in read.items() if all(file.listing == "every" for file in files)}
    shares, remarks = share_unnamed(labels.frames, named, complete)
    return {role: labels.select(images) for role, images in shares.items()}, remarks
