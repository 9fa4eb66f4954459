"""The page of `uqdet review`: the top of the queue, as crops."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image, ImageDraw

from uqdet.analysis.review.frame_ranking import ranked_by
from uqdet.analysis.review.label_errors import KINDS, PRIOR
from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.core.files import write_text
from uqdet.core.progress import step
from uqdet.report.draw import LABELLED, PREDICTED, draw_detections, jpeg_url
from uqdet.report.fonts import with_spellings
from uqdet.tables.detections import Detections
from uqdet.tables.labels import Labels

_FIRST, _OF_EACH_KIND, _FRAMES = 48, 12, 24
_CROP = (360, 270)
_MEANINGS = {
    "missing_label": "A detection of the sort that is usually right, with no label of its own.",
    "wrong_class": "A detection and a label share a place, but not a class.",
    "loose_box": "A detection and a label of one class lie too far apart.",
    "duplicate": "A second detection, or a second label, of one object.",
    "false_alarm": "A detection of the sort that is usually wrong, with no label near it.",
    "missed_object": "A label that nothing detected.",
}


@dataclass(frozen=True)
class _Card:
    title: str
    lines: list[str]
    picture: str
    """A data URL, or empty."""


@dataclass(frozen=True)
class _Section:
    title: str
    text: str
    cards: list[_Card]


@step("writing the page")
def write_review_page(
    path: Path,
    queue: pd.DataFrame,
    detections: Detections,
    labels: Labels | None,
    read_frame: Callable[[str], np.ndarray] | None,
    remarks: Sequence[str],
) -> None:
    @lru_cache(maxsize=8)
    def pixels_of(image: str) -> np.ndarray | None:
        try:
            return read_frame(image) if read_frame else None
        except (UqdetError, OSError):
            return None

    sections = _frames(queue, detections, pixels_of) if labels is None else _findings(queue, labels, pixels_of)
    pages = Environment(loader=PackageLoader("uqdet.report", "."), autoescape=True, undefined=StrictUndefined)
    page = pages.get_template("review.html").render(
        name=detections.provenance.title,
        rows=len(queue),
        frames=len(detections.frames),
        labelled=labels is not None,
        has_images=read_frame is not None,
        prior=PRIOR,
        colours={"detection": PREDICTED, "label": LABELLED},
        remarks=remarks,
        sections=[section for section in sections if section.cards],
    )
    write_text(path, with_spellings(page) + "\n")


def _findings(queue: pd.DataFrame, labels: Labels, pixels_of: Callable[[str], np.ndarray | None]) -> list[_Section]:
    def card(row: Any) -> _Card:
        lines = [f"{row.image}, probability {row.probability:.2f}"]
        lines += [f"detected: {row.predicted}, score {row.score:.2f}"] if pd.notna(row.score) else []
        overlap = f", IoU {math.floor(100 * row.iou) / 100:.2f}" if pd.notna(row.iou) else ""
        lines += [f"labelled: {row.labelled}{overlap}"] if pd.notna(row.labelled) else []
        pixels = pixels_of(row.image)
        picture = "" if pixels is None else jpeg_url(_crop(pixels, row, labels))
        return _Card(f"{row.Index + 1}. {row.kind.replace('_', ' ')}", lines, picture)

    first, rest = queue.head(_FIRST), queue.iloc[_FIRST:]
    sections = [_Section("Likely label errors", "The top of the queue.", [card(row) for row in first.itertuples()])]
    for kind in KINDS:
        own = rest[rest["kind"] == kind]
        text = f"{_MEANINGS[kind]} The queue has {(queue['kind'] == kind).sum():,}; these are the next in it."
        cards = [card(row) for row in own.head(_OF_EACH_KIND).itertuples()]
        sections.append(_Section(kind.replace("_", " ").capitalize(), text, cards))
    return sections


def _frames(
    queue: pd.DataFrame, detections: Detections, pixels_of: Callable[[str], np.ndarray | None]
) -> list[_Section]:
    measure = ranked_by(queue)
    cards = []
    for row in queue.head(_FRAMES).itertuples():
        pixels, own = pixels_of(row.image), detections.select([row.image])
        plain = replace(own, rows=own.rows[["label", "score", *CORNERS]])
        picture = "" if pixels is None else jpeg_url(draw_detections(pixels, plain))
        line = f"{row.detections} detections, {measure.replace('_', ' ')} {getattr(row, measure):.2f} nats"
        cards.append(_Card(f"{row.Index + 1}. {row.image}", [line], picture))
    text = "The sum runs over all of a frame's detections, so busy frames rank high. Boxes are drawn from score 0.3."
    return [_Section("Frames to label", text, cards)]


def _crop(pixels: np.ndarray, row: Any, labels: Labels) -> Image.Image:
    """Around the row's boxes, with the frame's other labels in thin lines."""
    label = np.array([row.label_x1, row.label_y1, row.label_x2, row.label_y2], float)
    boxes = {LABELLED: label} if np.isfinite(label).all() else {}
    if pd.notna(row.score):
        boxes[PREDICTED] = np.array([row.x1, row.y1, row.x2, row.y2], float)
    corners = np.reshape(list(boxes.values()), (-1, 2))
    low, high = corners.min(axis=0), corners.max(axis=0)
    zoom = min(*(_CROP / (1.3 * (high - low) + 24)), 6)
    origin = (low + high - np.array(_CROP) / zoom) / 2
    left, top, right, bottom = np.round([*origin, *(origin + np.array(_CROP) / zoom)]).astype(int).tolist()
    crop = Image.fromarray(pixels).crop((left, top, right, bottom)).resize(_CROP, Image.Resampling.BICUBIC)
    pen, scale = ImageDraw.Draw(crop), np.tile(np.divide(_CROP, (right - left, bottom - top)), 2)
    others = labels.boxes.loc[labels.boxes["image"] == row.image, CORNERS].to_numpy(float)
    for colour, box, width in [*((LABELLED, box, 1) for box in others), *((*each, 3) for each in boxes.items())]:
        pen.rectangle(((box - [left, top, left, top]) * scale).tolist(), outline=colour, width=width)
    return crop
