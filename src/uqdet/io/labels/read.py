"""Labels in any supported format, as one Labels table."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.progress import step
from uqdet.io.images.files import open_images
from uqdet.io.jsonfile import JsonInMemory
from uqdet.io.labels.classes import (
    BDD_CLASSES,
    KITTI_NEIGHBOURS,
    ClassMap,
    class_key,
    in_bdd,
    keeping_apart,
    meaning,
    own_classes,
    resolve,
)
from uqdet.io.labels.geometry import mend, within_frames
from uqdet.io.labels.orientation import with_orientations
from uqdet.io.labels.raw import RawFrame, RawLabels
from uqdet.io.labels.scan import Fallback, open_labels, scan
from uqdet.io.names import distinct_steps, short_names
from uqdet.tables.labels import ANY_CLASS, FRACTIONS_BELOW, DataKind, Labels, id_table, load_labels
from uqdet.tables.names import as_text, is_image

_PRECEDENCE = ("val", "test", "train", "pretrain", "")
"""A frame that is listed in two parts is in the first of them."""
BDD_NAME = r"[0-9a-f]{8}-[0-9a-f]{8}"
_BDD_FRAMES = {"train": 70_000, "val": 10_000}
_MAX_LEFT_OUT = 0.25
_NOT_TRACKED = ("cyclist", "tram", "truck")


def name_frames(raw: RawLabels, boxes: pd.DataFrame, where: object) -> list[int]:
    """Fill in each frame's `image`, and return the numbers of the frames to keep, in the order of those names."""
    entries = defaultdict(list)
    for number, path in enumerate(distinct_steps([frame.path for frame in raw.frames])):
        entries[path].append(number)
    repeated = [number for numbers in entries.values() if len(numbers) > 1 for number in numbers]
    objects = _objects_of(boxes[boxes["frame"].isin(repeated)])

    kept: dict[tuple[str, ...], int] = {}
    repeats: dict[int, int] = {}
    for path, numbers in entries.items():
        by_part = len(numbers) > 1 and _are_namesakes(raw, numbers, objects, where)
        for number in numbers:
            frame = raw.frames[number]
            earlier = kept.setdefault((frame.part, *path) if by_part else path, number)
            if earlier == number:
                continue
            other = raw.frames[earlier]
            if objects.get(number) != objects.get(earlier) or frame.attributes != other.attributes:
                raise UqdetError(
                    f"{where}: the frame {path[-1]} is labelled twice, differently, in {other.origin} and "
                    f"{frame.origin}. Remove one entry, or give the file or folder of one generation of labels."
                )
            other.part = min(other.part, frame.part, key=_PRECEDENCE.index)
            repeats[number] = earlier
            raw.tally.add("frames", "left out, a repeat of another entry", example=path[-1])

    for (path, number), short_name in zip(kept.items(), short_names(list(kept)), strict=True):
        # The frames of BDD100K's videos bear their video's name already.
        repeats_video = raw.format == "BDD100K" and short_name == path[-1] and re.match(BDD_NAME, short_name)
        raw.frames[number].image = short_name if repeats_video else "/".join(path)
        raw.frames[number].short_name = short_name
    for number, earlier in repeats.items():
        raw.frames[number].image = raw.frames[earlier].image
    return sorted(kept.values(), key=lambda number: raw.frames[number].image)


def _are_namesakes(raw: RawLabels, numbers: list[int], objects: dict[int, int], where: object) -> bool:
    """Whether entries of one name are different images, as in a data set that numbers each part's frames from 0."""
    in_part = {raw.frames[number].part: number for number in numbers if raw.frames[number].part}
    for one, other in combinations(in_part.values(), 2):
        if raw.format == "BDD100K" or objects.get(one, "none") == objects.get(other):
            first, second = raw.frames[one], raw.frames[other]
            raw.leak = raw.leak or (
                f"{where}: the frame {first.path} is in both {first.part} ({first.origin}) and {second.part} "
                f"({second.origin})"
            )
            return False
    return len(in_part) > 1


def _objects_of(boxes: pd.DataFrame) -> dict[int, int]:
    """For each frame with boxes, a hash of them that does not depend on their order."""
    content = boxes[[*CORNERS, "ignore"]].assign(category=boxes["category"].map(meaning).astype(object))
    return pd.util.hash_pandas_object(content, index=False).groupby(boxes["frame"]).sum().to_dict()


@step("reading labels")
def read_labels(
    path: str | Path,
    classes: Sequence[str] | None = None,
    *,
    class_map: ClassMap | None = None,
    images: str | Path | None = None,
    image_size: tuple[float, float] | None = None,
    max_left_out: float = _MAX_LEFT_OUT,
) -> Labels:
    """Read labels in the format of BDD100K (Scalabel), COCO, YOLO, KITTI, Pascal VOC, MOTChallenge or VisDrone.

    CVAT's XML and Label Studio's JSON are read too.

    Only YOLO labels need the images' sizes. They come from the images beside the labels, from `images`, or from
    `image_size`.

    Args:
        path: A file, a folder or a zip, or one of a study's `data/splits/*.parquet`.
        classes: The classes to read. By default they come from the labels: BDD100K's are the eight under their 2018
            names, and KITTI's are without Van, Person_sitting and Misc, as in its devkit. Of KITTI tracking's, its
            devkit scores only Car and Pedestrian.
        class_map: From a name in the labels to a class, to "ignore" (an ignore region) or to None (left out).
        images: A folder or zip of the images. Their EXIF tags tell which are stored on their side.
        image_size: One (width, height) for all images.
        max_left_out: Faulty frames and boxes are logged. Above this share of them, the labels are refused.

    Returns:
        The tables `frames` and `boxes`, and the `classes`. Boxes are not cut to their frames.

    Example:
        >>> labels = uqdet.read_labels("labels.json")
        >>> boxes_per_class = labels.boxes["label"].value_counts()
    """
    labels, remarks = read_label_files(path, classes, class_map, images, image_size, max_left_out)
    log_remarks(remarks)
    return labels


def read_label_files(
    path: str | Path | JsonInMemory,
    classes: Sequence[str] | None = None,
    class_map: ClassMap | None = None,
    images: str | Path | None = None,
    image_size: tuple[float, float] | None = None,
    max_left_out: float = _MAX_LEFT_OUT,
    fallback: Fallback | None = None,
) -> tuple[Labels, list[str]]:
    """As `read_labels`, but the remarks on faulty frames and boxes are returned and not logged."""
    image_files = open_images(images) if images else None
    source, path = (path, path.name) if isinstance(path, JsonInMemory) else (open_labels(Path(path)), path)
    if Path(path).suffix.lower() == ".parquet":
        if classes or class_map:
            raise UqdetError(
                f"{path} is a study's split, whose classes are settled. Leave out the classes and the map."
            )
        return load_labels(Path(path).expanduser()), []
    raw = scan(source, image_size or image_files, fallback)
    remarks: list[str] = []
    if raw.format == "KITTI" and classes is None:
        classes, remarks = _devkit_classes(raw, class_map or {}, path)
    labels = to_labels(raw, classes, class_map or {}, path)
    if raw.format == "YOLO":
        unsized = labels.frames.loc[labels.frames["width"].isna(), "image"]
        reason = "left out, no readable image to give YOLO boxes their size"
        raw.tally.add("frames", reason, len(unsized), min(unsized, default=""), fault=True)
        labels = labels.select(labels.frames["image"].drop(unsized.index))
    if pictured := raw.images or image_files or (isinstance(fallback, str | Path) and open_images(fallback)):
        labels = with_orientations(labels, pictured)
    labels = within_frames(labels, raw.tally, clip=False, overhang=raw.overhang)
    raw.tally.refuse_above(max_left_out, path, "Check that the labels follow their format, and fit their images.")
    remarks += [f"{path}: {entry}" for entry in raw.tally.entries if entry.fault or entry.unit == "frames"]
    return labels, remarks + leak_remarks(raw)


def leak_remarks(raw: RawLabels) -> list[str]:
    return [f"{raw.leak}. A detector that was trained on such frames scores too well on them."] if raw.leak else []


def to_labels(raw: RawLabels, classes: Sequence[str] | None, class_map: ClassMap, where: object) -> Labels:
    """Name the frames, map the classes and mend the boxes. `raw.tally` is told of every change."""
    boxes = raw.boxes()
    kept = name_frames(raw, boxes, where)
    unlisted = _unlisted(raw, boxes)
    if not kept:
        raise UqdetError(f"{where} holds no labelled frames. Check the path.")
    frames = [raw.frames[number] for number in kept]
    position = np.full(len(raw.frames), -1)
    position[kept] = np.arange(len(kept))
    boxes["frame"] = position[boxes["frame"]]
    boxes = boxes[boxes["frame"] >= 0].sort_values("frame", kind="stable")
    if raw.format != "YOLO" and len(boxes) and boxes[CORNERS].max(axis=None) <= FRACTIONS_BELOW:
        raise UqdetError(f"{where}: the boxes look like fractions of the image. {raw.format} boxes are in pixels.")

    classes = _classes_of(raw, boxes, class_map) if classes is None else tuple(classes)
    class_map = keeping_apart(
        raw.declared or (boxes["category"].unique() if raw.format == "VOC" else ()), class_map, classes
    )
    boxes = _with_labels(boxes, raw, classes, class_map, where)
    table = _frame_table(frames)
    if any(frame.complete is not None for frame in frames):
        table["complete_classes"] = as_text(_complete_classes(frames, raw.declared, classes, class_map))
    boxes.insert(0, "image", table["image"].array.take(boxes.pop("frame").to_numpy()))
    unread = sum(entry.count for entry in raw.tally.entries if entry.fault and entry.unit == "frames")
    raw.tally.totals = {"frames": len(table) + unread, "boxes": len(boxes)}

    ids = id_table((frame.coco_id, frame.image) for frame in raw.frames if frame.coco_id is not None)
    labels = Labels(table, boxes.reset_index(drop=True), classes, _kind(raw, table, boxes), ids, raw.category_ids)
    return mend(replace(labels, open_ended=frozenset(raw.open_ended), unlisted=unlisted), raw.tally)


def _unlisted(raw: RawLabels, boxes: pd.DataFrame) -> frozenset[str]:
    if raw.is_tracking:
        listed = {raw.frames[number].image for number in boxes["frame"].unique()}
        return frozenset(frame.image for frame in raw.frames) - listed
    return frozenset(frame.image for frame in raw.frames if raw.format == "YOLO" and is_image(frame.origin))


def _complete_classes(
    frames: list[RawFrame], declared: list[str], classes: Sequence[str], class_map: ClassMap
) -> Iterator[str | None]:
    """Yield each frame's completely labelled classes, as JSON.

    A class that takes in several categories is complete where all of them are.
    """
    members = defaultdict(set)
    for name in declared:
        if (target := resolve(name, classes, class_map)).label and not target.ignore:
            members[target.label].add(name)
    class_of = {name: label for label, names in members.items() for name in names}
    for frame in frames:
        own = frame.complete or set()
        complete = {class_of[name] for name in own if name in class_of and members[class_of[name]] <= own}
        yield None if frame.complete is None else json.dumps(sorted(complete))


def _classes_of(raw: RawLabels, boxes: pd.DataFrame, class_map: ClassMap) -> tuple[str, ...]:
    if raw.declared:
        return own_classes(raw.declared, class_map)
    used = sorted(boxes["category"].unique())
    if raw.format == "KITTI":  # its devkit ignores case
        used = sorted({class_key(name): name for name in reversed(used)}.values())
    names = own_classes(used, class_map)
    if raw.format == "VOC":
        return names
    if raw.format == "KITTI":
        return BDD_CLASSES if all(map(in_bdd, names)) else names
    others = tuple(name for name in names if not in_bdd(meaning(name)))
    is_street = len(others) < len(names) or not names
    return (*BDD_CLASSES, *others) if is_street else others


def _devkit_classes(raw: RawLabels, class_map: ClassMap, where: object) -> tuple[tuple[str, ...], list[str]]:
    """KITTI's classes less those that its devkit does not score, and a remark on those."""
    classes = _classes_of(raw, raw.boxes(), class_map)
    meant = set(map(meaning, classes))
    others = ("misc", *_NOT_TRACKED) if raw.is_tracking else ("misc",)
    unscored = [name for name in classes if KITTI_NEIGHBOURS.get(class_key(name)) in meant or class_key(name) in others]
    if not unscored or len(unscored) == len(classes):
        return classes, []
    remark = f"{where}: not scored, as in KITTI's devkit: {', '.join(unscored)}."
    return tuple(name for name in classes if name not in unscored), [remark]


def _with_labels(
    boxes: pd.DataFrame, raw: RawLabels, classes: Sequence[str], class_map: ClassMap, where: object
) -> pd.DataFrame:
    counts = boxes["category"].value_counts(sort=False)
    targets = [resolve(name, classes, class_map, kitti=raw.format == "KITTI") for name in counts.index]
    for (name, count), target in zip(counts.items(), targets, strict=True):
        if target.label is None:
            raw.tally.add("boxes", f"left out, {name} is not among the classes", count)
        elif target.ignore:
            raw.tally.add("boxes", f"kept, {name} read as an ignore region", count)
        elif class_key(target.label) != class_key(name):
            raw.tally.add("boxes", f"kept, {name} read as {target.label}", count)
    codes = boxes["category"].cat.codes.to_numpy()
    label = as_text(target.label for target in targets).take(codes)
    ignore = boxes["ignore"] | np.array([target.ignore for target in targets], bool)[codes]
    if not all(in_bdd(meaning(name)) for name in counts.index) and not label.isin(list(classes)).any():
        raise UqdetError(
            f"{where} has no object of the classes {', '.join(classes[:10])}; it has "
            f"{', '.join(sorted(counts.index)[:10])}. Set data.classes to those, or map them with data.class_map."
        )
    boxes = boxes.assign(category=label, ignore=ignore).rename(columns={"category": "label"})
    if "distractor" in boxes:  # the class map may have made it an object, or a region for every class
        boxes["distractor"] &= ignore & (boxes["label"] != ANY_CLASS)
    return boxes[boxes["label"].notna()]


def _frame_table(frames: list[RawFrame]) -> pd.DataFrame:
    attributes = sorted({key for frame in frames for key in frame.attributes})
    sizes = np.array([frame.size or (np.nan, np.nan) for frame in frames], float)
    texts = {key: [frame.attributes.get(key) for frame in frames] for key in attributes}
    names = {"image": [frame.image for frame in frames], "part": [frame.part for frame in frames]}
    if any(frame.short_name != frame.image for frame in frames):
        names["short_name"] = [frame.short_name for frame in frames]
    columns = {key: as_text(values) for key, values in (names | texts).items()}
    return pd.DataFrame(columns).assign(width=sizes[:, 0], height=sizes[:, 1])


def _kind(raw: RawLabels, frames: pd.DataFrame, boxes: pd.DataFrame) -> DataKind:
    if boxes["noise"].notna().any():
        return "synthetic"
    first = raw.frames[0]
    is_bdd = "timeofday" in frames or "100k" in first.origin or re.search(BDD_NAME, first.path)
    if raw.format != "BDD100K" or not is_bdd:
        return "custom"
    # Each generation of the labels lacks a few frames.
    is_whole = all((frames["part"] == part).sum() >= 0.99 * count for part, count in _BDD_FRAMES.items())
    return "full" if is_whole else "sample"
