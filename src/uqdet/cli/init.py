"""`uqdet init`."""

from pathlib import Path
from typing import Annotated, Literal

import typer


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder")],
    study: Annotated[
        Literal["detection", "camvid", "nyu-segmentation", "nyu-depth", "make3d", "mnist", "cifar10"],
        typer.Option(help="Object detection, or segmentation, depth or classification"),
    ] = "detection",
) -> None:
    """Make a new study: the pipeline, its params and its plots, under git and DVC."""
    from uqdet.study.init import create_study

    create_study(folder.expanduser(), None if study == "detection" else study)
    first = "NAME" if study == "detection" else "laptop data.path=PATH"
    print(f"Made a study in {folder}. There, run `dvc repro`, or first `uqdet profile {first}`.")
