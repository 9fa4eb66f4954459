"""Which class each id or name in the results means, judged by the objects that its detections lie on."""

import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.io.checks.evidence import Pairs, confident, outweighs
from uqdet.io.checks.numberings import Numbering, coco_numberings, numberings_of
from uqdet.io.labels.classes import is_street_class, map_key, resolve
from uqdet.io.results.align import class_of
from uqdet.io.results.options import ClassIds, Stated
from uqdet.io.results.raw import RawDetections
from uqdet.tables.labels import Labels
from uqdet.tables.names import renamed

_PAIRS = 500_000
_MOSTLY, _ENOUGH = 0.7, 4
"""A class is said to lie on another if this share of its boxes do, and at least this many."""


@dataclass(frozen=True)
class _Reading:
    option: ClassIds
    names: dict[str, str]
    """Of the ids in use that the numbering knows."""
    classes: dict[str, str | None]
    """Of every id in use. None: left out."""
    is_complete: bool
    """Whether every id is one of the labels' classes."""


def stated_classes(raw: RawDetections, stated: Stated) -> RawDetections:
    """Without labels, an id keeps its number unless COCO's numbering or the class map names it."""
    if not stated.class_map and not stated.class_ids:
        return raw
    numbering = coco_numberings().get(stated.class_ids or "labels", {})
    named = _named(raw.rows["label"], _is_id(raw, (), stated), {str(key): name for key, name in numbering.items()})
    keys = {name: map_key(name, stated.class_map) for name in named.unique()}
    targets = {name: name if key is None else stated.class_map[key] for name, key in keys.items()}
    return replace(raw, rows=raw.rows.assign(label=named.map(targets).astype("str")).dropna(subset="label"))


def fit_classes(raw: RawDetections, labels: Labels, stated: Stated) -> RawDetections:
    """With names in place of ids. `raw` bears the labels' image names and pixels."""
    for name, target in stated.class_map.items():
        if target not in (None, "ignore") and resolve(name, labels.classes, stated.class_map).label is None:
            raise UqdetError(
                f"--class-map sends {name} to {target}, which is no class of the labels "
                f"({', '.join(labels.classes[:12])}). Give one of those, or nothing after the = to leave it out."
            )
    if raw.provenance and all(class_of(name, labels, stated.class_map) for name in raw.rows["label"].unique()):
        return raw
    raw = _with_textual_ids_named(raw, labels)
    is_id = _is_id(raw, labels.classes, stated)
    remarks: list[str] = []
    met = _objects_met(raw.rows.assign(is_id=is_id), labels)
    names: dict[str, str] = {}
    if is_id.any():
        chosen, remarks = _choose(sorted(raw.rows["label"][is_id].unique()), met[met["is_id"]], raw, labels, stated)
        origin = {"ids_from": "YOLO text"} if raw.has_label_ids else {}
        names, raw = chosen.names, replace(raw, read_as={**raw.read_as, "class_ids": chosen.option, **origin})
    rows = raw.rows.assign(label=_named(raw.rows["label"], is_id, names))
    met = met.assign(label=_named(met["label"], met["is_id"], names))
    remarks += _review(met, list(rows["label"].unique()), raw.where, labels, stated)
    return replace(raw, rows=rows, label_is_id=None, remarks=(*raw.remarks, *remarks))


def _with_textual_ids_named(raw: RawDetections, labels: Labels) -> RawDetections:
    """An id such as `n02084071` belongs to no numbering, and can only be the labels'."""
    ids = getattr(labels, "category_ids", {})
    names = {key: min(each) for key, each in ids.items() if not key.isdecimal() and len(each) == 1}
    if raw.label_is_id is None or not names:
        return raw
    return replace(raw, rows=raw.rows.assign(label=_named(raw.rows["label"], raw.label_is_id, names)))


def _is_id(raw: RawDetections, classes: tuple[str, ...], stated: Stated) -> pd.Series:
    """Numbers in place of names are ids too, unless the labels name classes so. The class map overrules any id."""
    numbers = [name for name in raw.rows["label"].unique() if name.isdecimal() and name not in stated.class_map]
    is_id = raw.rows["label"].isin(numbers)
    if raw.label_is_id is not None:
        return is_id & raw.label_is_id
    return is_id & (raw.provenance is None and bool(stated.class_ids or set(classes).isdisjoint(numbers)))


def _named(label: pd.Series, is_id: pd.Series | np.ndarray, names: dict[str, str]) -> pd.Series:
    return label.mask(is_id & label.isin(names), renamed(label, names)) if names else label


def _objects_met(rows: pd.DataFrame, labels: Labels) -> pd.DataFrame:
    """For each object that is found, its best detection, with the object's class as `truth`. Lucky hits give none."""
    rows = confident(rows, labels, _PAIRS)
    pairs = Pairs(rows["image"], labels)
    meeting = pairs.meet(rows[CORNERS].to_numpy(float))
    objects, first = np.unique(meeting.object, return_index=True)
    keep = (objects >= 0) & meeting.finds_objects
    return rows[["label", "is_id"]].iloc[first[keep]].assign(truth=pairs.classes[objects[keep]])


def _choose(
    ids: list[str], met: pd.DataFrame, raw: RawDetections, labels: Labels, stated: Stated
) -> tuple[_Reading, list[str]]:
    numberings = numberings_of(labels, ids)
    if stated.class_ids and stated.class_ids not in numberings:
        raise UqdetError(f"--class-ids {stated.class_ids}: these labels have no one id for each class. Use another.")
    is_yolo = not getattr(labels, "image_ids", None)
    # YOLO's tools have written COCO results with classes counted from 0 and from 1.
    has_plain = "labels" in numberings and (not is_yolo or raw.has_label_ids or "0" in ids)
    readings: list[_Reading] = []
    for option in sorted(numberings, key=lambda option: option != stated.class_ids):
        reading = _reading(option, numberings[option], ids, labels, stated)
        if all(reading.classes != other.classes for other in readings):
            readings.append(reading)
    plain = readings[0] if has_plain or stated.class_ids else None
    if plain and (plain.is_complete or stated.class_ids):
        better = [each for each in readings if _clearly_beats(each, plain, met)]
        if not better:
            return plain, []
        best = max(better, key=lambda each: _agrees(each, met).sum())
        finding = (
            f"category_id fits the labels far better as {best.option} ({_example(best, plain)}): "
            f"{_agrees(best, met).sum()} of {len(met)} boxes on an object then have its class, against "
            f"{_agrees(plain, met).sum()}"
        )
        if stated.class_ids:
            return plain, [f"{finding} (--class-ids {best.option})."]
        raise UqdetError(f"{raw.where}: {finding}. Give --class-ids {best.option}, or --class-ids labels to insist.")
    unbeaten = [each for each in readings if not any(_clearly_beats(other, each, met) for other in readings)]
    chosen = _only_fit(unbeaten, plain, met, is_numbered="labels" in numberings)
    if chosen is None:
        possible = [each for each in unbeaten if any(each.classes.values())]
        raise _undetermined(possible, ids, met, raw.where, is_numbered="labels" in numberings)
    if chosen is plain:
        # COCO's names are more telling than its numbers, where they mean the same classes.
        coco = _reading("coco91", numberings["coco91"], ids, labels, stated)
        is_coco = coco.classes == plain.classes and len(coco.names) == len(ids)
        return replace(plain, names=coco.names) if is_coco else plain, []
    return chosen, [f"category_id is read as --class-ids {chosen.option} ({_example(chosen, plain)})."]


def _reading(option: ClassIds, numbering: Numbering, ids: list[str], labels: Labels, stated: Stated) -> _Reading:
    names = {key: numbering[int(key)] for key in ids if int(key) in numbering}
    classes = {key: class_of(names[key], labels, stated.class_map) if key in names else None for key in ids}
    is_complete = all(classes.values()) if option.startswith("coco") else len(names) == len(ids)
    # An id without a name must not pass for a class that is named by a number.
    names |= {key: f"id {key}" for key in ids if key not in names and key in labels.classes}
    return _Reading(option, names, classes, is_complete)


def _only_fit(
    readings: list[_Reading], plain: _Reading | None, met: pd.DataFrame, is_numbered: bool
) -> _Reading | None:
    """Where the ids alone do not settle it. Labels without ids give no order to rely on, so every class has to fit."""
    if not is_numbered:
        fitting = [each for each in readings if _fits(each, met) and not _strays(met, each.classes)]
        fitting = [each for each in fitting if not any(_leads(other, each, met) for other in fitting)]
        return fitting[0] if len(fitting) == 1 and len(met) >= _ENOUGH else None
    complete = [each for each in readings if each.is_complete]
    pool = complete or readings
    pool = [each for each in pool if not any(_leads(other, each, met) for other in pool)]
    if not complete and plain in readings:  # a detector with more classes than the labels
        return plain if plain in pool or not any(_fits(each, met) for each in pool) else None
    if len(pool) != 1 or not (complete or _fits(pool[0], met)):
        return None
    return None if plain and _leads(plain, pool[0], met) else pool[0]


def _agrees(reading: _Reading, met: pd.DataFrame) -> np.ndarray:
    return np.array([reading.classes[key] == truth for key, truth in _pairs(met)], bool)


def _pairs(met: pd.DataFrame) -> list[tuple[str, str]]:
    """As plain lists: on the few frames of a validation loop, pandas' overhead is most of the time."""
    return list(zip(met["label"].tolist(), met["truth"].tolist(), strict=True))


def _fits(reading: _Reading, met: pd.DataFrame) -> bool:
    return len(met) > 0 and bool(_agrees(reading, met).mean() >= _MOSTLY)


def _tally(first: _Reading, second: _Reading, met: pd.DataFrame) -> tuple[int, int, int]:
    """Wins, losses and all boxes, of the ids that the two read differently. So a common class hides no rare one."""
    pairs = [
        (*pair, n) for pair, n in Counter(_pairs(met)).items() if first.classes[pair[0]] != second.classes[pair[0]]
    ]
    wins, losses = (sum(n for key, truth, n in pairs if each.classes[key] == truth) for each in (first, second))
    return wins, losses, sum(n for *_, n in pairs)


def _leads(first: _Reading, second: _Reading, met: pd.DataFrame) -> bool:
    wins, losses, count = _tally(first, second, met)
    return (wins > 0 and not losses and wins >= _MOSTLY * count) or outweighs(wins, losses)


def _clearly_beats(first: _Reading, second: _Reading, met: pd.DataFrame) -> bool:
    wins, losses, count = _tally(first, second, met)
    is_unanimous = wins == count >= _ENOUGH and (first.is_complete or not second.is_complete)
    return is_unanimous or (outweighs(wins, losses) and wins >= 0.6 * count)


def _example(reading: _Reading, other: _Reading | None) -> str:
    telling = [key for key, name in reading.classes.items() if name and (not other or other.classes[key] != name)]
    return ", ".join(f"{key} is {reading.classes[key]}" for key in sorted(telling, key=int)[:3]) or "none is a class"


def _undetermined(
    readings: list[_Reading], ids: list[str], met: pd.DataFrame, where: str, is_numbered: bool
) -> UqdetError:
    if not is_numbered:  # their order is then uqdet's own, and no advice if the boxes contradict it
        readings = [each for each in readings if not _strays(met, each.classes)]
    choices = [each for each in readings if each.is_complete] or readings
    listed = " or ".join(f"{each.option} ({_example(each, None)})" for each in choices[:3])
    problem = "the boxes do not show how it counts" if is_numbered else "these labels do not number their classes"
    shown = [_class_map_flag(key, truth) for key, truth, count, total in _commonest(met) if count >= _MOSTLY * total]
    return UqdetError(
        f"{where} gives classes by category_id, and {problem}. "
        f"{f'Give --class-ids {listed}, or name' if listed else 'Name'} each id with --class-map {ids[0]}=CLASS."
        + (f" The objects under its boxes suggest {' '.join(shown)}." if shown else "")
    )


def _strays(met: pd.DataFrame, classes: dict[str, str | None]) -> list[tuple[str, str, int, int]]:
    """Each name whose boxes mostly lie on another class: the name, that class, those boxes, and all its boxes."""
    return [
        (name, truth, count, total)
        for name, truth, count, total in _commonest(met)
        if truth != classes[name] and count >= max(_ENOUGH, _MOSTLY * total)
    ]


def _commonest(met: pd.DataFrame) -> list[tuple[str, str, int, int]]:
    """Each name, the class that its boxes lie on most, those boxes, and all its boxes."""
    truths: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, truth in _pairs(met):
        truths[name][truth] += 1
    return [(name, *truths[name].most_common(1)[0], truths[name].total()) for name in sorted(truths)]


def _class_map_flag(name: str, target: str = "") -> str:
    return f"--class-map {shlex.quote(f'{name}={target}')}"


def _review(met: pd.DataFrame, names: list[str], where: str, labels: Labels, stated: Stated) -> list[str]:
    """Remarks on single classes that no numbering explains. A class of the labels under another name is refused."""
    classes = {name: class_of(name, labels, stated.class_map) for name in names}
    findings, flags = [], []
    rightly_named = met.loc[met["label"].map(classes) == met["truth"], "truth"].value_counts()
    for name, truth, count, total in _strays(met, classes):
        is_left_out = classes[name] is None
        is_meant = is_left_out and (map_key(name, stated.class_map) is not None or is_street_class(name))
        # A detector that also finds the class under its own name merely confuses the two.
        if is_meant or 4 * rightly_named.get(truth, 0) > count:
            continue
        finding = f"{count} of {total} boxes of class {name} that meet an object lie on {truth}"
        if is_left_out and truth not in classes.values():
            raise UqdetError(
                f"{where}: {finding}, which no detection names. Give {_class_map_flag(name, truth)}, "
                f"or {_class_map_flag(name)} to leave them out."
            )
        findings.append(finding)
        flags.append(_class_map_flag(name, truth))
    if not findings:
        return []
    more = f"; and so for {len(findings) - 3} more classes" if len(findings) > 3 else ""
    return [f"{'; '.join(findings[:3])}{more}. If the class ids are mixed up, give {' '.join(flags)}."]
