"""From the class names in a file to the classes of a study."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from uqdet.tables.conventions import ANY_CLASS

BDD_CLASSES = ("bike", "bus", "car", "motor", "person", "rider", "train", "truck")

_BDD_2020 = {"pedestrian": "person", "bicycle": "bike", "motorcycle": "motor"}
_SYNONYMS = _BDD_2020 | {"motorbike": "motor", "cyclist": "rider", "tram": "train"}
# VOC's and Darknet's spellings of COCO's classes.
_SYNONYMS |= {"aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}
_SYNONYMS |= {"diningtable": "dining table", "pottedplant": "potted plant"}
_IGNORED_FOR_ALL = ("dontcare", "ignore", "ignored region", "ignored regions")
# As in BDD100K's own evaluation, each of these excuses detections of one class.
_IGNORED_AS = {"other vehicle": "car", "other person": "person", "trailer": "truck"}
_BDD_UNUSED = ("traffic light", "traffic sign", "lane", "drivable area")
KITTI_NEIGHBOURS = {"van": "car", "person sitting": "person"}
"""KITTI's devkit scores neither these nor Misc, and does not count a detection of the neighbouring class on them."""

IGNORE_FLAGS = frozenset(["iscrowd", "ignore", "ignore_flag", "IsGroupOf", "isgroupof", "is_group_of"])
"""What COCO, mmdetection and Open Images mark a crowd with. Converters carry these over into other formats."""

ClassMap = Mapping[str, str | None]
"""From a name in the file to a class, to `ignore`, or to None, which leaves its objects out."""


class Target(NamedTuple):
    label: str | None
    """None: left out."""
    ignore: bool = False


@lru_cache(maxsize=2**14)
def class_key(name: str) -> str:
    """Normalise a class name, so that `Traffic_Light` equals `traffic light`.

    Accents that macOS stored decomposed are composed.
    """
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name).strip().casefold())


@lru_cache(maxsize=2**14)
def meaning(name: str) -> str:
    """As `class_key`, with synonyms made equal too, such as `Pedestrian` and `person`."""
    return _SYNONYMS.get(class_key(name), class_key(name))


def resolve(name: str, classes: Sequence[str], class_map: ClassMap, *, kitti: bool = False) -> Target:
    """Find the class for a name in a file.

    It tries `class_map`, the class of that name, a synonym, and then the known kinds of ignore region.
    """
    key = class_key(name)
    if (mapped := map_key(name, class_map)) is not None:
        target = class_map[mapped]
        if target == "ignore" and target not in classes:
            return Target(ANY_CLASS, ignore=True)
        return Target(target and _find(target, classes))
    if found := _find(name, classes):
        return Target(found)
    # In BDD100K's classes a van is a car. In any others, KITTI's devkit decides.
    as_bdd = kitti and "car" in classes and "person" in classes
    if key in _IGNORED_FOR_ALL or (as_bdd and key == "misc"):
        return Target(ANY_CLASS, ignore=True)
    if key in _IGNORED_AS:
        return Target(_find(_IGNORED_AS[key], classes), ignore=True)
    if kitti and key in KITTI_NEIGHBOURS:
        return Target(_find(KITTI_NEIGHBOURS[key], classes), ignore=not as_bdd)
    return Target(None)


def map_key(name: str, class_map: ClassMap) -> str | None:
    """The key of the map that applies to a name."""
    return name if name in class_map else next((key for key in class_map if class_key(key) == class_key(name)), None)


def keeping_apart(declared: Iterable[str], class_map: ClassMap, classes: Sequence[str] | None = None) -> ClassMap:
    """Extend the class map so that declared names that differ only in spelling, as `K` and `k`, stay two classes."""
    spellings = defaultdict(set)
    for name in declared:
        spellings[class_key(name)].add(name)
    added: dict[str, str | None] = {}
    for twins in (names for names in spellings.values() if len(names) > 1):
        if not twins.isdisjoint([*class_map, *(classes or ())]):
            added |= {name: name if classes is None or name in classes else None for name in sorted(twins)}
    return added | dict(class_map)


def own_classes(names: Iterable[str], class_map: ClassMap) -> tuple[str, ...]:
    """The names as classes, each once, after `class_map` and less ignore regions. `K` and `k` stay two classes."""
    names = list(dict.fromkeys(names))
    class_map = keeping_apart(names, class_map)
    targets = {name: class_map[key] for name in names if (key := map_key(name, class_map)) is not None}
    kept = dict.fromkeys(name for name in names if targets.get(name, name) == name)
    spellings = {class_key(name): name for name in reversed(kept)}
    classes: dict[str, None] = {}
    for name in names:
        target = targets.get(name, name)
        if target is not None and class_key(target) not in _IGNORED_FOR_ALL:
            classes[target if target in kept else spellings.setdefault(class_key(target), target)] = None
    return tuple(classes)


def is_flagged(attributes: Mapping[str, object]) -> bool:
    """Whether free-form attributes mark a box as a crowd. A user's own values under such a name do not."""
    return any(str(attributes[key]).strip().lower() in ("1", "true") for key in attributes.keys() & IGNORE_FLAGS)


def in_bdd(name: str) -> bool:
    """Whether any generation of BDD100K's labels uses this very name."""
    return name in (*BDD_CLASSES, *_BDD_2020, *_IGNORED_AS, *_BDD_UNUSED) or name.startswith(("lane/", "area/"))


def is_street_class(name: str) -> bool:
    """Whether BDD100K or KITTI has such a class."""
    return in_bdd(meaning(name)) or class_key(name) in (*KITTI_NEIGHBOURS, "misc", *_IGNORED_FOR_ALL)


def _find(name: str, classes: Sequence[str]) -> str | None:
    if name in classes:
        return name
    by_key, by_meaning = _spellings(tuple(classes))
    return by_key.get(class_key(name)) or by_meaning.get(meaning(name))


@lru_cache(maxsize=16)
def _spellings(classes: tuple[str, ...]) -> tuple[dict[str, str], dict[str, str]]:
    """The first class with each key, and the first with each meaning."""
    return {class_key(name): name for name in classes[::-1]}, {meaning(name): name for name in classes[::-1]}
