"""`uqdet calibrate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from uqdet.cli.options import FORCE, IOU, LABELS, PREDICTIONS, SEQUENCES, with_read_options
from uqdet.core.defaults import MIN_PER_CLASS, MIN_STD
from uqdet.io.results.options import ReadOptions


@with_read_options
def calibrate(
    labels: Annotated[Path, LABELS],
    predictions: Annotated[Path, PREDICTIONS],
    out: Annotated[Path, typer.Option(help="The calibration file to write, as JSON.")],
    precision: Annotated[
        float | None, typer.Option(help="The share of accepted detections that must be right.")
    ] = None,
    miss_rate: Annotated[float | None, typer.Option(help="The share of all objects that may be missed.")] = None,
    per_image: Annotated[
        bool, typer.Option("--per-image", help="Make the miss rate a mean over images, kept only on average.")
    ] = False,
    best_f1: Annotated[
        bool, typer.Option("--best-f1", help="In place of a target: each class's threshold with the best F1.")
    ] = False,
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="NAME", help="Set the target for this class alone. Repeatable."),
    ] = None,
    level: Annotated[float, typer.Option(help="The share of objects that the conformal boxes must hold.")] = 0.9,
    iou: Annotated[float, IOU] = 0.5,
    score_map: Annotated[
        Literal["auto", "learned", "platt", "isotonic"],
        typer.Option(help="What gives the calibrated score. auto chooses by cross-validation."),
    ] = "auto",
    min_per_class: Annotated[
        int, typer.Option(help="Right detections, and as many wrong, that give a class its own Platt or isotonic map.")
    ] = MIN_PER_CLASS,
    min_std: Annotated[float, typer.Option(help="The floor under the detector's standard deviations, px.")] = MIN_STD,
    frames: Annotated[Path | None, typer.Option(help="Fit only on the frames that this text file names.")] = None,
    sequences: Annotated[str, SEQUENCES] = "auto",
    images: Annotated[
        Path | None, typer.Option(help="A folder or zip of the images, for their sizes and EXIF rotation.")
    ] = None,
    force: Annotated[bool, FORCE] = False,
    *,
    options: ReadOptions,
) -> None:
    """Fit calibrated scores, box intervals and thresholds for any detector, and say what they promise."""
    from uqdet.api import calibrate as api

    calibrator = api.calibrate(
        labels,
        predictions,
        precision=precision,
        miss_rate=miss_rate,
        per_image=per_image,
        best_f1=best_f1,
        classes=classes,
        level=level,
        iou=iou,
        score_map=score_map,
        min_per_class=min_per_class,
        min_std=min_std,
        frames=frames,
        sequences=sequences,
        images=images,
        out=out,
        force=force,
        **options,
    )
    if calibrator.sequences:
        print(calibrator.sequences)
    print(*calibrator.promises, f"The calibration, for `uqdet apply`: {out}", sep="\n")
