"""Results that `uqdet merge` or `uqdet apply` made of another tool's.

They had no labels, so their ids and boxes are still that tool's, and are checked as that tool's files are.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.io.results.options import Stated
from uqdet.io.results.raw import RawDetections
from uqdet.tables.detections import Merge, Provenance


def numbering(raw: RawDetections) -> dict[str, Any]:
    """Whether images and classes go by id, as the fields of Merge."""
    has_class_ids = raw.label_is_id is not None and raw.label_is_id.any() and raw.rows["label"].str.isdecimal().any()
    return {
        "image_ids": raw.image_is_id is not None and bool(raw.image_is_id.any()),
        "class_ids": ("yolo" if raw.has_label_ids else "coco") if has_class_ids else None,
    }


def as_foreign(raw: RawDetections) -> RawDetections:
    """Any other of uqdet's own files stays as it is."""
    if raw.provenance is None:
        return raw
    merge, every_row = raw.provenance.merge, np.ones(len(raw.rows), bool)
    if merge is None or not merge.foreign:
        return replace(
            raw,
            lists_every_frame=raw.lists_every_frame and raw.provenance.every_frame,
            image_is_id=every_row if raw.provenance.image_ids else None,
        )
    return replace(
        raw,
        provenance=None,
        merged=raw.provenance,
        box_format=merge.box_format,
        lists_every_frame=raw.lists_every_frame and merge.every_frame,
        image_is_id=every_row if merge.image_ids else None,
        label_is_id=every_row if merge.class_ids else None,
        has_label_ids=merge.class_ids == "yolo",
    )


def json_fields(provenance: Provenance) -> dict[str, Any]:
    """COCO results have no header, so each detection bears these."""
    if (merge := provenance.merge) is None:
        return {}
    fields: dict[str, Any] = {"merged_passes": provenance.passes, "merged_by": provenance.sampled_by}
    read_as = {"box_format": merge.box_format, "box_scale": merge.box_scale}
    return fields | ({"merged_from": read_as} if read_as != {"box_format": "xywh", "box_scale": None} else {})


def from_json_fields(raw: RawDetections, first: dict[str, Any]) -> RawDetections:
    """`first` is the file's first detection."""
    if "merged_passes" not in first:
        return raw
    name = Path(raw.where).stem
    try:
        passes, ways = first["merged_passes"], list(first["merged_by"])
        merge = Merge(**first.get("merged_from", {}))
        merged = Provenance(
            name=name,
            title=name,
            classes=tuple(sorted(raw.rows["label"].unique())),
            box_family=raw.family or "gaussian",
            passes=passes,
            dropout="unstated" if "dropout" in ways else "none",
            views=passes if "augmentation" in ways else 1,
            members=passes if "ensemble" in ways else 1,
            merge=merge,
        )
    except (ValueError, KeyError, TypeError):
        raise UqdetError(f"{raw.place(0)}: the fields that start with merged_ are damaged. Merge again.") from None
    return replace(raw, merged=merged, box_format=merge.box_format)


def settled(raw: RawDetections, stated: Stated) -> Stated:
    """What `merge` was told is not applied twice. What it was not told comes too late: its boxes are the wrong ones."""
    if raw.merged is None or (merge := raw.merged.merge) is None:
        return stated
    if stated.box_format not in (None, merge.box_format):
        raise UqdetError(
            f"{raw.where} was merged from boxes that were read as {merge.box_format}. If they are not, give "
            f"--box-format {stated.box_format} to `uqdet merge`."
        )
    return replace(stated, box_scale="pixels") if stated.box_scale and merge.box_scale else stated


def aligned(provenance: Provenance) -> Provenance:
    """Once labels have named its images and classes, such a set is like any of uqdet's own."""
    provenance = provenance.model_copy(update={"image_ids": False, "every_frame": True})
    if provenance.merge is None:
        return provenance
    return provenance.model_copy(update={"merge": provenance.merge.model_copy(update={"foreign": False})})
