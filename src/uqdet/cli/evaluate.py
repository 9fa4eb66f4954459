"""`uqdet evaluate`."""

from pathlib import Path
from typing import Annotated

import typer


def evaluate(
    labels: Annotated[Path, typer.Option(help="A file, folder or zip of BDD100K, COCO, YOLO or KITTI labels.")],
    predictions: Annotated[
        list[Path],
        typer.Option(help="uqdet's own file, Scalabel JSON or COCO results. Repeat it to compare with the first."),
    ],
    out: Annotated[Path, typer.Option(help="The folder for summary.json, the tables and the report.")],
    shifted: Annotated[
        list[Path] | None, typer.Option(help="Predictions on shifted frames, labelled or not; one per --predictions.")
    ] = None,
    fit: Annotated[
        list[Path] | None, typer.Option(help="Predictions on labelled frames to calibrate on; one per --predictions.")
    ] = None,
) -> None:
    """Run every analysis that any detector's predictions allow, and write the report."""
    from uqdet.api.evaluate import run

    summary = run.evaluate(labels, predictions, shifted=shifted, fit=fit, out=out).summary
    shown = {key: value for key, value in summary.items() if "." in key or len(predictions) == 1 or key == "data"}
    width = max(map(len, shown))
    for key, value in shown.items():
        if value is not None:
            print(f"{key:<{width}}  {value if isinstance(value, str) else format(value, '.4f')}")
    print(f"\nThe report, which says what was skipped and why: {out / 'index.html'}")
