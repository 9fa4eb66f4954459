"""Options that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer

from uqdet.core.errors import UqdetError
from uqdet.io.results.options import BoxFormat, ClassIds, ImageIds, Part, ReadOptions

LABELS = typer.Option(
    help="A file, folder or zip of labels: COCO, YOLO, VOC, BDD100K, KITTI, MOTChallenge or VisDrone."
)
PREDICTIONS = typer.Option(help="COCO results, CSV, BDD100K JSON, uqdet's own file, or a folder of text results.")
CALIBRATION = typer.Argument(help="A file from `uqdet calibrate`, `uqdet evaluate` or the pipeline.")
MIN_SCORE = typer.Option(help="The score at which the detections are cut. A cut that would do harm is refused.")
FORCE = typer.Option("--force", help="Also replace files that are not earlier outputs of the same kind.")
IOU = typer.Option(help="The overlap from which a detection matches an object.")
SEQUENCES = typer.Option(
    metavar="RULE",
    help="Which frames are one video: auto, none, folder, an attribute, or a pattern like '(.+)_'.",
)


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `_read_options`. They reach it together, as its last parameter `options`."""
    own, added = inspect.signature(command), inspect.signature(_read_options).parameters

    @functools.wraps(command)
    def run(*arguments: Any, **keywords: Any) -> None:
        options = _read_options(**{name: keywords.pop(name) for name in added if name in keywords})
        command(*arguments, **keywords, options=options)

    parameters = [*(each for each in own.parameters.values() if each.name != "options"), *added.values()]
    run.__dict__["__signature__"] = own.replace(parameters=parameters)
    return run


def _read_options(
    class_map: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=CLASS", help="The class for a name or id in the results; NAME= for none. Repeatable."
        ),
    ] = None,
    class_ids: Annotated[ClassIds | None, typer.Option(help="How the results number classes.")] = None,
    image_ids: Annotated[
        ImageIds | None, typer.Option(help="Whether image_id is the labels' id, or the number in the file's name.")
    ] = None,
    box_format: Annotated[BoxFormat | None, typer.Option(help="What a box's four numbers are.")] = None,
    box_scale: Annotated[
        str | None,
        typer.Option(
            metavar="SCALE",
            help="pixels, fractions, a factor, padded, swapped, or the detector's input: 640x640, fit:1333x800, "
            "letterbox:640x640.",
        ),
    ] = None,
    image_size: Annotated[
        str | None, typer.Option(metavar="WxH", help="The size of the images, where no file gives it.")
    ] = None,
    part: Annotated[
        Part | None,
        typer.Option(help="The part of the labels to use. By default, train is left out of results that span parts."),
    ] = None,
) -> ReadOptions:
    return {
        "class_map": parsed_class_map(class_map or []),
        "class_ids": class_ids,
        "image_ids": image_ids,
        "box_format": box_format,
        "box_scale": box_scale,
        "image_size": parsed_size(image_size),
        "part": part,
    }


def parsed_size(image_size: str | None) -> tuple[int, int] | None:
    size = re.fullmatch(r"([1-9]\d{0,6})x([1-9]\d{0,6})", image_size.strip().lower()) if image_size else None
    if image_size and not size:
        raise UqdetError(f"--image-size is {image_size!r:.40}. Give the width and the height, as in 1280x720.")
    return (int(size[1]), int(size[2])) if size else None


def parsed_class_map(pairs: list[str]) -> dict[str, str | None]:
    class_map: dict[str, str | None] = {}
    for pair in pairs:
        name, equals, target = (each.strip() for each in pair.partition("="))
        if not (name and equals) or "=" in target:
            raise UqdetError(f"--class-map is {pair!r}. Give one NAME=CLASS, and repeat the option for the next.")
        if class_map.setdefault(name, target or None) != (target or None):
            raise UqdetError(f"--class-map sends {name} to two classes. Keep one.")
    return class_map
