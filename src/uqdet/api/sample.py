"""`sample_detections`: run any detector several times on each image, and merge the passes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from uqdet.analysis.merging import merge_passes, validate_settings
from uqdet.api.predict.images import ImageInput, named_pictures, pixels_of
from uqdet.core.boxes import CORNERS
from uqdet.core.defaults import BOX_PRIOR
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.progress import counted, showing_progress
from uqdet.core.variants import FOUR_VIEWS
from uqdet.inference.wrapped.canvas import on_canvas, scaled, unscaled
from uqdet.io.memory import image_table
from uqdet.io.results.options import MergeMethod
from uqdet.tables.boxes import BoxTable
from uqdet.tables.detections import Detections
from uqdet.tables.names import renamed
from uqdet.tables.odd_rows import NO_NAME, ODD_LABEL
from uqdet.tables.provenance import Form

Detect = Callable[[np.ndarray], Any]


def sample_detections(
    detect: Detect | Sequence[Detect],
    images: ImageInput | Iterable[ImageInput],
    *,
    passes: int = 1,
    augment: bool = False,
    method: MergeMethod | None = None,
    classes: Sequence[str] | Mapping[int, str] | None = None,
    iou: float = 0.5,
    box_prior: float = BOX_PRIOR,
    canvas: bool = True,
    progress: bool = False,
) -> Detections:
    """Run any detector several times on each image, and merge what it finds.

    Args:
        detect: A function that takes one `(height, width, 3)` uint8 RGB array. It returns, in that array's pixels, a
            dict of `boxes` (x1, y1, x2, y2), `scores` and `labels`, or an array of x1, y1, x2, y2, score, class.
            A list of functions is an ensemble.
        images: Files, folders, arrays or PIL images.
        passes: How often to repeat each call, for a function that is random.
        augment: Show each function four views: the image and its mirror image, at full size and at 0.8 of it.
        method: What makes the passes differ: "dropout", "augmentation" or "ensemble".
        classes: The name of each class number, as a dict or as a list that counts from 0.
        iou: Boxes of a class that overlap by this much are one object.
        box_prior: What the variance of the boxes is shrunk toward, as in `merge`. 0 gives the plain variance.
        canvas: Put the smaller views on a grey canvas of the image's size. Without it, a detector that resizes its
            input enlarges them again, and sees only a blurred copy.
        progress: Show progress on stderr, after two seconds.

    Returns:
        The merged detections, with the variance of each score and box side.

    Example:
        >>> def detect(pixels):  # call your own model here
        ...     return {"boxes": [[10, 10, 50, 40]], "scores": [0.9], "labels": [0]}
        >>> found = uqdet.sample_detections(detect, "photos", augment=True, classes=["car", "person"])
    """
    members = [detect] if callable(detect) else list(detect)
    views = FOUR_VIEWS.views if augment else [(1.0, False)]
    runs = list(product(members, views, range(passes)))
    if len(runs) < 2:
        raise UqdetError("one pass has no spread. Give several functions, `augment=True`, or `passes` above 1.")
    validate_settings(method, iou, box_prior)
    pictures, remarks = named_pictures(images)
    if not pictures:
        raise UqdetError("there are no images. Give files, folders, arrays or PIL images.")
    log_remarks(remarks)
    names = dict(classes if isinstance(classes, Mapping) else enumerate(classes or ()))
    found: list[list[pd.DataFrame]] = [[] for _ in runs]
    frames = []
    with showing_progress(progress):
        for image in counted(pictures, "detecting", "image"):
            pixels = pixels_of(pictures[image])
            frames.append((image, pixels.shape[1], pixels.shape[0], pixels.mean() / 255))
            for rows, (member, view, _) in zip(found, runs, strict=True):
                detected = _detected(member, pixels, *view, canvas, f"the detections of {image}")
                rows.append(_named(detected, names).assign(image=image))
    seen = pd.DataFrame(frames, columns=["image", "width", "height", "brightness"])
    passes_found = [Detections.from_table(pd.concat(rows), frames=seen, name="the detections") for rows in found]
    merged = merge_passes(passes_found, method, iou, box_prior, {}, are_own_views=augment)
    made = merged.provenance
    own = {
        "members": len(members) * (passes if method == "ensemble" else 1),
        "views": len(views) * (passes if method == "augmentation" else 1),
        "classes": tuple(dict.fromkeys([*names.values(), *sorted(merged.rows["label"].unique())])),
        "form": (made.form or Form()).model_copy(update={"canvas": augment and canvas}),
    }
    return replace(merged, provenance=made.model_copy(update=own))


def _detected(
    detect: Detect, pixels: np.ndarray, scale: float, mirrored: bool, canvas: bool, where: str
) -> pd.DataFrame:
    """Run `detect` on one view, and map its boxes back to the original. It gets a copy, which it may draw on."""
    size, view = pixels.shape[1::-1], scaled(pixels, scale)
    view = view[:, ::-1] if mirrored else view
    table, frames = image_table([detect(on_canvas(view, size) if canvas else view.copy())], where)
    rows = BoxTable.of(table, frames, where, [*CORNERS, "score"]).rows
    is_inside, boxes = unscaled(rows[CORNERS].to_numpy(float), view.shape[1::-1], size, canvas)
    rows, boxes = rows[is_inside], boxes[is_inside]
    if mirrored:
        boxes[:, [0, 2]] = size[0] - boxes[:, [2, 0]]
    return rows.assign(**dict(zip(CORNERS, boxes.T, strict=True)))


def _named(rows: pd.DataFrame, names: Mapping[int, str]) -> pd.DataFrame:
    if not names:
        return rows
    known = {name: name for name in (*names.values(), NO_NAME, ODD_LABEL)}
    known |= {str(number): name for number, name in names.items()}
    if unknown := set(rows["label"]) - set(known):
        raise UqdetError(f"the function found the class {min(unknown)}, which `classes` lacks. A list counts from 0.")
    return rows.assign(label=renamed(rows["label"], known))
