"""Photos that are stored on their side: their upright sizes, and boxes turned as their EXIF tags say."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS, area
from uqdet.io.images.files import QUARTER_TURNS, ImageFiles
from uqdet.tables.labels import Labels

_SIZE = ["width", "height"]
# By EXIF orientation: whether the upright image has x and y swapped, and whether its x and its y then run backwards.
_TURNS = np.array([[0, 0, 0], [0, 0, 0], [0, 1, 0], [0, 1, 1], [0, 0, 1], [1, 0, 0], [1, 1, 0], [1, 1, 1], [1, 0, 1]])
_INVERSE = np.array([0, 1, 2, 3, 4, 5, 8, 7, 6])


def turned(fractions: np.ndarray, orientation: np.ndarray, *, back: bool = False) -> np.ndarray:
    """`(n, 4)` boxes on the stored image as boxes on the upright one, or `back`. Both are fractions of their image."""
    swaps, flips = np.hsplit(_TURNS[_INVERSE[orientation] if back else orientation].astype(bool), [1])
    boxes = np.where(swaps, fractions[:, [1, 0, 3, 2]], fractions)
    return np.where(np.tile(flips, 2), 1 - boxes[:, [2, 3, 0, 1]], boxes)


def with_orientations(labels: Labels, images: ImageFiles) -> Labels:
    """Give the frames `exif_orientation`, if any image is turned, and the turned ones their upright size."""
    frames = labels.frames
    headers = [images.header_of(image, part) for image, part in zip(frames["image"], frames["part"], strict=True)]
    orientation = np.array([header.orientation if header else 1 for header in headers])
    upright = np.array([header.size if header else (np.nan, np.nan) for header in headers], float)
    stated = frames.reindex(columns=_SIZE).to_numpy(float)
    # An image of yet another size is a thumbnail or a crop, and says nothing of what was labelled.
    orientation[(abs(np.sort(stated) - np.sort(upright)) > 1).any(axis=1)] = 1
    if (orientation == 1).all():
        return labels
    sizes = np.where((orientation > 1)[:, None], upright, stated)
    return replace(labels, frames=frames.assign(width=sizes[:, 0], height=sizes[:, 1], exif_orientation=orientation))


def on_their_side(labels: Labels) -> np.ndarray:
    """`(frames,)` where width and height may be swapped, so that the size is no measure of the boxes.

    Either the image is known to be stored on its side, or its boxes fit it only if it is.
    """
    frames, corners = labels.frames, labels.boxes[CORNERS].to_numpy(float)
    frame = pd.Index(frames["image"]).get_indexer(labels.boxes["image"])
    sizes = np.tile(frames[_SIZE].to_numpy(float)[frame], 2)
    is_outside = area(corners.clip(0, sizes)) < area(corners) / 2
    fits_swapped = ((corners > -1) & (corners < sizes[:, ::-1] + 1)).all(axis=1)
    fits_only_swapped = np.isin(np.arange(len(frames)), np.setdiff1d(frame[is_outside], frame[~fits_swapped]))
    if "exif_orientation" not in frames:
        return fits_only_swapped
    return fits_only_swapped | frames["exif_orientation"].isin(QUARTER_TURNS).to_numpy()
