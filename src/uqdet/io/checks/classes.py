"""Which class each id or name in the results means, judged by the objects that its detections lie on."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.io.checks.evidence import Pairs, confident, outweighs
from uqdet.io.checks.numberings import Numbering, coco_numberings, numberings_of
from uqdet.io.labels.classes import ClassMap, is_street_class, keeping_apart, map_key, resolve
from uqdet.io.results.options import ClassIds, Stated
from uqdet.io.results.raw import RawDetections
from uqdet.tables.labels import Labels
from uqdet.tables.names import renamed
from uqdet.tables.odd_rows import NO_NAME

_PAIRS = 200_000
_LISTED = 10
_MOSTLY, _ENOUGH = 0.7, 4
"""A class is said to lie on another if this share of its boxes do, and at least this many."""


@dataclass(frozen=True)
class _Candidate:
    """One numbering, applied to the ids in use."""

    option: ClassIds
    names: dict[str, str]
    """Of the ids in use that the numbering knows."""
    classes: dict[str, str | None]
    """Of every id in use. None: left out."""
    is_complete: bool
    """Whether every id is one of the labels' classes."""


def stated_classes(raw: RawDetections, stated: Stated) -> RawDetections:
    """Name the classes of results that have no labels.

    An id keeps its number unless COCO's numbering or the class map names it.
    """
    if not stated.class_map and not stated.class_ids:
        return raw
    written = list(raw.rows["label"].unique())
    numbering = coco_numberings().get(stated.class_ids or "labels", {})
    names = {key: numbering.get(int(key), key) for key in _ids_among(written, raw, (), stated)}
    keys = {name: map_key(names.get(name, name), stated.class_map) for name in written}
    classes = {name: names.get(name, name) if key is None else stated.class_map[key] for name, key in keys.items()}
    if stated.class_ids and raw.origin.class_ids:
        raw = raw.read_as(class_ids=stated.class_ids)
    rows = raw.rows.assign(label=renamed(raw.rows["label"], classes)).dropna(subset="label")
    return _with_aliases(replace(raw, rows=rows), classes, stated)


def by_name_or_id(raw: RawDetections, known: Collection[str] | None, stated: Stated) -> RawDetections:
    """Give results that have both names and ids for classes their names.

    They keep their ids if an option speaks of ids, or if no name is among the `known` classes.
    """
    names = raw.class_names.values()
    is_known = known is None or any(resolve(name, list(known), stated.class_map).label for name in names)
    if not names or not is_known or stated.class_ids or not raw.class_names.keys().isdisjoint(stated.class_map):
        return raw
    label = renamed(raw.rows["label"], {key: key for key in raw.rows["label"].unique()} | dict(raw.class_names))
    named = replace(raw, rows=raw.rows.assign(label=label), class_names={})
    return named.with_origin(class_ids=None, class_aliases=dict(raw.class_names))


def with_settled_numbers(raw: RawDetections, labels: Labels) -> RawDetections:
    """Decide whether the class numbers of an array are ids or names.

    They are ids unless every one names a class: where one side counts from 0 and the other from 1, most numbers match
    by chance.
    """
    if raw.origin.class_ids != "array":
        return raw
    numbers = set(filter(str.isdecimal, raw.rows["label"].unique()))
    return raw.with_origin(class_ids="text" if numbers <= set(labels.classes) else "coco")


def with_predicted_classes(labels: Labels, results: Sequence[RawDetections]) -> Labels:
    """Add the detector's classes to labels that list none. A few frames lack objects of some that it knows."""
    predicted = {name for raw in results for name in raw.rows["label"].unique()} - {NO_NAME}
    present = {name.casefold() for name in labels.classes}
    absent = sorted(name for name in predicted if name.casefold() not in present)
    if len(absent) == len(predicted) and labels.classes and not all(map(str.isdigit, [*absent, *present])):
        return labels  # with no class in common they name classes differently, which aligning will say
    ids = labels.category_ids | {name: {name} for name in absent}
    return replace(labels, classes=(*labels.classes, *absent), category_ids=ids)


def align_classes(raw: RawDetections, labels: Labels, stated: Stated) -> RawDetections:
    """Give the results the labels' classes, and leave out others. `raw` bears the labels' image names and pixels."""
    given = stated
    if raw.provenance and not raw.origin.foreign:
        stated = replace(stated, class_map=keeping_apart(raw.provenance.classes, stated.class_map, labels.classes))
    for name, target in stated.class_map.items():
        if target not in (None, "ignore") and resolve(name, labels.classes, stated.class_map).label is None:
            raise UqdetError(
                f"--class-map sends {name} to {target}, which is no class of the labels "
                f"({', '.join(labels.classes[:12])}). Give one of those, or nothing after the = to leave it out."
            )
    names, ids = {name: name for name in raw.rows["label"].unique()}, list[str]()
    if raw.origin.foreign or not all(class_of(name, labels, stated.class_map) for name in names):
        # An id such as `n02084071` belongs to no numbering, and can only be the labels'.
        textual = [key for key in names.keys() - labels.classes if not key.isdecimal()]
        names |= {key: min(own) for key in textual if len(own := labels.category_ids.get(key, ())) == 1}
        met, ids = _objects_met(raw.rows, labels), _ids_among(list(names), raw, labels.classes, stated)
        if ids:
            chosen, remarks = _choose(sorted(ids), met[met["label"].isin(ids)], raw, labels, stated)
            kind = {"ids_from": "YOLO text"} if raw.origin.class_ids == "yolo" else {}
            names, raw = names | chosen.names, raw.read_as(class_ids=chosen.option, **kind).remarking(*remarks)
        met = met.assign(label=renamed(met["label"], names))
        raw = raw.remarking(*_review(met, list(dict.fromkeys(names.values())), raw.where, labels, stated))
    classes = {written: class_of(name, labels, stated.class_map) for written, name in names.items()}
    raw = _with_classes(raw, names, classes, labels, stated.class_map).with_origin(class_ids=None)
    seen = {written: name for written, name in classes.items() if name}
    undetected = _classes_by_id(labels, raw.origin.read_as["class_ids"], given, seen) if ids else {}
    return _with_aliases(raw, undetected | seen, given)


def class_of(name: str, labels: Labels, class_map: ClassMap) -> str | None:
    """The labels' class for a detector's, or None for one to leave out."""
    target = resolve(name, labels.classes, class_map, kitti=True)
    return None if target.ignore else target.label


def left_out(name: str) -> str:
    """What a class is called that the class map leaves out, so that no calibration knows it."""
    return f"{name} (left out)"


def _ids_among(names: list[str], raw: RawDetections, classes: tuple[str, ...], stated: Stated) -> list[str]:
    """The names that are class ids. A number that the class map names is not among them."""
    numbers = [name for name in names if name.isdecimal() and name not in stated.class_map]
    are_names = raw.origin.class_ids == "text" and not stated.class_ids and not set(classes).isdisjoint(numbers)
    return [] if are_names or raw.origin.class_ids is None else numbers


def _with_classes(
    raw: RawDetections, names: dict[str, str], classes: ClassMap, labels: Labels, class_map: ClassMap
) -> RawDetections:
    """Rename the rows and the columns of each class. `names` and `classes` both go by the class as written."""
    if lacking := [written for written, name in classes.items() if name is None]:
        counts = renamed(raw.rows["label"], {written: names[written] for written in lacking}).value_counts()
        if len(lacking) == len(classes) and any(map_key(name, class_map) is None for name in counts.index):
            raise UqdetError(
                f"{raw.where} has only classes that the labels do not: {', '.join(counts.index[:8])}. The labels have "
                f"{', '.join(labels.classes[:12])}. Match them with --class-map, as NAME=CLASS."
            )
        listed = ", ".join(f"{name} ({counts[name]:,})" for name in sorted(counts.index[:_LISTED]))
        if len(rest := counts.iloc[_LISTED:]):
            listed += f", and {len(rest)} more classes ({rest.sum():,})"
        raw = raw.remarking(f"detections of classes that the labels lack are left out: {listed}.")
    rows = raw.rows.assign(label=renamed(raw.rows["label"], classes)).dropna(subset="label")
    columns: dict[str, str] = {}
    for column in rows:
        if per_class := re.fullmatch(r"(score_(?:mean|var)_)(.+)", column):
            name = per_class[1] + (resolve(per_class[2], labels.classes, class_map).label or per_class[2])
            if name not in rows and name not in columns.values():
                columns[column] = name
    return replace(raw, rows=rows.rename(columns=columns))


def _with_aliases(raw: RawDetections, classes: ClassMap, stated: Stated) -> RawDetections:
    """Record what each id or name stood for, so that a calibration can read new results alike."""
    now = {written: name for written, name in classes.items() if name}
    now |= {name: left_out(name) for name, target in stated.class_map.items() if target is None}
    aliases = now | {written: now.get(name, name) for written, name in raw.origin.class_aliases.items()}
    return raw.with_origin(class_aliases={key: name for key, name in sorted(aliases.items()) if key != name})


def _classes_by_id(labels: Labels, chosen: str, stated: Stated, seen: dict[str, str]) -> dict[str, str]:
    """Map the ids that no detection has to their classes.

    Where the numbering was inferred, all those that fit have to agree.
    """
    ids = {key: name for key, name in seen.items() if key.isdecimal() and key not in stated.class_map}
    is_settled = chosen in ("labels", stated.class_ids)
    # Where the labels' files disagree on any id, they have no numbering to go by.
    candidates = [
        {str(key): class_of(name, labels, stated.class_map) for key, name in numbering.items()}
        for option, numbering in numberings_of(labels, list(filter(str.isdecimal, labels.category_ids))).items()
        if option == chosen or not is_settled
    ]
    possible = [each for each in candidates if ids.items() <= each.items()]
    meanings = {key: {each.get(key) for each in possible} for each in possible for key in each}
    agreed = {key: names.pop() for key, names in meanings.items() if len(names) == 1 and key not in stated.class_map}
    return {key: name for key, name in agreed.items() if name}


def _objects_met(rows: pd.DataFrame, labels: Labels) -> pd.DataFrame:
    """For each object that is found, its best detection, with the object's class as `truth`. Lucky hits give none."""
    rows = confident(rows, labels, _PAIRS)
    pairs = Pairs(rows["image"], labels)
    meeting = pairs.meet(rows[CORNERS].to_numpy(float))
    objects, first = np.unique(meeting.object, return_index=True)
    keep = (objects >= 0) & meeting.finds_objects
    return rows[["label"]].iloc[first[keep]].assign(truth=pairs.classes[objects[keep]])


def _choose(
    ids: list[str], met: pd.DataFrame, raw: RawDetections, labels: Labels, stated: Stated
) -> tuple[_Candidate, list[str]]:
    """Pick the numbering that the ids follow, with remarks. Refuse if the boxes contradict it, or leave it open."""
    numberings = numberings_of(labels, ids)
    if stated.class_ids and stated.class_ids not in numberings:
        raise UqdetError(f"--class-ids {stated.class_ids}: these labels have no one id for each class. Use another.")
    is_yolo = not labels.image_ids
    # YOLO's tools have written COCO results with classes counted from 0 and from 1.
    has_plain = "labels" in numberings and (not is_yolo or raw.origin.class_ids == "yolo" or "0" in ids)
    candidates: list[_Candidate] = []
    for option in sorted(numberings, key=lambda option: option != stated.class_ids):
        candidate = _candidate(option, numberings[option], ids, labels, stated)
        if all(candidate.classes != other.classes for other in candidates):
            candidates.append(candidate)
    plain = candidates[0] if has_plain or stated.class_ids else None
    if plain and (plain.is_complete or stated.class_ids):
        better = [each for each in candidates if _clearly_beats(each, plain, met)]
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
    unbeaten = [each for each in candidates if not any(_clearly_beats(other, each, met) for other in candidates)]
    chosen = _only_possible(unbeaten, plain, met, is_numbered="labels" in numberings)
    if chosen is None:
        possible = [each for each in unbeaten if any(each.classes.values())]
        raise _undetermined(possible, ids, met, raw.where, is_numbered="labels" in numberings)
    if chosen is plain:
        # COCO's names are more telling than its numbers, where they mean the same classes.
        coco = _candidate("coco91", numberings["coco91"], ids, labels, stated)
        is_coco = coco.classes == plain.classes and len(coco.names) == len(ids)
        return replace(plain, names=coco.names) if is_coco else plain, []
    return chosen, [f"category_id is read as --class-ids {chosen.option} ({_example(chosen, plain)})."]


def _candidate(option: ClassIds, numbering: Numbering, ids: list[str], labels: Labels, stated: Stated) -> _Candidate:
    names = {key: numbering[int(key)] for key in ids if int(key) in numbering}
    classes = {key: class_of(names[key], labels, stated.class_map) if key in names else None for key in ids}
    is_complete = all(classes.values()) if option.startswith("coco") else len(names) == len(ids)
    # An id without a name must not pass for a class that is named by a number.
    names |= {key: f"id {key}" for key in ids if key not in names and key in labels.classes}
    return _Candidate(option, names, classes, is_complete)


def _only_possible(
    candidates: list[_Candidate], plain: _Candidate | None, met: pd.DataFrame, is_numbered: bool
) -> _Candidate | None:
    """The one numbering that the boxes support, where the ids alone do not settle it, or None.

    Labels without ids give no order to rely on, so every class has to fit.
    """
    if not is_numbered:
        agreeing = [each for each in candidates if _mostly_agrees(each, met) and not _strays(met, each.classes)]
        agreeing = [each for each in agreeing if not any(_leads(other, each, met) for other in agreeing)]
        return agreeing[0] if len(agreeing) == 1 and len(met) >= _ENOUGH else None
    complete = [each for each in candidates if each.is_complete]
    pool = complete or candidates
    pool = [each for each in pool if not any(_leads(other, each, met) for other in pool)]
    if not complete and plain in candidates:  # a detector with more classes than the labels
        return plain if plain in pool or not any(_mostly_agrees(each, met) for each in pool) else None
    if len(pool) != 1 or not (complete or _mostly_agrees(pool[0], met)):
        return None
    return None if plain and _leads(plain, pool[0], met) else pool[0]


def _agrees(candidate: _Candidate, met: pd.DataFrame) -> np.ndarray:
    return np.array([candidate.classes[key] == truth for key, truth in _pairs(met)], bool)


def _pairs(met: pd.DataFrame) -> list[tuple[str, str]]:
    """Each box's class and its object's, as a list. On the few frames of a validation loop, pandas is too slow."""
    return list(zip(met["label"].tolist(), met["truth"].tolist(), strict=True))


def _mostly_agrees(candidate: _Candidate, met: pd.DataFrame) -> bool:
    return len(met) > 0 and bool(_agrees(candidate, met).mean() >= _MOSTLY)


def _tally(first: _Candidate, second: _Candidate, met: pd.DataFrame) -> tuple[int, int, int]:
    """Count the boxes that `first` names rightly, those that `second` does, and all boxes.

    Only the ids that the two read differently count, so that a common class hides no rare one.
    """
    pairs = [
        (*pair, n) for pair, n in Counter(_pairs(met)).items() if first.classes[pair[0]] != second.classes[pair[0]]
    ]
    wins, losses = (sum(n for key, truth, n in pairs if each.classes[key] == truth) for each in (first, second))
    return wins, losses, sum(n for *_, n in pairs)


def _leads(first: _Candidate, second: _Candidate, met: pd.DataFrame) -> bool:
    wins, losses, count = _tally(first, second, met)
    return (wins > 0 and not losses and wins >= _MOSTLY * count) or outweighs(wins, losses)


def _clearly_beats(first: _Candidate, second: _Candidate, met: pd.DataFrame) -> bool:
    wins, losses, count = _tally(first, second, met)
    is_unanimous = wins == count >= _ENOUGH and (first.is_complete or not second.is_complete)
    return is_unanimous or (outweighs(wins, losses) and wins >= 0.6 * count)


def _example(candidate: _Candidate, other: _Candidate | None) -> str:
    telling = [key for key, name in candidate.classes.items() if name and (not other or other.classes[key] != name)]
    return ", ".join(f"{key} is {candidate.classes[key]}" for key in sorted(telling, key=int)[:3]) or "none is a class"


def _undetermined(
    candidates: list[_Candidate], ids: list[str], met: pd.DataFrame, where: str, is_numbered: bool
) -> UqdetError:
    if not is_numbered:  # their order is then uqdet's own, and no advice if the boxes contradict it
        candidates = [each for each in candidates if not _strays(met, each.classes)]
    choices = [each for each in candidates if each.is_complete] or candidates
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
        is_meant |= name == NO_NAME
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
