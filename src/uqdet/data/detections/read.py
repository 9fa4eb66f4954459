"""Predictions in any supported format, checked and aligned to the labels."""

import logging
import re
from pathlib import Path
from typing import Literal

import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.core.labels import Labels
from uqdet.data.detections.align import check_sizes, class_names, image_names
from uqdet.data.detections.coco import read_coco
from uqdet.data.detections.csv import read_csv
from uqdet.data.detections.parquet import load_detections
from uqdet.data.detections.raw import RawDetections, frames_named
from uqdet.data.detections.scalabel import read_scalabel
from uqdet.data.detections.table import Detections, Provenance
from uqdet.data.detections.validation import check_classes, check_convention, check_order, check_values
from uqdet.data.jsonfile import JsonFile
from uqdet.data.labels.classes import ClassMap, resolve
from uqdet.data.labels.scalabel import is_scalabel
from uqdet.images.source import SingleFile

Listing = Literal["every", "stated", "none"]
"""Of the frames without detections, a file lists every one (uqdet's own), those that its tool stated, or none."""


def read_predictions(
    path: str | Path,
    labels: Labels | None = None,
    *,
    class_map: ClassMap | None = None,
    frames: Literal["labelled", "named"] = "labelled",
) -> Detections:
    """Read uqdet's Parquet or CSV, Scalabel JSON or COCO results. With `labels`, images and classes get their names.

    uqdet's own files list every frame that was seen, and those are the result's frames. Other files cannot tell a
    frame without detections from one never seen. There, `frames="labelled"` counts every labelled frame of the parts
    (train, val) that the file touches, and `"named"` only the frames that it names. Remarks are logged.
    """
    return read_with_listing(path, labels, class_map=class_map, frames=frames)[0]


def read_with_listing(
    path: str | Path,
    labels: Labels | None = None,
    *,
    class_map: ClassMap | None = None,
    frames: Literal["labelled", "named"] = "labelled",
) -> tuple[Detections, Listing]:
    """As `read_predictions`, and whether the file lists the frames without detections."""
    path = Path(path).expanduser()
    raw = _read_raw(path, labels)
    check_values(raw, path)
    rows, seen, remarks = raw.rows, raw.frames, list(raw.remarks)
    provenance = raw.provenance or _provenance(raw, path, labels)
    if labels is not None:
        images = image_names(list(seen["image"]), labels, path)
        rows = rows.assign(image=rows["image"].map(images).astype("str"))
        seen = seen.assign(image=seen["image"].map(images).astype("str")).drop_duplicates("image")
        check_sizes(seen, labels, path)
        rows, on_classes = _with_classes_of(labels, rows, class_map or {}, path)
        remarks += on_classes
        if raw.provenance is None:
            remarks += check_convention(raw, rows, labels, path) or check_classes(rows, labels)
        if frames == "labelled" and not raw.lists_every_frame:
            seen, on_frames = _with_labelled_frames(seen, labels)
            remarks += on_frames
        seen = _with_sizes_of(labels, seen)
        provenance = provenance.model_copy(update={"classes": labels.classes})
    if raw.provenance is None:
        check_order(raw)
    if path.suffix.lower() != ".parquet" and raw.layout != "inclusive":
        # A copy would count as a false positive. Scalabel's repeats come as whole frames, which its reader drops.
        repeated = rows.duplicated(["image", "label", *CORNERS, "score"])
        if repeated.any():
            remarks.append(f"exact copies of another detection are left out: {repeated.sum():,}.")
            rows = rows[~repeated]
    for remark in remarks:
        logging.getLogger("uqdet").warning("warning: %s: %s", path, remark)
    rows = rows.assign(score=rows["score"].clip(upper=1)).reset_index(drop=True)
    return Detections(rows, seen, provenance), _listing(raw)


def _listing(raw: RawDetections) -> Listing:
    if raw.lists_every_frame:
        return "every"
    # A CSV has a place for an empty frame, but few tools use it, so it has to show one.
    has_empty = not raw.frames["image"].isin(raw.rows["image"]).all()
    return "stated" if raw.layout == "inclusive" or has_empty else "none"


def _read_raw(path: Path, labels: Labels | None) -> RawDetections:
    if not path.is_file():
        raise UqdetError(f"{path} is not a file. Give predictions as one .parquet, .csv or .json file.")
    suffix = path.suffix.lower()
    if suffix == ".json":
        return _read_json(JsonFile(SingleFile(path), path.name), labels)
    if suffix in (".csv", ".tsv"):
        return read_csv(path)
    if suffix != ".parquet":
        raise UqdetError(f"{path} is not a .parquet, .csv or .json file. Give predictions in one of these formats.")
    own = load_detections(path)
    return RawDetections(
        own.rows, own.frames, lambda row: f"{path}, row {row + 1}", provenance=own.provenance, lists_every_frame=True
    )


def _read_json(file: JsonFile, labels: Labels | None) -> RawDetections:
    if is_scalabel(file) and "bbox" not in file.first():
        return read_scalabel(file)
    if file.first() or file.whole == []:
        return read_coco(file, None, labels)
    if file.first("annotations"):
        return read_coco(file, "annotations", labels)
    raise UqdetError(f"{file.where} holds neither COCO results nor Scalabel frames. Give one of those, CSV or Parquet.")


def _provenance(raw: RawDetections, path: Path, labels: Labels | None) -> Provenance:
    has_variance = raw.rows.filter(regex="_var_left$").notna().any(axis=None)
    return Provenance(
        name=path.stem,
        title=path.stem,
        classes=tuple(sorted(raw.rows["label"].unique())),
        box_family=raw.family or "gaussian" if has_variance else None,
        data_kind=labels.kind if labels else "custom",
    )


def _with_classes_of(
    labels: Labels, rows: pd.DataFrame, class_map: ClassMap, path: Path
) -> tuple[pd.DataFrame, list[str]]:
    names, remarks = class_names(rows["label"].value_counts(), labels.classes, class_map, path)
    rows = rows.assign(label=rows["label"].map(names).astype("str")).dropna(subset="label")
    renamed: dict[str, str] = {}
    for column in rows:
        if per_class := re.fullmatch(r"(score_(?:mean|var)_)(.+)", column):
            name = per_class[1] + (resolve(per_class[2], labels.classes, class_map).label or per_class[2])
            if name not in rows and name not in renamed.values():
                renamed[column] = name
    return rows.rename(columns=renamed), remarks


def _with_labelled_frames(seen: pd.DataFrame, labels: Labels) -> tuple[pd.DataFrame, list[str]]:
    labelled = labels.frames
    is_named = labelled["image"].isin(seen["image"])
    in_play = labelled["part"].isin(labelled.loc[is_named, "part"]) | seen.empty
    unnamed = list(labelled.loc[in_play & ~is_named, "image"])
    remarks = []
    if unnamed:
        remarks.append(
            f"{len(unnamed):,} of {in_play.sum():,} labelled frames are not in it; their objects are missed."
        )
    if not in_play.all():
        remarks.append(f"{(~in_play).sum():,} labelled frames are left out, in parts that it has no frame of.")
    frames = pd.concat([seen, frames_named(unnamed)]).set_index("image")
    return frames.loc[labelled.loc[in_play, "image"]].reset_index(), remarks


def _with_sizes_of(labels: Labels, seen: pd.DataFrame) -> pd.DataFrame:
    sizes = labels.frames.set_index("image").reindex(index=seen["image"], columns=["width", "height"])
    return seen.reset_index(drop=True).fillna(sizes.astype(float).reset_index(drop=True))
