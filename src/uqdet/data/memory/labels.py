"""Labels in memory, as a COCO dict for the reader."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.data.memory.tables import BoxTable, from_dataframe, from_images, is_image_entry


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


def as_coco(table: BoxTable) -> dict[str, Any]:
    """Names serve as ids, so that results may give an image or a class by either."""
    rows = table.rows
    crowds = rows.reindex(columns=["ignore", "iscrowd"]).astype(object)
    crowds = crowds.where(crowds.notna(), None).to_dict("records")
    return {
        "images": [{"id": name, "file_name": name} for name in table.images],
        "categories": [{"id": name, "name": name} for name in rows["label"].unique()],
        "annotations": [
            {"image_id": image, "category_id": label, "bbox": [x1, y1, x2 - x1, y2 - y1], **crowd}
            for (image, label, x1, y1, x2, y2), crowd in zip(
                rows[["image", "label", *CORNERS]].to_numpy().tolist(), crowds, strict=True
            )
        ],
    }
