"""Predictions aligned to the labels: their names for images and classes, their frames and their sizes."""

import re

import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.io.labels.classes import ClassMap, map_key, resolve
from uqdet.io.names import NameIndex
from uqdet.io.results.coco import image_keys
from uqdet.io.results.raw import RawDetections, frames_named
from uqdet.tables.labels import Labels
from uqdet.tables.names import is_among, renamed

_LISTED = 10


def has_labels(raw: RawDetections, labels: Labels) -> bool:
    """Whether the labels know any of the frames, by name or by id."""
    index, ids, keys = NameIndex(labels.frames["image"]), getattr(labels, "image_ids", {}), image_keys(raw)
    return any(keys.get(image, image) in ids or index.find(image) for image in raw.frames["image"])


def class_of(name: str, labels: Labels, class_map: ClassMap) -> str | None:
    """The labels' class for a detector's, or None for one to leave out."""
    target = resolve(name, labels.classes, class_map, kitti=True)
    return None if target.ignore else target.label


def with_classes_of(
    labels: Labels, rows: pd.DataFrame, class_map: ClassMap, where: object
) -> tuple[pd.DataFrame, list[str]]:
    """The rows under the labels' class names, and a remark that counts those of other classes."""
    counts = rows["label"].value_counts()
    names = {name: class_of(name, labels, class_map) for name in counts.index}
    left_out = [name for name, label in names.items() if label is None]
    if left_out and len(left_out) == len(names) and any(map_key(name, class_map) is None for name in names):
        raise UqdetError(
            f"{where} has only classes that the labels do not: {', '.join(left_out[:8])}. The labels have "
            f"{', '.join(labels.classes[:12])}. Match them with --class-map, as NAME=CLASS."
        )
    listed = ", ".join(f"{name} ({counts[name]:,})" for name in sorted(left_out[:_LISTED]))
    if rest := left_out[_LISTED:]:
        listed += f", and {len(rest)} more classes ({counts[rest].sum():,})"
    remarks = [f"detections of classes that the labels lack are left out: {listed}."] if left_out else []
    rows = rows.assign(label=renamed(rows["label"], names)).dropna(subset="label")
    columns: dict[str, str] = {}
    for column in rows:
        if per_class := re.fullmatch(r"(score_(?:mean|var)_)(.+)", column):
            name = per_class[1] + (resolve(per_class[2], labels.classes, class_map).label or per_class[2])
            if name not in rows and name not in columns.values():
                columns[column] = name
    return rows.rename(columns=columns), remarks


def with_labelled_frames(seen: pd.DataFrame, labels: Labels) -> tuple[pd.DataFrame, list[str]]:
    labelled = labels.frames
    is_named = pd.Series(is_among(labelled["image"], seen["image"]), labelled.index)
    in_play = labelled["part"].isin(labelled.loc[is_named, "part"]) | seen.empty
    unnamed = list(labelled.loc[in_play & ~is_named, "image"])
    remarks = []
    if unnamed:
        remarks.append(
            f"{len(unnamed):,} of {in_play.sum():,} labelled frames are not in it; their objects are missed."
        )
    if not in_play.all():
        remarks.append(f"{(~in_play).sum():,} labelled frames are left out, in parts that it has no frame of.")
    frames = pd.concat([seen, frames_named(unnamed)]).set_index("image")
    return frames.loc[labelled.loc[in_play, "image"]].reset_index(), remarks


def with_sizes_of(labels: Labels, seen: pd.DataFrame) -> pd.DataFrame:
    sizes = labels.frames.set_index("image").reindex(index=seen["image"], columns=["width", "height"])
    return seen.reset_index(drop=True).fillna(sizes.astype(float).reset_index(drop=True))
