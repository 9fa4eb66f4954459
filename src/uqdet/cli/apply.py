"""`uqdet apply`."""

from pathlib import Path
from typing import Annotated

import typer

from uqdet.cli.options import CALIBRATION, FORCE, MIN_SCORE, with_read_options
from uqdet.io.results.options import ReadOptions


@with_read_options
def apply(
    calibration: Annotated[Path, CALIBRATION],
    results: Annotated[Path, typer.Argument(help="The same detector's results on any frames.")],
    out: Annotated[
        Path,
        typer.Option(
            help="A .json, .csv or .parquet file; for MOTChallenge, KITTI tracking or VisDrone also a .txt, a .zip or "
            "a folder. In the format of RESULTS, it keeps their fields."
        ),
    ],
    images: Annotated[
        Path | None, typer.Option(help="A folder or zip of the images, whose sizes YOLO's text results need.")
    ] = None,
    min_score: Annotated[float | None, MIN_SCORE] = None,
    force: Annotated[bool, FORCE] = False,
    *,
    options: ReadOptions,
) -> None:
    """Add calibrated scores, box intervals and `accepted` to each detection. Needs no labels and no model."""
    from uqdet.api import apply as api

    rows = api.apply(calibration, results, images=images, min_score=min_score, out=out, force=force, **options).rows
    accepted = f", {rows['accepted'].sum():,} accepted" if "accepted" in rows else ""
    print(f"{len(rows):,} detections{accepted}: {out}")
