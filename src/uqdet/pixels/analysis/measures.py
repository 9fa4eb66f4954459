"""Turning one variant's sums into its metrics: of classes, of depth (Eigen et al., 2014), and of its uncertainty."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from uqdet.metrics.ranking import REMOVED, Sparsification
from uqdet.pixels.sums import CONFIDENCE_BINS, COVERAGE_BINS, RANK_BINS
from uqdet.stats.estimate import ANY, POSITIVE, UNIT, Bounds, Estimate, divide
from uqdet.stats.findings import Findings
from uqdet.stats.resampling import Resamples, count_frames, leading_totals, sum_of_magnitudes

NO_PIXELS = "every pixel is void"
SCALED_GROUP = "scaled"
"""The group of one pass with dropout off and the weights scaled. The other groups are `passes:N`."""
_LEAST_IN_BIN = 10
"""A bin with fewer pixels is not drawn."""
_LEVELS = np.arange(1, COVERAGE_BINS) / COVERAGE_BINS
KINDS = ("aleatoric", "epistemic")
RANKINGS = (*KINDS, "doubt")
"""`doubt` is 1 minus the probability of the predicted class."""


class Totals:
    """Adds up a table of sums over its images, once for each resample.

    The last axis of a result is `(1 + resamples,)`, and starts with the data as it is.
    """

    def __init__(self, sums: pd.DataFrame, resamples: Resamples) -> None:
        self.resamples, self._rows = resamples, dict(list(sums.groupby("quantity", observed=True)))
        self._none = sums.iloc[:0]
        self.frame = self._of("pixels" if self.has("pixels") else "pixels_anywhere")[0]

    def has(self, quantity: str) -> bool:
        return quantity in self._rows

    def cells(self, quantity: str) -> list[int]:
        return np.unique(self._of(quantity)[1]).tolist()

    def frames_with(self, quantity: str, cell: int) -> np.ndarray:
        image, cells, _ = self._of(quantity)
        return image[cells == cell]

    def by_cell(self, quantity: str, cells: int) -> np.ndarray:
        image, cell, values = self._of(quantity)
        return self.resamples.totals(image, cell, cells, values)

    def by_image(self, quantity: str) -> np.ndarray:
        """Each image's own sum, `(images,)`, without resampling."""
        image, _, values = self._of(quantity)
        return np.bincount(image, values, len(self.resamples.weights))

    def total(self, quantity: str) -> np.ndarray:
        return self.by_image(quantity) @ self.resamples.weights

    def estimate(self, values: np.ndarray, bounds: Bounds = ANY) -> Estimate:
        return self.resamples.estimate(values, self.frame, NO_PIXELS, bounds)

    def mean(self, quantity: str, bounds: Bounds = ANY, over: str = "pixels") -> Estimate:
        """The quantity's mean over the pixels of all images together."""
        return self.estimate(divide(self.total(quantity), self.total(over)), bounds)

    def _of(self, quantity: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = self._rows.get(quantity, self._none)
        return rows["image"].to_numpy(int), rows["cell"].to_numpy(int), rows["sum"].to_numpy(float)


def add_segmentation(found: Findings, split: str, totals: Totals, classes: Sequence[str]) -> None:
    """Add IoU, pixel accuracy and calibration. IoU is right / (truth + predicted - right) over all pixels.

    Its mean is over the classes that have labelled pixels, so that it is over the same ones for every model.
    """
    truth, predicted, right = (totals.by_cell(name, len(classes)) for name in ("truth", "predicted", "right"))
    iou = np.where(truth > 0, divide(right, truth + predicted - right), np.nan)
    miou = totals.estimate(divide(np.nansum(iou, axis=0), np.isfinite(iou).sum(axis=0)), UNIT)
    if absent := [name for name, values in zip(classes, iou, strict=True) if np.isnan(values[0])]:
        miou = miou.noting(f"without the classes that have no labelled pixel: {', '.join(absent)}")
    found.headline(split, "miou", miou)
    found.headline(split, "accuracy", totals.mean("right", UNIT))
    for index, name in enumerate(classes if split == "test" else ()):
        frames = totals.frames_with("truth", index)
        found.pooled(
            split, "iou", totals.resamples.estimate(iou[index], frames, "it has no labelled pixel", UNIT), name
        )
    _add_calibration(found, split, totals)


def add_classification(found: Findings, split: str, totals: Totals) -> None:
    """Add the error rate and calibration, and the error and NLL after each number of passes."""
    wrong = totals.estimate(1 - divide(totals.total("right"), totals.total("pixels")), UNIT)
    found.headline(split, "error", replace(wrong, trials=count_frames(totals.frame)))
    counts = totals.cells("pixels_after")
    pixels = totals.by_cell("pixels_after", counts[-1] + 1)
    errors, nlls = (divide(totals.by_cell(name, len(pixels)), pixels) for name in ("wrong_after", "nll_after"))
    for count in counts:
        group = f"passes:{count}" if count else SCALED_GROUP
        found.pooled(
            split, "error", replace(totals.estimate(errors[count], UNIT), trials=count_frames(totals.frame)), group
        )
        found.pooled(split, "nll", totals.estimate(nlls[count], POSITIVE), group)
    if split == "test":
        found.curve("passes", split, group="", passes=counts[1:], error=errors[counts[1:], 0])
    _add_calibration(found, split, totals)


def _add_calibration(found: Findings, split: str, totals: Totals) -> None:
    """Add the NLL, and the ECE of the predicted class's probability in equal bins."""
    found.headline(split, "nll", totals.mean("nll", POSITIVE))
    pixels, stated, right = (
        totals.by_cell(f"band_{name}", CONFIDENCE_BINS) for name in ("pixels", "confidence", "right")
    )
    confidence = divide(stated[:, 0], pixels[:, 0])
    # A thin bin whose few images agree looks free of noise to the bootstrap. Chance says otherwise.
    chance = np.sqrt(np.nan_to_num(pixels[:, 0] * confidence * (1 - confidence)).clip(min=0)) / pixels[:, 0].sum()
    gaps = divide(right - stated, pixels.sum(axis=0))
    found.headline(split, "ece", sum_of_magnitudes(totals.resamples, gaps, totals.frame, chance))
    if split == "test":
        kept = pixels[:, 0] >= _LEAST_IN_BIN
        found.curve(
            "calibration", split, group="", expected=confidence[kept], observed=right[kept, 0] / pixels[kept, 0]
        )


def add_depth(found: Findings, split: str, totals: Totals) -> None:
    """Add the errors of the depths, and how well their intervals cover.

    `rms` is the mean of each image's own RMS. `rms_pooled` takes all pixels together, and is larger.
    """
    pixels, squares = totals.by_image("pixels"), totals.by_image("squared_error")
    scored = np.flatnonzero(pixels)
    found.headline(split, "rel", totals.mean("relative_error", POSITIVE))
    own_rms = np.sqrt(squares[scored] / pixels[scored])
    found.headline(split, "rms", totals.resamples.mean(scored, own_rms, NO_PIXELS, POSITIVE))
    pooled = np.sqrt(divide(totals.total("squared_error"), totals.total("pixels")))
    found.pooled(split, "rms_pooled", totals.estimate(pooled, POSITIVE))
    found.headline(split, "log10", totals.mean("log10_error", POSITIVE))
    for name in ("delta1", "delta2", "delta3"):
        found.pooled(split, name, totals.mean(name, UNIT))
    found.headline(split, "nll", totals.mean("nll"))
    coverage = divide(totals.by_cell("level_pixels", COVERAGE_BINS).cumsum(axis=0)[:-1], totals.total("pixels"))
    found.pooled(split, "coverage90", totals.estimate(coverage[np.isclose(_LEVELS, 0.9)][0], UNIT))
    gaps = (coverage - _LEVELS[:, None]) / len(_LEVELS)
    found.headline(split, "calibration_error", sum_of_magnitudes(totals.resamples, gaps, totals.frame))
    if split == "test":
        found.curve("calibration", split, group="", expected=_LEVELS, observed=coverage[:, 0])


def add_learned_variance(found: Findings, scale_factor: float) -> None:
    """Add the aleatoric variance as the head learned it, without the factor that was fitted on `val`.

    That factor absorbs any error, also the error that comes from less data.
    """
    fitted = found.estimates["test", "aleatoric", ""]
    draws = None if fitted.draws is None else fitted.draws / scale_factor**2
    found.add("train", "scale_factor", scale_factor)
    found.pooled("test", "aleatoric_learned", replace(fitted, value=fitted.value / scale_factor**2, draws=draws))


def add_uncertainty(found: Findings, totals: Mapping[str, Totals]) -> None:
    """Add the mean of each kind of uncertainty, on the test images and on the other data set.

    The other data set has no labels, so it is compared with all test pixels, void ones too.
    """
    test, other = totals["test"], totals.get("other")
    for kind in KINDS:
        if test.has(kind):
            found.pooled("test", kind, test.mean(kind, POSITIVE))
        if other and test.has(kind):
            theirs, own = (each.mean(f"{kind}_anywhere", POSITIVE, over="pixels_anywhere") for each in (other, test))
            found.pooled("other", kind, theirs)
            found.pooled("other", f"{kind}_over_test", theirs / own)


def add_sparsification(found: Findings, totals: Totals, is_depth: bool) -> None:
    """Add how the error falls as uncertain pixels are removed: the share of wrong pixels, or the pooled RMS in m."""

    def curve(ranking: str) -> Sparsification:
        sums = np.stack([totals.by_cell(f"{ranking}_rank_{part}", RANK_BINS) for part in ("pixels", "error")])
        pixels, error = leading_totals(sums, 1 - REMOVED)
        mean = divide(error, pixels).clip(min=0)
        found.curve("sparsification", "test", group=ranking, removed=REMOVED, error=mean[:, 0] ** power)
        return Sparsification(mean**power, totals.resamples, totals.frame)

    power = 0.5 if is_depth else 1
    curves = {ranking: curve(ranking) for ranking in RANKINGS if totals.has(f"{ranking}_rank_pixels")}
    oracle = curve("oracle")
    for ranking, own in curves.items():
        found.pooled("test", "drop_at_half", own.drop_at_half(), ranking)
        found.pooled("test", "ause", own.ause(oracle), ranking)
