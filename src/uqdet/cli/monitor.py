"""`uqdet monitor`: the shift alarm on unlabelled predictions."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from uqdet.cli.options import with_read_options
from uqdet.core.errors import UqdetError
from uqdet.io.results.options import ReadOptions

SIGNIFICANCE = 0.01


@with_read_options
def monitor(
    reference: Annotated[Path, typer.Option(help="Predictions on frames without a shift, or a calibration file.")],
    predictions: Annotated[Path, typer.Option(help="The same detector's predictions on the frames to watch.")],
    window: Annotated[int, typer.Option(help="Consecutive frames that are tested together.")] = 10,
    false_alarms: Annotated[float, typer.Option(help="The share of unshifted windows that may fire.")] = 0.05,
    statistic: Annotated[
        Literal["score", "variance", "adjusted_variance", "detections", "brightness"],
        typer.Option(help="What is compared, one value per frame."),
    ] = "score",
    *,
    options: ReadOptions,
) -> None:
    """Test windows of frames against a reference. Exits with 1 if significantly more fire than chance explains."""
    if window < 1:
        raise UqdetError(f"--window: {window} is not a number of frames. Give 1 or more.")
    if not 0 < false_alarms < 1:
        raise UqdetError(f"--false-alarms: {false_alarms:g} is not a rate. Give one between 0 and 1, such as 0.05.")

    from uqdet.api.monitor import values_to_watch
    from uqdet.monitoring.alarm import watch

    known, stream, images = values_to_watch(reference, predictions, statistic, **options)
    if len(images) < window:
        raise UqdetError(
            f"{predictions} has {len(images)} frames to test, fewer than one window of {window}. Lower --window."
        )
    result = watch(known, stream, window, false_alarms)

    for number in result.fired.nonzero()[0]:
        first, last = images[number * window], images[(number + 1) * window - 1]
        print(
            f"window {number + 1} ({first} to {last}): {statistic} is {'higher' if result.higher[number] else 'lower'}"
        )
    shifted = result.p_value <= SIGNIFICANCE
    print(
        f"{result.fired.sum()} of {len(result.fired)} windows fired, and {result.expected:.2g} are expected by chance "
        f"(p = {result.p_value:.2g}): {'the data has shifted' if shifted else 'no significant excess'}."
    )
    if rest := len(images) % window:
        print(f"The last {rest} of the frames fill no window and were not tested.")
    print("The test assumes independent frames, which consecutive frames of a video are not.")
    if shifted:
        raise typer.Exit(1)
