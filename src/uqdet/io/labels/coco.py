"""COCO annotation files."""

import re
from collections import Counter
from typing import Any

from uqdet.io.jsonfile import JsonFile
from uqdet.io.labels.classes import class_key
from uqdet.io.labels.geometry import around_rotated
from uqdet.io.labels.raw import RawLabels
from uqdet.io.text import at, flag, mapping, number, numbers
from uqdet.tables.names import id_of, identifier

_NOT_ATTRIBUTES = ("id", "file_name", "width", "height", "license", "coco_url", "flickr_url", "date_captured")


def is_coco(file: JsonFile) -> bool:
    return bool(file.first("images"))


def corners_of(item: dict[str, Any]) -> tuple[float, float, float, float]:
    x, y, width, height = numbers(item.get("bbox"), 4, "bbox")
    corners, attributes = (x, y, x + width, y + height), item.get("attributes")
    # With a segmentation, the box already lies around the rotated shape.
    if isinstance(attributes, dict) and not item.get("segmentation"):
        return around_rotated(corners, attributes.get("rotation"))
    return corners


def read_coco(file: JsonFile, name: str, part: str, raw: RawLabels) -> None:
    categories, root = _read_categories(file)
    frames = _read_images(file, name, part, raw)
    for count, entry in enumerate(file.items("annotations"), start=1):
        with at(f"{file.where}, annotation {count}"):
            item = mapping(entry, "the annotation")
            image, category = id_of(item.get("image_id"), "image_id"), id_of(item.get("category_id"), "category_id")
            if image not in frames:
                raise ValueError(f"image_id {image} is not among the file's images")
            if category not in categories:
                raise ValueError(f"category_id {category} is not among the file's categories")
            if category == root:
                root = None
            raw.add_box(
                frames[image],
                categories[category],
                corners_of(item),
                ignore=bool(flag(item.get("iscrowd"), "iscrowd") or flag(item.get("ignore"), "ignore")),
                occluded=flag(mapping(item.get("attributes"), "attributes").get("occluded"), "occluded"),
            )
    _declare({key: name for key, name in categories.items() if key != root}, raw)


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
    """`K` and `k` in one file are two classes. `Car` in one file and `car` in the next are one."""
    earlier = {class_key(name): name for name in raw.declared}
    spellings = Counter(map(class_key, set(categories.values())))
    for key in sorted(categories, key=lambda key: (len(key), key)):
        name = categories[key]
        if spellings[class_key(name)] == 1 and name not in raw.declared:
            name = earlier.get(class_key(name), name)
        raw.declared.append(name)
        raw.category_ids.setdefault(key, set()).add(name)


def _read_images(file: JsonFile, name: str, part: str, raw: RawLabels) -> dict[str, int]:
    frames: dict[str, int] = {}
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
            frames[key] = raw.add_frame(path, part, name, attributes, size if min(size) > 0 else None, key)
    return frames
