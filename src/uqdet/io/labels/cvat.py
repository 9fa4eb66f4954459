"""CVAT's own XML, which it calls "CVAT for images 1.1"."""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.io.labels.classes import is_flagged
from uqdet.io.labels.geometry import around_rotated
from uqdet.io.labels.raw import RawLabels
from uqdet.io.names import part_of
from uqdet.io.text import at, flag, number, track_of
from uqdet.tables.names import identifier

_SIDES = ("xtl", "ytl", "xbr", "ybr")
_WITH_AREA = ("box", "polygon", "ellipse", "mask")


def is_cvat(root: Element) -> bool:
    return root.tag == "annotations"


def read_cvat(root: Element, name: str, where: str, part: str, raw: RawLabels) -> None:
    if root.find("track") is not None:
        raise UqdetError(f'{where} is "CVAT for video", which names no frames. Export it as "CVAT for images".')
    for label in root.iterfind("meta/*/labels/label"):
        is_object = label.findtext("type", "any") not in ("tag", "points", "polyline", "skeleton", "cuboid")
        if is_object and (declared := label.findtext("name", "").strip()):
            raw.declared.append(declared)
    for count, image in enumerate(root.iterfind("image"), start=1):
        with at(f"{where}, image {count}"):
            path = identifier(image.get("name"), "name")
            width, height = (number(image.get(side) or 0, side) for side in ("width", "height"))
        size = (width, height) if min(width, height) > 0 else None
        frame = raw.add_frame(path, part_of(image.get("subset", "")) or part, name, size=size)
        for shape in image:
            try:
                _read_shape(shape, frame, raw)
            except ValueError as error:
                raw.add_odd(f"{where}, image {path}", error)
    raw.declared += [category for category in raw.categories if category not in raw.declared]


def _read_shape(shape: Element, frame: int, raw: RawLabels) -> None:
    if shape.tag not in _WITH_AREA:
        raw.tally.add("boxes", "left out, a tag, a line or another shape without an area")
        return
    attributes = {each.get("name", ""): each.text for each in shape.iterfind("attribute")}
    raw.add_box(
        frame,
        identifier(shape.get("label"), "label"),
        around_rotated(_corners(shape), shape.get("rotation")),
        ignore=is_flagged(attributes),
        occluded=flag(shape.get("occluded"), "occluded"),
        track=track_of(attributes.get("track_id")),
    )


def _corners(shape: Element) -> tuple[float, float, float, float]:
    def values(*keys: str) -> list[float]:
        return [number(shape.get(key), key) for key in keys]

    if shape.tag == "polygon":
        points = [number(value, "a corner") for value in shape.get("points", "").replace(";", ",").split(",")]
        if len(points) % 2:
            raise ValueError(f"its polygon has {len(points)} numbers; it must be pairs of x and y")
        return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])
    if shape.tag == "ellipse":
        x, y, across, down = values("cx", "cy", "rx", "ry")
        return x - across, y - down, x + across, y + down
    if shape.tag == "mask":
        x, y, width, height = values("left", "top", "width", "height")
        return x, y, x + width, y + height
    x1, y1, x2, y2 = values(*_SIDES)
    return x1, y1, x2, y2


def cvat_labels(classes: Sequence[str]) -> list[dict[str, object]]:
    """The classes as the JSON that a new CVAT task takes in its tab "Raw"."""
    return [{"name": name, "type": "rectangle", "attributes": []} for name in classes]


def cvat_annotations(sizes: Mapping[str, tuple[float, float] | None], boxes: pd.DataFrame) -> bytes:
    """Write boxes as CVAT's XML. `sizes` lists the images by their files' names, which `boxes` has as `image`."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    for count, file in enumerate(sorted(sizes)):  # the order in which CVAT numbers a task's frames
        width, height = sizes[file] or (0, 0)
        image = SubElement(root, "image", id=str(count), name=file, width=f"{width:.0f}", height=f"{height:.0f}")
        for box in boxes[boxes["image"] == file].itertuples():
            sides = {side: f"{value:.2f}" for side, value in zip(_SIDES, (box.x1, box.y1, box.x2, box.y2), strict=True)}
            SubElement(image, "box", sides, label=str(box.label), occluded="0", z_order="0")
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True))
