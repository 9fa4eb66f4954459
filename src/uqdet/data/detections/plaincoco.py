"""Plain COCO results, parsed straight into columns. Reading each detection by itself takes far longer."""

from itertools import chain
from operator import attrgetter

import msgspec
import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.data.labels.coco import id_of
from uqdet.data.text import identifier


class _Plain(msgspec.Struct, gc=False):
    """Every other field that the full reader heeds must be absent or null."""

    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    score: float
    file_name: None = None
    category_name: None = None
    category: None = None
    attributes: None = None
    score_var: None = None
    bbox_std: None = None
    bbox_covar: None = None
    bbox_family: None = None


def plain_rows(content: bytes) -> pd.DataFrame | None:
    """As `JsonRows.table`. None for any other file, which the full reader then reads, or names the fault in."""
    try:
        entries = msgspec.json.decode(content, type=list[_Plain])
        images, labels = (np.fromiter(map(attrgetter(key), entries), object) for key in ("image_id", "category_id"))
        (image, distinct_images), (label, distinct_labels) = pd.factorize(images), pd.factorize(labels)
        names = {
            "image": pd.array([identifier(each, "image_id") for each in distinct_images], "str").take(image),
            "label": pd.array([id_of(each, "category_id") for each in distinct_labels], "str").take(label),
        }
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    boxes = np.fromiter(chain.from_iterable(map(attrgetter("bbox"), entries)), float).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    score = np.fromiter(map(attrgetter("score"), entries), float)
    return pd.DataFrame(names | dict(zip(CORNERS, boxes.T, strict=True)) | {"score": score})
