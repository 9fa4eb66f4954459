"""One frame with its boxes and their uncertainty. `uqdet predict` uses it too, so it needs no matplotlib."""

import base64
import io
import math
from dataclasses import replace

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from uqdet.core.boxes import CORNERS
from uqdet.report.fonts import Lettering
from uqdet.tables.detections import Detections, VariancePart

LEGIBLE_SIDE = 720
"""A smaller frame is enlarged by a whole factor until its longer side has this many pixels."""

PREDICTED, LABELLED, JOINT = "#56B4E9", "#F0E442", "#FF9500"
BARS: dict[VariancePart, tuple[str, str]] = {
    "aleatoric": ("#FFFFFF", "aleatoric"),
    "epistemic": ("#FF6DB6", "epistemic"),
    "box": ("#FFFFFF", "box"),
}


def draw_detections(
    pixels: np.ndarray, detections: Detections, truth: pd.DataFrame | None = None, min_score: float = 0.3
) -> Image.Image:
    """Draw one frame's detections, and its rows of `Labels.boxes`, on its `(height, width, 3)` uint8 pixels.

    A bar across a side reaches one standard deviation each way. The key is on a strip below the frame.
    """
    zoom = math.ceil(LEGIBLE_SIDE / max(pixels.shape[:2]))
    picture = Image.fromarray(pixels).convert("RGB")
    picture = picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(picture)
    stroke = max(2, round(max(picture.size) / 600))
    font = Lettering(8 * stroke)
    shown = detections[detections.rows["score"] >= min_score]
    boxes = shown.boxes * zoom
    key = [(PREDICTED, "predicted")] if truth is None or len(detections.rows) else []

    if truth is not None:
        objects = truth[~truth["ignore"].astype(bool)] if "ignore" in truth else truth
        _outline(pen, objects[CORNERS].to_numpy(float) * zoom, LABELLED, stroke)
        key.append((LABELLED, "labelled"))
    _outline(pen, boxes, PREDICTED, stroke)
    stds = {part: np.sqrt(var.clip(min=0)) * zoom for part in BARS if (var := shown.box_variance(part)) is not None}
    reach = np.max([np.zeros_like(boxes), *stds.values()], axis=0)
    _name_boxes(pen, shown, boxes + reach * [0, -1, 0, 1], font, picture.width)
    for number, part in enumerate(stds, start=1):
        colour, name = BARS[part]
        for box, std in zip(boxes, stds[part], strict=True):
            _bars(pen, box, std, number / (len(stds) + 1), colour, stroke)
        key.append((colour, f"±1 SD {name}"))
    if shown.has_full_covariance and (covariance := shown.box_covariance()) is not None:
        for box, matrix in zip(boxes, covariance * zoom**2, strict=True):
            _joint(pen, box, matrix, stroke // 2)
        key.append((JOINT, "±1 SD of each corner, and of the sides together"))
    if detections.provenance.data_kind == "synthetic":
        key.append(("#BBBBBB", "synthetic"))
    return _with_key(picture, key, font, 13 * stroke)


def draw_close_up(pixels: np.ndarray, box: np.ndarray, detections: Detections, truth: pd.DataFrame) -> Image.Image:
    """A 16:9 crop around the box, as far as the frame allows."""
    frame = np.array(pixels.shape[1::-1])
    width, height = box[2:] - box[:2]
    size = np.minimum(np.ceil(max(1.7 * height, width, 32) * np.array([16 / 9, 1])), frame).astype(int)
    left, top = ((box[:2] + box[2:] - size) / 2).clip(0, frame - size).astype(int)
    rows, truth = (
        table.assign(**{name: table[name] - shift for name, shift in zip(CORNERS, (left, top) * 2, strict=True)})
        for table in (detections.rows, truth)
    )
    crop = pixels[top : top + size[1], left : left + size[0]]
    return draw_detections(crop, replace(detections, rows=rows), truth, 0)


def _outline(pen: ImageDraw.ImageDraw, boxes: np.ndarray, colour: str, stroke: int) -> None:
    for x1, y1, x2, y2 in boxes:
        pen.line([(x1, y1), (x2, y1), (x2, y2), (x1, y2), (x1, y1)], colour, stroke)


def _name_boxes(pen: ImageDraw.ImageDraw, shown: Detections, boxes: np.ndarray, font: Lettering, width: int) -> None:
    """Write each class and score above its box, or else below. Where neither is free, the higher score wins."""
    taken: list[tuple[float, float, float, float]] = []
    for row in np.argsort(-shown.rows["score"].to_numpy(), kind="stable"):
        text = f"{shown.rows['label'].iloc[row]} {shown.rows['score'].iloc[row]:.2f}"
        across, down = font.extent(text)
        left = max(min(boxes[row, 0], width - across), 0)
        for top in (max(boxes[row, 1] - down - 4, 0), boxes[row, 3] + 2):
            if not any(left < x2 and x1 < left + across and top < y2 and y1 < top + down for x1, y1, x2, y2 in taken):
                taken.append((left, top, left + across, top + down))
                pen.rectangle((left - 1, top + 1, left + across + 1, top + down + 2), PREDICTED)
                font.write(pen, (left, top), text, "black")
                break


def _bars(pen: ImageDraw.ImageDraw, box: np.ndarray, std: np.ndarray, along: float, colour: str, stroke: int) -> None:
    """One capped bar across each side, the share `along` of the way along it."""
    x, y = box[:2] + along * (box[2:] - box[:2])
    for side, centre in enumerate(np.array([(box[0], y), (x, box[1]), (box[2], y), (x, box[3])])):
        across = np.array([0, 1] if side % 2 else [1, 0])
        ends, cap = (centre - std[side] * across, centre + std[side] * across), 2 * stroke * across[::-1]
        for start, end in (ends, *((end - cap, end + cap) for end in ends)):
            pen.line([tuple(start), tuple(end)], colour, stroke)


def _joint(pen: ImageDraw.ImageDraw, box: np.ndarray, covariance: np.ndarray, stroke: int) -> None:
    """Draw a box's covariance: an ellipse at each corner, and the box moved along the covariance's main axis."""
    angles = np.linspace(0, 2 * math.pi, 33)
    for corner in ([0, 1], [2, 1], [2, 3], [0, 3]):
        points = box[corner] + (_axes(covariance[np.ix_(corner, corner)]) @ [np.cos(angles), np.sin(angles)]).T
        pen.line([tuple(point) for point in points], JOINT, stroke)
    _outline(pen, box + np.array([[-1], [1]]) * _axes(covariance)[:, -1], JOINT, stroke)


def _axes(covariance: np.ndarray) -> np.ndarray:
    """The covariance's principal axes as columns, each one standard deviation long, the longest last."""
    variances, directions = np.linalg.eigh(covariance)
    return directions * np.sqrt(variances.clip(min=0))


def _with_key(picture: Image.Image, key: list[tuple[str, str]], font: Lettering, line: int) -> Image.Image:
    places: list[tuple[float, float]] = []
    left, top = line / 4, picture.height
    for _, text in key:
        if places and left + font.extent(text)[0] > picture.width:
            left, top = line / 4, top + line
        places.append((left, top + line / 8))
        left += font.extent(text)[0] + line
    canvas = Image.new("RGB", (picture.width, top + line), "black")
    canvas.paste(picture)
    for place, (colour, text) in zip(places, key, strict=True):
        font.write(ImageDraw.Draw(canvas), place, text, colour)
    return canvas


def data_url(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def jpeg_url(picture: Image.Image) -> str:
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    return data_url("jpeg", jpeg)
