"""`uqdet merge`."""

from pathlib import Path
from typing import Annotated

import typer

from uqdet.cli.options import FORCE, with_read_options
from uqdet.core.defaults import BOX_PRIOR
from uqdet.io.results.options import MergeMethod, ReadOptions


@with_read_options
def merge(
    files: Annotated[list[Path], typer.Argument(help="The results of each pass, over the same images")],
    out: Annotated[Path, typer.Option(help="A .parquet, .csv or COCO .json file")],
    method: Annotated[MergeMethod | None, typer.Option(help="What made the passes differ")] = None,
    iou: Annotated[float, typer.Option(help="Boxes of a class that overlap this much are one object")] = 0.5,
    box_prior: Annotated[
        float, typer.Option(help="A side's usual error as a share of the box's size; 0 for the plain variance")
    ] = BOX_PRIOR,
    force: Annotated[bool, FORCE] = False,
    *,
    options: ReadOptions,
) -> None:
    """Merge several passes of any detector into detections with a variance of score and box."""
    from uqdet.api.merge import merge

    merged = merge(files, method=method, iou=iou, box_prior=box_prior, out=out, force=force, **options)
    print(f"{len(merged.rows):,} detections in {len(merged.frames):,} images, from {len(files)} passes: {out}")
