"""Predictions in any supported format, validated and aligned to the labels."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from uqdet.core.boxes import CORNERS
from uqdet.core.labels import Labels
from uqdet.data.detections.align import image_names, with_classes_of, with_labelled_frames, with_sizes_of
from uqdet.data.detections.coco import resolve_ids
from uqdet.data.detections.parse import parse_file
from uqdet.data.detections.raw import RawDetections
from uqdet.data.detections.table import Detections, Provenance
from uqdet.data.detections.validation import (
    review_classes,
    validate_convention,
    validate_order,
    validate_sizes,
    validate_values,
)
from uqdet.data.labels.classes import ClassMap
from uqdet.data.remarks import log_remarks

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
) -> Detections:
    """Read uqdet's Parquet or CSV, Scalabel JSON or COCO results. With `labels`, images and classes get their names.

    uqdet's own files list every frame that was seen, and those are the result's frames. Other files cannot tell a
    frame without detections from one never seen. There, `frames="labelled"` counts every labelled frame of the parts
    (train, val) that the file touches, and `"named"` only the frames that it names. Remarks are logged.
    """
    valid = validate(parse_file(path), labels, class_map)
    if labels is not None and frames == "labelled":
        valid = valid.on_labelled_frames(labels)
    log_remarks(valid.remarks)
    return valid.detections


def validate(raw: RawDetections, labels: Labels | None = None, class_map: ClassMap | None = None) -> ValidDetections:
    """Refuse mistakes, and with `labels` give images and classes their names. The frames are those that `raw` names."""
    if labels is not None:
        raw = resolve_ids(raw, labels)
    validate_values(raw)
    rows, seen, remarks = raw.rows, raw.frames, list(raw.remarks)
    provenance = raw.provenance or _provenance(raw, labels)
    if labels is not None:
        images = image_names(list(seen["image"]), labels, raw.where)
        rows = rows.assign(image=rows["image"].map(images).astype("str"))
        seen = seen.assign(image=seen["image"].map(images).astype("str")).drop_duplicates("image")
        validate_sizes(seen, labels, raw.where)
        rows, on_classes = with_classes_of(labels, rows, class_map or {}, raw.where)
        remarks += on_classes
        if raw.provenance is None:
            remarks += validate_convention(raw, rows, labels) or review_classes(rows, labels)
        seen = with_sizes_of(labels, seen)
        provenance = provenance.model_copy(update={"classes": labels.classes})
    if raw.provenance is None:
        validate_order(raw)
    if raw.may_have_copies:
        # A copy would count as a false positive.
        repeated = rows.duplicated(["image", "label", *CORNERS, "score"])
        if repeated.any():
            remarks.append(f"exact copies of another detection are left out: {repeated.sum():,}.")
            rows = rows[~repeated]
    rows = rows.assign(score=rows["score"].clip(upper=1)).reset_index(drop=True)
    remarks = [f"{raw.where}: {remark}" for remark in remarks]
    return ValidDetections(Detections(rows, seen, provenance), raw.where, _listing(raw), remarks)


def _listing(raw: RawDetections) -> Listing:
    if raw.lists_every_frame:
        return "every"
    # A CSV has a place for an empty frame, but few tools use it, so it has to show one.
    has_empty = not raw.frames["image"].isin(raw.rows["image"]).all()
    return "stated" if raw.layout == "inclusive" or has_empty else "none"


def _provenance(raw: RawDetections, labels: Labels | None) -> Provenance:
    has_variance = raw.rows.filter(regex="_var_left$").notna().any(axis=None)
    return Provenance(
        name=Path(raw.where).stem,
        title=Path(raw.where).stem,
        classes=tuple(sorted(raw.rows["label"].unique())),
        box_family=raw.family or "gaussian" if has_variance else None,
        data_kind=labels.kind if labels else "custom",
    )
