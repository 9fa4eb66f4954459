"""Fitting a profile to the user's data: which paths it runs on, and the classes and names that go with the labels."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from uqdet.analysis.params import Novelty
from uqdet.core.errors import UqdetError, some
from uqdet.core.params import validate
from uqdet.datasets.download import fetch
from uqdet.datasets.params import Data, Text
from uqdet.io.images.source import Source, is_url, local_path, opened
from uqdet.io.labels.classes import ClassMap, class_key, in_bdd, meaning, own_classes, resolve
from uqdet.io.labels.read import BDD_NAME, to_labels
from uqdet.io.labels.scan import label_names, open_labels, scan
from uqdet.study.profiles.draft import Draft, parent
from uqdet.tables.names import is_image

_MIRROR = {"data.images": Data().images, "data.labels": Data().labels}
_BDD_FRAME = re.compile(rf'"name"\s*:\s*"{BDD_NAME}(-\d+)?(\.jpg)?"'.encode())
_CATEGORY = re.compile(rb'"category"\s*:\s*"([ -!#-~]*)"')
_PEEK_FILES, _PEEK_BYTES = 20, 2**16
# Names and counts do not depend on the size, so YOLO labels can be surveyed without their images.
_ANY_SIZE = (1000.0, 1000.0)
_NAMES = {"test": "TEST", "shifted": "SHIFTED", "known_test": "KNOWN", "novel": "NOVEL"}
_SHOWN = 10


@dataclass(frozen=True)
class Survey:
    names: list[str]
    """The classes as the labels write them: those that they declare, or else those that they use."""
    with_objects: list[str]
    """Those of `names` with a box that is not a crowd."""
    is_kitti: bool
    has_night: bool
    images: Path | None
    """The folder or zip of the labels, if it holds images too."""


def choose_source(draft: Draft) -> None:
    """Set `data.source` to `files` if the command gives a path. Paths that are kept from before do not set it."""
    given = [key for key in _MIRROR if key in draft.given]
    if given and draft.suggest("data.source", "files"):
        draft.notes.append(f"data.source: files, because you gave {' and '.join(given)}.")
    source = _value(draft, "data.source")
    if source == "files" and _value(draft, "base.split") == "pretrain" and draft.suggest("base.split", "train"):
        draft.notes.append("base.split: train, because only synthetic data has a pretrain split.")
    own = [key for key in _MIRROR if key in given or not _is_mirror(draft, key)]
    if source == "synthetic" and own:
        draft.notes.append(
            f"data.source is synthetic, which leaves {' and '.join(own)} unused. "
            "To run on your files, give data.source=files."
        )
    elif len(given) == 1 and len(own) == 2:
        own.remove(given[0])
        draft.notes.append(f"{own[0]} is kept from before. Check that it belongs with the new {given[0]}.")


def survey_source(draft: Draft, data: Data) -> Survey | None:
    """What the labels hold, or None where the profile stays as it is: they are BDD100K's, or cannot be read.

    Where only one path is given, the other one is settled here, since that depends on what the first holds.
    """
    if _is_alone(draft, "data.images", "data.labels"):
        return _labels_beside_images(draft, data)
    try:
        survey = _survey_labels(data.labels, data.checksums.labels)
    except (UqdetError, OSError) as error:
        survey = None
        draft.notes.append(
            "warning: data.labels cannot be read, so the classes were not taken from them, and the split names and "
            "the novelty study are still BDD100K's. Run this command again once they can be read, or set data.classes "
            f"yourself. The cause: {' '.join(str(error).splitlines())}"
        )
    if _is_alone(draft, "data.labels", "data.images"):
        _images_beside_labels(draft, data, survey)
    return survey


def _labels_beside_images(draft: Draft, data: Data) -> Survey | None:
    survey = None
    if not is_url(data.images):  # images may be gigabytes, too much to fetch on a guess
        with suppress(UqdetError, OSError):  # most folders of images hold no labels
            survey = _survey_labels(data.images)
    if survey is None:
        draft.notes.append(_still_the_mirror("data.labels"))
    else:
        draft.suggest("data.labels", data.images)
        draft.notes.append("data.labels: the same as data.images, which holds labels too.")
    return survey


def _images_beside_labels(draft: Draft, data: Data, survey: Survey | None) -> None:
    if survey is None:
        draft.notes.append(_still_the_mirror("data.images"))
    elif survey.images is None:
        draft.notes.append(
            "warning: data.images is still BDD100K's mirror, but these labels are not BDD100K's. "
            "Before `dvc repro`, run this command again with data.images=PATH too."
        )
    else:
        draft.suggest("data.images", data.labels if is_url(data.labels) else str(survey.images))
        draft.notes.append("data.images: the folder or zip of data.labels, which holds images too.")


def _still_the_mirror(key: str) -> str:
    return (
        f"{key} is still BDD100K's mirror, which `dvc repro` will download. "
        f"If your data is not BDD100K, run this command again with {key}=PATH too."
    )


def _is_alone(draft: Draft, key: str, other: str) -> bool:
    """Whether `key` is a path of the user's, while `other` was left at the mirror."""
    return not _is_mirror(draft, key) and _is_mirror(draft, other) and other not in draft.given


def _is_mirror(draft: Draft, key: str) -> bool:
    return _value(draft, key) in (_MIRROR[key], None)


def _value(draft: Draft, key: str) -> object:
    section, leaf = parent(draft.values, key)
    return section.get(leaf)


def _survey_labels(location: str, checksum: str | None = None) -> Survey | None:
    """Read what the labels hold, or return None if they are BDD100K's.

    Labels at a URL are fetched to where the pipeline looks for them, but not from the mirror.
    """
    if location.startswith(_MIRROR["data.labels"].rpartition("/")[0] + "/"):
        return None
    path = local_path(location)
    if is_url(location):
        fetch(location, path, checksum)
    source = open_labels(path)
    if _starts_like_bdd(source):
        return None
    raw = scan(source, _ANY_SIZE)
    labels, boxes = to_labels(raw, None, {}, path), raw.boxes()
    used = sorted(boxes["category"].unique())
    if labels.kind != "custom" and all(in_bdd(meaning(name)) for name in used):
        return None
    return Survey(
        names=list(raw.declared or used),
        with_objects=sorted(boxes.loc[~boxes["ignore"], "category"].unique()),
        is_kitti=raw.format == "KITTI",
        has_night="timeofday" in labels.frames and bool(labels.frames["timeofday"].str.lower().eq("night").any()),
        images=source.path if any(map(is_image, source.names())) else None,
    )


def _starts_like_bdd(source: Source) -> bool:
    """Whether the first bytes show BDD100K's frame names and classes. Reading all of its labels takes minutes."""
    for name in [name for name in label_names(source) if name.lower().endswith(".json")][:_PEEK_FILES]:
        with opened(source, name) as file:
            head = file.read(_PEEK_BYTES)
        categories = {category.decode() for category in _CATEGORY.findall(head)}
        if _BDD_FRAME.search(head) and categories and all(map(in_bdd, categories)):
            return True
    return False


def fit_to_labels(draft: Draft, survey: Survey) -> None:
    _take_classes(draft, survey)
    data = draft.section("data", Data)
    renamed = [name for key, name in _NAMES.items() if draft.suggest(f"names.{key}", name)]
    if renamed:
        draft.notes.append(f"names: the splits are called {', '.join(renamed)}, as the labels are not BDD100K's.")
    _fit_shift(draft, data, survey)
    targets = [resolve(name, data.classes, data.class_map, kitti=survey.is_kitti) for name in survey.with_objects]
    _fit_novelty(draft, sorted({target.label for target in targets if target.label and not target.ignore}))


def _take_classes(draft: Draft, survey: Survey) -> None:
    if "data.classes" in draft.given:
        return
    class_map = validate(draft.values["data"].get("class_map", {}), dict[Text, Text | None], "data.class_map")
    if classes := _classes_after(class_map, survey.names):
        draft.suggest("data.classes", classes)
        draft.notes.append(f"data.classes: {len(classes)} from the labels ({some(classes, _SHOWN)}).")
    else:
        draft.notes.append("warning: data.labels holds no class to learn. Check the path, and data.class_map.")


def _classes_after(class_map: ClassMap, names: Sequence[str]) -> list[str]:
    """The classes that the map leaves, in the map's own spelling: `{Van: car}` turns `Car` into `car`."""
    targets = [target for target in class_map.values() if target is not None and target != "ignore"]
    return list({class_key(name): name for name in (*own_classes(names, class_map), *targets)}.values())


def _fit_shift(draft: Draft, data: Data, survey: Survey) -> None:
    if survey.has_night or "data.shifted.values" in draft.given or not draft.suggest("data.shifted.attribute", None):
        return
    if data.shifted.labels is None:
        draft.notes.append(
            "data.shifted.attribute: null, because no frame is marked as night. The shift study is off until "
            "data.shifted names an attribute of your frames or a second data set, or `shifts` has an entry."
        )


def _fit_novelty(draft: Draft, present: list[str]) -> None:
    """Spell the novelty study's classes as the labels do, or switch it off if they have no such objects.

    `present` are the classes with objects. The stages compare names exactly, so `truck` must become `Truck`.
    """
    before = draft.section("novelty", Novelty)
    known, withheld = before.known, before.withheld
    if "novelty.known" not in draft.given:
        free = [name for name in present if "novelty.withheld" not in draft.given or name not in withheld]
        known = next(iter(_same_meaning([known], free)), known)
    if "novelty.withheld" not in draft.given:
        withheld = [name for name in _same_meaning(withheld, present) if name != known]
    # Also where the study is off: `split` reads the withheld classes either way.
    changed = [draft.suggest("novelty.withheld", withheld), draft.suggest("novelty.known", known)]

    absent = []
    if not set(withheld) & set(present):
        absent.append(f"a withheld class ({some(before.withheld, _SHOWN) or 'none is named'})")
    if known not in present:
        absent.append(f"the known class ({known})")
    if absent:
        switched = draft.suggest("novelty.enabled", False)
        is_on = draft.section("novelty", Novelty).enabled
        state = "is switched off" if switched else "has nothing to score" if is_on else "stays off"
        draft.notes.append(
            f"novelty: the study {state}, because the labels have no object of {' or of '.join(absent)}. "
            "To run it, give novelty.enabled=true, novelty.withheld=[A,B] and novelty.known=C, "
            "with names as in data.classes."
        )
    elif any(changed):
        draft.notes.append(
            f"novelty: to fit the labels, it withholds {some(withheld, _SHOWN)}, and the known class is {known}."
        )


def _same_meaning(names: Sequence[str], classes: Sequence[str]) -> list[str]:
    return [own for name in names for own in classes if meaning(own) == meaning(name)]
