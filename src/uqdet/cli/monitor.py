"""`uqdet monitor`: the shift alarm on unlabelled predictions."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from uqdet.cli.options import FORCE, SEQUENCES, with_read_options
from uqdet.core.errors import UqdetError
from uqdet.io.results.options import ReadOptions


@with_read_options
def monitor(
    reference: Annotated[Path, typer.Option(help="Predictions on frames without a shift, or a calibration file.")],
    predictions: Annotated[Path, typer.Option(help="The same detector's predictions on the frames to watch.")],
    window: Annotated[int, typer.Option(min=1, max=10**9, help="Consecutive frames that are tested together.")] = 10,
    false_alarms: Annotated[float, typer.Option(help="The share of unshifted windows that may fire.")] = 0.05,
    statistic: Annotated[
        Literal["score", "variance", "adjusted_variance", "detections", "brightness"],
        typer.Option(help="What is compared, one value per frame."),
    ] = "score",
    sequences: Annotated[str, SEQUENCES] = "auto",
    min_score: Annotated[
        float | None, typer.Option(help="The score at which the results were cut. By default it is detected.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write the result to this JSON file.")] = None,
    chart: Annotated[Path | None, typer.Option(help="Draw the result in this PNG, SVG or PDF file.")] = None,
    force: Annotated[bool, FORCE] = False,
    *,
    options: ReadOptions,
) -> None:
    """Test new frames against a reference, without labels. Exits with 1 if the data has shifted."""
    if not 0 < false_alarms < 1:
        raise UqdetError(f"--false-alarms: {false_alarms:g} is not a rate. Give one between 0 and 1, such as 0.05.")
    if min_score is not None and not 0 <= min_score < 1:
        raise UqdetError(f"--min-score: {min_score:g} is not a score. Give one from 0 to under 1.")
    if chart and chart.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UqdetError(f"--chart: {chart} must end in .png, .svg or .pdf.")
    if chart and out and chart.resolve() == out.resolve():
        raise UqdetError(f"--out and --chart both name {out}. Give two files.")

    from uqdet.api.monitor import CHART, RESULT, monitor
    from uqdet.core.files import write_bytes, write_json
    from uqdet.core.outputs import output_file

    out = out and output_file(out, RESULT, reference, predictions, force=force)
    chart = chart and output_file(chart, CHART, reference, predictions, force=force)
    found = monitor(reference, predictions, statistic, window, false_alarms, sequences, min_score, **options)
    print("\n".join(found.lines))
    if out:
        write_json(out, found.as_json())
    if chart:
        write_bytes(chart, found.chart(chart.suffix[1:].lower()))
    if found.shift:
        raise typer.Exit(1)
