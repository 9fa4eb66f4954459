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
    decisions: Annotated[
        list[Path] | None, typer.Option(help="A file saved on an earlier page, which is not asked again. Repeatable.")
    ] = None,
    export: Annotated[int, typer.Option(help="Write the top N frames for CVAT and Label Studio.", metavar="N")] = 0,
    pictures: Annotated[int, typer.Option(help="How many frames the page holds pictures of.")] = 200,
    force: Annotated[bool, FORCE] = False,
    *,
    options: ReadOptions,
) -> None:
    """Queue likely label errors and the detector's mistakes. Without labels, rank the frames to label."""
    from uqdet.api import review as api

    queue = api.review(
        labels,
        predictions,
        images=images,
        iou=iou,
        sequences=sequences,
        decisions=decisions or (),
        export=export,
        pictures=pictures,
        out=out,
        force=force,
        **options,
    )
    for kind, count in queue["kind"].value_counts().items():
        print(f"{kind:<14} {count:>9,}")
    print(f"\nThe queue: {out / 'queue.csv'}\nThe page: {out / 'index.html'}")
    if export and len(queue):
        print(f"To label: {out / 'cvat'} or {out / 'label-studio'}")
