"""New results come without labels, so the calibration says what their class ids and boxes mean."""

from pathlib import Path

import numpy as np
import pandas as pd

from uqdet.calibration.file import FittedCalibration
from uqdet.calibration.promises import some
from uqdet.core.errors import UqdetError
from uqdet.io.checks.numberings import numberings_by_order
from uqdet.io.labels.classes import map_key, resolve
from uqdet.io.read import GivenPredictions, Read, left_out, read_inputs
from uqdet.io.results.options import ReadOptions, Stated


def read_unmapped(
    results: GivenPredictions, options: ReadOptions, keep_copies: bool = False, images: str | Path | None = None
) -> Read:
    """With the classes as written, for `class_names`."""
    of_boxes: ReadOptions = {**options, "class_map": None, "class_ids": None}
    return read_inputs(None, {"test": [results]}, keep_copies, of_boxes, images).results["test"][0]


def require_same_boxes(read: Read, fitted: FittedCalibration, options: ReadOptions) -> None:
    """A detector whose boxes needed explaining once is likely to write them so again."""
    usual = {"box_format": read.raw.box_format, "box_scale": "fractions" if read.raw.in_fractions else "pixels"}
    for key, own in usual.items():
        if fitted.read_as.get(key, own) != own and options.get(key) is None and read.raw.provenance is None:
            flag = f"--{key.replace('_', '-')}"
            raise UqdetError(
                f"{read.valid.where}: the calibration was fitted on results that were read with {flag} "
                f"{fitted.read_as[key]}. Give that again, or {flag} {own} if these differ."
            )


def class_names(read: Read, fitted: FittedCalibration, options: ReadOptions) -> pd.Series:
    """As the calibration's labels named them. A class that it does not know stays as it is."""
    written, classes, stated = read.valid.detections.rows["label"], list(fitted.classes or ()), Stated.of(options)
    for name, target in stated.class_map.items():
        if target is not None and classes and resolve(name, classes, stated.class_map).label is None:
            raise UqdetError(f"--class-map sends {name} to {target}, which is no class of the calibration.")
    numbering = _other_numbering(read, fitted, stated)

    def class_of(name: str, is_number: bool) -> str:
        if numbering is not None and name.isdecimal() and name not in stated.class_map:
            if int(name) not in numbering:
                return f"id {name}"
            name, is_number = numbering[int(name)], False
        if (key := map_key(name, stated.class_map)) is not None:
            target = stated.class_map[key]
            return left_out(name) if target is None else _resolved(target, classes)
        if is_number:
            return fitted.class_aliases.get(name, name)
        if name.isdecimal() and name in classes:  # an alias would be that of the id
            return name
        return fitted.class_aliases.get(name) or _resolved(name, classes)

    by_name, by_id = ({name: class_of(name, is_number) for name in written.unique()} for is_number in (False, True))
    return written.map(by_name).astype("str").mask(is_id(read, fitted), written.map(by_id).astype("str"))


def is_known(names: pd.Series, fitted: FittedCalibration, where: str) -> pd.Series:
    """Which detections are of the calibration's classes. Refused if none is."""
    known = pd.Series(True, names.index) if fitted.classes is None else names.isin(list(fitted.classes))
    if len(names) and not known.any():
        raise UqdetError(
            f"{where} has {detections_of(names)}, and the calibration knows only {some(list(fitted.classes or ()))}. "
            "Say what its classes are with --class-ids or --class-map."
        )
    return known


def detections_of(names: pd.Series) -> str:
    return f"{len(names):,} detections of {some(sorted(names.unique()))}"


def is_id(read: Read, fitted: FittedCalibration) -> np.ndarray:
    """A CSV does not say whether a number is an id or a name, so it is what it was in the calibration's results."""
    if read.raw.label_is_id is not None:
        return read.raw.label_is_id
    had_ids = "class_ids" in fitted.read_as and read.raw.provenance is None
    return read.raw.rows["label"].str.isdecimal().to_numpy(bool) & had_ids


def _other_numbering(read: Read, fitted: FittedCalibration, stated: Stated) -> dict[int, str] | None:
    """None where ids mean what they did in the calibration's results."""
    then = fitted.read_as.get("class_ids")
    # Ultralytics counts classes from 0 in its text files, and from 1 in its JSON.
    is_same_kind = read.raw.has_label_ids == (fitted.read_as.get("ids_from") == "YOLO text")
    if (
        stated.class_ids is None
        and then
        and not is_same_kind
        and set(read.raw.rows["label"][is_id(read, fitted)]) - set(stated.class_map)
    ):
        raise UqdetError(
            f"{read.valid.where} is of another format than the results that the calibration was fitted on, and may "
            "number classes otherwise. Give --class-ids: from-0 for Ultralytics' text files, from-1 for its JSON."
        )
    if stated.class_ids in (None, then):
        return None
    numberings = numberings_by_order(list(fitted.classes or ()))
    if stated.class_ids not in numberings:
        raise UqdetError(
            f"--class-ids {stated.class_ids}: the calibration does not hold its labels' ids. Give one of "
            f"{', '.join(numberings)}, or name each id with --class-map."
        )
    return numberings[stated.class_ids]


def _resolved(name: str, classes: list[str]) -> str:
    target = resolve(name, classes, {})
    return target.label if target.label and not target.ignore else name
