"""Accuracy and calibration of predicted classes, for each pixel or for each image."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uqdet.pixels.analysis.totals import Totals
from uqdet.pixels.sums import CONFIDENCE_BINS
from uqdet.stats.biased import sum_of_magnitudes
from uqdet.stats.estimate import POSITIVE, UNIT, Estimate, divide
from uqdet.stats.findings import Findings

SCALED_GROUP = "scaled"
"""Beside `passes:N`: one pass with dropout off."""
_LEAST_IN_BIN = 10
"""A bin with fewer pixels is not drawn."""


def add_segmentation(found: Findings, split: str, totals: Totals, classes: Sequence[str]) -> None:
    """IoU is right / (truth + predicted - right) over all pixels.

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
        found.add(split, "iou", Estimate.of(iou[index], frames, "it has no labelled pixel", UNIT), name)
    _add_calibration(found, split, totals)


def add_classification(found: Findings, split: str, totals: Totals) -> None:
    wrong = totals.estimate(1 - divide(totals.total("right"), totals.total("pixels")), UNIT)
    found.headline(split, "error", replace(wrong, trials=totals.frames))
    counts = totals.cells("pixels_after")
    pixels = totals.by_cell("pixels_after", counts[-1] + 1)
    errors, nlls = (divide(totals.by_cell(name, len(pixels)), pixels) for name in ("wrong_after", "nll_after"))
    for count in counts:
        group = f"passes:{count}" if count else SCALED_GROUP
        found.add(split, "error", replace(totals.estimate(errors[count], UNIT), trials=totals.frames), group)
        found.add(split, "nll", totals.estimate(nlls[count], POSITIVE), group)
    if split == "test":
        found.curve("passes", split, group="", passes=counts[1:], error=errors[counts[1:], 0])
    _add_calibration(found, split, totals)


def _add_calibration(found: Findings, split: str, totals: Totals) -> None:
    """ECE is that of the predicted class's probability, in equal bins."""
    found.headline(split, "nll", totals.mean("nll", POSITIVE))
    pixels, stated, right = (
        totals.by_cell(f"band_{name}", CONFIDENCE_BINS) for name in ("pixels", "confidence", "right")
    )
    confidence = divide(stated[:, 0], pixels[:, 0])
    # A thin bin whose few images agree looks free of noise to the bootstrap. Chance says otherwise.
    chance = np.sqrt(np.nan_to_num(pixels[:, 0] * confidence * (1 - confidence)).clip(min=0)) / pixels[:, 0].sum()
    found.headline(split, "ece", sum_of_magnitudes(divide(right - stated, pixels.sum(axis=0)), totals.frames, chance))
    if split == "test":
        kept = pixels[:, 0] >= _LEAST_IN_BIN
        found.curve(
            "calibration", split, group="", expected=confidence[kept], observed=right[kept, 0] / pixels[kept, 0]
        )
