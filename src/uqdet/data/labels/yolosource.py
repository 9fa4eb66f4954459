"""The files of a YOLO data set that is given by its data.yaml, or by a folder of its labels."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from uqdet.data.labels.textlabels import image_of, labels_of
from uqdet.data.labels.yoloconfig import CLASS_FILES, YoloConfig, places_of, read_yaml_config
from uqdet.data.names import folder_of
from uqdet.data.text import decode_text
from uqdet.images.source import Folder, SingleFile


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
    """The folders that the file's parts lie in. If one is not on this machine, all of the file's own folder."""
    path = path.parent.resolve() / path.name
    config = read_yaml_config(SingleFile(path), path.name)
    if not config or not (found := _entries(path, config)):
        return _Selection(path.parent, [path], [path.parent])
    lists = [entry for entry in found if entry.is_file()]
    images = {entry for entry in found if entry not in lists}
    for listing in lists:
        images |= _listed_folders(listing) or {listing.parent, _root(path, config)}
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


def _root(path: Path, config: YoloConfig) -> Path:
    """Ultralytics looks for `path` in the working folder, and in a folder `datasets` in or beside the project."""
    here = path.parent
    starts = [here, Path.cwd(), here / "datasets", here.parent / "datasets"]
    return next(((start / config.root).resolve() for start in starts if (start / config.root).is_dir()), here)


def _entries(path: Path, config: YoloConfig) -> list[Path]:
    """Each part's folders and lists. None if val is missing, or if train is and may lie beside the file."""
    config, found, missing = replace(config, root=_root(path, config).as_posix()), [], set()
    for part, entries in config.parts.items():
        for entry in entries:
            places = [Path(os.path.normpath(path.parent / place)) for place in places_of(entry, config)]
            present = [place for place in places if place.exists() or Path(labels_of(place.as_posix())).exists()]
            found += present[:1]
            missing |= set() if present else {part}
    is_beside = all(place.is_relative_to(path.parent) for place in found)
    return [] if "val" in missing or ("train" in missing and is_beside) else found


def _listed_folders(listing: Path) -> set[Path]:
    """The folders of a list's images. None if they are not where it says."""
    lines = decode_text(listing.read_bytes(), str(listing)).replace("\\", "/").splitlines()
    named = {folder_of(line.strip()) for line in lines if line.strip()}
    folders = {Path(os.path.normpath(listing.parent / folder)) for folder in named}
    return folders if all(folder.is_dir() for folder in folders) else set()


def _class_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("[!.]*") if path.name.lower().endswith(CLASS_FILES)]
