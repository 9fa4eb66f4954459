"""BDD100K's labels of every generation, and other files in the Scalabel format that grew from them."""

import math
from collections.abc import Iterator
from typing import Any

from uqdet.io.jsonfile import JsonFile
from uqdet.io.labels.classes import is_flagged
from uqdet.io.labels.raw import RawLabels
from uqdet.io.text import at, flag, mapping, number, sequence, track_of
from uqdet.tables.names import identifier


def is_single_frame(file: JsonFile) -> bool:
    """Whether the file labels one image, as those of the official mirror do."""
    whole = file.whole
    if not isinstance(whole, dict) or "name" in file.first("frames"):
        return False
    return "name" in whole and any(key in whole for key in ("frames", "labels", "attributes", "timestamp"))


def is_scalabel(file: JsonFile) -> bool:
    first = file.first() or file.first("frames")
    is_detection = bool(first.keys() & {"box", "bbox", "box2d"}) and "labels" not in first
    return is_single_frame(file) or (bool(first.keys() & {"name", "labels"}) and not is_detection)


def frames_of(file: JsonFile) -> Iterator[tuple[str, dict[str, Any], list[Any]]]:
    """Each frame's image, its entry and its objects."""
    entries = [file.whole] if is_single_frame(file) else file.items(None if file.first() else "frames")
    for count, entry in enumerate(entries, start=1):
        with at(f"{file.where}, frame {count}"):
            frame = mapping(entry, "the frame")
            name = identifier(frame.get("name"), "name")
            moments = sequence(frame.get("frames"), "frames")
            if len(moments) > 1:
                raise ValueError(f"it labels {len(moments)} moments of a video, and uqdet needs one entry per image")
            objects = mapping(moments[0], "frames").get("objects") if moments else frame.get("labels")
            objects = sequence(objects, "labels")
        yield f"{frame['videoName']}/{name}" if frame.get("videoName") else name, frame, objects


def corners_of(item: dict[str, Any]) -> tuple[float, float, float, float]:
    """An object's box in continuous pixels. BDD100K's boxes include their last pixel, so width = x2 - x1 + 1."""
    box = mapping(item["box2d"], "box2d")
    x1, y1, x2, y2 = (number(box.get(corner), corner) for corner in ("x1", "y1", "x2", "y2"))
    (x1, x2), (y1, y2) = _with_last_pixel(x1, x2), _with_last_pixel(y1, y2)
    return x1, y1, x2, y2


def _with_last_pixel(first: float, second: float) -> tuple[float, float]:
    """Extend a span by its last pixel.

    Reversed ends stay reversed, to be counted or refused later. An extent from 0 to 1 pixel is not reversed.
    """
    return (first + 1, second) if second + 1 < first else (first, second + 1)


def read_scalabel(file: JsonFile, name: str, part: str, raw: RawLabels) -> None:
    for image, entry, objects in frames_of(file):
        with at(f"{file.where}, frame {image}"):
            size = mapping(entry.get("size"), "size")
            extent = (number(size.get("width"), "width"), number(size.get("height"), "height")) if size else None
            video = entry.get("videoName")
            attributes = mapping(entry.get("attributes"), "attributes") | ({"sequence": video} if video else {})
            frame = raw.add_frame(image, part, name, attributes, extent)
        for count, item in enumerate(objects, start=1):
            try:
                _read_object(mapping(item, "the object"), frame, bool(video), count, raw)
            except ValueError as error:
                raw.add_odd(f"{file.where}, frame {image}, object {count}", error)


def _read_object(item: dict[str, Any], frame: int, in_video: bool, entry: int, raw: RawLabels) -> None:
    if item.get("box2d") is None:
        raw.tally.add("boxes", "left out, a lane, an area or another object without box2d")
        return
    flags = mapping(item.get("attributes"), "attributes")
    raw.add_box(
        frame,
        identifier(item.get("category"), "category"),
        corners_of(item),
        ignore=bool(flag(flags.get("crowd"), "crowd") or flag(flags.get("ignored"), "ignored")) or is_flagged(flags),
        occluded=flag(flags.get("occluded"), "occluded"),
        noise=math.nan if flags.get("labelNoise") is None else number(flags["labelNoise"], "labelNoise"),
        track=track_of(item.get("id")) if in_video else math.nan,
        entry=entry,
    )
