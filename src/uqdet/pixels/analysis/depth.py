"""Errors and calibration of predicted depth (Eigen et al., 2014)."""

from dataclasses import replace

import numpy as np

from uqdet.pixels.analysis.totals import NO_PIXELS, Totals
from uqdet.pixels.sums import COVERAGE_BINS
from uqdet.stats.biased import sum_of_magnitudes
from uqdet.stats.estimate import POSITIVE, UNIT, divide
from uqdet.stats.findings import Findings

_LEVELS = np.arange(1, COVERAGE_BINS) / COVERAGE_BINS


def add_depth(found: Findings, split: str, totals: Totals) -> None:
    """`rms` is the mean of each image's own RMS. `rms_pooled` takes all pixels together, and is larger."""
    pixels, squares = totals.by_image("pixels"), totals.by_image("squared_error")
    scored = np.flatnonzero(pixels)
    found.headline(split, "rel", totals.mean("relative_error", POSITIVE))
    own_rms = np.sqrt(squares[scored] / pixels[scored])
    found.headline(split, "rms", totals.resamples.mean(scored, own_rms, NO_PIXELS, POSITIVE))
    pooled = np.sqrt(divide(totals.total("squared_error"), totals.total("pixels")))
    found.add(split, "rms_pooled", totals.estimate(pooled, POSITIVE))
    found.headline(split, "log10", totals.mean("log10_error", POSITIVE))
    for name in ("delta1", "delta2", "delta3"):
        found.add(split, name, totals.mean(name, UNIT))
    found.headline(split, "nll", totals.mean("nll"))
    coverage = divide(totals.by_cell("level_pixels", COVERAGE_BINS).cumsum(axis=0)[:-1], totals.total("pixels"))
    found.add(split, "coverage90", totals.estimate(coverage[np.isclose(_LEVELS, 0.9)][0], UNIT))
    gaps = (coverage - _LEVELS[:, None]) / len(_LEVELS)
    found.headline(split, "calibration_error", sum_of_magnitudes(gaps, totals.frames))
    if split == "test":
        found.curve("calibration", split, group="", expected=_LEVELS, observed=coverage[:, 0])


def add_learned_variance(found: Findings, scale_factor: float) -> None:
    """The aleatoric variance as the head learned it. The fitted factor takes in any error, also that from less data."""
    fitted = found.estimates["test", "aleatoric", ""]
    draws = None if fitted.draws is None else fitted.draws / scale_factor**2
    found.add("train", "scale_factor", scale_factor)
    found.add("test", "aleatoric_learned", replace(fitted, value=fitted.value / scale_factor**2, draws=draws))
