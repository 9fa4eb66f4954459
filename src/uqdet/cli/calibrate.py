"""`uqdet calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from uqdet.cli.options import IOU, LABELS, PREDICTIONS, with_read_options
from uqdet.io.results.options import ReadOptions


@with_read_options
def calibrate(
    labels: Annotated[Path, LABELS],
    predictions: Annotated[Path, PREDICTIONS],
    out: Annotated[Path, typer.Option(help="The calibration file to write, as JSON.")],
    precision: Annotated[
        float | None, typer.Option(help="The share of accepted detections that must be right.")
    ] = None,
    miss_rate: Annotated[float | None, typer.Option(help="The share of an image's objects that may be missed.")] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="NAME", help="Set the target for this class alone. Repeatable."),
    ] = None,
    level: Annotated[float, typer.Option(help="The share of objects that the conformal boxes must hold.")] = 0.9,
    iou: Annotated[float, IOU] = 0.5,
    *,
    options: ReadOptions,
) -> None:
    """Fit calibrated scores, box intervals and thresholds for any detector, and say what they promise."""
    from uqdet.api import calibrate as api

    fitted = api.calibrate(
        labels,
        predictions,
        precision=precision,
        miss_rate=miss_rate,
        classes=classes,
        level=level,
        iou=iou,
        out=out,
        **options,
    )
    print(*fitted.promises, f"The calibration, for `uqdet apply`: {out}", sep="\n")
