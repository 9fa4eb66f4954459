"""`uqdet audit`: precision and recall on unlabelled frames, from the labels of a few."""

from pathlib import Path
from typing import Annotated

import typer

from uqdet.cli.options import CALIBRATION, FORCE, LABELS, parsed_class_map, parsed_size, with_read_options
from uqdet.core.errors import UqdetError
from uqdet.io.results.options import ReadOptions

audit = typer.Typer(
    help="Measure precision and recall on unlabelled frames, from the labels of a few.", rich_markup_mode=None
)
_FOLDER = typer.Argument(metavar="DIR", help="The folder that `uqdet audit plan` wrote.")
_IMAGES = typer.Option(
    help="A folder or zip of the images. The frames to label are exported for CVAT and Label Studio."
)


@audit.command()
@with_read_options
def plan(
    calibration: Annotated[Path, CALIBRATION],
    results: Annotated[Path, typer.Argument(help="The same detector's results on the frames to audit.")],
    out: Annotated[Path, typer.Option(help="The audit's folder. Its sample.csv lists the frames to label.")],
    frames: Annotated[int, typer.Option(min=10, help="How many frames to label.")] = 50,
    all_frames: Annotated[
        Path | None,
        typer.Option(help="Every frame that the detector saw: a text file of names, a folder, a zip or a COCO file."),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed draws the same frames.")] = 0,
    threshold: Annotated[
        float | None, typer.Option(help="The score from which you accept detections, in place of the calibration's.")
    ] = None,
    versus: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="CALIBRATION RESULTS", help="A second detector, to audit on the same frames."),
    ] = None,
    images: Annotated[Path | None, _IMAGES] = None,
    force: Annotated[bool, FORCE] = False,
    *,
    options: ReadOptions,
) -> None:
    """Draw the frames to label, and say how wide the intervals will be."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise UqdetError(f"--threshold: {threshold:g} is not a score. Give one from 0 to 1, such as 0.25.")

    from uqdet.api.audit.plan import plan_audit

    detectors = [(calibration, results), versus] if versus else [(calibration, results)]
    print(*plan_audit(detectors, out, frames, all_frames, seed, threshold, images, force, **options), sep="\n")


@audit.command()
def score(
    folder: Annotated[Path, _FOLDER],
    labels: Annotated[Path, LABELS],
    fail_if_broken: Annotated[
        bool, typer.Option("--fail-if-broken", help="Exit with 1 if the calibration's promise is broken.")
    ] = False,
    class_map: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=CLASS", help="The class for a name in the labels; NAME= for none. Repeatable."),
    ] = None,
    images: Annotated[
        Path | None, typer.Option(help="A folder or zip of the images, for their sizes and EXIF rotation.")
    ] = None,
    image_size: Annotated[
        str | None, typer.Option(metavar="WxH", help="The size of the images, for YOLO labels without them.")
    ] = None,
    unlisted_empty: Annotated[
        bool,
        typer.Option("--unlisted-empty", help="A frame without a YOLO file, or a line in its video's, has no object."),
    ] = False,
    force: Annotated[bool, FORCE] = False,
) -> None:
    """Give precision and recall from the labels of the drawn frames, and say whether the promise is kept."""
    from uqdet.api.audit.score import score_audit, summary_lines

    names, size = parsed_class_map(class_map or []), parsed_size(image_size)
    summary = score_audit(folder, labels, names, images, size, fail_if_broken, force, unlisted_empty)
    print(*summary_lines(summary, folder), sep="\n")
    if fail_if_broken and summary["promise"] == "broken":
        raise typer.Exit(1)


@audit.command()
def extend(
    folder: Annotated[Path, _FOLDER],
    frames: Annotated[int, typer.Option(min=1, help="How many more frames to label.")] = 100,
    images: Annotated[Path | None, _IMAGES] = None,
    force: Annotated[bool, FORCE] = False,
) -> None:
    """Draw more frames, also after a result was seen."""
    from uqdet.api.audit.plan import extend_audit

    print(*extend_audit(folder, frames, images, force), sep="\n")


@audit.command()
def even(
    folder: Annotated[Path, _FOLDER],
    frames: Annotated[int, typer.Option(min=10, help="How many frames to calibrate on, with the audit's.")] = 100,
    images: Annotated[Path | None, _IMAGES] = None,
    force: Annotated[bool, FORCE] = False,
) -> None:
    """Choose frames for a new calibration: an even sample that reuses the audit's labels."""
    from uqdet.api.audit.plan import even_sample

    print(*even_sample(folder, frames, images, force), sep="\n")
