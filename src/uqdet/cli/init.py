"""`uqdet init`."""

from pathlib import Path
from typing import Annotated

import typer


def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder")]) -> None:
    """Make a new study: the pipeline, its params and its source, under git and DVC."""
    from uqdet.api.scaffold.create import create_study

    create_study(folder.expanduser())
    print(f"Made a study in {folder}. There, run `dvc repro`, or first `uqdet profile NAME`.")
