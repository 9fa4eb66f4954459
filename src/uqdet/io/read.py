"""The one way in: `read` parses labels and results from files or memory, aligns them, and validates them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS, area
from uqdet.core.collector import collector_paused
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.progress import step
from uqdet.io.checks.boxes import align_boxes, stated_boxes, with_corners_as_written
from uqdet.io.checks.classes import (
    align_classes,
    by_name_or_id,
    stated_classes,
    with_predicted_classes,
    with_settled_numbers,
)
from uqdet.io.checks.frames import in_one_part, on_labelled_frames, share_frames
from uqdet.io.checks.images import align_images, has_labels, without_unlabelled
from uqdet.io.checks.precedent import Precedent, classes_like, require_boxes_like
from uqdet.io.checks.rotation import require_same_way_up, with_labels_turned
from uqdet.io.checks.targets import labels_for
from uqdet.io.checks.videos import fitted_to_videos, on_whole_videos, require_same_first_frame, unknown_videos
from uqdet.io.images.files import open_images
from uqdet.io.jsonfile import JsonInMemory
from uqdet.io.labels.classes import ClassMap
from uqdet.io.labels.orientation import with_orientations
from uqdet.io.labels.read import read_label_files
from uqdet.io.labels.scan import Fallback
from uqdet.io.memory import Targets, is_path, table_labels
from uqdet.io.results.options import Conventions, ReadOptions, Stated
from uqdet.io.results.parse import parse_file, parse_memory
from uqdet.io.results.raw import RawDetections
from uqdet.io.results.validation import with_valid_values, without_copies, without_odd
from uqdet.tables.detections import Detections
from uqdet.tables.labels import Labels
from uqdet.tables.provenance import Provenance

GivenLabels = Any
"""A path, Labels, a COCO dict, a DataFrame, or a list with one dict or array per image."""
GivenPredictions = Any
"""A path, Detections, COCO results, a DataFrame, an array, or a list with one dict or array per image."""
_ByRole = dict[str, list[RawDetections]]


@dataclass(frozen=True)
class Reading:
    """What `read` gives. The roles are `test`, and `shifted` and `fit` where they were given."""

    results: dict[str, list[Detections]]
    """By role, one entry for each detector."""
    labels: dict[str, Labels]
    """The labels of each role that has any."""
    remarks: list[str]
    """What was said about the input. It has been logged already."""
    given_labels: Labels | None = None
    """All of the labels, before they were fitted to the results."""

    @property
    def detections(self) -> Detections:
        return self.results["test"][0]


@collector_paused()
@step("reading the input")
def read(
    labels: GivenLabels | None,
    *results: GivenPredictions,
    shifted: Sequence[GivenPredictions] = (),
    fit: Sequence[GivenPredictions] = (),
    like: Precedent | None = None,
    keep_all: bool = False,
    frames: Literal["labelled", "named"] = "labelled",
    leave_unlabelled: bool = False,
    images: str | Path | None = None,
    **options: Unpack[ReadOptions],
) -> Reading:
    """Read the labels and each detector's results.

    Args:
        labels: None leaves ids as they are, and the detections remember that.
        *results: Each detector's results on the test frames.
        shifted: Each detector's results on shifted frames, which need no labels.
        fit: Each detector's results on frames to fit a calibration on.
        like: In place of labels, a calibration. The results are read as its own were.
        keep_all: Keep copies of a detection and classes that `like` lacks, for a caller that returns every row.
            Odd rows then stay too, under the class ODD_LABEL.
        frames: As in `read_predictions`.
        leave_unlabelled: Leave out the images that the labels lack, and do not refuse them.
        images: A folder or zip. It gives sizes to YOLO labels without images, and to results without labels.
        **options: How all the results are meant.
    """
    stated = Stated.of(options)
    results = tuple(list(each) if isinstance(each, Iterator) else each for each in results)
    sources = {"test": results, "shifted": shifted, "fit": fit}
    known: Labels | None
    if targets := Targets.of(labels, results):  # the results show what the format of their boxes is
        parsed = _parse(sources, targets.order)
        first = without_odd(parsed["test"][0])
        known, on_labels = _as_in_a_file(*labels_for(targets, first, _stated_for(first, stated)), images)
    else:
        known, on_labels = (None, []) if labels is None else _read_labels(labels, images or stated.image_size)
    log_remarks(on_labels)  # at once, as they may explain why the results are refused
    if not targets:
        parsed = _parse(sources, None if known is None else [], like is not None)
    if known is None:
        aligned = {
            role: [_as_stated(raw, stated, images, like, keep_all) for raw in raws] for role, raws in parsed.items()
        }
        shares, remarks = dict[str, Labels](), list[str]()
    else:
        if leave_unlabelled:
            parsed = {role: [without_unlabelled(raw, known, stated) for raw in raws] for role, raws in parsed.items()}
        aligned, shares, remarks = _align(parsed, known, stated)
        if not (images or targets):  # a list of targets states no sizes to turn the boxes by
            for raw in aligned["test"]:
                require_same_way_up(raw, shares["test"])
    found = {role: [raw if keep_all else without_copies(raw) for raw in raws] for role, raws in aligned.items()}
    if frames == "labelled":
        found |= {role: [on_labelled_frames(raw, own) for raw in found[role]] for role, own in shares.items()}
    remarks += [f"{raw.where}: {remark}" for raws in found.values() for raw in raws for remark in raw.remarks]
    log_remarks(remarks)
    detections = {role: [_detections(raw, known) for raw in raws] for role, raws in found.items()}
    return Reading(detections, shares, list(dict.fromkeys([*on_labels, *remarks])), known)


def read_predictions(
    path: GivenPredictions,
    labels: GivenLabels | None = None,
    *,
    class_map: ClassMap | None = None,
    frames: Literal["labelled", "named"] = "labelled",
    images: str | Path | None = None,
    **conventions: Unpack[Conventions],
) -> Detections:
    """Read uqdet's Parquet or CSV, COCO results, BDD100K's JSON, or text results such as YOLO's or MOTChallenge's.

    Remarks on the results are logged. `class_map` and the six `conventions` say outright how to read the results.
    Every other function that reads results takes these seven as its `**options`.

    Args:
        path: The file or folder, or results in any form that `evaluate` takes.
        labels: With labels, images and classes get their names, and the results are checked against them. Without,
            the detections remember their ids, and are later scored as the file would be.
        class_map: From a class name or id in the results to a class, as in `{"auto": "car"}`. A target of None leaves
            those detections out.
        frames: Which frames count as seen, since another tool's file cannot tell a frame without detections from one
            never seen. "labelled" counts every labelled frame of the parts (train, val) that the file touches, and
            "named" only the frames that it names. uqdet's own files list every frame seen, and keep that list.
        images: A folder or zip of the images. It gives their sizes, and their EXIF tags for the check.
        **conventions: Any of these six. One that is left out is decided from the file and the labels.
            class_ids: How the results number classes. "labels" is the ids in the labels, and "labels+1" and
                "labels-1" shift them. "from-0" and "from-1" count the labels' classes in order. "coco91" is COCO's
                ids, and "coco80" and "coco80+1" count COCO's classes without gaps, from 0 or 1.
            image_ids: What `image_id` is: the id in the labels ("labels"), or the number in the file name ("stems").
            box_format: What a box's four numbers are: "xyxy", "xywh", "cxcywh" or "yxyx".
            box_scale: "pixels" or "fractions" of the original image, a factor by which it was resized ("0.5"), or the
                detector's input size: "640x640" (stretched), "fit:1333x800" or "letterbox:640x640". "padded",
                "padded-evenly" and "swapped" are for fractions that were multiplied by the wrong size.
            image_size: The (width, height) of the images whose size neither the labels nor the results give.
            part: The part of the labels to keep: "train", "val", "test" or "all", which is the default here.

    Returns:
        The detections, with the tables `rows` and `frames`.

    Example:
        >>> labels = uqdet.read_labels("labels.json")
        >>> found = uqdet.read_predictions("results.json", labels, box_format="xywh")
    """
    if frames not in ("labelled", "named"):
        raise UqdetError(f"frames is {frames!r}. Give labelled or named.")
    conventions["part"] = conventions.get("part") or "all"
    found = read(labels, path, frames=frames, images=images, class_map=class_map, **conventions).detections
    return found.select(found.frames["image"]) if frames == "named" else found


def _read_labels(given: GivenLabels, fallback: Fallback | None) -> tuple[Labels, list[str]]:
    if is_path(given):
        return read_label_files(given, fallback=fallback)
    if isinstance(given, pd.DataFrame):
        return _as_in_a_file(*table_labels(given), fallback)
    if isinstance(given, Labels):
        return _as_in_a_file(given, [], fallback)
    given = getattr(given, "dataset", given)  # pycocotools' COCO
    if isinstance(given, Mapping) and "images" in given:
        return read_label_files(JsonInMemory(given, "labels"), fallback=fallback)
    raise UqdetError(
        f"labels: this {type(given).__name__} is not a form of labels. Give a path, a COCO dict, a DataFrame, or a "
        "list with one entry per image: a dict of `boxes` and `labels`, or an array of x1, y1, x2, y2, class."
    )


def _as_in_a_file(labels: Labels, remarks: list[str], fallback: Fallback | None) -> tuple[Labels, list[str]]:
    """Labels in memory, with the orientations of their images and without empty boxes."""
    if isinstance(fallback, str | Path):
        labels = with_orientations(labels, open_images(fallback))
    if not (empty := area(labels.boxes[CORNERS].to_numpy(float)) == 0).any():
        return labels, remarks
    return labels[~empty], [*remarks, f"labels: boxes left out, no width or no height: {empty.sum():,}"]


def _parse(
    sources: Mapping[str, Sequence[GivenPredictions]], order: list[str] | None, may_be_few: bool = False
) -> _ByRole:
    """Parse each role's results.

    A file in two roles is read once, and only the test frames can be paired with the labels by their position.
    """
    parse_once = cache(parse_file)

    def parse(given: GivenPredictions, role: str) -> RawDetections:
        where, own_order = "predictions" if role == "test" else role, {"test": order, "fit": []}.get(role)
        raw = parse_once(Path(given)) if is_path(given) else parse_memory(given, where, own_order)
        return with_valid_values(raw, may_be_few)

    return {role: [parse(each, role) for each in given] for role, given in sources.items() if given}


def _as_stated(
    raw: RawDetections,
    stated: Stated,
    images: str | Path | None = None,
    like: Precedent | None = None,
    keep_all: bool = False,
) -> RawDetections:
    """Read results without labels. With nothing to check against, only the options change the standard meaning."""
    stated = _stated_for(raw, stated)
    if images and (raw.in_fractions or stated.box_scale):  # other boxes need no size, so no image is opened
        files = open_images(images)
        sizes = [files.size_of(files.find(name) or "") or (math.nan, math.nan) for name in raw.frames["image"]]
        raw = replace(raw, frames=raw.frames.fillna(pd.DataFrame(sizes, raw.frames.index, ["width", "height"], float)))
    raw = by_name_or_id(raw, [*like.classes, *like.class_aliases] if like and like.classes else None, stated)
    if stated.image_ids == "stems":
        raw = raw.with_origin(image_ids=False)
    if like is not None:
        require_boxes_like(raw, like, stated)
        if (raw.origin.read_as.get("corners"), like.read_as.get("corners")) == ("voc", "as written"):
            raw = with_corners_as_written(raw)
    raw = stated_boxes(raw, stated) if keep_all else without_odd(stated_boxes(raw, stated))
    return stated_classes(raw, stated) if like is None else classes_like(raw, like, stated, keep_all)


def _align(parsed: _ByRole, labels: Labels, stated: Stated) -> tuple[_ByRole, dict[str, Labels], list[str]]:
    """The results under the labels' names, the labels of each role, and remarks on the roles."""
    parsed = {
        role: [with_settled_numbers(by_name_or_id(without_odd(raw), labels.classes, stated), labels) for raw in raws]
        for role, raws in parsed.items()
    }
    if not (labels.lists_classes or stated.class_map) and stated.class_ids in (None, "labels"):
        labels = with_predicted_classes(labels, [raw for raws in parsed.values() for raw in raws])
    unlabelled, remarks = [], []
    # A file without any frame found nothing, which says nothing against the labels.
    shifted = [raw for raw in parsed.get("shifted", []) if not raw.frames.empty]
    if not all(has_labels(raw, labels) and not unknown_videos(raw, labels) for raw in shifted):
        unlabelled = parsed.pop("shifted")
        remarks.append("no shifted frame is in the labels, so only the analyses that need none use them.")
    labelled = [raw for raws in parsed.values() for raw in raws]
    labels = fitted_to_videos(labels, labelled)
    labels, on_turns = with_labels_turned(labels, [(raw, _stated_for(raw, stated)) for raw in labelled])
    remarks += on_turns
    aligned = {role: [_with_labels(raw, labels, stated) for raw in raws] for role, raws in parsed.items()}
    shares = {"test": labels}
    if len(aligned) > 1 or unlabelled:
        shares, on_shares = share_frames(labels, aligned)
        remarks += on_shares
    for role in [role for role in ("test", "fit") if role in aligned]:
        part = stated.part if role == "test" or stated.part == "all" else None
        aligned[role], shares[role], on_parts = in_one_part(aligned[role], shares[role], part)
        remarks += [f"{role}: {remark}" if role == "fit" else remark for remark in on_parts]
    if unlabelled:
        alike = zip(unlabelled, parsed["test"], aligned["test"], strict=True)
        aligned["shifted"] = [_with_classes_as(*each, labels, stated) for each in alike]
    return aligned, shares, remarks


def _with_labels(raw: RawDetections, labels: Labels, stated: Stated) -> RawDetections:
    """Align the results' images, boxes and classes with the labels, all by one rule.

    What the user states is used. Otherwise the format's standard meaning is, unless another fits the labels clearly
    better, which is refused. Where the standard one is impossible or undetermined, the one other that fits is used.
    """
    stated = _stated_for(raw, stated)
    is_per_video = raw.origin.listing == "videos"
    raw = without_odd(align_boxes(on_whole_videos(align_images(raw, labels, stated), labels), labels, stated))
    if is_per_video:
        require_same_first_frame(raw, labels)
    return align_classes(raw, labels, stated).with_origin(foreign=False)


def _with_classes_as(
    raw: RawDetections, written: RawDetections, test: RawDetections, labels: Labels, stated: Stated
) -> RawDetections:
    """Give unlabelled frames the classes of the same detector's test frames. Others would look like a shift."""
    then: Any = test.origin.read_as.get("class_ids")
    if raw.origin.class_ids in ("coco", "yolo") and not (then or stated.class_ids):
        return _as_stated(raw, stated)
    stated = _stated_for(raw, stated)
    if (raw.origin.class_ids == "yolo") == (written.origin.class_ids == "yolo"):
        stated = replace(stated, class_ids=stated.class_ids or then)
    return align_classes(without_odd(stated_boxes(raw, stated)), labels, stated)


def _stated_for(raw: RawDetections, stated: Stated) -> Stated:
    """The options for results that uqdet has read before. What it was told then still holds, and applies only once."""
    origin = raw.origin
    if raw.provenance is None:
        return stated
    then: Any = origin.read_as.get("class_ids") if origin.class_ids else None
    is_merged, is_other_format = raw.provenance.merge is not None, stated.box_format not in (None, origin.box_format)
    if is_merged and origin.foreign and is_other_format:
        raise UqdetError(
            f"{raw.where} was merged from boxes that were read as {origin.box_format}. If they are not, give "
            f"--box-format {stated.box_format} to `uqdet merge`."
        )
    scale = "pixels" if stated.box_scale and "box_scale" in origin.read_as else stated.box_scale
    return replace(
        stated,
        class_ids=stated.class_ids or then,
        box_format=None if is_other_format else stated.box_format,
        box_scale=scale if is_merged or scale == "pixels" else None,
    )


def _detections(raw: RawDetections, labels: Labels | None) -> Detections:
    rows = raw.rows.assign(score=np.minimum(raw.rows["score"], 1)).reset_index(drop=True)
    made = raw.provenance or Provenance.of_rows(Path(raw.where).stem, rows, raw.family, raw.origin)
    changes: dict[str, Any] = {"origin": raw.origin, "form": raw.form or made.form}
    if labels is not None:
        changes["classes"] = labels.classes
        changes["data_kind"] = labels.kind if made.origin.foreign or not raw.provenance else made.data_kind
    elif made.origin.class_ids != raw.origin.class_ids:
        changes["classes"] = tuple(sorted(rows["label"].unique()))
    return Detections(rows, raw.frames, made.model_copy(update=changes), raw.where)
