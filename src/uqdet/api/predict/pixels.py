"""A trained model of segmentation, depth or classes, on a user's own images."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from uqdet.api.predict.images import ImageInput, Picture, pixels_of
from uqdet.api.predict.kinds import save_picture
from uqdet.core.errors import UqdetError
from uqdet.core.files import atomic_path
from uqdet.core.progress import counted
from uqdet.models.devices import pick_device, running_on
from uqdet.pixels.models.base import PixelModel
from uqdet.pixels.models.file import read_model
from uqdet.pixels.models.sampling import sample
from uqdet.pixels.prediction import PixelPrediction
from uqdet.pixels.split import fitted
from uqdet.tables.csv import write_csv

DEFAULT_PASSES = 30
TABLE = "predictions.csv"


class PixelPredictor:
    """What `load_pixel_model` returns.

    Attributes:
        task: "segmentation", "depth" or "classification".
        classes: The class names, by index. Empty for depth.
    """

    def __init__(self, model: PixelModel) -> None:
        self._model, self.task, self.classes = model, model.spec.task, model.spec.classes

    def predict(self, image: ImageInput, *, passes: int = DEFAULT_PASSES, seed: int = 0) -> PixelPrediction:
        """Predict one image. It is stretched to the size of the training images, and the maps come at its own size.

        Args:
            image: A file, a PIL image, or a uint8 RGB array of (height, width, 3).
            passes: The number of passes of a model with dropout, 2 or more. 0 runs one pass with dropout off.
            seed: The seed of the dropout masks.

        Returns:
            The `(height, width)` maps `prediction`, `aleatoric` and `epistemic`, and for classes `probabilities`.
            `epistemic` is None without dropout. For classification, each map is one pixel.

        Example:
            >>> model = uqdet.load_pixel_model("data/models/combined.safetensors")
            >>> result = model.predict("street.jpg", passes=10)
            >>> top_left_class = model.classes[result.prediction[0, 0]]
        """
        if passes < 0 or passes == 1:
            raise UqdetError(f"passes: {passes} gives no variance. Give 2 or more, or 0 for one pass with dropout off.")
        pixels = pixels_of(Path(image).expanduser() if isinstance(image, str | os.PathLike) else image)
        size = (1, 1) if self.task == "classification" else pixels.shape[:2]
        model = self._model
        with running_on(model.device):
            [(_, predicted)] = sample(model, fitted(pixels, model.spec.image_shape)[None], size, [passes], seed)
        return predicted.of_image(0)


def load_pixel_model(path: str | os.PathLike[str], *, device: str = "auto") -> PixelPredictor:
    """Open a model of segmentation, depth or classes.

    Args:
        path: A file from a study's `data/models/`.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".

    Returns:
        A `PixelPredictor`, which has `task`, `classes` and `predict`.

    Example:
        >>> model = uqdet.load_pixel_model("data/models/combined.safetensors")
        >>> result = model.predict("street.jpg")
        >>> maps = result.prediction, result.aleatoric, result.epistemic
    """
    return PixelPredictor(read_model(Path(path).expanduser()).place_on(pick_device(device, first_of_several=False)))


def write_pixel_predictions(
    model: PixelPredictor, pictures: Mapping[str, Picture], passes: int, out: Path, draw: Path | None
) -> list[UqdetError]:
    """Write a row of TABLE for each image, and its maps if it has any. Returns the errors of unreadable images."""
    rows, unreadable = [], []
    for name, picture in counted(pictures.items(), "predicting", "image"):
        try:
            pixels = pixels_of(picture)
        except UqdetError as error:
            unreadable.append(error)
            continue
        maps = model.predict(pixels, passes=passes).maps()
        row: dict[str, object] = {"image": name}
        if model.task == "classification":
            row["label"] = model.classes[maps["prediction"].item()]
        else:
            with atomic_path(out / f"{name}.npz") as partial, partial.open("wb") as file:
                np.savez_compressed(file, classes=np.array(model.classes, str), **maps)  # type: ignore[arg-type]
        rows.append(row | {kind: float(values.mean()) for kind, values in maps.items() if kind != "prediction"})
        if draw is not None:
            _draw(model, pixels, maps, rows[-1], draw / f"{name}.png")
    if rows:
        write_csv(out / TABLE, pd.DataFrame(rows))
    return unreadable


def _draw(
    model: PixelPredictor, pixels: np.ndarray, maps: dict[str, np.ndarray], row: dict[str, object], path: Path
) -> None:
    from uqdet.pixels.report.draw import Shown, draw_maps, draw_tiles

    if model.task == "classification":
        figures = [f"{name}: {value:.2g}" for name, value in row.items() if isinstance(value, float)]
        picture = draw_tiles([pixels], ["\n".join([str(row["label"]), *figures])])
    else:
        picture = draw_maps([Shown(pixels, None, maps)], model.classes)
    save_picture(picture, path)
