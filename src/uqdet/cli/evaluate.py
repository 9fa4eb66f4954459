"""`uqdet evaluate`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from uqdet.cli.options import FORCE, IOU, LABELS, SEQUENCES, with_read_options
from uqdet.core.allocator import reuse_freed_memory
from uqdet.core.collector import collector_paused
from uqdet.io.results.options import ReadOptions


@with_read_options
def evaluate(
    labels: Annotated[Path, LABELS],
    predictions: Annotated[
        list[Path],
        typer.Option(help="A file of results, or a folder of text results. Repeat it to compare with the first."),
    ],
    out: Annotated[Path, typer.Option(help="The folder for summary.json, the tables and the report.")],
    shifted: Annotated[
        list[Path] | None, typer.Option(help="Predictions on shifted frames, labelled or not; one per --predictions.")
    ] = None,
    fit: Annotated[
        list[Path] | None, typer.Option(help="Predictions on labelled frames to calibrate on; one per --predictions.")
    ] = None,
    images: Annotated[
        Path | None, typer.Option(help="A folder or zip of the images, for the gallery and their EXIF rotation.")
    ] = None,
    iou: Annotated[float | None, IOU] = None,
    sequences: Annotated[str, SEQUENCES] = "auto",
    pairs: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A key of the analyses. Repeatable.")
    ] = None,
    fail_if_worse: Annotated[
        list[str] | None,
        typer.Option(metavar="METRIC", help="Exit with 1 if a later detector is worse than the first. Repeatable."),
    ] = None,
    force: Annotated[bool, FORCE] = False,
    *,
    options: ReadOptions,
) -> None:
    """Run every analysis that any detector's predictions allow, and write the report."""
    with collector_paused():
        from uqdet.api.evaluate import run
        from uqdet.api.evaluate.gate import gates_for, judge
        from uqdet.api.evaluate.settings import parse_pairs, resolve_settings

    reuse_freed_memory()
    sys.setswitchinterval(2e-4)  # a thread that returns from NumPy would wait 5 ms for the interpreter
    settings = parse_pairs(pairs or ())
    gates = gates_for(fail_if_worse or (), len(predictions), resolve_settings(settings, iou)["statistics"]["iou"])
    result = run.evaluate(
        labels,
        predictions,
        shifted=shifted,
        fit=fit,
        out=out,
        force=force,
        images=images,
        iou=iou,
        sequences=sequences,
        settings=settings,
        **options,
    )
    shown = {
        key: value
        for key, value in result.summary.items()
        if "." in key or len(predictions) == 1 or key in ("data", "settings")
    }
    width = max(map(len, shown))
    for key, value in shown.items():
        if value is not None:
            print(f"{key:<{width}}  {value if isinstance(value, str) else format(value, '.4f')}")
    print("", *filter(None, [result.on_a_part, result.sequences]), f"The report: {out / 'index.html'}", sep="\n")
    verdicts = [verdict for gate in gates for verdict in judge(gate, result)]
    for _, line in verdicts:
        print(line)
    if any(worse for worse, _ in verdicts):
        raise typer.Exit(1)
