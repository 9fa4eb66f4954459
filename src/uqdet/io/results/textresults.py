"""Predictions as a folder of text files: YOLO's, VOC's or KITTI's."""

import re
from array import array
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.io.images.source import Source, open_source
from uqdet.io.jsonfile import JsonFile
from uqdet.io.labels.textlabels import label_files, rows_of
from uqdet.io.results.boxformats import to_corners
from uqdet.io.results.raw import RawDetections, foreign, frames_named
from uqdet.io.results.tracking import read_tracking_results, tracking_files
from uqdet.io.results.yololines import YoloLines
from uqdet.io.text import number
from uqdet.io.unsupported import json_format
from uqdet.tables.detections import listing_of

_Kind = Literal["YOLO", "VOC", "KITTI"]
_OF_ONE_CLASS = re.compile(r"(?:.*/)?comp\d_(?:.*_)?det_(?:trainval|train|val|test)_(.+)\.txt")
"""The VOC devkit's results have a file per class, whose lines start with the image."""
_SAMPLE = 500
"""So many lines show what kind the results are."""


def read_text_results(path: Path) -> RawDetections:
    source = open_source(path)
    files, layout = tracking_files(source)
    if layout:
        return read_tracking_results(source, files, layout, str(path))
    names = label_files(source, source.names(), with_runs=True)
    if not names:
        raise _no_text(source)
    frames, images, labels, places, values = [], list[str](), [], list[str](), array("d")
    sample = [fields for _, fields in islice((row for name in names for row in rows_of(source, name)), _SAMPLE)]
    kind = "VOC" if any(map(_OF_ONE_CLASS.fullmatch, names)) else _kind(sample)
    yolo, tracks = YoloLines.of(sample if kind == "YOLO" else []), array("d")
    faults: dict[int, str] = {}
    for name in names:
        of_class, image = _OF_ONE_CLASS.fullmatch(name), name[: -len(".txt")]
        frames += [] if of_class else [image]
        where = source.describe(name)
        for line, fields in rows_of(source, name):
            try:
                first, box_and_score, track = _split(fields, kind, yolo)
                values.extend(box_and_score)
                tracks.append(track)
            except ValueError as error:
                # The image of a line that is cut short may be cut too, so the row goes to the one before.
                first, faults[len(places)] = images[-1] if images else fields[0], str(error)
                values.extend([np.nan] * 5)
                tracks.append(np.nan)
            images.append(first if of_class else image)
            labels.append(of_class[1] if of_class else first)
            places.append(f"{where}, line {line}")
    box_format: Literal["xyxy", "cxcywh"] = "cxcywh" if kind == "YOLO" else "xyxy"
    offset = (-1, -1, 0, 0) if kind == "VOC" else (0, 0, 0, 0)  # VOC counts pixels from 1, and includes the last
    written = np.array(values).reshape(-1, 5)
    rows = pd.DataFrame({"image": images, "label": labels}, dtype="str")
    rows[CORNERS], rows["score"] = to_corners(written[:, :4], box_format) + offset, written[:, 4]
    if not np.isnan(tracks).all():
        rows["track_id"] = np.array(tracks)
    listed, is_yolo = frames_named([*frames, *images]), kind == "YOLO"
    origin = foreign(listing=listing_of(rows, listed), class_ids="yolo" if is_yolo else "text", box_format=box_format)
    if kind == "VOC":
        origin = origin.model_copy(update={"read_as": {"corners": "voc"}})
    return RawDetections(
        rows, listed, str(path), places.__getitem__, origin, offset=offset, in_fractions=is_yolo, faults=faults
    )


def _no_text(source: Source) -> UqdetError:
    name = next((name for name in source.names() if name.lower().endswith(".json")), None)
    if name and (other := json_format(JsonFile(source, name))):
        return UqdetError(f"{source.describe(name)} is {other}; uqdet does not read that format. Give COCO results.")
    example = f", such as {source.describe(name)}" if name else ""
    return UqdetError(
        f"{source.path} holds no text results. Give the file of results{example}, or the folder of .txt files."
    )


def _kind(sample: list[list[str]]) -> _Kind | None:
    """The format that most of the sampled lines are in. None without any line."""
    kinds: list[_Kind] = [
        "YOLO" if re.fullmatch(r"\d+(\.0*)?", fields[0]) else "KITTI" if len(fields) >= 15 else "VOC"
        for fields in sample
    ]
    return max(dict.fromkeys(kinds), key=kinds.count, default=None)


def _split(fields: list[str], kind: _Kind | None, yolo: YoloLines) -> tuple[str, list[float], float]:
    """The name or number that starts a line, its box and score, and its track's id or NaN."""
    if kind == "YOLO":
        return f"{number(fields[0], 'the class'):g}", *yolo.read(fields)
    if kind == "KITTI":
        if len(fields) < 16:
            raise ValueError(f"it has {len(fields)} fields, and a KITTI result has 16, of which the last is the score")
        name, written = fields[:-15], [*fields[-12:-8], fields[-1]]
    elif len(fields) < 6:
        raise ValueError(f"it has {len(fields)} fields, and a VOC result has a name, a score and four corners")
    else:
        name, written = fields[:-5], [*fields[-4:], fields[-5]]
    return " ".join(name), [number(field, "a field") for field in written], np.nan
