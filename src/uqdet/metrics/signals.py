"""Numbers for each frame that near copies share, by which `find_sequences` tells video from photos."""

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.stats.dependence import centred
from uqdet.stats.estimate import divide
from uqdet.tables.labels import Labels
from uqdet.tables.names import positions


def frame_means(frame: np.ndarray, values: np.ndarray, frames: int) -> np.ndarray:
    """`(frames,)` the mean of each frame's rows, NaN without any."""
    return divide(np.bincount(frame, values, frames), np.bincount(frame, minlength=frames))


def box_signals(frame: np.ndarray, boxes: np.ndarray, frames: int) -> np.ndarray:
    """`(frames, 4)` from `(n, 4)` corners: how many boxes a frame has, where they are, and how large."""
    x1, y1, x2, y2 = boxes.T
    means = [frame_means(frame, each, frames) for each in (x1 + x2, y1 + y2, np.log1p(np.abs(x2 - x1 + y2 - y1)))]
    return np.column_stack([np.log1p(np.bincount(frame, minlength=frames)), *means])


def label_signals(labels: Labels, errors: np.ndarray | None = None) -> np.ndarray:
    """The `box_signals` of the objects, and any `(frames, k)` of a detector's errors, in the order of `labels.frames`.

    What the frame's part and class explain is taken out, since photos are often named or filed by those.
    """
    frames, objects = labels.frames, labels.boxes[~labels.boxes["ignore"].astype(bool)]
    frame = positions(objects["image"], frames["image"])
    values = box_signals(frame, objects[CORNERS].to_numpy(float), len(frames))
    if errors is not None:
        values = np.column_stack([values, errors])
    label = np.zeros(len(frames), int)
    np.maximum.at(label, frame, pd.factorize(objects["label"], sort=True)[0] + 1)
    part = pd.factorize(frames["part"], use_na_sentinel=False)[0] if "part" in frames else 0
    return centred(values, part * (label.max(initial=0) + 1) + label)
