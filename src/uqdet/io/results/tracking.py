"""Results in the text formats of MOTChallenge, KITTI tracking and VisDrone."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.io.images.source import Source
from uqdet.io.labels.kitti import tracking_class
from uqdet.io.labels.mot import PEDESTRIAN
from uqdet.io.labels.textlabels import label_files
from uqdet.io.results.raw import RawDetections, foreign, frames_named
from uqdet.io.tracking import (
    FIRST_FRAME,
    Layout,
    Row,
    frame_name,
    layout_of,
    lines_of,
    own_files,
    parse,
    require_few_frames,
    video_names,
    whole_number,
)
from uqdet.tables.detections import listing_of

_CLASS_FIELD: dict[Layout, int] = {"MOTChallenge": 7, "VisDrone": 5, "KITTI tracking": 2}


def tracking_files(source: Source) -> tuple[list[str], Layout | None]:
    """The files of results, and their layout if it is one of these."""
    files = own_files(label_files(source, source.names(), with_runs=True), "det")
    return files, layout_of(source, files)


def read_tracking_results(source: Source, files: Sequence[str], layout: Layout, where: str) -> RawDetections:
    """Read results in one of these layouts.

    A video's frames are listed up to its last detection, as the files have no place for an empty frame.
    """
    is_video, at_class = layout != "VisDrone", _CLASS_FIELD[layout]
    names = video_names(source, files) if is_video else [file[: -len(".txt")] for file in files]
    frames, images, classes, places, values = list[str](), [], [], list[tuple[str, int]](), []
    faults: dict[int, str] = {}
    for file, name in zip(files, names, strict=True):
        numbers = []
        for line, fields in lines_of(source, file).items():
            try:
                row = parse(fields, layout)
                if math.isnan(row.score):
                    raise ValueError("it has 17 fields, and a result of KITTI tracking has the score as its 18th")
            except ValueError as error:
                faults[len(places)] = str(error)
                row = Row(FIRST_FRAME.get(layout, 0), math.nan, (math.nan, math.nan, math.nan, math.nan), math.nan)
            numbers.append(row.frame)
            classes.append(fields[at_class].strip() if len(fields) > at_class else "-1")
            places.append((file, line))
            values.append((*row.corners, row.score, row.track))
        if is_video:
            first, last = min([*numbers, FIRST_FRAME[layout]]), max([*numbers, FIRST_FRAME[layout]])
            require_few_frames(len(frames) + last - first + 1, source.describe(file))
            own = {number: frame_name(name, number) for number in range(first, last + 1)}
        else:
            own = {0: name}
        frames += own.values()
        images += [own[number] for number in numbers]
    labels, are_ids = _labels(classes, layout)
    rows = pd.DataFrame({"image": images, "label": labels}, dtype="str")
    rows[[*CORNERS, "score", "track_id"]] = np.array(values).reshape(-1, 6)
    if rows["track_id"].isna().all():
        rows = rows.drop(columns="track_id")
    listed = frames_named(frames)
    origin = foreign(
        listing="videos" if is_video else listing_of(rows, listed),
        class_ids="coco" if are_ids else "text",
        box_format="xyxy" if layout == "KITTI tracking" else "xywh",
    )

    def place(row: int) -> str:
        return f"{source.describe(places[row][0])}, line {places[row][1]}"

    return RawDetections(rows, listed, where, place, origin, faults=faults)


def _labels(written: list[str], layout: Layout) -> tuple[list[str], bool]:
    """The classes, and whether they are ids.

    MOTChallenge's eighth field is -1 or a position in the world, but VisDrone and many trackers put the class there.
    """
    distinct = set(written)
    if layout == "KITTI tracking":
        names = {name: tracking_class(name, distinct) for name in distinct}
        return [names[name] for name in written], False
    ids = {text: str(key) for text in distinct if (key := whole_number([text], 0)) is not None and key >= 0}
    if layout == "MOTChallenge" and 2 * sum(text in ids for text in written) <= len(written):
        return [PEDESTRIAN] * len(written), False
    return [ids.get(text, text or "none") for text in written], True
