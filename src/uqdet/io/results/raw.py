"""What every parser of predictions hands on: rows as the file states them, not yet validated or aligned."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from uqdet.core.variants import BoxFamily
from uqdet.io.results.options import BoxFormat
from uqdet.tables.detections import Provenance

_FAMILIES: dict[str, BoxFamily] = {"laplace": "laplace", "laplacian": "laplace"}
_FAMILIES |= {"gaussian": "gaussian", "gauss": "gaussian", "normal": "gaussian"}


@dataclass(frozen=True)
class RawDetections:
    rows: pd.DataFrame
    """As Detections.rows, with the file's own names for images and classes."""
    frames: pd.DataFrame
    """As Detections.frames: every image that the file names."""
    where: str
    """The file, as a message names it."""
    place: Callable[[int], str]
    """Where in the file a row is."""
    box_format: BoxFormat = "xyxy"
    """What the file's four numbers were read as."""
    offset: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Added to corners that count whole pixels, as BDD100K's and VOC's do."""
    in_fractions: bool = False
    """Whether the format gives boxes as fractions of the image."""
    has_covariance: bool = False
    """Whether the variances come from a covariance over x, y, width and height."""
    family: BoxFamily | None = None
    provenance: Provenance | None = None
    """Of a file that uqdet wrote."""
    merged: Provenance | None = None
    """In its place, where uqdet only merged another tool's passes."""
    lists_every_frame: bool = False
    lists_empty_frames: bool = False
    """Whether the format has an entry for each frame, with or without detections."""
    may_have_copies: bool = False
    """Whether a row that repeats another is a slip, as after joining two files, and is to be left out."""
    image_is_id: np.ndarray | None = None
    """`(rows,)` bool: `image` holds a COCO image_id, which the labels may turn into a name."""
    label_is_id: np.ndarray | None = None
    """`(rows,)` bool: `label` holds a COCO category_id, or YOLO's class number."""
    has_label_ids: bool = False
    """Whether the format numbers classes as YOLO labels do. YOLO's tools number them otherwise in COCO results."""
    read_as: Mapping[str, str] = field(default_factory=dict)
    """Once settled: `class_ids` and `ids_from`, and `box_format` and `box_scale` where they are not the format's."""
    remarks: tuple[str, ...] = ()


def frames_named(images: list[str]) -> pd.DataFrame:
    frames = pd.DataFrame({"image": pd.array(list(dict.fromkeys(images)), dtype="str")})
    return frames.assign(**dict.fromkeys(["width", "height", "brightness"], float("nan")))


def box_family(names: set[str]) -> BoxFamily | None:
    """The one family that a file's `bbox_family` values name."""
    if unknown := [name for name in sorted(names) if name.strip().lower() not in _FAMILIES]:
        raise ValueError(f"bbox_family is {unknown[0]!r:.40}; it must be laplace or gaussian")
    families = {_FAMILIES[name.strip().lower()] for name in names}
    if len(families) > 1:
        raise ValueError("bbox_family is laplace for some detections and gaussian for others")
    return next(iter(families), None)
