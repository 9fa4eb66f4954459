"""`uqdet correct`."""

from pathlib import Path
from typing import Annotated

import typer

from uqdet.cli.options import FORCE, parsed_size

_DONE = {"add": "added", "rename": "given another class", "move": "moved", "remove": "removed"}


def correct(
    decisions: Annotated[Path, typer.Argument(help="The file that was saved on the page of `uqdet review`.")],
    labels: Annotated[Path, typer.Option(help="The labels that were reviewed. They are never changed.")],
    out: Annotated[Path, typer.Option(help="The copy: a file if the labels are one, else a folder or a zip.")],
    images: Annotated[Path | None, typer.Option(help="For YOLO labels without images, as given to review.")] = None,
    image_size: Annotated[str | None, typer.Option(metavar="WxH", help="For YOLO labels, as given to review.")] = None,
    force: Annotated[bool, FORCE] = False,
) -> None:
    """Apply a review's decisions to a copy of the labels, in their own format."""
    from uqdet.api import correct as api

    counts = api.correct(decisions, labels, out, images=images, image_size=parsed_size(image_size), force=force)
    for fix, count in counts.items():
        print(f"{_DONE[fix]:<20} {count:>7,}")
    print(f"\nThe corrected labels: {out}")
