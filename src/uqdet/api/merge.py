"""`merge`: several passes of any detector become one set of detections with a spread."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from uqdet.analysis.merging import merge_passes, validate_settings
from uqdet.core.defaults import BOX_PRIOR
from uqdet.core.errors import UqdetError
from uqdet.core.outputs import output_file
from uqdet.io.memory import is_path
from uqdet.io.read import GivenPredictions
from uqdet.io.results.options import MergeMethod, ReadOptions
from uqdet.io.results.recognise import PREDICTIONS_FILE
from uqdet.io.results.write import validate_output_name, write_predictions
from uqdet.tables.detections import Detections


def merge(
    results: Sequence[GivenPredictions],
    *,
    method: MergeMethod | None = None,
    iou: float = 0.5,
    box_prior: float = BOX_PRIOR,
    out: str | Path | None = None,
    force: bool = False,
    **options: Unpack[ReadOptions],
) -> Detections:
    """Merge several passes over the same images into one set of detections.

    Args:
        results: One entry for each pass, in any form that `evaluate` takes, and in any order.
        method: What made the passes differ: "dropout", "augmentation" or "ensemble".
        iou: Boxes of a class that overlap by this much are one object.
        box_prior: What the variance of the boxes is shrunk toward: a side's standard deviation as a share of the
            box's width or height. 0 gives the plain sample variance.
        out: A .parquet, .csv or .json file to write.
        force: Let `out` replace a file that is not an earlier output of its kind.
        **options: How to read the results, such as `box_format`. See `read_predictions`. A key of
            `class_map` such as "seed1.json:0" or "pass 2:0" holds for that pass alone.

    Returns:
        The merged detections, with the variance of each score and box side.

    Example:
        >>> merged = uqdet.merge(["seed0.json", "seed1.json", "seed2.json"], method="ensemble")
    """
    if is_path(results) or not isinstance(results, Sequence) or len(results) < 2:
        raise UqdetError("one pass has no spread. Give the results of at least two.")
    validate_settings(method, iou, box_prior)
    if out is not None:
        validate_output_name(out)
        out = output_file(out, PREDICTIONS_FILE, *results, force=force)
    merged = merge_passes(results, method, iou, box_prior, options, Path(out).stem if out else "merged")
    if out is not None:
        write_predictions(merged, out, force=force)
    return merged
