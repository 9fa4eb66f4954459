"""YOLO folders: a class number and a box or a polygon per line, as fractions of the image."""

from typing import Any

from ruamel.yaml import YAML, YAMLError

from uqdet.core.errors import UqdetError
from uqdet.data.imagefiles import ImageFiles
from uqdet.data.labels.raw import RawLabels
from uqdet.data.labels.textlabels import image_of, label_files, listed_images, parts_by_image, rows_of
from uqdet.data.names import NameIndex, folder_of, part_within, steps
from uqdet.data.text import at, identifier, number, read_text
from uqdet.images.source import Source

CLASS_FILES = (".yaml", ".yml", ".names", "classes.txt")


def is_yolo(fields: list[str]) -> bool:
    return len(fields) >= 5 and fields[0].replace(".", "", 1).isdigit()


def read_yolo(source: Source, names: list[str], images: ImageFiles | tuple[float, float], raw: RawLabels) -> None:
    """`images` gives the sizes that turn fractions into pixels, or is one width and height for all."""
    config_name, config = _config(source, names)
    with at(source.describe(config_name)):
        classes = _classes(config["names"])
    raw.declared += [classes[key] for key in sorted(classes)]
    files = _label_file_of_each_image(label_files(names), images, raw)
    parts = _listed_parts(source, names, config_name, config, list(files))
    for image, name in files.items():
        if parts and image not in parts:
            raw.tally.add("frames", f"left out, in no part that {config_name} lists", example=image)
            continue
        size = images if isinstance(images, tuple) else images.size_of(image)
        part = parts.get(image) or part_within(source.path, folder_of(name or image))
        frame = raw.add_frame(image, part, name or image, size=size)
        if name:
            for place, fields in rows_of(source, name):
                with at(place):
                    key, *values = (number(field, "a field") for field in fields)
                    if key not in classes:
                        raise ValueError(f"class {fields[0]} is not among the {len(classes)} names of {config_name}")
                    x1, y1, x2, y2 = _fractions(values[:4] if "kpt_shape" in config else values)
                    width, height = size or (1, 1)  # without its image, the frame is left out later
                    raw.add_box(frame, classes[key], (x1 * width, y1 * height, x2 * width, y2 * height))


def _fractions(values: list[float]) -> tuple[float, float, float, float]:
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise ValueError(f"it has {len(values)} numbers after the class; a box has 4, and a polygon 3 or more pairs")
    if max(values) > 2:
        raise ValueError(f"{max(values):g} looks like pixels, and YOLO labels are fractions of the image")
    if len(values) == 4:
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])


def _config(source: Source, names: list[str]) -> tuple[str, dict[str, Any]]:
    """The file that names the classes, and its content as data.yaml has it."""
    candidates = [name for name in names if name.lower().endswith(CLASS_FILES)]
    for name in sorted(candidates, key=lambda name: ("ml" not in name[-2:], name.count("/"), name != "data.yaml")):
        text = read_text(source, name)
        if not name.endswith("ml"):
            return name, {"names": text.strip().splitlines()}
        try:
            config = YAML(typ="safe").load(text)
        except (YAMLError, RecursionError) as error:
            cause = " ".join(str(error).split())
            raise UqdetError(f"{source.describe(name)} is not valid YAML ({cause}). Correct it.") from None
        if isinstance(config, dict) and "names" in config:
            return name, config
    raise UqdetError(f"{source.path} holds YOLO labels but no class names. Add a data.yaml with `names: [...]`.")


def _classes(names: object) -> dict[float, str]:
    if not isinstance(names, list | dict):
        raise ValueError("`names` must be a list, or a mapping from class numbers to names")
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {number(key, "a class number"): identifier(name, f"the name of class {key}") for key, name in pairs}


def _label_file_of_each_image(
    files: list[str], images: ImageFiles | tuple[float, float], raw: RawLabels
) -> dict[str, str | None]:
    """By YOLO's rule, an image that lies among labelled ones and has no label file shows no object."""
    if isinstance(images, tuple):
        return {image_of(name): name for name in files}
    labelled: dict[str, str | None] = {}
    for name in files:
        image = images.find(image_of(name)) or image_of(name)
        if labelled.setdefault(image, name) != name:
            raise UqdetError(f"{labelled[image]} and {name} both label the image {image}. Keep each frame once.")
    folders = {folder_of(image) for image in labelled}
    empty = [image for image in images.names if image not in labelled and folder_of(image) in folders]
    raw.tally.add("frames", "kept without objects, no label file", len(empty), empty[0] if empty else "")
    return labelled | dict.fromkeys(empty)


def _listed_parts(
    source: Source, names: list[str], config_name: str, config: dict[str, Any], images: list[str]
) -> dict[str, str]:
    """The parts as data.yaml gives them, by folders or lists. Its paths often fit another machine but for their end."""
    members: dict[str, set[str]] = {}
    for part in ("train", "val", "test"):
        entries = config.get(part) or []
        for entry in map(str, entries if isinstance(entries, list) else [entries]):
            if entry.endswith(".txt"):
                lists = NameIndex(names).find(entry)
                listed = listed_images(source, lists[0], NameIndex(images)) if lists else set()
            else:
                listed = _in_folder(steps(entry), images)
            members.setdefault(part, set()).update(listed)
    # Where the paths fit nothing, or only a part is here, the folders' own names decide.
    if not all(members.get(part) for part in ("train", "val") if config.get(part)):
        return {}
    return parts_by_image(members, source.describe(config_name))


def _in_folder(folder: tuple[str, ...], images: list[str]) -> set[str]:
    for start in range(len(folder)):
        ending = "/".join(("", *folder[start:], ""))
        if inside := {image for image in images if ending in f"/{image}"}:
            return inside if start == 0 or folder[start:] != ("images",) else set()
    return set()
