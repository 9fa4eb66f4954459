"""COCO annotation files, with the fields that LVIS, Open Images, CrowdHuman and video data sets add."""

import math
import re
from collections import Counter
from typing import Any, NamedTuple

from uqdet.io.jsonfile import JsonFile
from uqdet.io.labels.classes import IGNORE_FLAGS, class_key, is_flagged
from uqdet.io.labels.geometry import around_rotated
from uqdet.io.labels.raw import RawLabels
from uqdet.io.masks import around_mask
from uqdet.io.text import at, flag, mapping, number, numbers, sequence, track_of
from uqdet.tables.names import id_of, identifier, is_number

_NOT_ATTRIBUTES = ("id", "file_name", "width", "height", "license", "coco_url", "flickr_url", "date_captured")
_PLAIN = {"id", "image_id", "category_id", "bbox", "area", "iscrowd", "segmentation"}
_LVIS_LISTS = ("neg_category_ids", "not_exhaustive_category_ids")


class _Verified(NamedTuple):
    """The ids of the categories that LVIS's labellers looked for in an image."""

    checked: set[str]
    """Those known to be absent, and those with a box."""
    partly: set[str]
    """Those of which only some objects have a box."""


def is_coco(file: JsonFile) -> bool:
    return bool(file.first("images"))


def corners_of(item: dict[str, Any]) -> tuple[float, float, float, float]:
    if "segmentation" in item and (around := around_mask(item)):
        return around
    x, y, width, height = numbers(item.get("bbox"), 4, "bbox")
    corners, attributes = (x, y, x + width, y + height), item.get("attributes")
    # With a segmentation, the box already lies around the rotated shape.
    if isinstance(attributes, dict) and not item.get("segmentation"):
        return around_rotated(corners, attributes.get("rotation"))
    return corners


def read_coco(file: JsonFile, name: str, part: str, raw: RawLabels) -> None:
    categories, root = _read_categories(file)
    frames, verified = _read_images(file, name, part, raw)
    by_id = [{int(key): value for key, value in table.items() if is_number(key)} for table in (frames, categories)]
    for count, entry in enumerate(file.items("annotations"), start=1):
        if not verified and root is None and _add_plain_box(entry, by_id, count, raw):
            continue
        try:
            item = mapping(entry, "the annotation")
            image, category = id_of(item.get("image_id"), "image_id"), id_of(item.get("category_id"), "category_id")
            if image not in frames:
                raise ValueError(f"image_id {image} is not among the file's images")
            if category not in categories:
                raise ValueError(f"category_id {category} is not among the file's categories")
            if category == root:
                root = None
            _read_box(item, frames[image], categories[category], count, raw)
            if image in verified:
                verified[image].checked.add(category)
        except ValueError as error:
            raw.add_odd(f"{file.where}, annotation {count}", error)
    for image, (checked, partly) in verified.items():
        raw.frames[frames[image]].complete = {categories[key] for key in checked - partly if key in categories}
    _declare({key: name for key, name in categories.items() if key != root}, raw)


def _add_plain_box(item: Any, by_id: list[dict[int, Any]], entry: int, raw: RawLabels) -> bool:
    """Add an annotation that is only a box with two ids, and return whether it was one.

    Nearly all are, and need none of the checks that take most of the time.
    """
    try:
        image, category, (x, y, width, height) = item["image_id"], item["category_id"], item["bbox"]
        is_plain = item.keys() <= _PLAIN and item.get("iscrowd", 0) == 0 and type(image) is type(category) is int
        if not (is_plain and {type(x), type(y), type(width), type(height)} <= {int, float} and width > 0 < height):
            return False
        corners = (float(x), float(y), float(x) + width, float(y) + height)
        if not math.isfinite(corners[2] + corners[3]):
            return False
        frame, name = by_id[0][image], by_id[1][category]
    except (KeyError, TypeError, ValueError, OverflowError):
        return False
    raw.add_box(frame, name, corners, area=_own_area(item.get("area"), corners), entry=entry)
    return True


def _read_box(item: dict[str, Any], frame: int, category: str, entry: int, raw: RawLabels) -> None:
    corners, attributes = corners_of(item), mapping(item.get("attributes"), "attributes")
    fields = item | attributes if attributes else item
    ignore = any(flag(item[key], key) for key in item.keys() & IGNORE_FLAGS if item[key] not in (0, -1))
    if attributes or "extra" in item:  # where CVAT and CrowdHuman keep such flags
        ignore = ignore or is_flagged(attributes | (item["extra"] if isinstance(item.get("extra"), dict) else {}))
    track = fields.get("track_id", fields.get("instance_id"))
    raw.add_box(
        frame,
        category,
        corners,
        ignore,
        occluded=flag(attributes.get("occluded"), "occluded"),
        track=math.nan if track is None else track_of(track),
        area=_own_area(item.get("area"), corners),
        entry=entry,
    )


def _own_area(stated: object, corners: tuple[float, float, float, float]) -> float:
    """The stated `area`, or NaN where it adds nothing to the box. Converters leave it out, or write 0 or the box's."""
    try:
        area = math.nan if stated is None else number(stated, "area")
    except ValueError:
        return math.nan
    x1, y1, x2, y2 = corners
    return area if area > 0 and not math.isclose(area, (x2 - x1) * (y2 - y1), rel_tol=1e-9) else math.nan


def _read_categories(file: JsonFile) -> tuple[dict[str, str], str | None]:
    """The names by id, and the id of Roboflow's root: a category 0 that is the supercategory of all the others."""
    categories: dict[str, str] = {}
    parents = []
    for count, entry in enumerate(file.items("categories"), start=1):
        with at(f"{file.where}, category {count}"):
            item = mapping(entry, "the category")
            key, name = id_of(item.get("id"), "id"), identifier(item.get("name"), "name")
            if categories.setdefault(key, name) != name:
                raise ValueError(f"id {key} is also that of {categories[key]}")
            parents += [item.get("supercategory")] if key != "0" else []
    has_root = "0" in categories and parents and all(parent == categories["0"] for parent in parents)
    return categories, "0" if has_root else None


def _declare(categories: dict[str, str], raw: RawLabels) -> None:
    """Record a file's categories.

    `K` and `k` in one file are two classes; `Car` in one and `car` in the next are one.
    """
    earlier = {class_key(name): name for name in raw.declared}
    spellings = Counter(map(class_key, set(categories.values())))
    for key in sorted(categories, key=lambda key: (len(key), key)):
        name = categories[key]
        if spellings[class_key(name)] == 1 and name not in raw.declared:
            name = earlier.get(class_key(name), name)
        raw.declared.append(name)
        raw.category_ids.setdefault(key, set()).add(name)


def _read_images(file: JsonFile, name: str, part: str, raw: RawLabels) -> tuple[dict[str, int], dict[str, _Verified]]:
    """By id, each image's number in `raw`, and what LVIS says of it."""
    frames: dict[str, int] = {}
    verified: dict[str, _Verified] = {}
    videos = _read_videos(file) if "video_id" in file.first("images") else {}
    for count, entry in enumerate(file.items("images"), start=1):
        with at(f"{file.where}, image {count}"):
            item = mapping(entry, "the image")
            key = id_of(item.get("id"), "id")
            path = identifier(item.get("file_name") or item.get("coco_url") or item["id"], "file_name")
            path = re.sub(r"^https?://[^/]+/", "", path)
            if key in frames:
                if raw.frames[frames[key]].path != path:
                    raise ValueError(f"id {key} is also that of {raw.frames[frames[key]].path}")
                raw.tally.add("frames", "left out, a repeat of another entry", example=path)
                continue
            size = number(item.get("width") or 0, "width"), number(item.get("height") or 0, "height")
            attributes = {word: value for word, value in item.items() if word not in _NOT_ATTRIBUTES}
            attributes |= mapping(item.get("attributes"), "attributes")
            if (video := item.get("video_id", item.get("seq_id"))) not in (None, "", -1):
                attributes.setdefault("sequence", videos.get(str(video), video))
            frames[key] = raw.add_frame(path, part, name, attributes, size if min(size) > 0 else None, key)
            if any(word in item for word in _LVIS_LISTS):
                lists = ({id_of(each, word) for each in sequence(item.get(word), word)} for word in _LVIS_LISTS)
                verified[key] = _Verified(*lists)
    return frames, verified


def _read_videos(file: JsonFile) -> dict[str, object]:
    """The names by id, if each video has one of its own."""
    videos = [item for item in file.items("videos") if isinstance(item, dict)]
    names = {str(item.get("id")): item.get("name") or item.get("file_name") for item in videos}
    return names if all(names.values()) and len(set(map(str, names.values()))) == len(names) else {}
