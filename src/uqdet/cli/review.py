"""`uqdet review`."""

from pathlib import Path
from typing import Annotated

import typer

from uqdet.cli.options import FORCE, IOU, LABELS, PREDICTIONS, SEQUENCES, with_read_options
from uqdet.io.results.options import ReadOptions


@with_read_options
def review(
    predictions: Annotated[Path, PREDICTIONS],
    out: Annotated[Path, typer.Option(help="The folder for queue.csv and index.html.")],
    labels: Annotated[Path | None, LABELS] = None,
    images: Annotated[Path | None, typer.Option(help="A folder or zip of the images, for the page's crops.")] = None,
    iou: Annotated[float, IOU] = 0.5,
    sequences: Annotated[str, SEQUENCES] = "auto",
    force: Annotated[bool, FORCE] = False,
    *,
    options: ReadOptions,
) -> None:
    """Queue likely label errors and the detector's mistakes. Without labels, rank the frames to label."""
    from uqdet.api import review as api

    queue = api.review(
        labels, predictions, images=images, iou=iou, sequences=sequences, out=out, force=force, **options
    )
    for kind, count in queue["kind"].value_counts().items():
        print(f"{kind:<14} {count:>9,}")
    print(f"\nThe queue: {out / 'queue.csv'}\nThe page: {out / 'index.html'}")
