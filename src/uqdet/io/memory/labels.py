"""Labels in memory, as the Labels table."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.io.labels.coco import NumberedLabels, id_of
from uqdet.io.memory.tables import BoxTable, from_dataframe, from_images, is_image_entry
from uqdet.io.text import at, flag


def label_table(given: object) -> BoxTable | None:
    """None for labels that are in COCO's form already."""
    if isinstance(given, pd.DataFrame):
        return from_dataframe(given, "labels", scored=False)
    if isinstance(given, list | tuple) and given and is_image_entry(given[0], scored=False):
        return from_images(given, "labels", scored=False)
    if isinstance(given, Mapping) and "images" in given:
        return None
    raise UqdetError(
        f"labels: this {type(given).__name__} is not a form of labels. Give a path, a COCO dict, a DataFrame, or a "
        "list with one entry per image: a dict of `boxes` and `labels`, or an array of x1, y1, x2, y2, class."
    )


def to_labels(table: BoxTable) -> tuple[NumberedLabels, list[str]]:
    """With remarks. Names serve as ids, so that results may give an image or a class by either."""
    rows, corners = table.rows, table.rows[CORNERS].to_numpy(float)
    if not table.images:
        raise UqdetError("labels holds no frames. Give at least one.")
    extent = (corners[:, 2:] - corners[:, :2]).min(axis=1)
    if (extent < 0).any():
        raise UqdetError(f"{rows.index[extent.argmin()]}: the box has a negative width or height. Give x1, y1, x2, y2.")
    if len(corners) and corners.max() <= 2.1:
        raise UqdetError("labels: the boxes look like fractions of the image. Give pixels.")
    with at("labels"):
        crowds = rows.filter(["ignore", "iscrowd"]).to_numpy(object, na_value=None).tolist()
        ignore = np.array([any(flag(value, "ignore or iscrowd") for value in row) for row in crowds], bool)
    boxes = rows[["image", "label", *CORNERS]].assign(
        ignore=ignore, occluded=pd.array([None] * len(rows), "boolean"), noise=np.nan
    )
    frames = pd.DataFrame({"image": table.images, "part": ""}, dtype="str").assign(width=np.nan, height=np.nan)
    classes = tuple(sorted(rows["label"].unique(), key=lambda name: (name.isdigit() and len(name), name)))
    labels = NumberedLabels(
        frames, boxes[extent > 0].reset_index(drop=True), classes, "custom", _ids(table.images), _ids(classes)
    )
    empty = int((extent == 0).sum())
    return labels, [f"labels: boxes left out, no width or no height: {empty:,}"] if empty else []


def _ids(names: Sequence[str]) -> dict[str, set[str]]:
    ids: dict[str, set[str]] = {}
    for name in names:
        ids.setdefault(id_of(name, "a name"), set()).add(name)
    return ids
