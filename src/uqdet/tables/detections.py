"""The Detections table: all that passes from a detector to the analyses."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS, SIDES
from uqdet.core.covariance import DIAGONAL, FULL, PAIRS, to_matrices
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.families import CHOICES, spelled
from uqdet.core.variants import BoxFamily
from uqdet.tables.boxes import BoxTable, Frames, Rows, listed, plain, table_of_arrays, take
from uqdet.tables.conventions import Listing
from uqdet.tables.names import is_among, is_number, loose_steps, respelled
from uqdet.tables.odd_rows import as_probabilities, how_many
from uqdet.tables.provenance import Origin, Provenance

VariancePart = Literal["aleatoric", "epistemic", "box"]
"""Learned, from several passes, or another tool's total whose parts are unknown."""
VARIANCE_PARTS: tuple[VariancePart, ...] = get_args(VariancePart)
REQUIRED_COLUMNS = ["image", "label", *CORNERS, "score"]
FRAME_TYPES = {"image": "str", "width": "float64", "height": "float64", "brightness": "float64"}

_OTHER_SPELLINGS = {"laplacian": "laplace", "gauss": "gaussian", "normal": "gaussian"}


@dataclass(frozen=True)
class Detections:
    """Detections after NMS, in the pixels of the original image.

    Get them from a model, `read_predictions`, `Detections.from_arrays` or `Detections.from_table`. `len(found)` counts
    the detections, and `found[rows]` keeps some of them, on the same frames.

    `frames` has one row per image: `image`, `width`, `height` and `brightness` (mean, 0 to 1). The last three are null
    where another tool does not say. `provenance.origin` says whether the images without detections are all there, and
    whether images and classes go by id.

    `rows` has one row per detection: `image`, `label`, `x1 y1 x2 y2`, `score`, and what the detector has of
      score_var                               variance of the score over passes; null at one pass
      expected_entropy                        mean over passes of the score's binary entropy, nats
      logit_var                               learned variance of the label's logit
      score_mean_<class>, score_var_<class>   the same anchor's score for every class
      <part>_var_<side>                       square pixels; see VariancePart and SIDES
      <part>_cov_<side>_<side>                the six pairs of sides, where the covariance is full
    """

    rows: pd.DataFrame
    frames: pd.DataFrame
    provenance: Provenance
    source: str = "the detections"
    """The file or argument that they were read from, as a message names it."""

    @classmethod
    def from_arrays(
        cls, boxes: Any, scores: Any, labels: Any, images: Any, *, frames: Frames | None = None, box_std: Any = None
    ) -> "Detections":
        """Make detections from lists, NumPy arrays or tensors.

        Args:
            boxes: `(n, 4)` x1, y1, x2, y2 in pixels of the original image.
            scores: `(n,)` from 0 to 1.
            labels: `(n,)` the name or id of each detection's class.
            images: `(n,)` the name or id of each detection's image, or one for all. Integers are ids.
            frames: As in `from_table`. With one image for all, the default is that image alone.
            box_std: `(n, 4)` standard deviations of left, top, right and bottom, in pixels.

        Returns:
            The detections.

        Example:
            >>> found = uqdet.Detections.from_arrays([[10, 10, 50, 40], [12, 9, 30, 44]], [0.9, 0.2], [3, 1], "a.jpg")
            >>> len(found[found.rows["score"] > 0.5])
            1
        """
        table, frames = table_of_arrays(boxes, images, frames, {"scores": scores, "labels": labels})
        if box_std is not None and len(table):
            std = np.array(plain(box_std), object)
            std = pd.to_numeric(std.ravel(), errors="coerce").reshape(std.shape) if std.ndim == 2 else std
            if std.shape != (len(table), 4) or not (np.isfinite(std) & (std >= 0)).all():
                raise UqdetError(f"`box_std` must be {len(table)} rows of 4 finite numbers, none negative.")
            table[variance_columns("box")] = std.astype(float) ** 2
        return cls.from_table(table, frames=frames)

    @classmethod
    def from_table(cls, table: pd.DataFrame, *, frames: Frames | None = None, name: str = "detections") -> "Detections":
        """Make detections from a DataFrame, which is copied. A few odd rows count as in a file, with a warning.

        Args:
            table: A row per detection: `image` (or `image_id`), `label`, `x1`, `y1`, `x2`, `y2` in pixels of the
                original image, `score`, and any other column, such as `score_var`.
            frames: Every image that the detector saw: their names or ids, or a DataFrame with `image`, `width` and
                `height`. Only these are scored. Without it, a labelled frame that has no row counts as seen.
            name: The detector's name in tables and plots.

        Returns:
            The detections.

        Example:
            >>> import pandas as pd
            >>> row = {"image": "a", "label": "car", "x1": 10, "y1": 10, "x2": 50, "y2": 40, "score": 0.9}
            >>> len(uqdet.Detections.from_table(pd.DataFrame([row]), frames=["a", "b"]).frames)
            2
        """
        given, origin, family = checked_detections(table, frames, name)
        given, is_negative, remarks = given.without_odd(name)
        score, on_scores = as_probabilities(given.rows["score"].to_numpy(), given.place, name)
        rows = given.rows.assign(score=score)
        if (is_reversed := is_negative.any(axis=1)).any():
            # As in pycocotools: a box of negative area is ignored, and one with two negative sides is false.
            rows.loc[is_reversed, ["x2", "y2"]] = rows.loc[is_reversed, ["x1", "y1"]].to_numpy()
            rows = take(rows, is_negative.sum(axis=1) != 1)
            remarks.append(
                "boxes with a negative side are left out, and those with two count as empty: "
                f"{how_many(np.asarray(is_reversed), given.place, name)}."
            )
        log_remarks(f"{name}: {remark}" for remark in [*remarks, *on_scores])
        return cls(rows, given.frames, Provenance.of_rows(name, rows, family, origin), name)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Rows) -> "Detections":
        """The detections at an integer, a slice, a mask or an array of integers, on the same frames."""
        return replace(self, rows=take(self.rows, rows))

    @property
    def boxes(self) -> np.ndarray:
        return self.rows[CORNERS].to_numpy(float)

    def has(self, column: str) -> bool:
        """Whether the column exists and is filled in."""
        return column in self.rows and bool(self.rows[column].notna().all())

    def box_variance(self, *parts: VariancePart) -> np.ndarray | None:
        """The variance of each box's left, top, right and bottom side.

        Args:
            *parts: The parts to sum: "aleatoric" (learned), "epistemic" (from several passes) or "box" (another
                tool's total). The default is all of them.

        Returns:
            `(rows, 4)` square pixels. None if the detections have none of these parts.

        Example:
            >>> found = uqdet.read_predictions("found.parquet")
            >>> std = found.box_variance("epistemic") ** 0.5
        """
        return self.covariance_rows(*parts, width=DIAGONAL)

    @property
    def has_full_covariance(self) -> bool:
        return any(self.has(f"{part}_cov_left_top") for part in VARIANCE_PARTS)

    def covariance_rows(self, *parts: VariancePart, width: int = FULL) -> np.ndarray | None:
        """As `box_variance`, in rows of `core.covariance`. A part without pairs has independent sides."""
        present = [part for part in parts or VARIANCE_PARTS if self.has(f"{part}_var_left")]
        tables = [self.rows.reindex(columns=covariance_columns(part)[:width]).fillna(0) for part in present]
        return np.sum([table.to_numpy(float) for table in tables], axis=0) if present else None

    def box_covariance(self, *parts: VariancePart) -> np.ndarray | None:
        """As `box_variance`, in `(rows, 4, 4)` matrices over left, top, right and bottom."""
        rows = self.covariance_rows(*parts)
        return None if rows is None else to_matrices(rows)

    def select(self, images: Iterable[str | int]) -> "Detections":
        """Keep only some of the frames.

        Args:
            images: The frames to keep, as in `frames["image"]`, with or without folders and extension. If the results
                omit frames without detections, as COCO's do, a name or id that they lack is kept as such a frame.

        Returns:
            New detections that hold these frames and their rows, in their present order.

        Example:
            >>> found = uqdet.read_predictions("found.parquet")
            >>> first_ten = found.select(found.frames["image"][:10])
        """
        given, known, provenance = listed(images), self.frames["image"].tolist(), self.provenance
        origin, names = provenance.origin, respelled(map(str, given), known).values()
        is_other_kind = any(not is_number(str(each)) if origin.image_ids else isinstance(each, int) for each in given)
        if is_other_kind and set(map(is_number, known)) == {origin.image_ids}:
            kind = "id" if origin.image_ids else "name"
            raise UqdetError(f"{self.source}: its images go by {kind}, such as {known[0]}. Select them by {kind}.")
        frames = take(self.frames, is_among(self.frames["image"], names))
        if origin.listing != "every":
            # Under other folders, these would pass for frames without detections.
            if frames.empty and {loose_steps(name)[-1] for name in names} & {loose_steps(own)[-1] for own in known}:
                raise UqdetError(f"{self.source} has names like {known[0]}. Read it with the labels, then select.")
            every = pd.Index(dict.fromkeys([*frames["image"], *names]), dtype="str", name="image")
            frames = frames.set_index("image").reindex(every).reset_index()
            provenance = provenance.model_copy(update={"origin": origin.model_copy(update={"listing": "every"})})
        return replace(self[is_among(self.rows["image"], frames["image"])], frames=frames, provenance=provenance)


def checked_detections(
    table: pd.DataFrame, frames: Frames | None, where: str
) -> tuple[BoxTable, Origin, BoxFamily | None]:
    """Check a user's table of detections. Returns it with the columns of Detections, its Origin and its box family."""
    given = BoxTable.of(table, frames, where, [*CORNERS, "score"])
    rows = given.rows[[*REQUIRED_COLUMNS, *given.rows.columns.drop(REQUIRED_COLUMNS)]]
    spreads = [name for name in rows if re.search("^score_(mean|var)|_var(_|$)|_cov_|^expected_entropy$", name)]
    rows = rows.assign(**{name: pd.to_numeric(rows[name], errors="coerce").astype(float) for name in spreads})
    origin = Origin(
        foreign=True,
        listing=listing_of(rows, given.frames) if frames is None else "every",
        image_ids=given.by_id,
        class_ids="array" if any(map(str.isdecimal, rows["label"].unique())) else None,
        may_have_copies=True,
    )
    family = stated_family(set(rows["bbox_family"].dropna().astype("str") if "bbox_family" in rows else ()), where)
    return replace(given, rows=rows, frames=given.frames.reindex(columns=list(FRAME_TYPES))), origin, family


def listing_of(rows: pd.DataFrame, frames: pd.DataFrame) -> Listing:
    """Whether results list frames without detections, in a format that can.

    Few tools do, so the results count as listing them only if they show one.
    """
    return "none" if is_among(frames["image"], rows["image"]).all() else "stated"


def unlisted_frames_remark(found: Detections) -> str:
    """The shift alarm's warning about results that cannot list their frames without detections."""
    return (
        f"{found.source} cannot list frames without detections, so the alarm compares only frames that have some, "
        "and misses a shift that empties frames. Parquet, Scalabel JSON and uqdet's CSV can list them."
    )


def stated_family(names: set[str], where: str) -> BoxFamily | None:
    """The one family that the values of `bbox_family` name."""
    families = set()
    for name in sorted(names):
        lower = name.strip().lower()
        if (family := spelled(name) or spelled(_OTHER_SPELLINGS.get(lower, lower))) is None:
            raise UqdetError(f"{where}: bbox_family is {name!r:.40}; it must be {CHOICES}. Correct it.")
        families.add(family)
    if len(families) > 1:
        one, other = sorted(families, reverse=True)[:2]
        raise UqdetError(f"{where}: bbox_family is {one} for some detections and {other} for others. Give one.")
    return next(iter(families), None)


def variance_columns(part: VariancePart) -> list[str]:
    return [f"{part}_var_{side}" for side in SIDES]


def covariance_columns(part: VariancePart) -> list[str]:
    """The columns of a part's covariance, in the order of a full row of `core.covariance`."""
    return [*variance_columns(part), *(f"{part}_cov_{SIDES[first]}_{SIDES[second]}" for first, second in PAIRS)]
