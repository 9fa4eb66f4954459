"""`uqdet export`."""

from pathlib import Path
from typing import Annotated

import typer

from uqdet.cli.options import CALIBRATION, FORCE, MIN_SCORE


def export(
    calibration: Annotated[Path, CALIBRATION],
    out: Annotated[Path, typer.Option(help="A .onnx file for the graph, or a .yaml or .csv file for the thresholds.")],
    min_score: Annotated[float | None, MIN_SCORE] = None,
    force: Annotated[bool, FORCE] = False,
) -> None:
    """Write a calibration for a service without Python: as an ONNX graph, or as each class's threshold."""
    from uqdet.api import export as api

    api.export(calibration, out, min_score=min_score, force=force)
    print(out)
