"""New results come without labels, so a calibration says what their class ids and boxes mean."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Protocol

import pandas as pd

from uqdet.core.errors import UqdetError, some
from uqdet.io.checks.classes import left_out
from uqdet.io.checks.numberings import Numbering, numberings_by_order
from uqdet.io.labels.classes import map_key, resolve
from uqdet.io.results.options import Stated
from uqdet.io.results.raw import RawDetections
from uqdet.tables.names import is_among, renamed


class Precedent(Protocol):
    """How a calibration's results were read: the labels' classes, if it records them, and two fields of Origin."""

    @property
    def classes(self) -> Collection[str] | None: ...
    @property
    def class_aliases(self) -> Mapping[str, str]: ...
    @property
    def read_as(self) -> Mapping[str, str]: ...


def require_boxes_like(raw: RawDetections, like: Precedent, stated: Stated) -> None:
    """Ask again for the box options that the calibration's results needed. A detector rarely changes its format."""
    scale = raw.origin.read_as.get("box_scale", "fractions" if raw.in_fractions else "pixels")
    for key, own in {"box_format": raw.origin.box_format, "box_scale": scale}.items():
        if raw.origin.foreign and like.read_as.get(key, own) != own and getattr(stated, key) is None:
            flag, when = (
                f"--{key.replace('_', '-')}",
                "again" if raw.provenance is None else "where these are first read",
            )
            raise UqdetError(
                f"{raw.where}: the calibration was fitted on results that were read with {flag} {like.read_as[key]}. "
                f"Give that {when}, or {flag} {own} if these differ."
            )


def classes_like(raw: RawDetections, like: Precedent, stated: Stated, keep_all: bool) -> RawDetections:
    """Name the classes as the calibration's labels did. Those that it does not know stay only with `keep_all`."""
    classes, written = list(like.classes or ()), list(raw.rows["label"].unique())
    for name, target in stated.class_map.items():
        if target is not None and classes and resolve(name, classes, stated.class_map).label is None:
            raise UqdetError(f"--class-map sends {name} to {target}, which is no class of the calibration.")
    # A CSV does not say whether a number is an id or a name, so it is what it was in the calibration's results.
    kind = raw.origin.class_ids
    has_ids = kind is not None and (kind != "text" or "class_ids" in like.read_as)
    in_use = has_ids and any(name.isdecimal() and name not in stated.class_map for name in written)
    numbering = _other_numbering(raw, like, stated, in_use)

    def resolved(name: str) -> str:
        target = resolve(name, classes, {})
        return target.label if target.label and not target.ignore else name

    def class_of(name: str) -> str:
        is_id = has_ids and name.isdecimal()
        if numbering is not None and name.isdecimal() and name not in stated.class_map:
            if int(name) not in numbering:
                return f"id {name}"
            name, is_id = numbering[int(name)], False
        if (key := map_key(name, stated.class_map)) is not None:
            target = stated.class_map[key]
            return left_out(name) if target is None else resolved(target)
        if not is_id and name.isdecimal() and name in classes:  # an alias would be that of the id
            return name
        return like.class_aliases.get(name, name if is_id else resolved(name))

    names = {name: class_of(name) for name in written}
    label = renamed(raw.rows["label"], names)
    unwanted = {left_out(name) for name in written}
    known = is_among(label, set(names.values()) - unwanted if like.classes is None else classes)
    if classes and len(label) and not known.any():
        raise UqdetError(
            f"{raw.where} has {_counted(label)}, and the calibration knows only {some(classes)}. "
            "Say what its classes are with --class-ids or --class-map."
        )
    raw = replace(raw, rows=raw.rows.assign(label=label)).with_origin(class_ids=None if classes else kind)
    if keep_all or known.all():
        return raw
    remark = f"{_counted(label[~known])} are left out: the calibration has no such class."
    return replace(raw, rows=raw.rows[known]).remarking(remark)


def _other_numbering(raw: RawDetections, like: Precedent, stated: Stated, has_ids: bool) -> Numbering | None:
    """The numbering that the user stated, or None where ids mean what they did in the calibration's results."""
    then = like.read_as.get("class_ids")
    # Ultralytics counts classes from 0 in its text files, and from 1 in its JSON.
    is_same_kind = (raw.origin.class_ids == "yolo") == (like.read_as.get("ids_from") == "YOLO text")
    if stated.class_ids is None and then and has_ids and not is_same_kind:
        raise UqdetError(
            f"{raw.where} is of another format than the results that the calibration was fitted on, and may "
            "number classes otherwise. Give --class-ids: from-0 for Ultralytics' text files, from-1 for its JSON."
        )
    if stated.class_ids in (None, then):
        return None
    numberings = numberings_by_order(list(like.classes or ()))
    if stated.class_ids not in numberings:
        raise UqdetError(
            f"--class-ids {stated.class_ids}: the calibration does not hold its labels' ids. Give one of "
            f"{', '.join(numberings)}, or name each id with --class-map."
        )
    return numberings[stated.class_ids]


def _counted(label: pd.Series) -> str:
    return f"{len(label):,} detections of {some(sorted(label.unique()))}"
