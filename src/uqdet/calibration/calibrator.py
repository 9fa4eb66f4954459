"""The public `Calibrator`. It imports pandas and SciPy only in the methods that fit, or that read results."""

import copy
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from uqdet.calibration.calibrated import Calibrated
from uqdet.calibration.cuts import require_allowed_cut, require_stated_cut
from uqdet.calibration.fitted import CalibratorSettings, FittedCalibration, ScoreMapChoice
from uqdet.calibration.frame import FrameCalibrator
from uqdet.core.defaults import MIN_PER_CLASS, MIN_STD
from uqdet.core.errors import UqdetError
from uqdet.core.files import write_json
from uqdet.core.outputs import OutputKind, output_file
from uqdet.core.params import validate
from uqdet.core.stored import Format
from uqdet.io.results.options import ReadOptions
from uqdet.monitoring.reference import AlarmSettings

if TYPE_CHECKING:
    from uqdet.io.read import GivenLabels, GivenPredictions
    from uqdet.metrics.matched import MatchedDetections
    from uqdet.tables.detections import Detections

FORMAT = Format(
    "a calibration file",
    3,
    "Give a file that `uqdet calibrate` wrote, or one from data/calibration.",
    "uqdet.calibration",
)
CALIBRATION_FILE = OutputKind(FORMAT.kind, FORMAT.is_marked)


class Calibrator:
    """Calibrated scores, standard deviations of box sides, conformal boxes and thresholds for one detector.

    Args:
        precision: A target: the share of accepted detections that must be right.
        miss_rate: A target in place of `precision`: the share of all objects that may be missed.
        per_image: Makes `miss_rate` a mean over images, which is kept only on average over calibration sets.
        best_f1: In place of a target, finds each class's threshold with the best F1. Rare classes share one.
        classes: Limits the target to these classes, each with a threshold of its own.
        level: The share of matched objects that must lie between the inner and the outer conformal box.
        iou: The overlap at which a detection matches an object.
        score_map: What gives `calibrated_score`: "platt", "isotonic", or "learned" from each detection's score, box,
            class and neighbours. "auto" chooses by cross-validation on the frames that it is fitted on.
        min_per_class: The right detections, and as many wrong, that give a class its own Platt or isotonic map.
        min_std: The floor under the detector's own standard deviations, in pixels.

    Example:
        >>> calibrator = uqdet.Calibrator(precision=0.8).fit("labels.json", "results.json")
        >>> accepted = calibrator.apply("new_results.json").rows["accepted"]
    """

    def __init__(
        self,
        *,
        precision: float | None = None,
        miss_rate: float | None = None,
        per_image: bool = False,
        best_f1: bool = False,
        classes: str | Sequence[str] | None = None,
        level: float = 0.9,
        iou: float = 0.5,
        score_map: ScoreMapChoice = "auto",
        min_per_class: int = MIN_PER_CLASS,
        min_std: float = MIN_STD,
    ) -> None:
        names = () if classes is None else [classes] if isinstance(classes, str | int) else classes
        target = {"precision": precision, "miss_rate": miss_rate, "classes": list(dict.fromkeys(map(str, names)))}
        target |= {"per_image": per_image, "best_f1": best_f1}
        maps = {"score_map": score_map, "min_per_class": min_per_class, "min_std": min_std}
        self.settings = validate(target | maps | {"level": level, "iou": iou}, CalibratorSettings)
        self.source = "the calibration"
        """What messages call it."""
        self.sequences = ""
        """One line on the sequences that `fit` found. Empty if it found none."""
        self.min_score: float | None = None
        """The score at which the detections that it is given were cut, if `load` was told."""
        self._fitted: FittedCalibration | None = None
        self._of_frame: FrameCalibrator | None = None

    def __repr__(self) -> str:
        return f"<{'fitted' if self._fitted else 'unfitted'} Calibrator: {self.settings}>"

    @property
    def fitted(self) -> FittedCalibration:
        """The content of its file. This is internal, and may change."""
        if self._fitted is None:
            raise UqdetError("this Calibrator is not fitted. Call its `fit` first, or get one from `Calibrator.load`.")
        return self._fitted

    @property
    def promises(self) -> list[str]:
        """What it promises and what it cannot, in sentences."""
        from uqdet.calibration.promises import promises_of

        return promises_of(self.fitted)

    def fit(
        self,
        labels: "GivenLabels",
        predictions: "GivenPredictions",
        *,
        frames: str | Path | Iterable[str] | None = None,
        sequences: str = "auto",
        images: str | Path | None = None,
        **options: Unpack[ReadOptions],
    ) -> Self:
        """Fit on labelled frames that the detector was not trained on.

        Args:
            labels: The labels, in any form that `evaluate` takes.
            predictions: One detector's predictions on the labelled frames, in any form that `evaluate` takes.
            frames: The names of the frames to fit on, or a text file with one on each line. The default is all frames.
            sequences: Which frames are one video: "auto", "none", "folder", an attribute, or a pattern like "(.+)_".
            images: A folder or zip of the images. It gives sizes to YOLO labels that have no images.
            **options: How to read the predictions, such as `box_format`. See `read_predictions`.

        Returns:
            This calibrator. Its `promises` say in sentences what holds.

        Raises:
            UqdetError: If the target cannot be reached. The message names the best target that can.

        Example:
            >>> calibrator = uqdet.Calibrator(score_map="isotonic").fit("labels.json", "results.json")
        """
        from uqdet.calibration.fitting import labelled_frames

        split = labelled_frames(labels, predictions, frames, sequences, images, options, self.settings.iou)
        self.sequences = split.sequences.describe(split.images)
        fit_matched(self, split)
        return self

    def __call__(self, boxes: Any, scores: Any = None, classes: Any = None, *, box_std: Any = None) -> Calibrated:
        """Calibrate the detections of one frame, as `apply` would. It needs only NumPy, and threads may share it.

        Args:
            boxes: `(n, 4)` x1, y1, x2, y2 in pixels of the original image, as a list, an array or a tensor. Or, as the
                only argument, supervision's `Detections` or Ultralytics' `Results`.
            scores: `(n,)` the detector's raw scores.
            classes: `(n,)` the ids that the calibration's results had, or class names.
            box_std: `(n, 4)` the detector's own standard deviations of left, top, right and bottom, in pixels, if the
                calibration's results had them.

        Returns:
            NumPy arrays under the names that `apply` gives, and each box's `covariance`.

        Example:
            >>> calibrator = uqdet.Calibrator.load("calibration.json", min_score=0.25)
            >>> out = calibrator([[10, 10, 50, 40], [60, 9, 90, 44]], [0.9, 0.3], [3, 3])
            >>> kept = out.calibrated_score[out.accepted]
        """
        if self._of_frame is None:
            require_stated_cut(self.fitted, self.source, self.min_score)
            self._of_frame = FrameCalibrator(self.fitted, self.source)
        return self._of_frame(boxes, scores, classes, box_std)

    def apply(
        self, results: "GivenPredictions", *, images: str | Path | None = None, **options: Unpack[ReadOptions]
    ) -> "Detections":
        """Add calibrated scores and box intervals to new results. It needs no labels and no model.

        Args:
            results: The detector's new results, in any form that `evaluate` takes.
            images: A folder or zip of the images. It gives the sizes that boxes in fractions need.
            **options: How to read the results, such as `box_format`. See `read_predictions`.

        Returns:
            Every detection of `results`, in order. The rows gain `calibrated_score`, `calibrated_std_<side>`,
            `inner_<corner>`, `outer_<corner>` and, if the calibrator has a target, `accepted`. What it cannot give is
            null, with a warning.

        Example:
            >>> found = uqdet.Calibrator.load("calibration.json").apply("new_results.json")
            >>> accepted = found.rows[found.rows["accepted"]]
        """
        from uqdet.calibration.applying import apply_to_results

        return apply_to_results(self.fitted, self.source, self.min_score, results, images, options)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write what it has fitted as JSON.

        Args:
            path: The file to write.
            force: Let it replace a file that is not a calibration file.

        Example:
            >>> uqdet.Calibrator().fit("labels.json", "results.json").save("plain.json")
        """
        file = output_file(Path(path), CALIBRATION_FILE, force=force)
        write_json(file, FORMAT.stamped(self.fitted.model_dump(mode="json")))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, min_score: float | None = None) -> Self:
        """Open a calibration file of any release.

        Args:
            path: A file from `save`, `uqdet calibrate`, `uqdet evaluate` or a study.
            min_score: The score at which the detections that it will be given were cut, such as a service's 0.25.

        Returns:
            A fitted calibrator, with the settings that the file shows.

        Raises:
            UqdetError: If the cut would change the calibration's values, or is above a threshold for a miss rate.

        Example:
            >>> promises = uqdet.Calibrator.load("calibration.json").promises
        """
        with FORMAT.opened(Path(path).expanduser()) as content:
            fitted = FittedCalibration.model_validate(content)
            calibrator = cls()
            calibrator.settings = CalibratorSettings.model_validate(dict(calibrator.settings) | fitted.settings_shown)
        calibrator._fitted, calibrator.source = fitted, str(path)
        return calibrator._with_cut(min_score)

    def _with_cut(self, min_score: float | None) -> Self:
        if min_score is None:
            return self
        require_allowed_cut(self.fitted, self.source, min_score)
        cut = copy.copy(self)
        cut.min_score = min_score
        return cut


def fit_matched(calibrator: Calibrator, split: "MatchedDetections", alarm: AlarmSettings | None = None) -> Calibrator:
    """Fit on detections that are already matched at the calibrator's `iou`. Unlike `fit`, it accepts few frames."""
    from uqdet.calibration.fitting import fit_calibration

    calibrator._fitted = fit_calibration(split, calibrator.settings, alarm or AlarmSettings())
    calibrator.source, calibrator.min_score, calibrator._of_frame = "the calibration", None, None
    return calibrator


def as_calibrator(given: object, min_score: float | None = None) -> Calibrator:
    """The calibrator that a verb was given, or that of the file at this path."""
    if isinstance(given, Calibrator):
        return given._with_cut(min_score)
    if not isinstance(given, str | os.PathLike):
        raise UqdetError(f"the calibration must be a path or a Calibrator, not a {type(given).__name__}.")
    return Calibrator.load(given, min_score=min_score)
