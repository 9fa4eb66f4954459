"""`export`: write a calibration for a service without Python."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd

from uqdet.calibration.calibrator import Calibrator, as_calibrator
from uqdet.calibration.cuts import require_stated_cut
from uqdet.calibration.fitted import FittedCalibration
from uqdet.core.errors import UqdetError, log_remarks, some
from uqdet.core.files import write_bytes, write_text
from uqdet.core.installation import naming_missing_packages
from uqdet.core.outputs import OutputKind, head, output_file
from uqdet.tables.csv import write_csv

_YAML_START = "# uqdet: accept a detection from this raw score up. null: the class has no threshold.\n"
_FOR_CORRECTED_SCORES = (
    "the export holds only for DETR's corrected scores, as `uqdet predict` gives them. If your service runs DETR "
    "itself, calibrate on its results, or on those of `uqdet predict --scores published`."
)
# In ONNX, the producer's name follows the version of the file format.
_OWN_START = re.compile(rb"\x08.\x12\x05uqdet|class,id,threshold,goal,target\n|" + re.escape(_YAML_START.encode()))
EXPORT_FILE = OutputKind("an exported calibration", lambda path: bool(_OWN_START.match(head(path))))


def export(
    calibration: str | Path | Calibrator, out: str | Path, *, min_score: float | None = None, force: bool = False
) -> None:
    """Write a calibrator as an ONNX graph, or its thresholds as a plain table.

    Args:
        calibration: A calibration file, or a fitted `Calibrator`.
        out: A .onnx file for the graph, which needs the package `onnx`, or a .yaml or .csv file for the thresholds.
        min_score: The score at which the service cuts its detections, as in `Calibrator.load`.
        force: Let `out` replace a file that is not an earlier output of its kind.

    Example:
        >>> uqdet.export("calibration.json", "thresholds.yaml")
    """
    if (suffix := Path(out).suffix.lower()) not in (".onnx", ".yaml", ".yml", ".csv"):
        raise UqdetError(f"{out}: the extension picks the format. End the name with .onnx, .yaml or .csv.")
    path = output_file(out, EXPORT_FILE, calibration, force=force)
    calibrator = as_calibrator(calibration, min_score)
    if not calibrator.fitted.classes:
        raise UqdetError(f"{calibrator.source} does not record its classes. Fit it again with `uqdet calibrate`.")
    if suffix == ".onnx":
        _write_graph(calibrator, path)
    else:
        _write_thresholds(calibrator, path)
    if (form := calibrator.fitted.form) and form.scores == "corrected":
        log_remarks([_FOR_CORRECTED_SCORES])


def _write_graph(calibrator: Calibrator, path: Path) -> None:
    with naming_missing_packages():
        from uqdet.calibration.graph import as_onnx

    fitted = calibrator.fitted
    require_stated_cut(fitted, calibrator.source, calibrator.min_score)
    if not (class_of_id := _class_of_id(fitted)):
        class_of_id = dict(enumerate(fitted.classes or ()))
        numbered = some(f"{number} is {name}" for number, name in class_of_id.items())
        log_remarks([f"the calibration's results had no class ids, so the graph counts classes from 0: {numbered}."])
    write_bytes(path, as_onnx(fitted, class_of_id).SerializeToString())


def _write_thresholds(calibrator: Calibrator, path: Path) -> None:
    fitted = calibrator.fitted
    if not (thresholds := fitted.thresholds):
        raise UqdetError(f"{calibrator.source} has no thresholds. Fit it with --best-f1, --precision or --miss-rate.")
    ids: dict[str, list[str]] = {name: [] for name in fitted.classes or ()}
    for number, name in _class_of_id(fitted).items():
        ids[name].append(str(number))
    scores = {name: thresholds.by_class.get(name) for name in ids}
    if path.suffix.lower() == ".csv":
        table = {"class": list(ids), "id": list(map(" ".join, ids.values())), "threshold": list(scores.values())}
        write_csv(path, pd.DataFrame(table | {"goal": thresholds.goal, "target": thresholds.target}), None)
        return
    lines = []
    for name, score in scores.items():
        # Quoted, and without an exponent, since YAML 1.1 reads `no` as false and `1e-05` as text.
        value = "null" if score is None else np.format_float_positional(score, trim="0")
        comment = f"  # id {', '.join(ids[name])}" if ids[name] else ""
        lines.append(f"{json.dumps(name, ensure_ascii=False)}: {value}{comment}\n")
    write_text(path, _YAML_START + "".join(lines))


def _class_of_id(fitted: FittedCalibration) -> dict[int, str]:
    """The class of each id that the calibration's results had."""
    classes = fitted.classes or {}
    names = {name: name for name in classes} | fitted.class_aliases
    return dict(sorted((int(key), name) for key, name in names.items() if key.isdecimal() and name in classes))
