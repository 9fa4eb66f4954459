"""What every format's module hands on: rows as the results state them, not yet validated or aligned."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from uqdet.core.variants import BoxFamily
from uqdet.tables.provenance import Form, Origin, Provenance


@dataclass(frozen=True)
class RawDetections:
    rows: pd.DataFrame
    """As Detections.rows, with the results' own names or ids for images and classes."""
    frames: pd.DataFrame
    """As Detections.frames: every image that the results name."""
    where: str
    """The file or argument, as a message names it."""
    place: Callable[[int], str]
    """Where in it a row is."""
    origin: Origin
    provenance: Provenance | None = None
    """Set only for results that uqdet made, or has read before."""
    family: BoxFamily | None = None
    offset: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Added to corners that count whole pixels, as BDD100K's and VOC's do."""
    in_fractions: bool = False
    """Whether the format gives boxes as fractions of the image."""
    has_covariance: bool = False
    """Whether the variances come from a covariance over x, y, width and height."""
    remarks: tuple[str, ...] = ()
    form: Form | None = None
    """Set where the results state their form without a provenance."""
    faults: Mapping[int, str] = field(default_factory=dict)
    """Why a row could not be read, by its position. Its box and score are NaN."""
    class_names: Mapping[str, str] = field(default_factory=dict)
    """From each class id to its name, where the results give both."""
    odd: int = 0
    """How many odd rows have been found so far."""

    def only(self, keep: np.ndarray) -> Self:
        """Keep the rows of a mask. Messages still name them by their place in the file."""
        kept, place = np.flatnonzero(keep), self.place
        return replace(self, rows=self.rows[keep].reset_index(drop=True), place=lambda row: place(int(kept[row])))

    def with_origin(self, **changes: Any) -> Self:
        return replace(self, origin=self.origin.model_copy(update=changes))

    def read_as(self, **options: str) -> Self:
        return self.with_origin(read_as=self.origin.read_as | options)

    def remarking(self, *remarks: str) -> Self:
        return replace(self, remarks=(*self.remarks, *remarks))


def foreign(**fields: Any) -> Origin:
    """The Origin of another tool's results.

    Unless `fields` say otherwise, they omit empty frames, and may repeat rows.
    """
    usual = {"foreign": True, "listing": "none", "class_ids": "text", "may_have_copies": True}
    return Origin.model_validate(usual | fields)


def frames_named(images: Iterable[str]) -> pd.DataFrame:
    frames = pd.DataFrame({"image": pd.array(list(dict.fromkeys(images)), dtype="str")})
    return frames.assign(**dict.fromkeys(["width", "height", "brightness"], float("nan")))
