"""Merging results that are already there, in files or in memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack, get_args

from uqdet.api.merge.agreement import merged_provenance, require_comparable, weak_agreement
from uqdet.api.merge.table import merged_detections
from uqdet.api.outputs import output_file
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.io.memory import is_path
from uqdet.io.read import GivenPredictions, read
from uqdet.io.results.options import MergeMethod, ReadOptions
from uqdet.io.results.write import validate_output_name, write_predictions
from uqdet.tables.detections import Detections


def merge(
    results: Sequence[GivenPredictions],
    *,
    method: MergeMethod | None = None,
    iou: float = 0.5,
    out: str | Path | None = None,
    **options: Unpack[ReadOptions],
) -> Detections:
    """Merge several passes over the same images into one set of detections.

    Args:
        results: One entry for each pass, in any form that `evaluate` takes, and in any order.
        method: What made the passes differ: "dropout", "augmentation" or "ensemble".
        iou: Boxes of a class that overlap by this much are one object.
        out: A .parquet, .csv or .json file to write.
        **options: How to read the results, such as `box_format`. See `read_predictions`.

    Returns:
        The merged detections, with the variance of each score and box side.

    Example:
        >>> merged = uqdet.merge(["seed0.json", "seed1.json", "seed2.json"], method="ensemble")
    """
    if is_path(results) or not isinstance(results, Sequence) or len(results) < 2:
        raise UqdetError("one pass has no spread. Give the results of at least two.")
    validate_settings(method, iou)
    if out is not None:
        validate_output_name(out)
        out = output_file(out, *results)
    passes = read(None, *results, **options).results["test"]
    names = [str(given) if is_path(given) else f"pass {number}" for number, given in enumerate(results, start=1)]
    log_remarks(require_comparable(passes, names))
    provenance = merged_provenance(passes, method, iou, Path(out).stem if out else "merged")
    merged = merged_detections(passes, iou, provenance)
    log_remarks(weak_agreement(merged, len(passes)))
    if out is not None:
        write_predictions(merged, out)
    return merged


def validate_settings(method: MergeMethod | None, iou: float) -> None:
    if method not in (None, *get_args(MergeMethod)):
        raise UqdetError(f"method is {method!r}. Give one of {', '.join(get_args(MergeMethod))}.")
    if not 0 < iou < 1:
        raise UqdetError(f"iou is {iou}. Give an overlap between 0 and 1, such as 0.5.")
