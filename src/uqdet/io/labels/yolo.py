"""YOLO folders: a text file per image, with a class number and a shape per line, as fractions of the image."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from uqdet.core.errors import UqdetError
from uqdet.io.images.files import ImageFiles
from uqdet.io.images.source import Source
from uqdet.io.labels.raw import RawLabels
from uqdet.io.labels.textlabels import image_of, label_files, listed_images, listed_parts, parts_by_image, rows_of
from uqdet.io.labels.yoloconfig import YoloConfig, find_config, places_of
from uqdet.io.labels.yolorows import Shape, box_and_track, shape_of
from uqdet.io.names import NameIndex, folder_of, part_of, part_within, shared_folders
from uqdet.io.text import number
from uqdet.tables.names import steps

_SAMPLE = 300


def parts_of(source: Source, names: list[str], config: YoloConfig, images: list[str], raw: RawLabels) -> dict[str, str]:
    """The part of each listed image. Empty where nothing is listed, or the entries fit no image."""
    index = NameIndex(images)
    if not config.parts:
        return listed_parts(source, names, index, raw)
    texts = [name for name in names if name.lower().endswith(".txt")]
    members: dict[str, set[str]] = {}
    for part, entries in config.parts.items():
        members[part] = set()
        for entry in entries:
            if not entry.lower().endswith(".txt"):
                folder = _locate(entry, source, config, {above for image in images for above in _folders(image)})
                members[part].update(image for image in images if folder in _folders(image))
            elif listing := _locate(entry, source, config, set(texts)):
                members[part].update(listed_images(source, listing, index))
    if not any(members.values()):
        return {}
    # Where one part's entry fits nothing, the folders' own names fill that part.
    free = set(images).difference(*members.values())
    for part in ("train", "val"):
        if members.get(part) == set():
            members[part] = {image for image in free if part_of(folder_of(image)) == part}
    return parts_by_image(members, source.describe(config.name), raw)


def _locate(entry: str, source: Source, config: YoloConfig, known: set[str]) -> str | None:
    """The one of `known` that an entry means. Paths often fit another machine but for their end."""
    top = source.path.absolute()
    for place in places_of(entry, config):
        if (name := Path(os.path.relpath(top / place, top)).as_posix()) in known:
            return name
    path = steps(f"{config.root}/{entry}")
    for start in range(len(path)):
        ending = "/".join(path[start:])
        found = [ending] if ending in known else sorted(name for name in known if name.endswith(f"/{ending}"))
        if ending == "images" and len(steps(entry)) > 1 and found != ["images"]:
            return None  # every part has such a folder
        if len(found) > 1:
            raise UqdetError(
                f"{source.describe(config.name)}: {entry} may be {found[0]} or {found[1]}. "
                "Set `path` to the data set's folder."
            )
        if found:
            return found[0]
    return None


def _folders(image: str) -> list[str]:
    """`a/b/c.jpg` gives `.`, `a` and `a/b`."""
    path = image.split("/")
    return ["/".join(path[:end]) or "." for end in range(len(path))]


def is_yolo(fields: list[str]) -> bool:
    return len(fields) >= 5 and fields[0].replace(".", "", 1).isdigit()


def read_yolo(source: Source, names: list[str], images: ImageFiles | tuple[float, float], raw: RawLabels) -> None:
    """Add YOLO labels to `raw`. `images` gives the sizes that turn fractions into pixels, or one size for all."""
    config = find_config(source, names)
    raw.images = None if isinstance(images, tuple) else images
    raw.declared += config.classes.values()
    raw.category_ids = {str(key): {name} for key, name in config.classes.items()}
    files = _label_file_of_each_image(label_files(source, names), images, raw)
    unlabelled = [] if isinstance(images, tuple) else [image for image in images.names if image not in files]
    parts = parts_of(source, names, config, [*files, *unlabelled], raw)
    for image in sorted(files.keys() - parts.keys()) if parts else ():
        raw.tally.add("frames", f"left out, in no part that {config.name} lists", example=image)
    # An image without a label file shows no object, unless no image of its part has one, as in most test parts.
    group_of = parts.get if parts else folder_of
    groups = set(map(group_of, files)) - {None}
    empty = [image for image in unlabelled if group_of(image) in groups]
    raw.tally.add("frames", "kept without objects, no label file", len(empty), min(empty, default=""))
    shape = shape_of(_sample(source, files.values()), config.task, str(source.path))
    for image in (image for image in (*files, *empty) if image in parts or not parts):
        name = files.get(image, image)
        size = images if isinstance(images, tuple) else images.size_of(image)
        frame = raw.add_frame(image, parts.get(image) or part_within(source.path, folder_of(name)), name, size=size)
        if image in files:
            _read_boxes(source, name, config, shape, frame, raw)


def _sample(source: Source, files: Iterable[str]) -> list[list[float]]:
    """The numbers after the class, of the first lines that have only numbers."""
    rows = []
    for _, fields in islice((row for name in files for row in rows_of(source, name)), _SAMPLE):
        with suppress(ValueError):
            rows.append([number(field, "a field") for field in fields[1:]])
    return rows


def _read_boxes(source: Source, name: str, config: YoloConfig, shape: Shape, frame: int, raw: RawLabels) -> None:
    width, height = raw.frames[frame].size or (1, 1)  # without its image, the frame is left out later
    tracks = set()
    for line, fields in rows_of(source, name):
        try:
            key, *values = (number(field, "a field") for field in fields)
            if key not in config.classes:
                raise ValueError(f"class {fields[0]} is not among the {len(config.classes)} names of {config.name}")
            (x1, y1, x2, y2), track = box_and_track(values, shape)
            if track >= 0 and (key, track) in tracks:  # as a column of angles or of confidences of 1 would have it
                raise ValueError(
                    f"its last number, {track:g}, is no track's id, as another box of the frame has it too"
                )
            tracks.add((key, track))
            corners = (x1 * width, y1 * height, x2 * width, y2 * height)
            raw.add_box(frame, config.classes[int(key)], corners, track=track, entry=line)
        except ValueError as error:
            raw.add_odd(f"{source.describe(name)}, line {line}", error)


def _label_file_of_each_image(
    files: list[str], images: ImageFiles | tuple[float, float], raw: RawLabels
) -> dict[str, str]:
    """Map each image to its label file.

    A folder of images takes its labels from the folder whose path is most like its own, not from a stray copy.
    """
    if isinstance(images, tuple):
        return {image_of(name): name for name in files}
    pairs = [(image, name) for name in files for image in images.find_all(image_of(name)) or [image_of(name)]]
    likeness = [shared_folders(steps(f"top/{image}"), steps(f"top/{image_of(name)}")) for image, name in pairs]
    best: defaultdict[str, int] = defaultdict(int)
    for (image, _), shared in zip(pairs, likeness, strict=True):
        best[folder_of(image)] = max(best[folder_of(image)], shared)
    labelled: dict[str, str] = {}
    for (image, name), shared in zip(pairs, likeness, strict=True):
        if shared < best[folder_of(image)]:
            raw.tally.add("files", "not read, outside the folder of its image's labels", example=name)
        elif labelled.setdefault(image, name) != name:
            raise UqdetError(f"{labelled[image]} and {name} both label the image {image}. Keep each frame once.")
    return labelled
