"""What every reader of labels fills in: frames and boxes as the files state them, and a tally of what was left out."""

import math
import sys
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.io.images.files import ImageFiles
from uqdet.tables.odd_rows import are_few

Unit = Literal["files", "frames", "boxes"]
LabelFormat = Literal["BDD100K", "COCO", "YOLO", "KITTI", "VOC", "MOTChallenge", "VisDrone", "CVAT", "Label Studio"]

FRAME_COLUMNS = (
    *("image", "part", "width", "height", "source", "file", "checksum", "half", "short_name", "boxes"),
    *("complete_classes", "exif_orientation"),
)
_BOX_COLUMNS = ["category", *CORNERS, "ignore", "occluded", "noise", "track_id", "area", "distractor"]


@dataclass
class TallyEntry:
    unit: Unit
    reason: str
    fault: bool
    """A defect of the data, unlike a class that the study does not use."""
    count: int
    example: str

    def __str__(self) -> str:
        return f"{self.unit} {self.reason}: {self.count:,}" + (f" (first: {self.example})" if self.example else "")


class Tally:
    """Counts the files, frames and boxes that were left out or changed, by reason."""

    def __init__(self) -> None:
        self._entries: dict[tuple[Unit, str], TallyEntry] = {}
        self.totals: dict[Unit, int] = {}
        """The frames, and the boxes of the study's classes, that faults are a share of."""

    @property
    def entries(self) -> list[TallyEntry]:
        return [self._entries[key] for key in sorted(self._entries)]

    def add(self, unit: Unit, reason: str, count: int = 1, example: str = "", *, fault: bool = False) -> None:
        if count:
            self._entries.setdefault((unit, reason), TallyEntry(unit, reason, fault, 0, example)).count += int(count)

    def refuse_above(self, share: float, where: object, remedy: str) -> None:
        for unit, total in self.totals.items():
            faults = [entry for entry in self.entries if entry.fault and entry.unit == unit]
            count = sum(entry.count for entry in faults)
            if count > share * total:
                raise UqdetError(
                    f"{where}: {min(count, total):,} of {total:,} {unit} are faulty, over the limit of "
                    f"{share * 100:g}%; mostly {max(faults, key=lambda entry: entry.count)}. {remedy}"
                )

    def table(self) -> pd.DataFrame:
        return pd.DataFrame([vars(entry) for entry in self.entries], columns=list(TallyEntry.__annotations__))


def attribute_column(name: str) -> str:
    """The column of Labels.frames that holds a frame attribute."""
    name = name.strip().lower()
    return f"attribute_{name}" if name in FRAME_COLUMNS else name


@dataclass(slots=True)
class RawFrame:
    path: str
    """The image, with whatever folder and extension the labels give."""
    part: str
    origin: str
    """The label file, within its source."""
    attributes: dict[str, str]
    size: tuple[float, float] | None = None
    coco_id: str | None = None
    image: str = ""
    """The unique name, once all frames are known."""
    short_name: str = ""
    complete: set[str] | None = None
    """The categories of which every object is labelled, where that is not all of them."""


class RawLabels:
    """The frames and boxes that a reader collects. Boxes are packed at 100 bytes each, so that millions fit."""

    def __init__(self) -> None:
        self.format: LabelFormat = "BDD100K"
        self.frames: list[RawFrame] = []
        self.declared: list[str] = []
        """The classes, where the format lists them."""
        self.category_ids: dict[str, set[str]] = {}
        self.leak = ""
        """Says which frame is in both train and a held-out part, if one is. Only training has to refuse that."""
        self.images: ImageFiles | None = None
        """Those that gave YOLO's boxes their size."""
        self.is_tracking = False
        """Whether there is a file per video."""
        self.open_ended: set[str] = set()
        """The videos whose length is not stated."""
        self.tally = Tally()
        self.entries = array("i")
        """Where each box stands, from 1: its line, or its place in the list of its file or its frame."""
        self._odd_count, self._first_odd = 0, ""
        self._categories: dict[str, int] = {}
        self._values = array("d")

    def add_frame(
        self,
        path: str,
        part: str,
        origin: str,
        attributes: Mapping[str, object] | None = None,
        size: tuple[float, float] | None = None,
        coco_id: str | None = None,
    ) -> int:
        """Add a frame, and return its number for `add_box`."""
        texts = {
            sys.intern(attribute_column(key)): sys.intern(
                value.strip() if isinstance(value, str) else str(value).lower()
            )
            for key, value in (attributes or {}).items()
            if isinstance(value, str | int | float) and value != ""
        }
        self.frames.append(RawFrame(path, part, origin, texts, size, coco_id))
        return len(self.frames) - 1

    def add_box(
        self,
        frame: int,
        category: str,
        corners: Sequence[float],
        ignore: bool = False,
        occluded: bool | None = None,
        noise: float = math.nan,
        track: float = math.nan,
        area: float = math.nan,
        distractor: bool = False,
        entry: int = 0,
    ) -> None:
        """Add a box to the frame of that number. `corners` are x1, y1, x2, y2 in continuous pixels."""
        code = self._categories.setdefault(category, len(self._categories))
        occlusion = math.nan if occluded is None else occluded
        self._values.extend((frame, code, *corners, ignore, occlusion, noise, track, area, distractor))
        self.entries.append(entry)

    def add_odd(self, place: str, problem: ValueError) -> None:
        """Count a row that cannot be read, in place of its box."""
        self._odd_count += 1
        self._first_odd = self._first_odd or f"{place}: {problem}"

    def settle_odd(self) -> None:
        """Tally a few odd rows as left out. Many mean a wrong format, and are refused."""
        rows = self._odd_count + len(self._values) // (1 + len(_BOX_COLUMNS))
        if self._odd_count and not are_few(self._odd_count, rows):
            more = f" In all, {self._odd_count:,} of {rows:,} rows cannot be read." if self._odd_count > 1 else ""
            raise UqdetError(f"{self._first_odd}. Correct or remove it.{more}")
        self.tally.add("boxes", "left out, cannot be read", self._odd_count, self._first_odd, fault=True)

    @property
    def overhang(self) -> bool:
        """Whether a box holds all of its object, also what is beyond the image."""
        return self.format == "MOTChallenge"

    @property
    def categories(self) -> list[str]:
        """The categories that have a box."""
        return list(self._categories)

    def rename(self, category: str, name: str) -> None:
        self._categories = {name if old == category else old: code for old, code in self._categories.items()}

    def boxes(self) -> pd.DataFrame:
        """`frame` (its number), `category` (as written), and the other columns of Labels.boxes."""
        columns = ["frame", *_BOX_COLUMNS]
        table = pd.DataFrame(np.array(self._values).reshape(-1, len(columns)), columns=columns, copy=False)
        table["category"] = pd.Categorical.from_codes(table["category"].astype(int), list(self._categories))
        table = table.drop(columns=[name for name in ("track_id", "area") if table[name].isna().all()])
        table = table.astype({"frame": int, "ignore": bool, "occluded": "boolean", "distractor": bool})
        return table if table["distractor"].any() else table.drop(columns="distractor")
