"""COCO annotation files."""

from dataclasses import dataclass, field
from typing import Any

from uqdet.core.labels import Labels
from uqdet.data.jsonfile import JsonFile
from uqdet.data.labels.raw import RawLabels
from uqdet.data.text import at, flag, identifier, mapping, number, numbers

_NOT_ATTRIBUTES = ("id", "file_name", "width", "height", "license", "coco_url", "flickr_url", "date_captured")


@dataclass(frozen=True)
class NumberedLabels(Labels):
    """Labels with the ids by which COCO results refer to them. Two files may use one id, hence the sets."""

    image_ids: dict[str, set[str]] = field(default_factory=dict)
    category_ids: dict[str, set[str]] = field(default_factory=dict)
    """To the names that the labels give, which need not be among `classes`."""


def is_coco(file: JsonFile) -> bool:
    return bool(file.first("images"))


def id_of(value: object, what: str) -> str:
    """The same for 7, "7" and "007"."""
    text = identifier(value, what)
    return text.lstrip("0") or "0" if text.isdigit() else text


def corners_of(item: dict[str, Any]) -> tuple[float, float, float, float]:
    x, y, width, height = numbers(item.get("bbox"), 4, "bbox")
    return x, y, x + width, y + height


def read_coco(file: JsonFile, name: str, part: str, raw: RawLabels) -> None:
    categories = _read_categories(file, raw)
    frames = _read_images(file, name, part, raw)
    for count, entry in enumerate(file.items("annotations"), start=1):
        with at(f"{file.where}, annotation {count}"):
            item = mapping(entry, "the annotation")
            image, category = id_of(item.get("image_id"), "image_id"), id_of(item.get("category_id"), "category_id")
            if image not in frames:
                raise ValueError(f"image_id {image} is not among the file's images")
            if category not in categories:
                raise ValueError(f"category_id {category} is not among the file's categories")
            raw.add_box(
                frames[image],
                categories[category],
                corners_of(item),
                ignore=bool(flag(item.get("iscrowd"), "iscrowd") or flag(item.get("ignore"), "ignore")),
                occluded=flag(mapping(item.get("attributes"), "attributes").get("occluded"), "occluded"),
            )


def _read_categories(file: JsonFile, raw: RawLabels) -> dict[str, str]:
    categories: dict[str, str] = {}
    for count, entry in enumerate(file.items("categories"), start=1):
        with at(f"{file.where}, category {count}"):
            item = mapping(entry, "the category")
            key, name = id_of(item.get("id"), "id"), identifier(item.get("name"), "name")
            if categories.setdefault(key, name) != name:
                raise ValueError(f"id {key} is also that of {categories[key]}")
            raw.category_ids.setdefault(key, set()).add(name)
    raw.declared += [categories[key] for key in sorted(categories, key=lambda key: (len(key), key))]
    return categories


def _read_images(file: JsonFile, name: str, part: str, raw: RawLabels) -> dict[str, int]:
    frames: dict[str, int] = {}
    for count, entry in enumerate(file.items("images"), start=1):
        with at(f"{file.where}, image {count}"):
            item = mapping(entry, "the image")
            key = id_of(item.get("id"), "id")
            path = identifier(item.get("file_name") or item.get("coco_url") or item["id"], "file_name")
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
