"""Numbers for each frame that near copies share, by which `find_sequences` tells video from photos."""

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.stats.dependence import centred
from uqdet.stats.estimate import divide
from uqdet.stats.sequences import natural_order
from uqdet.tables.detections import Detections
from uqdet.tables.labels import Labels
from uqdet.tables.names import positions


def frame_means(frame: np.ndarray, values: np.ndarray, frames: int) -> np.ndarray:
    """`(frames,)` the mean of each frame's rows, NaN without any."""
    return divide(np.bincount(frame, values, frames), np.bincount(frame, minlength=frames))


def _box_signals(frame: np.ndarray, boxes: np.ndarray, frames: int) -> np.ndarray:
    """`(frames, 4)` from `(n, 4)` corners: how many boxes a frame has, where they are, and how large."""
    x1, y1, x2, y2 = boxes.T
    means = [frame_means(frame, each, frames) for each in (x1 + x2, y1 + y2, np.log1p(np.abs(x2 - x1 + y2 - y1)))]
    return np.column_stack([np.log1p(np.bincount(frame, minlength=frames)), *means])


def detection_signals(detections: Detections) -> np.ndarray:
    """`(frames, 5)` the signals of the detections' boxes, and their mean score, in the order of `detections.frames`."""
    images = detections.frames["image"]
    frame = positions(detections.rows["image"], images)
    score = frame_means(frame, detections.rows["score"].to_numpy(float), len(images))
    values = np.column_stack([_box_signals(frame, detections.boxes, len(images)), score])
    return without_longest_gap(values, frame, images.tolist())


def without_longest_gap(values: np.ndarray, frame: np.ndarray, images: list[str]) -> np.ndarray:
    """Set the values to NaN in the longest run of consecutive frames that have no row.

    A file of results that was cut short ends in such a run. That is one event, and no sign of a video.
    """
    has_row = np.bincount(frame, minlength=len(images)) > 0
    if has_row.all():
        return values
    order = natural_order(images)
    edges = np.concatenate([[-1], np.flatnonzero(has_row[order]), [len(order)]])
    longest, values = np.diff(edges).argmax(), values.copy()
    values[order[edges[longest] + 1 : edges[longest + 1]]] = np.nan
    return values


def label_signals(labels: Labels, errors: np.ndarray | None = None) -> np.ndarray:
    """The signals of the objects' boxes, then any `(frames, k)` errors of a detector, in the order of `labels.frames`.

    What the frame's part and class explain is taken out, since photos are often named or filed by those.
    """
    frames, objects = labels.frames, labels.boxes[~labels.boxes["ignore"].astype(bool)]
    frame = positions(objects["image"], frames["image"])
    values = _box_signals(frame, objects[CORNERS].to_numpy(float), len(frames))
    if errors is not None:
        values = np.column_stack([values, errors])
    label = np.zeros(len(frames), int)
    np.maximum.at(label, frame, pd.factorize(objects["label"], sort=True)[0] + 1)
    part = pd.factorize(frames["part"], use_na_sentinel=False)[0] if "part" in frames else 0
    return centred(values, part * (label.max(initial=0) + 1) + label)
