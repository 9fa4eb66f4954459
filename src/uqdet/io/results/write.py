"""Predictions as Parquet, CSV or COCO results."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS, SIDES, as_bounded_xywh, as_xywh
from uqdet.core.covariance import to_xywh
from uqdet.core.errors import UqdetError
from uqdet.core.files import atomic_path
from uqdet.core.outputs import output_file
from uqdet.core.progress import step
from uqdet.io.results.coco import merged_fields
from uqdet.io.results.csv import save_csv
from uqdet.io.results.recognise import PREDICTIONS_FILE
from uqdet.tables.detections import Detections
from uqdet.tables.detections_file import save_detections
from uqdet.tables.names import is_number, steps

_CALIBRATED = {
    "calibrated_score": ["calibrated_score"],
    "calibrated_score_isotonic": ["calibrated_score_isotonic"],
    "calibrated_bbox_std": [f"calibrated_std_{side}" for side in SIDES],
    "inner_bbox": [f"inner_{corner}" for corner in CORNERS],
    "outer_bbox": [f"outer_{corner}" for corner in CORNERS],
    "accepted": ["accepted"],
}
"""The columns of each field that a calibration adds in JSON."""


def validate_output_name(path: str | Path) -> None:
    """Refuse a name whose extension is no format. A command calls it before it spends time predicting."""
    if Path(path).suffix.lower() not in _WRITERS:
        raise UqdetError(f"{path}: the extension picks the format. End the name with .parquet, .csv or .json.")


@step("writing the predictions")
def write_predictions(detections: Detections, path: str | Path, *, force: bool = False) -> None:
    """Write detections to a file, in the format that its extension names.

    Args:
        detections: The detections to write.
        path: A .parquet, .csv or .json file. Parquet and CSV keep every numeric column and every frame. JSON holds
            COCO results, which have no place for a frame without detections.
        force: Let it replace a file that is not one of predictions that uqdet wrote.

    Example:
        >>> uqdet.write_predictions(uqdet.read_predictions("results.json"), "results.parquet")
    """
    validate_output_name(path)
    _WRITERS[Path(path).suffix.lower()](detections, output_file(path, PREDICTIONS_FILE, force=force))


def _save_coco(detections: Detections, path: Path) -> None:
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        file.write("[")
        for count, result in enumerate(coco_results(detections)):
            file.write(("," if count else "") + "\n" + json.dumps(result, allow_nan=False))
        file.write("\n]\n")


def coco_results(detections: Detections) -> Iterator[dict[str, Any]]:
    rows, boxes = detections.rows, detections.boxes
    images, classes = _image_fields(detections), _class_fields(detections)
    numbers = {"bbox": as_xywh(boxes), "score": rows["score"].to_numpy(float)}
    constants = merged_fields(detections.provenance)
    if detections.has("score_var"):
        numbers["score_var"] = rows["score_var"].to_numpy(float)
    if (variance := detections.box_variance()) is not None:
        numbers["bbox_std"] = np.sqrt(variance)
        constants["bbox_family"] = detections.provenance.box_family or "gaussian"
    if detections.has_full_covariance and (covariance := detections.box_covariance()) is not None:
        numbers["bbox_covar"] = to_xywh(covariance)
    calibrated = calibrated_fields(calibrated_columns(rows), slice(None))
    for row, (image, label) in enumerate(zip(rows["image"], rows["label"], strict=True)):
        names = images[image] | classes[label]
        extras = {key: values[row] for key, values in calibrated.items()}
        yield names | {key: values[row].tolist() for key, values in numbers.items()} | constants | extras


def calibrated_columns(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """The columns of `rows` that a calibration added, as floats."""
    names = [name for group in _CALIBRATED.values() for name in group if name in rows]
    return {name: rows[name].to_numpy(float, na_value=np.nan) for name in names}


def calibrated_fields(columns: Mapping[str, np.ndarray], rows: slice) -> dict[str, list[Any]]:
    """Some rows of `calibrated_columns` as JSON values, by the name of their field."""
    fields = {}
    for field, names in _CALIBRATED.items():
        if columns.keys() >= set(names):
            values = np.column_stack([columns[name][rows] for name in names])
            values = as_bounded_xywh(values) if field.endswith("_bbox") else values if len(names) > 1 else values[:, 0]
            fields[field] = (values > 0 if field == "accepted" else values).tolist()
            for row in np.nonzero(~np.isfinite(values))[0].tolist():
                fields[field][row] = None
    return fields


def _image_fields(detections: Detections) -> dict[str, dict[str, Any]]:
    """Each image's fields in COCO results. Another tool's ids stay ids, as a name would overrule them on reading."""
    images = list(detections.frames["image"])
    if detections.provenance.origin.image_ids:
        return {image: {"image_id": int(image) if is_number(image) else image} for image in images}
    return {image: {"image_id": key, "file_name": image} for image, key in _image_ids(images).items()}


def _class_fields(detections: Detections) -> dict[str, dict[str, Any]]:
    classes = dict.fromkeys([*detections.provenance.classes, *detections.rows["label"].unique()])
    kind = detections.provenance.origin.class_ids
    fields = {name: {"category_id": number, "category_name": name} for number, name in enumerate(classes, start=1)}
    for name in filter(str.isdecimal, classes if kind else ()):
        fields[name] = {"category_id": int(name)} | ({"category_name": name} if kind == "text" else {})
    return fields


def _image_ids(images: list[str]) -> dict[str, int | str]:
    """The numbers, where images are named by number as COCO's are. Otherwise the names."""
    stems = [steps(image)[-1] for image in images]
    if all(map(str.isdecimal, stems)) and len(set(map(int, stems))) == len(stems):
        return dict(zip(images, map(int, stems), strict=True))
    return {image: image for image in images}


_WRITERS = {".parquet": save_detections, ".csv": save_csv, ".json": _save_coco}
