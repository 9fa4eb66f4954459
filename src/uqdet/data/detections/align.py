"""Predictions aligned to the labels: their names for images and classes, their frames and their sizes."""

import re
from collections.abc import Sequence

import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.core.labels import Labels
from uqdet.data.detections.coco import image_keys
from uqdet.data.detections.raw import RawDetections, frames_named
from uqdet.data.labels.classes import ClassMap, class_key, is_street_class, resolve
from uqdet.data.names import NameIndex, folder_of, part_of, steps


def has_labels(raw: RawDetections, labels: Labels) -> bool:
    """Whether the labels know any of the frames, by name or by id."""
    index, ids, keys = NameIndex(labels.frames["image"]), getattr(labels, "image_ids", {}), image_keys(raw)
    return any(keys.get(image, image) in ids or index.find(image) for image in raw.frames["image"])


def image_names(names: Sequence[str], labels: Labels, where: object) -> dict[str, str]:
    index, exact = NameIndex(labels.frames["image"]), set(labels.frames["image"])
    found = {name: [name] if name in exact else index.find(name) for name in names}
    if unknown := [name for name, matches in found.items() if not matches]:
        raise UqdetError(
            f"{where}: {len(unknown):,} of its {len(names):,} images are not in the labels, such as {unknown[0]} "
            f"(the labels have names like {min(exact, default='none')}). Give the labels of these images."
        )
    taken: dict[str, str] = {}
    for name, matches in found.items():
        # Of two images with one name, the folder says which is meant: val2017/0001.jpg is the one in val.
        same_part = [match for match in matches if part_of(folder_of(match)) == part_of(folder_of(name))]
        if len(matches) > 1 and len(same_part) != 1:
            raise UqdetError(f"{where}: the image {name} may be {matches[0]} or {matches[1]}. Add its folder.")
        image = matches[0] if len(matches) == 1 else same_part[0]
        found[name] = [image]
        other = taken.setdefault(image, name)
        if folder_of(name) and folder_of(other) and steps(name) != steps(other):
            raise UqdetError(f"{where}: {other} and {name} both match the labels' {image}. Remove one of them.")
    return {name: matches[0] for name, matches in found.items()}


def _class_names(
    counts: pd.Series, classes: Sequence[str], class_map: ClassMap, where: object
) -> tuple[dict[str, str | None], list[str]]:
    """The class for each name in `counts`, or None for one to leave out, and remarks on those.

    A class of BDD100K or KITTI that the labels lack is left out. Any other unknown name is more likely a mistake.
    """
    targets = {name: resolve(name, classes, class_map, kitti=True) for name in counts.index}
    names = {name: None if target.ignore else target.label for name, target in targets.items()}
    left_out = sorted(name for name, label in names.items() if label is None)
    mapped = {class_key(name) for name in class_map}
    unknown = [name for name in left_out if not is_street_class(name) and class_key(name) not in mapped]
    if unknown or (left_out and len(left_out) == len(names)):
        raise UqdetError(
            f"{where} has classes that the labels do not: {', '.join((unknown or left_out)[:8])}. The labels have "
            f"{', '.join(classes[:12])}. Rename or remove those detections, or map their classes."
        )
    listed = ", ".join(f"{name} ({counts[name]:,})" for name in left_out)
    return names, [f"detections of classes that the labels lack are left out: {listed}."] if left_out else []


def with_classes_of(
    labels: Labels, rows: pd.DataFrame, class_map: ClassMap, where: object
) -> tuple[pd.DataFrame, list[str]]:
    names, remarks = _class_names(rows["label"].value_counts(), labels.classes, class_map, where)
    rows = rows.assign(label=rows["label"].map(names).astype("str")).dropna(subset="label")
    renamed: dict[str, str] = {}
    for column in rows:
        if per_class := re.fullmatch(r"(score_(?:mean|var)_)(.+)", column):
            name = per_class[1] + (resolve(per_class[2], labels.classes, class_map).label or per_class[2])
            if name not in rows and name not in renamed.values():
                renamed[column] = name
    return rows.rename(columns=renamed), remarks


def with_labelled_frames(seen: pd.DataFrame, labels: Labels) -> tuple[pd.DataFrame, list[str]]:
    labelled = labels.frames
    is_named = labelled["image"].isin(seen["image"])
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
