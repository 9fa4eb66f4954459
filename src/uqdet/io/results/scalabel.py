"""Predictions in BDD100K's formats: Scalabel frames, or the flat list of its earlier submissions."""

import json
from array import array
from dataclasses import replace
from typing import Any

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.core.seeds import stable_seed
from uqdet.io.jsonfile import JsonFile
from uqdet.io.labels import scalabel
from uqdet.io.results.jsonrows import JsonRows
from uqdet.io.results.raw import RawDetections, foreign, frames_named
from uqdet.io.text import at, mapping, number, numbers
from uqdet.tables.names import identifier, steps, suffix_of
from uqdet.tables.odd_rows import NO_NAME

_LAST_PIXEL = (0, 0, 1, 1)


def read_scalabel(file: JsonFile) -> RawDetections:
    """Read Scalabel frames. A frame that is listed twice alike is read once."""
    rows, images, positions, boxless = JsonRows(file.where), [], array("i"), 0
    seen: dict[tuple[str, ...], int] = {}
    for image, _, objects in scalabel.frames_of(file):
        content, key = stable_seed(json.dumps(objects, sort_keys=True)), (*steps(image), suffix_of(image))
        if key in seen:
            if seen[key] != content:
                raise UqdetError(f"{file.where}: the frame {image} appears twice, differently. Join the two entries.")
            continue
        seen[key] = content
        images.append(image)
        for count, entry in enumerate(objects, start=1):
            with at(f"{file.where}, frame {image}, object {count}"):
                item = mapping(entry, "the object")
                if item.get("box2d") is None:
                    boxless += 1
                    continue
                rows.add(image, _category(item), _corners, item)
                positions.append(count)
    where, image_of_row = file.where, rows.images  # so that `place` does not keep the parsed file alive
    origin = foreign(listing="stated", may_have_copies=False)
    raw = rows.raw(origin, lambda row: f"{where}, frame {image_of_row[row]}, object {positions[row]}")
    remarks = (f"objects without box2d are left out: {boxless:,}.",) if boxless else ()
    return replace(raw, frames=frames_named(images), offset=_LAST_PIXEL, remarks=remarks)


def is_flat(file: JsonFile) -> bool:
    keys = file.first().keys()
    return "name" in keys and bool(keys & {"box2d", "bbox"}) and not keys & {"image_id", "file_name", "labels"}


def read_flat(file: JsonFile) -> RawDetections:
    """One entry per detection: `name`, `category`, `score`, and the corners as `box2d` or `bbox`."""
    rows = JsonRows(file.where)
    for count, entry in enumerate(file.items(), start=1):
        with at(f"{file.where}, detection {count}"):
            item = mapping(entry, "the detection")
            rows.add(identifier(item.get("name"), "name"), _category(item), _corners, item)
    return replace(rows.raw(foreign()), offset=_LAST_PIXEL)


def _category(item: dict[str, Any]) -> str:
    return NO_NAME if item.get("category") == "" else identifier(item.get("category"), "category")


def _corners(item: dict[str, Any]) -> tuple[float, float, float, float]:
    """A result's box in continuous pixels. BDD100K's boxes include their last pixel, so width = x2 - x1 + 1."""
    field = "bbox" if "bbox" in item and not item.get("box2d") else "box2d"
    box = item.get(field)
    x1, y1, x2, y2 = (number(box.get(key), key) for key in CORNERS) if isinstance(box, dict) else numbers(box, 4, field)
    return x1, y1, x2 + 1, y2 + 1
