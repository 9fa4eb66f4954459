"""A trained model behind the few calls that users need."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from uqdet.api.predict.inputs import ImageInput, named_pictures, pixels_of
from uqdet.calibration.file import load_calibration
from uqdet.core.errors import UqdetError
from uqdet.core.files import sha256_of
from uqdet.core.params import validate
from uqdet.data.detections.table import Detections
from uqdet.inference.params import Inference, Method
from uqdet.inference.predictor import Predictor
from uqdet.inference.predictors import predictor_for
from uqdet.inference.results import to_detections
from uqdet.inference.retinanet.moments import MomentsScale
from uqdet.inference.retinanet.moments_scale import FILE_NAME, load_scale
from uqdet.inference.retinanet.predictor import RetinaNetPredictor
from uqdet.models.shared.devices import pick_device
from uqdet.models.shared.file import read_model
from uqdet.models.shared.inputs import Frame
from uqdet.models.shared.threads import prefetched

_LOADING_THREADS = 2


class Detector:
    """A model from `data/models/`. Get one from `load_model`."""

    def __init__(self, path: Path, device: str) -> None:
        self._path, self._device = path, pick_device(device)
        self._model = read_model(path).place_on(self._device)
        self._hash = sha256_of(path)

    @property
    def classes(self) -> tuple[str, ...]:
        return self._model.spec.classes

    def predict(
        self,
        images: ImageInput | Iterable[ImageInput],
        *,
        method: Method | None = None,
        passes: int | None = None,
        calibration: str | os.PathLike[str] | None = None,
        progress: bool = False,
    ) -> Detections:
        """Detect objects in files, folders, `(height, width, 3)` uint8 RGB arrays or PIL images.

        `method` and `passes` default to those that `calibration` was fitted with, or else to sparse and 30.
        The screen of sparse and moments is audited on a few of the images; on up to nine images it is not used.
        """
        fitted = None if calibration is None else load_calibration(Path(calibration))
        chosen: dict[str, object] = {"method": "sparse"}
        if fitted is not None:
            if fitted.model_hash != self._hash:
                raise UqdetError(f"{calibration} was fitted for another model than {self._path}.")
            chosen = {"method": "sparse" if fitted.method == "plain" else fitted.method, "passes": fitted.passes}
            chosen |= fitted.selection
        chosen |= {key: value for key, value in (("method", method), ("passes", passes)) if value is not None}
        predictor = self._predictor(validate(chosen, Inference))
        if fitted is not None and _sampling(predictor.method, predictor.passes) != _sampling(
            fitted.method, fitted.passes
        ):
            raise UqdetError(
                f"{calibration} was fitted with the method {fitted.method} at {fitted.passes} passes, and would be "
                "wrong for others. Leave out the method and the passes."
            )
        pictures = named_pictures(images)

        def load(names: Sequence[str]) -> Iterator[Frame]:
            return prefetched(lambda name: predictor.frame(name, pixels_of(pictures[name])), names, _LOADING_THREADS)

        audited = predictor.audited(list(pictures), load)
        frames = tqdm(load(list(pictures)), desc="predict", total=len(pictures), unit="image", disable=not progress)
        detections = to_detections([audited.run(frame)[audited.passes] for frame in frames], audited.provenance())
        return detections if fitted is None else fitted.apply(detections)

    def _predictor(self, settings: Inference) -> Predictor:
        predictor = predictor_for(self._model, settings, self._hash)
        if settings.method == "moments" and predictor.method == "sparse":
            logging.getLogger("uqdet").warning("warning: moments needs element-wise subnet dropout, so sparse runs")
        if isinstance(predictor, RetinaNetPredictor) and predictor.method == "moments":
            return replace(predictor, scale=self._scale())
        return predictor

    def _scale(self) -> MomentsScale:
        """From `<model>.moments.json` beside the model, or from where the pipeline writes it."""
        beside = self._path.with_suffix(f".{FILE_NAME}")
        in_pipeline = self._path.absolute().parent.parent / "predictions" / self._path.stem / FILE_NAME
        return load_scale(in_pipeline if in_pipeline.exists() and not beside.exists() else beside, self._hash)


def load_model(path: str | os.PathLike[str], *, device: str = "auto") -> Detector:
    """Open a model file on `auto`, `cpu`, `mps`, `cuda` or `cuda:N`."""
    return Detector(Path(path).expanduser(), device)


def _sampling(method: str | None, passes: int) -> tuple[str | None, int]:
    """Sparse and dense draw from one distribution."""
    return "dense" if method == "sparse" else method, passes
