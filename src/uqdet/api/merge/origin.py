"""What a merged set of detections records of its passes."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from uqdet.api.reading import Read
from uqdet.data.detections.merged import numbering
from uqdet.data.detections.options import MergeMethod
from uqdet.data.detections.table import Merge, Provenance

_SHARED = (
    "dropout",
    "whole_channels",
    "rate",
    "head",
    "loss",
    "box_family",
    "chance",
    "members",
    "views",
    "fusion",
    "data_kind",
)


def ids(read: Read) -> dict[str, Any]:
    """Of the rows as validated: the reading options may have named their classes."""
    return numbering(replace(read.raw, rows=read.valid.detections.rows))


def merged_provenance(passes: Sequence[Read], method: MergeMethod | None, iou: float, name: str) -> Provenance:
    models = [each.valid.detections.provenance for each in passes]
    found = [each for each in passes if len(each.valid.detections.rows)] or passes
    stated = [each.valid.detections.provenance.model_dump(include=set(_SHARED)) for each in found]
    fields = {key: value for key, value in stated[0].items() if all(other[key] == value for other in stated)}
    fields["box_family"] = fields.get("box_family") or "gaussian"
    if fields.get("dropout", "none") == "none" and (method == "dropout" or any(each.has_dropout for each in models)):
        fields["dropout"] = "unstated"
    if method in ("augmentation", "ensemble"):
        count = "views" if method == "augmentation" else "members"
        fields[count] = sum(getattr(each, count) for each in models)
    if all(each.model_hash for each in models):
        fields["model_hash"] = hashlib.sha256(str(sorted(str(each.model_hash) for each in models)).encode()).hexdigest()
    merge = Merge.model_validate(
        {
            "iou": iou,
            "foreign": any(each.raw.provenance is None for each in passes),
            "every_frame": any(each.valid.listing == "every" for each in passes),
            "box_format": found[0].valid.read_as.get("box_format", found[0].raw.box_format),
            "box_scale": found[0].valid.read_as.get("box_scale"),
            **ids(found[0]),
        }
    )
    listed = {each.classes for each in models}
    classes = listed.pop() if len(listed) == 1 else tuple(sorted(set().union(*listed)))
    return Provenance(
        name=name, title=name, classes=classes, passes=sum(each.passes for each in models), merge=merge, **fields
    )
