"""Whether results are passes of the same job, and what their merge records of them."""

import hashlib
import shlex
from collections.abc import Sequence
from itertools import combinations
from typing import get_args

from uqdet.api.merge.table import FOUND_BY, fingerprint
from uqdet.core.errors import UqdetError
from uqdet.io.labels.classes import meaning
from uqdet.io.results.options import MergeMethod
from uqdet.tables.detections import Detections, Listing, Merge, Provenance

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
_FEW_IMAGES = 0.8
_CONFIDENT, _ENOUGH = 0.5, 10


def merged_provenance(passes: Sequence[Detections], method: MergeMethod | None, iou: float, name: str) -> Provenance:
    models = [each.provenance for each in passes]
    found = [each for each in passes if len(each)] or passes
    stated = [each.provenance.model_dump(include=set(_SHARED)) for each in found]
    fields = {key: value for key, value in stated[0].items() if all(other[key] == value for other in stated)}
    fields["box_family"] = fields.get("box_family") or "gaussian"
    if fields.get("dropout", "none") == "none" and (method == "dropout" or any(each.has_dropout for each in models)):
        fields["dropout"] = "unstated"
    if method in ("augmentation", "ensemble"):
        count = "views" if method == "augmentation" else "members"
        fields[count] = sum(getattr(each, count) for each in models)
    if all(each.model_hash for each in models):
        fields["model_hash"] = hashlib.sha256(str(sorted(str(each.model_hash) for each in models)).encode()).hexdigest()
    listings = {each.origin.listing for each in models}
    origin = {
        "foreign": any(each.origin.foreign for each in models),
        "listing": next(listing for listing in get_args(Listing) if listing in listings),
        "may_have_copies": False,
    }
    fields |= {"merge": Merge(iou=iou), "origin": found[0].provenance.origin.model_copy(update=origin)}
    listed = {each.classes for each in models}
    classes = listed.pop() if len(listed) == 1 else tuple(sorted(set().union(*listed)))
    return Provenance(name=name, title=name, classes=classes, passes=sum(each.passes for each in models), **fields)


def require_comparable(passes: Sequence[Detections], names: Sequence[str]) -> list[str]:
    """Returns remarks on what is allowed but suspect."""
    images = [set(table.frames["image"]) for table in passes]
    everywhere = set().union(*images)
    for name, each, own in zip(names, passes, images, strict=True):
        if each.provenance.origin.listing == "every" and (absent := everywhere - own):
            raise UqdetError(f"{name} was not run on {min(absent)}, as another pass was. Run all on the same images.")
    found = [(name, each) for name, each in zip(names, passes, strict=True) if len(each)]
    for (first, one), (second, other) in combinations(found, 2):
        _require_pair(f"{first} and {second}", one, other)
    _require_distinct(dict(found), len(found))
    remarks = [
        f"{name} names {len(own):,} of the {len(everywhere):,} images. On the others it counts as finding nothing."
        for name, own in zip(names, images, strict=True)
        if len(own) < _FEW_IMAGES * len(everywhere)
    ]
    if len({each.box_variance() is None for _, each in found}) > 1:
        remarks.append("only some passes state a variance of their boxes, so those variances are left out.")
    return remarks + _other_spellings([set(table.rows["label"].unique()) for table in passes])


def weak_agreement(merged: Detections, passes: int) -> list[str]:
    found_by = merged.rows[FOUND_BY]
    confident = found_by[merged.rows["score"] * passes / found_by >= _CONFIDENT]
    if len(confident) < _ENOUGH or (share := (confident <= passes / 2).mean()) < 0.5:
        return []
    return [
        f"{share:.0%} of the confident detections are in at most half of the passes. Check that all passes number "
        "classes alike, and that the boxes of a mirrored or resized image were put back into the original's pixels."
    ]


def _other_spellings(classes: Sequence[set[str]]) -> list[str]:
    """Names that one pass has side by side, as `K` and `k`, are two classes."""
    return [
        f"some passes have the class {one} and others {other}, which are not merged. If they are one class, give "
        f"--class-map {shlex.quote(f'{one}={other}')}."
        for one, other in combinations(sorted(set().union(*classes)), 2)
        if meaning(one) == meaning(other) and not any({one, other} <= own for own in classes)
    ]


def _goes_by_id(found: Detections) -> tuple[bool, str | None]:
    """Whether its images do, and whose ids its classes are. The reading options may have named them all."""
    origin, has_numbers = found.provenance.origin, any(map(str.isdecimal, found.rows["label"].unique()))
    kinds = {"coco": "coco", "array": "coco", "yolo": "yolo"}
    return origin.image_ids, kinds.get(origin.class_ids or "") if has_numbers else None


def _require_pair(both: str, one: Detections, other: Detections) -> None:
    if _goes_by_id(one) != _goes_by_id(other):
        raise UqdetError(f"{both} differ in whether images and classes go by name or by id. Write them the same way.")
    rows, other_rows = one.rows, other.rows
    # With a few detections, two passes can well differ that much.
    if min(len(rows), len(other_rows)) < _ENOUGH:
        return
    for column, what in (("image", "image"), ("label", "class")):
        if not rows[column].isin(other_rows[column].unique()).any():
            raise UqdetError(
                f"{both} have no {what} in common: one has {rows[column].iloc[0]}, the other "
                f"{other_rows[column].iloc[0]}. Give passes over the same images, with the same names."
            )


def _require_distinct(found: dict[str, Detections], count: int) -> None:
    """A copy would shrink the spread."""
    if len(found) < count:
        raise UqdetError("a file is given twice. Give each pass once.")
    seen: dict[int, str] = {}
    for name, table in found.items():
        if (earlier := seen.setdefault(fingerprint(table), name)) != name:
            raise UqdetError(
                f"{earlier} and {name} hold the same detections, so they show no spread. Check that dropout was on, "
                "and that each pass had its own seed."
            )
