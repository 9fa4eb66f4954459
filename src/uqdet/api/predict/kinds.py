"""How `predict` recognises its other earlier outputs: rankings, pictures, and a pixel model's files."""

import re
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor
from PIL.PngImagePlugin import PngInfo

from uqdet.core.files import atomic_path
from uqdet.core.outputs import OutputKind, head
from uqdet.report.draw import PREDICTED

_MARK = "Software", "uqdet"


def save_picture(picture: Image.Image, path: Path) -> None:
    """Save a PNG that names uqdet as its maker, so that a later run may replace it."""
    (info := PngInfo()).add_text(*_MARK)
    with atomic_path(path) as partial:
        picture.save(partial, "PNG", pnginfo=info)


def _is_picture(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return _MARK in picture.info.items() or (not picture.info and _has_key(picture))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False


def _has_key(picture: Image.Image) -> bool:
    """A picture of release 0.2.0 has no mark, but ends in a black strip with the key's word "predicted"."""
    strip = np.asarray(picture.convert("RGB"))[-100:]
    has_colour = (strip[:, :200] == ImageColor.getrgb(PREDICTED)).all(axis=2).any()
    return bool(has_colour and not strip[-1].any() and not strip[-26:, :4].any())


def _is_maps(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return {"classes.npy", "prediction.npy", "aleatoric.npy"} <= set(archive.namelist())
    except zipfile.BadZipFile:
        return False


def _with_header(name: str, header: bytes) -> OutputKind:
    return OutputKind(name, lambda path: bool(re.match(header + rb"\r?\n", head(path))))


PICTURE = OutputKind("a picture", _is_picture)
RANKING = _with_header("a ranking of frames", rb"image,detections,entropy,mutual_information")
PIXEL_MAPS = OutputKind("a file of maps", _is_maps)
PIXEL_TABLE = _with_header("a table of predictions", rb"image(,label)?(,(aleatoric|epistemic|confidence))+")
