"""Whether results are passes of the same job. A pass that lacks a detection lowers its score, so slips matter."""

from collections.abc import Sequence
from itertools import combinations

from uqdet.api.merge.origin import ids
from uqdet.api.merge.table import FOUND_BY, fingerprint
from uqdet.api.reading import Read
from uqdet.core.errors import UqdetError
from uqdet.data.detections.table import Detections

_FEW_IMAGES = 0.8
_CONFIDENT, _ENOUGH = 0.5, 10


def require_comparable(passes: Sequence[Read], names: Sequence[str]) -> list[str]:
    """Returns remarks on what is allowed but suspect."""
    tables = [each.valid.detections for each in passes]
    images = [set(table.frames["image"]) for table in tables]
    everywhere = set().union(*images)
    for name, read, own in zip(names, passes, images, strict=True):
        if read.valid.listing == "every" and (absent := everywhere - own):
            raise UqdetError(f"{name} was not run on {min(absent)}, as another pass was. Run all on the same images.")
    found = [(name, read) for name, read in zip(names, passes, strict=True) if len(read.valid.detections.rows)]
    for (first, one), (second, other) in combinations(found, 2):
        _require_pair(f"{first} and {second}", one, other)
    _require_distinct({name: read.valid.detections for name, read in found}, len(found))
    remarks = [
        f"{name} names {len(own):,} of the {len(everywhere):,} images. On the others it counts as finding nothing."
        for name, own in zip(names, images, strict=True)
        if len(own) < _FEW_IMAGES * len(everywhere)
    ]
    if len({read.valid.detections.box_variance() is None for _, read in found}) > 1:
        remarks.append("only some passes state a variance of their boxes, so those variances are left out.")
    return remarks


def weak_agreement(merged: Detections, passes: int) -> list[str]:
    found_by = merged.rows[FOUND_BY]
    confident = found_by[merged.rows["score"] * passes / found_by >= _CONFIDENT]
    if len(confident) < _ENOUGH or (share := (confident <= passes / 2).mean()) < 0.5:
        return []
    return [
        f"{share:.0%} of the confident detections are in at most half of the passes. Check that all passes number "
        "classes alike, and that the boxes of a mirrored or resized image were put back into the original's pixels."
    ]


def _require_pair(both: str, one: Read, other: Read) -> None:
    if ids(one) != ids(other):
        raise UqdetError(f"{both} differ in whether images and classes go by name or by id. Write them the same way.")
    rows, other_rows = one.valid.detections.rows, other.valid.detections.rows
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
