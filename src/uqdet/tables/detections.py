"""The Detections table: all that passes from a detector to the analyses."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from uqdet.core.boxes import CORNERS, SIDES, BoxFormat
from uqdet.core.covariance import DIAGONAL, FULL, PAIRS, to_matrices
from uqdet.core.variants import BoxFamily, BoxLoss, DropoutPlace, FusionName, HeadName
from uqdet.tables.labels import DataKind
from uqdet.tables.names import is_among

VariancePart = Literal["aleatoric", "epistemic", "box"]
"""Learned, from several passes, or another tool's total whose parts are unknown."""
VARIANCE_PARTS: tuple[VariancePart, ...] = get_args(VariancePart)
REQUIRED_COLUMNS = ["image", "label", *CORNERS, "score"]


class Merge(BaseModel):
    """How `uqdet merge` made a set of detections, and how it read the passes."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    iou: float | None = None
    foreign: bool = True
    """The passes were another tool's, and have not been checked against labels."""
    every_frame: bool = False
    """They listed the frames without detections too."""
    box_format: BoxFormat = "xywh"
    box_scale: str | None = None
    image_ids: bool = False
    """`image` holds COCO's image_id."""
    class_ids: Literal["coco", "yolo"] | None = None
    """`label` holds a category_id, or YOLO's class number."""


class Provenance(BaseModel):
    """What made a set of detections. Another tool's predictions have little more than a name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    title: str
    """For plots and tables, built from the actual rate: SN-20."""
    classes: tuple[str, ...]
    group: str | None = None
    """Replicates share a group."""
    dropout: DropoutPlace | Literal["unstated"] = "none"
    """`unstated`: another tool's passes had dropout somewhere."""
    whole_channels: bool = False
    rate: float = 0.0
    head: HeadName | None = None
    loss: BoxLoss = "nll"
    box_family: BoxFamily | None = None
    """The distribution to score box errors under. Variance from passes alone is read as Gaussian."""
    chance: bool = False
    """The score is a learned chance of being right."""
    members: int = 1
    """Of an ensemble."""
    networks: int = 1
    """Separately trained ones. The members of a pretrained detector's ensemble of heads share one."""
    views: int = 1
    """Of test-time augmentation."""
    passes: int = 1
    """Over all views and members."""
    method: Literal["plain", "dense", "sparse", "moments"] | None = None
    """The method that ran, after any fallback. `plain` is one pass with dropout off."""
    fusion: FusionName = "nms"
    selection: dict[str, int | float] = {}
    """`min_score`, `nms_iou` and `max_detections`; with another fusion than NMS also `cluster_iou`."""
    data_kind: DataKind = "custom"
    model_hash: str | None = None
    initial_weights: str | None = None
    """`coco` weights have seen buses and trucks. A pretrained detector from the hub ends in `@REVISION`."""
    screen: dict[str, Any] | None = None
    """The audit of the sparse screen: `threshold`, `kept` (a share), `frames`, `detections`."""
    merge: Merge | None = None
    image_ids: bool = False
    every_frame: bool = True
    """Where `apply` read another tool's results: whether `image` is COCO's image_id, and empty frames are listed."""

    @property
    def has_dropout(self) -> bool:
        return self.dropout != "none"

    @property
    def sampled_by(self) -> list[str]:
        """What makes its passes differ, in words."""
        ways = {"dropout": self.has_dropout, "augmentation": self.views > 1, "ensemble": self.members > 1}
        return [way for way, is_used in ways.items() if is_used]

    @property
    def goes_past_the_thesis(self) -> bool:
        """Whether it has more than dropout and a box head, which would confound a claim about those."""
        other_boxes = self.head == "full_gaussian" or self.loss != "nll" or self.fusion != "nms"
        return self.chance or self.views > 1 or self.members > 1 or other_boxes

    @property
    def learns_box_std(self) -> bool:
        return self.head not in (None, "smooth_l1")


@dataclass(frozen=True)
class Detections:
    """Detections after NMS, in the pixels of the original image.

    `frames` has one row per image seen, with or without detections: `image`, `width`, `height` and `brightness`
    (mean, 0 to 1). The last three are null where another tool does not say.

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

    def where(self, keep: np.ndarray | pd.Series) -> "Detections":
        """Fewer rows, on the same frames."""
        return replace(self, rows=self.rows[np.asarray(keep)].reset_index(drop=True))

    def select(self, images: Iterable[str]) -> "Detections":
        """Keep only some of the frames.

        Args:
            images: The names of the frames to keep, as in `frames["image"]`.

        Returns:
            New detections that hold these frames and their rows, in their present order.

        Example:
            >>> found = uqdet.read_predictions("found.parquet")
            >>> first_ten = found.select(found.frames["image"][:10])
        """
        frames = self.frames[is_among(self.frames["image"], images)].reset_index(drop=True)
        provenance = self.provenance.model_copy(update={"every_frame": True})
        return Detections(self.where(is_among(self.rows["image"], frames["image"])).rows, frames, provenance)


def variance_columns(part: VariancePart) -> list[str]:
    return [f"{part}_var_{side}" for side in SIDES]


def covariance_columns(part: VariancePart) -> list[str]:
    """In the order of a full row of `core.covariance`."""
    return [*variance_columns(part), *(f"{part}_cov_{SIDES[first]}_{SIDES[second]}" for first, second in PAIRS)]
