"""The file that names a YOLO data set's classes and parts: Ultralytics' data.yaml, or Darknet's .data and .names."""

from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, YAMLError

from uqdet.core.errors import UqdetError
from uqdet.data.names import NameIndex, folder_of
from uqdet.data.text import at, identifier, number, read_text
from uqdet.images.source import Source

YAML_FILES = (".yaml", ".yml")
_NAME_LISTS = (".names", "classes.txt", "_darknet.labels")
CLASS_FILES = (*YAML_FILES, *_NAME_LISTS)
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
    has_keypoints: bool = False


def find_config(source: Source, names: list[str]) -> YoloConfig:
    """A YAML file comes before Darknet's, and an outer file before an inner one."""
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
    """None for another kind of YAML file, such as a run's args.yaml."""
    try:
        settings = YAML(typ="safe").load(read_text(source, name))
    except (YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise UqdetError(f"{source.describe(name)} is not valid YAML ({cause}). Correct it.") from None
    if not isinstance(settings, dict) or not ("names" in settings or ("nc" in settings and _parts(settings))):
        return None
    with at(source.describe(name)):
        names = settings.get("names")
        if names is None:  # Ultralytics then makes up these
            names = [f"class_{key}" for key in range(min(int(number(settings.get("nc"), "nc")), 100_000))]
        classes = _classes(names)
    root = str(settings.get("path") or "").replace("\\", "/")
    return YoloConfig(name, classes, _parts(settings), root, "kpt_shape" in settings)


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
