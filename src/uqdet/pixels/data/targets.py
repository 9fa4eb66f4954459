"""Masks and depth maps: from a file's values to class indices or metres, or to a message that names the file."""

import io
from collections.abc import Iterable
from tokenize import TokenError

import numpy as np
from PIL import Image, ImageOps

from uqdet.core.errors import UqdetError
from uqdet.io.images.reader import IMAGE_FORMATS
from uqdet.pixels.data.files import File
from uqdet.pixels.data.params import LabelCoding
from uqdet.pixels.studies import VOID

_WHITE = 255
_ONE_MAP = (1 / 200, 3)
_ALL_MAPS = (1 / 20, 1)
"""Where the median depth of one map, and of all maps, may lie, as shares of `max_depth`."""


def read_mask(file: File, labels: LabelCoding, size: tuple[int, ...]) -> np.ndarray:
    return class_indices(_stored_values(file, size), labels, str(file))


def are_black_and_white(masks: Iterable[File]) -> bool:
    """Whether the masks hold 0 and 255, and nothing else. A single mask could show one class and void."""
    seen: set[float] = set()
    for file in masks:
        seen.update(np.unique(_stored_values(file)).tolist())
        if not seen <= {0, _WHITE}:
            return False
    return len(seen) == 2


def read_black_and_white(file: File, labels: LabelCoding, size: tuple[int, ...]) -> np.ndarray:
    return (_stored_values(file, size) == _WHITE).astype(np.int16)


def read_depth(file: File, labels: LabelCoding, size: tuple[int, ...]) -> np.ndarray:
    values = _stored_values(file, size)
    if values.dtype.itemsize == 1:
        raise UqdetError(f"{file} has 8 bits a pixel, as a picture of a depth map has. Give a 16-bit PNG or a .npy.")
    return valid_depths(values / labels.per_metre, labels, str(file))


def class_indices(ids: np.ndarray, labels: LabelCoding, name: str) -> np.ndarray:
    """int16 indices into `labels.classes`, and VOID."""
    last_id, is_void = labels.first_id + len(labels.classes) - 1, np.isin(ids, labels.void)
    if len(unknown := np.unique(ids[~is_void & ~np.isin(ids, np.arange(labels.first_id, last_id + 1))])):
        shown = ", ".join(map(str, unknown[:8])) + (", ..." if len(unknown) > 8 else "")
        raise UqdetError(
            f"{name} has unknown ids: {shown}. The classes have the ids {labels.first_id} to {last_id}, and void is "
            f"{labels.void}. Correct the mask, or set labels.classes, labels.first_id and labels.void."
        )
    return np.where(is_void, VOID, ids.astype(np.int64) - labels.first_id).astype(np.int16)


def valid_depths(metres: np.ndarray, labels: LabelCoding, name: str) -> np.ndarray:
    """float32 metres, with VOID where a depth is missing: 0, negative, infinite or NaN."""
    measured = np.isfinite(metres) & (metres > 0)
    if measured.any():
        _require_plausible(float(np.median(metres[measured])), _ONE_MAP, labels, f"{name} has")
    return np.where(measured, metres, VOID).astype(np.float32)


def require_plausible_depths(medians: dict[str, float], labels: LabelCoding) -> None:
    """Refuse depths whose unit looks wrong, from each file's median.

    One map in centimetres can pass for a close-up, but a data set of them cannot.
    """
    if medians:
        name = sorted(medians, key=medians.__getitem__)[len(medians) // 2]
        _require_plausible(medians[name], _ALL_MAPS, labels, f"{name}, a typical depth map, has")


def _require_plausible(median: float, shares: tuple[float, float], labels: LabelCoding, subject: str) -> None:
    if not shares[0] * labels.max_depth <= median <= shares[1] * labels.max_depth:
        raise UqdetError(
            f"{subject} a median depth of {median:.3g} m, and labels.max_depth is {labels.max_depth:g} m, so its unit "
            f"looks wrong. labels.per_metre is {labels.per_metre:g}: give 1000 for millimetres, 100 for centimetres "
            "or 1 for metres. If the unit is right, set labels.max_depth."
        )


def _stored_values(file: File, size: tuple[int, ...] | None = None) -> np.ndarray:
    """The file's values as `(height, width)`. A palette image gives its indices."""
    content = io.BytesIO(file.read())
    try:
        if file.path.suffix.lower() == ".npy":
            values = np.load(content, allow_pickle=False)
        else:
            with Image.open(content, formats=IMAGE_FORMATS) as image:
                if image.format in ("JPEG", "MPO", "WEBP") or "jpeg" in str(image.info.get("compression")):
                    raise UqdetError(f"{file} is compressed as JPEG or WebP, which can change values. Give a PNG.")
                values = np.asarray(ImageOps.exif_transpose(image))
                values = values[..., :-1] if image.mode in ("LA", "RGBA") else values
    except (OSError, ValueError, SyntaxError, TokenError, EOFError, Image.DecompressionBombError):
        raise UqdetError(f"{file} is not a whole image or a .npy array of numbers. Replace it.") from None
    if values.dtype.kind not in "buif" or values.ndim not in (2, 3):
        raise UqdetError(f"{file} holds {values.dtype} of shape {values.shape}. Give one number for each pixel.")
    if size and values.shape[:2] != size:
        raise UqdetError(
            f"{file} is {values.shape[1]}x{values.shape[0]} pixels, and its image is {size[1]}x{size[0]}. "
            "Give both at one size."
        )
    if values.ndim == 3 and values.shape[2] > 1 and not (values == values[..., :1]).all():
        raise UqdetError(f"{file} is in colour. Give one number for each pixel: a class id or a depth.")
    return values[..., 0] if values.ndim == 3 else values
