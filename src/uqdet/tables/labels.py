"""The Labels table: frames, their objects, and the file that holds both."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from uqdet.core.seeds import shuffled
from uqdet.tables.names import is_among
from uqdet.tables.parquet import damaged, parquet_writer, read_parquet

DataKind = Literal["synthetic", "sample", "full", "custom"]
"""Generated scenes, a part of BDD100K, all of BDD100K, or another data set."""

ANY_CLASS = ""
"""The label of an ignore region that applies to every class."""


@dataclass(frozen=True)
class Labels:
    """Ground truth.

    `frames` has one row per image, so an image without objects still counts:
      image           unique name
      part            train, val, test, pretrain, or "" where the data set does not say
      width, height   pixels; absent or null until the image has been seen
      source, file    which image source holds it ("main" or "shifted") and its path there; after `prepare`
      checksum        of the image file; after `prepare`
      half            "fit" or "cal"; in the split `val`
      and one text column per frame attribute, such as timeofday and weather.

    `boxes` has one row per object:
      image, label    the label is one of `classes`, or ANY_CLASS on an ignore region
      x1 y1 x2 y2     continuous pixels of the original image
      ignore          a crowd or an ignore region, which counts neither way
      occluded        nullable boolean
      noise           synthetic data: Laplace scale of each side's label noise, in pixels; null elsewhere
    """

    frames: pd.DataFrame
    boxes: pd.DataFrame
    classes: tuple[str, ...]
    kind: DataKind = "custom"

    def select(self, images: Iterable[str]) -> "Labels":
        """These frames alone, in their present order."""
        frames = self.frames[is_among(self.frames["image"], images)].reset_index(drop=True)
        boxes = self.boxes[is_among(self.boxes["image"], frames["image"])].reset_index(drop=True)
        return replace(self, frames=frames, boxes=boxes)

    def sample(self, count: int | None, *seed: object) -> "Labels":
        """At most `count` frames (None: all). With one seed, a smaller sample lies within a larger one."""
        return self if count is None else self.select(shuffled(self.frames["image"], *seed)[:count])

    def half(self, name: Literal["fit", "cal"]) -> "Labels":
        return self.select(self.frames.loc[self.frames["half"] == name, "image"])


def save_labels(labels: Labels, path: Path) -> None:
    """One Parquet row per frame, with its boxes as a nested list."""
    frame_of_box = pd.Index(labels.frames["image"]).get_indexer(labels.boxes["image"])
    boxes = labels.boxes.drop(columns="image").iloc[np.argsort(frame_of_box, kind="stable")]
    offsets = np.concatenate([[0], np.bincount(frame_of_box, minlength=len(labels.frames)).cumsum()])
    columns = pa.Table.from_pandas(boxes, preserve_index=False)
    objects = pa.StructArray.from_arrays([column.combine_chunks() for column in columns.columns], columns.column_names)
    table = pa.Table.from_pandas(labels.frames, preserve_index=False)
    table = table.append_column("boxes", pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), objects))
    table = table.replace_schema_metadata()
    with parquet_writer(path, table.schema) as writer:
        writer.write(table)
        writer.finish("uqdet.labels", json.dumps({"classes": labels.classes, "kind": labels.kind}))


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
    )
