"""From the class names in a file to the classes of a study."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from uqdet.core.labels import ANY_CLASS

BDD_CLASSES = ("bike", "bus", "car", "motor", "person", "rider", "train", "truck")

_BDD_2020 = {"pedestrian": "person", "bicycle": "bike", "motorcycle": "motor"}
_SYNONYMS = _BDD_2020 | {"motorbike": "motor", "cyclist": "rider", "tram": "train"}
_IGNORED_FOR_ALL = ("dontcare", "ignore", "ignored region", "ignored regions")
# As in BDD100K's own evaluation, each of these excuses detections of one class.
_IGNORED_AS = {"other vehicle": "car", "other person": "person", "trailer": "truck"}
_BDD_UNUSED = ("traffic light", "traffic sign", "lane", "drivable area")
_KITTI_FALLBACK = {"van": "car", "person sitting": "person"}

ClassMap = Mapping[str, str | None]
"""From a name in the file to a class, to `ignore`, or to None, which leaves its objects out."""


class Target(NamedTuple):
    label: str | None
    """None: left out."""
    ignore: bool = False


def class_key(name: str) -> str:
    """The same for `Traffic_Light` and `traffic light`."""
    return re.sub(r"[\s_-]+", " ", name.strip().casefold())


def meaning(name: str) -> str:
    """The same for `Pedestrian` and `person`."""
    return _SYNONYMS.get(class_key(name), class_key(name))


def resolve(name: str, classes: Sequence[str], class_map: ClassMap, *, kitti: bool = False) -> Target:
    """The first that applies: `class_map`, the class of that name, a synonym, a known kind of ignore region."""
    key = class_key(name)
    for mapped, target in class_map.items():
        if class_key(mapped) == key:
            if target == "ignore" and target not in classes:
                return Target(ANY_CLASS, ignore=True)
            return Target(target and _find(target, classes))
    if found := _find(name, classes):
        return Target(found)
    if key in _IGNORED_FOR_ALL or (kitti and key == "misc"):
        return Target(ANY_CLASS, ignore=True)
    if key in _IGNORED_AS:
        return Target(_find(_IGNORED_AS[key], classes), ignore=True)
    return Target(_find(_KITTI_FALLBACK[key], classes) if kitti and key in _KITTI_FALLBACK else None)


def own_classes(names: Iterable[str], class_map: ClassMap) -> tuple[str, ...]:
    """The names as classes, each once and in its first spelling, after `class_map` and less ignore regions."""
    mapped = {class_key(name): target for name, target in class_map.items()}
    classes: dict[str, str] = {}
    for name in names:
        target = mapped.get(class_key(name), name)
        if target is not None and class_key(target) not in _IGNORED_FOR_ALL:
            classes.setdefault(class_key(target), target)
    return tuple(classes.values())


def in_bdd(name: str) -> bool:
    """Whether any generation of BDD100K's labels uses this very name."""
    return name in (*BDD_CLASSES, *_BDD_2020, *_IGNORED_AS, *_BDD_UNUSED) or name.startswith(("lane/", "area/"))


def is_street_class(name: str) -> bool:
    """Whether BDD100K or KITTI has such a class."""
    return in_bdd(meaning(name)) or class_key(name) in (*_KITTI_FALLBACK, "misc", *_IGNORED_FOR_ALL)


def _find(name: str, classes: Sequence[str]) -> str | None:
    same = (known for spelling in (str, class_key, meaning) for known in classes if spelling(known) == spelling(name))
    return next(same, None)
