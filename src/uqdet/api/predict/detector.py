"""`load_model`, and the `Detector` that it returns."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from uqdet.api.predict.images import ImageInput, named_pictures, pixels_of
from uqdet.api.predict.sources import open_model
from uqdet.calibration.applying import with_columns
from uqdet.calibration.calibrator import Calibrator, as_calibrator
from uqdet.calibration.fitted import FittedCalibration
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.params import validate
from uqdet.core.progress import counted, showing_progress, step
from uqdet.core.variants import FOUR_VIEWS, ScoreForm
from uqdet.fusion.shrinkage import validate_prior
from uqdet.inference.frames import Frame
from uqdet.inference.params import Inference, Method
from uqdet.inference.predictor import Predictor
from uqdet.inference.results import to_detections
from uqdet.models.devices import pick_device
from uqdet.models.threads import prefetched
from uqdet.tables.detections import Detections
from uqdet.tables.provenance import Form, detector_difference, require_same_detector

_LOADING_THREADS = 2


class Detector:
    """A model from `data/models/`, or a published one. Get one from `load_model`."""

    def __init__(self, path: str | os.PathLike[str], device: str) -> None:
        self._name = os.fspath(path)
        self._source = open_model(self._name, pick_device(device, first_of_several=False))

    @property
    def classes(self) -> tuple[str, ...]:
        return self._source.model.spec.classes

    def predict(
        self,
        images: ImageInput | Iterable[ImageInput],
        *,
        method: Method | None = None,
        passes: int | None = None,
        augment: bool = False,
        scores: ScoreForm | None = None,
        box_prior: float | None = None,
        calibration: str | os.PathLike[str] | Calibrator | None = None,
        progress: bool = False,
        on_error: Callable[[UqdetError], object] | None = None,
    ) -> Detections:
        """Detect objects in images, with the uncertainty of each detection.

        Args:
            images: Files, folders, `(height, width, 3)` uint8 RGB arrays or PIL images.
            method: "dense", "sparse" or "moments". The default is what `calibration` was fitted with, or else sparse.
                The screen of sparse and moments is checked on every image, and not used on nine or fewer.
            passes: The number of dropout passes. The default is what `calibration` was fitted with, or else 30.
                A published detector makes one pass with dropout off, unless this asks for more.
            augment: Merge four views of each image: as it is and mirrored, at full size and at 0.8 of it.
            scores: "corrected" undoes the low weight of "no object" in DETR's training, and "published" does not.
                Other architectures have nothing to correct.
            box_prior: What the variance of views, ensembles and clusters is shrunk toward: a side's standard deviation
                as a share of the box's size. 0 gives the plain variance. This and `scores` follow `calibration`, or
                else the model's study, or else are 0.08 and "corrected".
            calibration: A calibration file or `Calibrator` of this model. The result then has the columns of `apply`.
            progress: Show progress on stderr, after two seconds.
            on_error: A function that gets the error of each image that cannot be read. The image is then left out.
                Without it, the error is raised.

        Returns:
            The detections of all images, in the pixels of the originals.

        Example:
            >>> model = uqdet.load_model("data/models/sn.safetensors")
            >>> found = model.predict("photos", passes=10)
            >>> scores = found.rows[["image", "label", "score", "score_var"]]
        """
        calibrator = None if calibration is None else as_calibrator(calibration)
        fitted = None if calibrator is None else calibrator.fitted
        if box_prior is not None:
            validate_prior(box_prior)
        options = {"method": method, "passes": passes, "scores": scores, "box_prior": box_prior}
        asked: dict[str, object] = {key: value for key, value in options.items() if value is not None}
        predictor = self._predictor(asked, augment, fitted)
        if calibrator is not None:
            self._require_as_fitted(predictor, calibrator.fitted, calibrator.source)
        pictures, remarks = named_pictures(images)
        log_remarks(remarks)
        unreadable: dict[str, UqdetError] = {}

        def frame_of(name: str) -> Frame | None:
            try:
                return predictor.frame(name, pixels_of(pictures[name]))
            except UqdetError as error:
                if on_error is None:
                    raise
                unreadable[name] = error
                return None

        def load(names: Sequence[str]) -> Iterator[Frame]:
            return filter(None, prefetched(frame_of, names, _LOADING_THREADS))

        with showing_progress(progress), step("predicting"):
            audited = predictor.audited(list(pictures), load)
            frames = counted(load(list(pictures)), "predicting", "image", len(pictures))
            detections = to_detections([audited.run(frame)[audited.passes] for frame in frames], audited.provenance())
        for name in pictures:
            if on_error is not None and name in unreadable:
                on_error(unreadable[name])
        return detections if fitted is None else with_columns(fitted, detections)

    def _predictor(self, asked: dict[str, object], augment: bool, fitted: FittedCalibration | None) -> Predictor:
        own = self._source.model.spec.augment
        views = own or (FOUR_VIEWS if augment else None)
        chosen: dict[str, object] = {"method": "sparse", "passes": self._source.default_passes}
        chosen |= ((fitted and fitted.form) or self._source.default_form()).model_dump(include={"scores", "box_prior"})
        if fitted is not None:
            chosen["passes"] = self._source.passes_each(max(1, fitted.passes // (len(views.views) if views else 1)))
            chosen |= {"method": fitted.method} if fitted.method not in (None, "plain") else {}
            chosen |= {"fusion": fitted.fusion, **fitted.selection}
        predictor = self._source.predictor(settings := validate(chosen | asked, Inference))
        if predictor.form.scores == "corrected" and "min_score" not in chosen:
            predictor = self._source.predictor(settings.for_corrected_scores())
        if views == own:
            return predictor
        if self._source.is_derived:
            raise UqdetError(f"{self._name} is made of other models, and cannot be augmented. Leave out --augment.")
        # Its detections are distributed otherwise, so a calibration of the one must not pass for the other.
        merged_hash = hashlib.sha256(f"{predictor.model_hash} {views}".encode()).hexdigest()
        return replace(predictor, model=predictor.model.with_spec(augment=views), model_hash=merged_hash)

    def _require_as_fitted(self, predictor: Predictor, fitted: FittedCalibration, where: str) -> None:
        made = predictor.provenance()
        if fitted.model_hash != made.model_hash:
            raise UqdetError(
                f"{where} was fitted for another model than {self._name}, or with another augmentation or fusion."
            )
        if (difference := detector_difference(fitted, made)) in Form.model_fields:
            require_same_detector(where, fitted, made)
        if difference == "sampling":
            raise UqdetError(
                f"{where} was fitted with the method {fitted.method} at {fitted.passes} passes, and would be "
                "wrong for others. Leave out the method and the passes."
            )


def load_model(path: str | os.PathLike[str], *, device: str = "auto") -> Detector:
    """Open an object detector.

    Args:
        path: A file from `data/models/`, a folder that transformers' `save_pretrained` wrote, or `hf:OWNER/NAME` on
            the Hugging Face hub, such as "hf:facebook/detr-resnet-50". That name may end in `@REVISION`.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".

    Returns:
        A `Detector`, which has `classes` and `predict`.

    Example:
        >>> model = uqdet.load_model("data/models/sn.safetensors")
        >>> found = model.predict("photos", passes=10)
    """
    return Detector(path, device)
