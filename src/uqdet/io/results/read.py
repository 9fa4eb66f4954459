"""Predictions in any supported format, validated and aligned to the labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Unpack

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import log_remarks
from uqdet.io.checks.check import as_stated, fit_to_classes, fit_to_labels
from uqdet.io.labels.classes import ClassMap, keeping_apart
from uqdet.io.results.align import with_classes_of, with_labelled_frames, with_sizes_of
from uqdet.io.results.merged import aligned, settled
from uqdet.io.results.options import Conventions, Stated
from uqdet.io.results.parse import parse_file
from uqdet.io.results.raw import RawDetections
from uqdet.io.results.validation import validate_values
from uqdet.tables.detections import REQUIRED_COLUMNS, Detections, Provenance
from uqdet.tables.labels import Labels
from uqdet.tables.names import is_among

Listing = Literal["every", "stated", "none"]
"""Of the frames without detections, a file lists every one (uqdet's own), those that its tool stated, or none."""


@dataclass(frozen=True)
class ValidDetections:
    """Detections that passed validation, and what was learned of their file on the way."""

    detections: Detections
    where: str
    listing: Listing
    remarks: list[str]
    """Each starts with `where`."""
    read_as: Mapping[str, str] = field(default_factory=dict)
    """As in RawDetections."""

    def on_labelled_frames(self, labels: Labels) -> "ValidDetections":
        """With every labelled frame of the parts that the file touches, unless it lists every frame that was seen."""
        if self.listing == "every":
            return self
        frames, remarks = with_labelled_frames(self.detections.frames, labels)
        return replace(
            self,
            detections=replace(self.detections, frames=with_sizes_of(labels, frames)),
            remarks=[*self.remarks, *(f"{self.where}: {remark}" for remark in remarks)],
        )


def read_predictions(
    path: str | Path,
    labels: Labels | None = None,
    *,
    class_map: ClassMap | None = None,
    frames: Literal["labelled", "named"] = "labelled",
    **conventions: Unpack[Conventions],
) -> Detections:
    """Read uqdet's Parquet or CSV, COCO results, BDD100K's JSON, or a folder of YOLO, VOC or KITTI text results.

    Remarks on the results are logged. `class_map` and the five `conventions` say outright how to read the results.
    Every other function that reads results takes these six as its `**options`.

    Args:
        path: The file or folder.
        labels: With labels, images and classes get their names, and the results are checked to fit them.
        class_map: From a class name or id in the results to a class, as in `{"auto": "car"}`. A target of None leaves
            those detections out.
        frames: Which frames count as seen, since another tool's file cannot tell a frame without detections from one
            never seen. "labelled" counts every labelled frame of the parts (train, val) that the file touches, and
            "named" only the frames that it names. uqdet's own files list every frame seen, and keep that list.
        **conventions: Any of these five. One that is left out is decided from the file and the labels.
            class_ids: How the results number classes. "labels" is the ids in the labels, and "labels+1" and
                "labels-1" shift them. "from-0" and "from-1" count the labels' classes in order. "coco91" is COCO's
                ids, and "coco80" and "coco80+1" count COCO's classes without gaps, from 0 or 1.
            image_ids: What `image_id` is: the id in the labels ("labels"), or the number in the file name ("stems").
            box_format: What a box's four numbers are: "xyxy", "xywh", "cxcywh" or "yxyx".
            box_scale: "pixels" or "fractions" of the original image, a factor by which it was resized ("0.5"), or the
                detector's input size: "640x640" (stretched), "fit:1333x800" or "letterbox:640x640".
            image_size: The (width, height) of the images whose size neither the labels nor the results give.

    Returns:
        The detections, with the tables `rows` and `frames`.

    Example:
        >>> labels = uqdet.read_labels("labels.json")
        >>> found = uqdet.read_predictions("results.json", labels, box_format="xywh")
    """
    valid = validate(parse_file(path), labels, class_map, classes_only=False, **conventions)
    if labels is not None and frames == "labelled":
        valid = valid.on_labelled_frames(labels)
    log_remarks(valid.remarks)
    return valid.detections


def validate(
    raw: RawDetections,
    labels: Labels | None = None,
    class_map: ClassMap | None = None,
    classes_only: bool = False,
    **conventions: Unpack[Conventions],
) -> ValidDetections:
    """Refuse mistakes, and with `labels` give images and classes their names. The frames are those that `raw` names.

    `classes_only` is for results on frames that the labels do not have.
    """
    stated = settled(raw, Stated.of({**conventions, "class_map": class_map}, raw.provenance))
    if labels is not None and raw.provenance is not None:
        stated = replace(stated, class_map=keeping_apart(raw.provenance.classes, stated.class_map, labels.classes))
    validate_values(raw)
    listing = _listing(raw)
    fit = fit_to_classes if classes_only else fit_to_labels
    raw = as_stated(raw, stated) if labels is None else fit(raw, labels, stated)
    rows, seen, remarks = raw.rows, raw.frames, list(raw.remarks)
    provenance = raw.provenance or raw.merged or _provenance(raw, labels)
    if labels is not None:
        rows, on_classes = with_classes_of(labels, rows, stated.class_map, raw.where)
        remarks += on_classes
        provenance = aligned(provenance).model_copy(update={"classes": labels.classes})
    if raw.may_have_copies:
        # A copy would count as a false positive.
        repeated = _copies(rows)
        if repeated.any():
            remarks.append(f"exact copies of another detection are left out: {repeated.sum():,}.")
            rows = rows[~repeated]
    rows = rows.assign(score=rows["score"].clip(upper=1)).reset_index(drop=True)
    remarks = [f"{raw.where}: {remark}" for remark in remarks]
    return ValidDetections(Detections(rows, seen, provenance), raw.where, listing, remarks, raw.read_as)


def _copies(rows: pd.DataFrame) -> np.ndarray:
    """One number rules most rows out, so that few are compared column by column."""
    digest = sum(np.sqrt(number) * rows[name] for number, name in enumerate([*CORNERS, "score"], start=2))
    repeated = pd.Series(digest).duplicated(keep=False).to_numpy(copy=True)
    repeated[repeated] = rows[repeated].duplicated(REQUIRED_COLUMNS)
    return repeated


def _listing(raw: RawDetections) -> Listing:
    if raw.lists_every_frame:
        return "every"
    # A CSV has a place for an empty frame, but few tools use it, so it has to show one.
    has_empty = not is_among(raw.frames["image"], raw.rows["image"]).all()
    return "stated" if raw.lists_empty_frames or has_empty else "none"


def _provenance(raw: RawDetections, labels: Labels | None) -> Provenance:
    has_variance = raw.rows.filter(regex="_var_left$").notna().any(axis=None)
    return Provenance(
        name=Path(raw.where).stem,
        title=Path(raw.where).stem,
        classes=tuple(sorted(raw.rows["label"].unique())),
        box_family=raw.family or "gaussian" if has_variance else None,
        data_kind=labels.kind if labels else "custom",
    )
