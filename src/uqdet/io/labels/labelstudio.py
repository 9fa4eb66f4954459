"""Label Studio's JSON: a list of tasks, each with an image and what people drew on it, in percent of its size."""

import math
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

from uqdet.io.jsonfile import JsonFile
from uqdet.io.labels.raw import RawLabels
from uqdet.io.text import at, mapping, number, numbers, sequence
from uqdet.tables.names import identifier, is_image

_UPLOAD = re.compile(r"^.*?/upload/\d+/(?:[0-9a-f]{8}-)?")
"""Label Studio keeps an uploaded file in its project's folder, with a random prefix."""
_SHAPES = ("rectanglelabels", "polygonlabels", "rectangle", "polygon")


def is_label_studio(file: JsonFile) -> bool:
    return {"data", "annotations"} <= _first_task(file).keys()


def _first_task(file: JsonFile) -> dict[str, Any]:
    return file.whole if isinstance(file.whole, dict) else file.first()


def read_label_studio(file: JsonFile, name: str, part: str, raw: RawLabels) -> None:
    """Add the submitted tasks to `raw`. A skipped or unsubmitted task is left out, and not taken to be empty."""
    for count, entry in enumerate([file.whole] if isinstance(file.whole, dict) else file.items(), start=1):
        where = f"{file.where}, task {count}"
        with at(where):
            task = mapping(entry, "the task")
            data = mapping(task.get("data"), "data")
            path = _image_of(data)
            done = [mapping(each, "an annotation") for each in sequence(task.get("annotations"), "annotations")]
            if not (done := [each for each in done if not each.get("was_cancelled")]):
                raw.tally.add("frames", "left out, skipped or not submitted", example=path)
                continue
            raw.tally.add("frames", "kept, with the latest of several annotations", len(done) > 1, path)
            last = max(done, key=lambda each: (bool(each.get("ground_truth")), str(each.get("updated_at", ""))))
            results = [mapping(each, "a result") for each in sequence(last.get("result"), "result")]
            classes = [identifier(each, "a class") for each in sequence(data.get("uqdet_classes"), "uqdet_classes")]
        raw.declared += [each for each in classes if each not in raw.declared]
        frame = raw.add_frame(path, part, name)
        for result in results:
            try:
                _read_result(result, results, frame, raw)
            except ValueError as error:
                raw.add_odd(where, error)
    raw.declared += sorted(set(raw.categories) - set(raw.declared))


def _image_of(data: dict[str, Any]) -> str:
    if "uqdet_frame" in data:
        return identifier(data["uqdet_frame"], "uqdet_frame")
    paths = {key: _path_of(value) for key, value in data.items() if isinstance(value, str)}
    return identifier(paths.get("image") or next(filter(is_image, paths.values()), None), "its image")


def _path_of(address: str) -> str:
    parts = urlsplit(address)
    if "/local-files" in parts.path:
        return parse_qs(parts.query).get("d", [""])[0]
    return _UPLOAD.sub("", unquote(parts.path)).lstrip("/") if "/" in address else address


def _read_result(result: dict[str, Any], results: list[dict[str, Any]], frame: int, raw: RawLabels) -> None:
    if (kind := result.get("type")) not in _SHAPES:
        # Answers about a region share its id, and those about the whole image have no size.
        is_about_shape = any(each.get("id") == result.get("id") and each.get("type") in _SHAPES for each in results)
        if "original_width" in result and not is_about_shape:
            raise ValueError(f"a region has the type {kind!r:.40}, and must be a rectangle or a polygon")
        return
    value = mapping(result.get("value"), "value")
    names = value.get(kind)
    if kind in ("rectangle", "polygon"):  # a separate result with the same id holds the class
        twins = (each for each in results if each.get("type") == "labels" and each.get("id") == result.get("id"))
        names = mapping(next(twins, {}).get("value"), "value").get("labels")
    if len(names := sequence(names, "its classes")) != 1:
        raise ValueError(f"a region has {len(names)} classes, and needs one")
    width, height = (number(result.get(key), key) for key in ("original_width", "original_height"))
    if min(width, height) <= 0:
        raise ValueError("its original_width and original_height must be above 0")
    xs, ys = zip(*_points(value, width / 100, height / 100), strict=True)
    raw.frames[frame].size = (width, height)
    raw.add_box(frame, identifier(names[0], "its class"), (min(xs), min(ys), max(xs), max(ys)))


def _points(value: dict[str, Any], across: float, down: float) -> list[tuple[float, float]]:
    """A region's corners in pixels, given the pixels `across` and `down` of one percent.

    A rectangle turns about its top left corner.
    """
    if value.get("points"):
        points = (numbers(point, 2, "a point") for point in sequence(value["points"], "points"))
        return [(x * across, y * down) for x, y in points]
    x, y, width, height = (number(value.get(key), key) for key in ("x", "y", "width", "height"))
    angle = math.radians(number(value.get("rotation") or 0, "rotation"))
    cos, sin = math.cos(angle), math.sin(angle)
    offsets = [(right, below) for right in (0, width * across) for below in (0, height * down)]
    return [(x * across + right * cos - below * sin, y * down + right * sin + below * cos) for right, below in offsets]


def label_studio_config(classes: Sequence[str]) -> str:
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    labels = SubElement(view, "RectangleLabels", name="label", toName="image", canRotate="false")
    for name in classes:
        SubElement(labels, "Label", value=name)
    indent(view)
    return tostring(view, "unicode") + "\n"


def label_studio_task(
    file: str, size: tuple[float, float] | None, classes: Sequence[str], boxes: pd.DataFrame
) -> dict[str, object]:
    """Build the task for one image. Its name and the classes go into `data`, which an export gives back unchanged."""
    data = {"image": f"/data/local-files/?d=images/{quote(file)}", "uqdet_frame": file, "uqdet_classes": [*classes]}
    if size is None or boxes.empty:
        return {"data": data}
    width, height = size
    shared = {"type": "rectanglelabels", "from_name": "label", "to_name": "image", "image_rotation": 0}
    shared |= {"original_width": int(width), "original_height": int(height)}
    results = []
    for count, (label, x1, y1, x2, y2) in enumerate(boxes[["label", "x1", "y1", "x2", "y2"]].to_numpy().tolist()):
        shares = {"x": x1 / width, "y": y1 / height, "width": (x2 - x1) / width, "height": (y2 - y1) / height}
        value = {key: 100 * share for key, share in shares.items()} | {"rotation": 0, "rectanglelabels": [label]}
        results.append(shared | {"id": f"box{count}", "value": value})
    return {"data": data, "predictions": [{"model_version": "uqdet", "result": results}]}
