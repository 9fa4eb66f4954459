"""A YOLO data set's config (Ultralytics' data.yaml, or Darknet's .data and .names), and the files that it names."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from uqdet.core.errors import UqdetError
from uqdet.core.yaml import load_yaml
from uqdet.io.images.source import Folder, SingleFile, Source
from uqdet.io.labels.textlabels import image_of, labels_of
from uqdet.io.names import NameIndex, folder_of
from uqdet.io.text import at, decode_text, number, read_text
from uqdet.tables.names import identifier

YAML_FILES = (".yaml", ".yml")
_NAME_LISTS = (".names", "classes.txt", "_darknet.labels")
CLASS_FILES = (*YAML_FILES, *_NAME_LISTS)
_MOST_UNNAMED = 10_000
_PART_KEYS = {"train": ("train",), "val": ("val", "validation", "valid"), "test": ("test",)}


@dataclass(frozen=True)
class YoloConfig:
    name: str
    """The file, within its source."""
    classes: dict[int, str]
    parts: dict[str, list[str]] = field(default_factory=dict)
    """Each part's folders of images, or text files that list images."""
    root: str = ""
    """`path`, where the parts' entries start."""
    task: str = ""
    """Ultralytics' word for what the lines hold, such as `pose` or `segment`, where the file says."""


def find_config(source: Source, names: list[str]) -> YoloConfig:
    """Find and read the data set's config.

    A YAML file comes before Darknet's, and an outer file before an inner one.
    """
    names = sorted(names, key=lambda name: (name.count("/"), name.rpartition("/")[2] != "data.yaml"))
    for name in names:
        if name.lower().endswith(YAML_FILES) and (config := read_yaml_config(source, name)):
            return config
    class_files = [name for name in names if name.lower().endswith(_NAME_LISTS)]
    if not class_files:
        raise UqdetError(f"{source.path} holds YOLO labels but no class names. Add a data.yaml with `names: [...]`.")
    data_file = next((name for name in names if name.lower().endswith(".data")), None)
    lines = [line.partition("=") for line in read_text(source, data_file).splitlines()] if data_file else []
    settings = {key.strip(): value.strip() for key, _, value in lines}
    class_file = (NameIndex(class_files).find(settings.get("names", "")) or class_files)[0]
    with at(source.describe(class_file)):
        classes = _classes(read_text(source, class_file).strip().splitlines())
    return YoloConfig(data_file or class_file, classes, _parts(settings))


def read_yaml_config(source: Source, name: str) -> YoloConfig | None:
    """Read Ultralytics' data.yaml. None for another kind of YAML file, such as a run's args.yaml."""
    settings = load_yaml(read_text(source, name), source.describe(name))
    if not isinstance(settings, dict) or not ("names" in settings or ("nc" in settings and _parts(settings))):
        return None
    with at(source.describe(name)):
        names = settings.get("names")
        if names is None:  # Ultralytics then makes up these
            if not 1 <= (count := number(settings.get("nc"), "nc")) <= _MOST_UNNAMED:
                raise ValueError(f"nc is {count:.12g}; without `names` it must be from 1 to {_MOST_UNNAMED:,}")
            names = [f"class_{key}" for key in range(int(count))]
        classes = _classes(names)
    root = str(settings.get("path") or "").replace("\\", "/")
    task = "pose" if "kpt_shape" in settings else str(settings.get("task") or "")
    return YoloConfig(name, classes, _parts(settings), root, task)


def places_of(entry: str, config: YoloConfig) -> list[str]:
    """Where an entry may lie, seen from the source. Ultralytics also tries Roboflow's `../valid` without its `../`."""
    here = folder_of(config.name) or "."
    roots = [config.root if config.root.startswith("/") else f"{here}/{config.root}", here]
    entries = dict.fromkeys([entry, entry.removeprefix("../")])
    return [each if each.startswith("/") else f"{root}/{each}" for root in roots for each in entries]


def _classes(names: object) -> dict[int, str]:
    if not isinstance(names, list | dict):
        raise ValueError("`names` must be a list, or a mapping from class numbers to names")
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    classes = {int(number(key, "a class number")): identifier(name, f"the name of class {key}") for key, name in pairs}
    return dict(sorted(classes.items()))


def _parts(settings: dict[str, Any]) -> dict[str, list[str]]:
    parts = {}
    settings = {str(key).lower(): value for key, value in settings.items()} | settings  # CVAT writes `Validation`
    for part, keys in _PART_KEYS.items():
        if entries := next(filter(None, map(settings.get, keys)), None):
            entries = entries if isinstance(entries, list) else [entries]
            parts[part] = [str(entry).replace("\\", "/") for entry in entries]
    return parts


class _Selection(Folder):
    """Some files and folders, seen from `root`. Other data sets' configs and JSON results in them are passed over."""

    def __init__(self, root: Path, files: Iterable[Path], folders: Iterable[Path]) -> None:
        super().__init__(root)
        self._files, self._folders = list(files), [folder for folder in folders if folder.is_dir()]

    def names(self) -> list[str]:
        names = {self._relative(file) for file in self._files}
        for folder in self._folders:
            prefix = f"{self._relative(folder)}/".removeprefix("./")
            names.update(prefix + name for name in Folder(folder).names() if not name.endswith((*CLASS_FILES, ".json")))
        return sorted(names)

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.path)).as_posix()


def open_yaml(path: Path) -> Folder:
    """Open the folders that a data.yaml's parts lie in. If one is not on this machine, open the file's own folder."""
    path = path.parent.resolve() / path.name
    config = read_yaml_config(SingleFile(path), path.name)
    if not config or not (found := _entries(path, config)):
        return _Selection(path.parent, [path], [path.parent])
    lists = [entry for entry in found if entry.is_file()]
    images = {entry for entry in found if entry not in lists}
    for listing in lists:
        images |= _listed_folders(listing) or {listing.parent, root_of(path, config)}
    folders = [each for folder in images for each in (folder, Path(labels_of(folder.as_posix()))) if each.is_dir()]
    root = Path(os.path.commonpath([*folders, *(listing.parent for listing in lists)]))
    return _Selection(path.parent if root.is_relative_to(path.parent) else root.resolve(), [path, *lists], folders)


def open_subfolder(path: Path) -> Folder | None:
    """A folder of labels, seen from the folder above it that names the classes, with the images that go with it."""
    if next(path.glob("*.json"), None) or _class_files(path):
        return None
    for root in path.parents[:2]:
        inner, files = path.relative_to(root), _class_files(root)
        is_yolo_folder = "labels" in inner.parts or (path / "labels").is_dir()
        if is_yolo_folder and any(file.name.startswith(("data", "classes", "obj")) for file in files):
            return _Selection(root, files, [path, root / folder_of(image_of(f"{inner.as_posix()}/.txt"))])
    return None


def root_of(path: Path, config: YoloConfig) -> Path:
    """Find the folder that the config's `path` means.

    Ultralytics looks for it in the working folder, and in a folder `datasets` in or beside the project.
    """
    here = path.parent
    starts = [here, Path.cwd(), here / "datasets", here.parent / "datasets"]
    return next(((start / config.root).resolve() for start in starts if (start / config.root).is_dir()), here)


def _entries(path: Path, config: YoloConfig) -> list[Path]:
    """Each part's folders and lists. Empty if val is missing, or if train is and may lie beside the file."""
    config, found, missing = replace(config, root=root_of(path, config).as_posix()), [], set()
    for part, entries in config.parts.items():
        for entry in entries:
            places = [Path(os.path.normpath(path.parent / place)) for place in places_of(entry, config)]
            present = [place for place in places if place.exists() or Path(labels_of(place.as_posix())).exists()]
            found += present[:1]
            missing |= set() if present else {part}
    is_beside = all(place.is_relative_to(path.parent) for place in found)
    return [] if "val" in missing or ("train" in missing and is_beside) else found


def _listed_folders(listing: Path) -> set[Path]:
    """The folders of a list's images. Empty if they are not where it says."""
    lines = decode_text(listing.read_bytes(), str(listing)).replace("\\", "/").splitlines()
    named = {folder_of(line.strip()) for line in lines if line.strip()}
    folders = {Path(os.path.normpath(listing.parent / folder)) for folder in named}
    return folders if all(folder.is_dir() for folder in folders) else set()


def _class_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("[!.]*") if path.name.lower().endswith(CLASS_FILES)]
