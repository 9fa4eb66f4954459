"""The Labels table: frames, their objects, and the file that holds both."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from uqdet.core.boxes import CORNERS, in_order
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.seeds import shuffled
from uqdet.tables.boxes import BoxTable, Frames, Rows, listed, table_of_arrays, take, with_corners
from uqdet.tables.conventions import ANY_CLASS as ANY_CLASS
from uqdet.tables.conventions import DataKind
from uqdet.tables.names import id_of, is_among, respelled
from uqdet.tables.parquet import damaged, parquet_writer, read_parquet

FRACTIONS_BELOW = 2.1
"""Boxes whose corners all stay below this are fractions of the image, not pixels."""


@dataclass(frozen=True)
class Labels:
    """Ground truth. Get it from `read_labels`, `Labels.from_arrays` or `Labels.from_table`.

    `len(labels)` counts the boxes, and `labels[rows]` keeps some of them, on the same frames.

    `frames` has one row per image, so an image without objects still counts:
      image           unique name
      part            train, val, test, pretrain, or "" where the data set does not say
      width, height   pixels; absent or null until the image has been seen
      source, file    which image source holds it ("main" or "shifted") and its path there; after `prepare`
      checksum        of the image file; after `prepare`
      half            "fit" or "cal"; in the split `val`
      short_name      the shortest end of `image` that is unique in the data set; absent if that is `image` for all
      sequence        the video that the frame is of, where the labels state it
      complete_classes   LVIS: the classes of which every object has a box, as a JSON list; null or absent for all
      exif_orientation   the image's EXIF tag, 1 to 8; absent unless the images were seen and some are turned
      and one text column per frame attribute, such as timeofday and weather.

    `boxes` has one row per object:
      image, label    the label is one of `classes`, or ANY_CLASS on an ignore region
      x1 y1 x2 y2     continuous pixels of the original image
      ignore          a crowd or an ignore region, which counts neither way
      occluded        nullable boolean
      noise           synthetic data: Laplace scale of each side's label noise, in pixels; null elsewhere
    and where any box has one:
      track_id        the same for one object throughout its video; NaN for none
      area            COCO's, in square pixels; NaN where it is the box's
      distractor      an ignore region that excuses a detection by their IoU, as an object would match it
    """

    frames: pd.DataFrame
    boxes: pd.DataFrame
    classes: tuple[str, ...]
    kind: DataKind = "custom"
    image_ids: dict[str, set[str]] = field(default_factory=dict)
    """From the id by which results may give an image to its name. Two files may use one id, hence the sets."""
    category_ids: dict[str, set[str]] = field(default_factory=dict)
    """Likewise, to the name that the labels give a class, which need not be among `classes`."""
    lists_classes: bool = True
    """False if `classes` are only those that have a box, so that a detector may know more."""
    open_ended: frozenset[str] = frozenset()
    """The videos whose length the labels do not state, so that frames without a box may follow their last."""
    unlisted: frozenset[str] = frozenset()
    """The frames that only their format takes to be empty: YOLO's without a file, and a video's without a line."""

    @classmethod
    def from_arrays(
        cls,
        boxes: Any,
        labels: Any,
        images: Any,
        *,
        ignore: Any = None,
        frames: Frames | None = None,
        classes: Sequence[str | int] | None = None,
    ) -> "Labels":
        """Make labels from lists, NumPy arrays or tensors.

        Args:
            boxes: `(n, 4)` x1, y1, x2, y2 in pixels.
            labels: `(n,)` the name or id of each box's class.
            images: `(n,)` the name or id of each box's image, or one for all.
            ignore: `(n,)` whether a box is a crowd or an ignore region.
            frames: As in `from_table`.
            classes: As in `from_table`.

        Returns:
            The labels.

        Example:
            >>> labels = uqdet.Labels.from_arrays([[10, 10, 50, 40], [60, 5, 90, 30]], ["car", "bus"], ["a", "b"])
            >>> len(labels[labels.boxes["label"] == "car"])
            1
        """
        columns = {"labels": labels} if ignore is None else {"labels": labels, "ignore": ignore}
        table, frames = table_of_arrays(boxes, images, frames, columns)
        return cls.from_table(table, frames=frames, classes=classes)

    @classmethod
    def from_table(
        cls, table: pd.DataFrame, *, frames: Frames | None = None, classes: Sequence[str | int] | None = None
    ) -> "Labels":
        """Make labels from a DataFrame, which is copied.

        Args:
            table: A row per object: `image` (or `image_id`), `label`, `x1`, `y1`, `x2`, `y2` in pixels, and optionally
                `ignore` (or `iscrowd`), COCO's `area` and `track_id`. A row with only its image lists an image without
                objects.
            frames: Every labelled image: their names or ids, or a DataFrame with `image` and any of `width`, `height`,
                `part` and frame attributes. The default is the images of `table`.
            classes: Every class. The default is those of the objects, and any other that the detector finds.

        Returns:
            The labels.

        Example:
            >>> import pandas as pd
            >>> table = pd.DataFrame([{"image": "a", "label": "car", "x1": 10, "y1": 10, "x2": 50, "y2": 40}])
            >>> len(uqdet.Labels.from_table(table, frames=["a", "b"]).frames)
            2
        """
        labels, remarks = checked_labels(table, frames, classes)
        log_remarks(remarks)
        return labels

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Rows) -> "Labels":
        """The boxes at an integer, a slice, a mask or an array of integers, on the same frames."""
        return replace(self, boxes=take(self.boxes, rows))

    @property
    def short_names(self) -> dict[str, str]:
        """From each image to its short name.

        Seeded draws go by these, so they stay the same if the data set is moved into another folder.
        """
        images = self.frames["image"]
        return dict(zip(images.tolist(), self.frames.get("short_name", images).tolist(), strict=True))

    def select(self, images: Iterable[str | int]) -> "Labels":
        """These frames alone, in their present order. Integers are ids, and names are as in `Detections.select`."""
        given = listed(images)
        names = [*respelled((each for each in given if isinstance(each, str)), self.frames["image"].tolist()).values()]
        names += [name for each in given if not isinstance(each, str) for name in self.image_ids.get(id_of(each), ())]
        frames = take(self.frames, is_among(self.frames["image"], names))
        return replace(self[is_among(self.boxes["image"], frames["image"])], frames=frames)

    def sample(self, count: int | None, *seed: object) -> "Labels":
        """At most `count` frames (None: all). With one seed, a smaller sample lies within a larger one."""
        if count is None:
            return self
        return self.select(shuffled(self.frames["image"], *seed, drawn_by=self.short_names)[:count])

    def half(self, name: Literal["fit", "cal"]) -> "Labels":
        """The frames of a study's `val` split that are in its half `fit` or `cal`."""
        return self.select(self.frames.loc[self.frames["half"] == name, "image"])


def checked_labels(
    table: pd.DataFrame, frames: Frames | None, classes: Sequence[str | int] | None = None
) -> tuple[Labels, list[str]]:
    """Check a user's table, and return it as Labels with remarks.

    As in a file, a few reversed boxes are put in order, and a few that are not numbers are left out.
    """
    given, is_negative, remarks = BoxTable.of(table, frames, "labels", CORNERS).without_odd("labels")
    rows, seen = given.rows, given.frames
    if is_negative.any():
        rows = with_corners(rows, in_order(rows[CORNERS].to_numpy()))
        remarks.append(f"boxes kept, reversed corners put in order: {is_negative.any(axis=1).sum():,}")
    if seen.empty:
        raise UqdetError("labels holds no frames. Give at least one.")
    if len(rows) and rows[CORNERS].to_numpy().max() <= FRACTIONS_BELOW:
        raise UqdetError("labels: the boxes look like fractions of the image. Give pixels.")
    flags = rows.filter(["ignore", "iscrowd"]).astype(object)
    given.refuse(~(flags.isna() | flags.isin([0, 1])).all(axis=1), "ignore must be true or false.")
    used = sorted(rows["label"].unique(), key=lambda name: (name.isdigit() and len(name), name))
    names = tuple(dict.fromkeys(map(str, used if classes is None else classes)))
    given.refuse(~is_among(rows["label"], names), "its label is not among the classes. Add it there.")
    boxes = rows[["image", "label", *CORNERS]].assign(
        ignore=flags.isin([1]).any(axis=1), occluded=pd.array([None] * len(rows), "boolean"), noise=np.nan
    )
    if "area" in rows:
        boxes["area"] = pd.to_numeric(rows["area"], errors="coerce").astype(float).where(lambda area: area > 0)
    if "track_id" in rows:
        boxes["track_id"] = pd.to_numeric(rows["track_id"], errors="coerce").astype(float).where(lambda id: id >= 0)
    seen = seen.assign(part=seen["part"].fillna("") if "part" in seen else "")
    # Names serve as ids, so that results may give an image or a class by either.
    image_ids, class_ids = (id_table(zip(own, own, strict=True)) for own in (seen["image"], names))
    labels = Labels(seen, boxes, names, "custom", image_ids, class_ids, classes is not None)
    return labels, [f"labels: {remark}" for remark in remarks]


def is_distractor(boxes: pd.DataFrame) -> np.ndarray:
    """Whether each row of `Labels.boxes` is a distractor. The column may be absent, or null on a second data set."""
    return boxes["distractor"].isin([True]).to_numpy() if "distractor" in boxes else np.zeros(len(boxes), bool)


def id_table(pairs: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    """From each id to the names that it is paired with."""
    ids: dict[str, set[str]] = {}
    for key, name in pairs:
        ids.setdefault(id_of(key), set()).add(name)
    return ids


def save_labels(labels: Labels, path: Path) -> None:
    """Write labels as Parquet: one row per frame, with its boxes as a nested list."""
    frame_of_box = pd.Index(labels.frames["image"]).get_indexer(labels.boxes["image"])
    # Less optional columns that only other frames need, so that adding a second data set changes no training file.
    unused = [name for name, column in labels.boxes.filter(["track_id", "area"]).items() if column.isna().all()]
    boxes = labels.boxes.assign(distractor=(distractor := is_distractor(labels.boxes)))
    boxes = boxes.drop(columns=["image", *unused] if distractor.any() else ["image", *unused, "distractor"])
    boxes = boxes.iloc[np.argsort(frame_of_box, kind="stable")]
    frames = labels.frames
    if "complete_classes" in frames and frames["complete_classes"].isna().all():
        frames = frames.drop(columns="complete_classes")
    offsets = np.concatenate([[0], np.bincount(frame_of_box, minlength=len(labels.frames)).cumsum()])
    columns = pa.Table.from_pandas(boxes, preserve_index=False)
    objects = pa.StructArray.from_arrays([column.combine_chunks() for column in columns.columns], columns.column_names)
    table = pa.Table.from_pandas(frames, preserve_index=False)
    table = table.append_column("boxes", pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), objects))
    table = table.replace_schema_metadata()
    images = set(labels.frames["image"].tolist())
    ids = {
        "image_ids": {key: sorted(names & images) for key, names in labels.image_ids.items() if names & images},
        "category_ids": {key: sorted(names) for key, names in labels.category_ids.items()},
    }
    metadata = {"classes": labels.classes, "kind": labels.kind} | {name: own for name, own in ids.items() if own}
    with parquet_writer(path, table.schema) as writer:
        writer.write(table)
        writer.finish("uqdet.labels", json.dumps(metadata, sort_keys=True))


def load_labels(path: Path) -> Labels:
    table, stored = read_parquet(path, "uqdet.labels")
    if stored is None:
        raise damaged(path, "it has no list of classes")
    metadata = json.loads(stored)
    nested = table["boxes"].combine_chunks()
    boxes = pa.Table.from_struct_array(nested.flatten())
    boxes = boxes.add_column(0, "image", table["image"].take(nested.value_parent_indices()))
    return Labels(
        frames=table.drop_columns("boxes").to_pandas(),
        boxes=boxes.to_pandas().astype({"occluded": "boolean"}),
        classes=tuple(metadata["classes"]),
        kind=metadata["kind"],
        image_ids={key: set(names) for key, names in metadata.get("image_ids", {}).items()},
        category_ids={key: set(names) for key, names in metadata.get("category_ids", {}).items()},
    )
