"""What is stored of predictions: sums over each image's pixels, from which every metric and resample follows.

A table has the columns `image` (its row in the split), `quantity`, `cell` and `sum`, and no row whose sum is 0.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from uqdet.core.families import Laplace
from uqdet.pixels.prediction import PixelPrediction
from uqdet.pixels.studies import VOID

CONFIDENCE_BINS = 15
COVERAGE_BINS = 20
DELTA = 1.25
_STEPS_PER_DOUBLING, _LOWEST, _HIGHEST = 8, -48, 16
RANK_BINS = _STEPS_PER_DOUBLING * (_HIGHEST - _LOWEST)
"""Pixels are ranked by uncertainty in bins that are 9% wide."""
_LEAST_PROBABILITY = 1e-30


class _Pixels:
    """Some pixels of a batch, in a row."""

    def __init__(self, chosen: np.ndarray, first_image: int) -> None:
        self.chosen, self.first_image = chosen, first_image
        self.image = np.arange(len(chosen)).repeat(chosen.sum(axis=(1, 2)))

    def summed(self, quantity: str, values: np.ndarray | None = None, cell: np.ndarray | None = None) -> pd.DataFrame:
        """Sum the values by image and cell. Without values, count the pixels."""
        cells = 1 if cell is None else int(cell.max(initial=0)) + 1
        sums = np.bincount(self.image if cell is None else self.image * cells + cell, values).astype(float)
        image, own = np.divmod(kept := np.flatnonzero(sums), cells)
        return pd.DataFrame({"image": image + self.first_image, "quantity": quantity, "cell": own, "sum": sums[kept]})


def sums_of(predicted: PixelPrediction, targets: np.ndarray | None, first_image: int) -> pd.DataFrame:
    """The table of sums for a batch.

    Quantities that end in `_anywhere` include void pixels, so that they can be compared with images without labels.
    """
    maps = predicted.maps()
    kinds: dict[str, np.ndarray] = {kind: maps[kind] for kind in ("aleatoric", "epistemic") if kind in maps}
    everywhere = _Pixels(np.ones(predicted.prediction.shape, bool), first_image)
    parts = [everywhere.summed("pixels_anywhere")]
    parts += [everywhere.summed(f"{kind}_anywhere", values.ravel()) for kind, values in kinds.items()]
    if targets is not None:
        pixels = _Pixels(targets != VOID, first_image)
        kinds = {kind: values[pixels.chosen] for kind, values in kinds.items()}
        parts += [pixels.summed("pixels"), *(pixels.summed(kind, values) for kind, values in kinds.items())]
        parts += (_depth_sums if predicted.probabilities is None else _class_sums)(pixels, predicted, targets, kinds)
    return pd.concat(parts, ignore_index=True)


def errors_after(by_passes: Mapping[int, PixelPrediction], targets: np.ndarray, first_image: int) -> pd.DataFrame:
    """The table of sums of a classifier's errors after each number of passes, which is the cell."""
    pixels, columns = _Pixels(targets != VOID, first_image), defaultdict(list)
    for predicted in by_passes.values():
        columns["pixels_after"].append(np.ones(len(pixels.image)))
        columns["wrong_after"].append((predicted.prediction != targets)[pixels.chosen])
        columns["nll_after"].append(_class_nll(predicted, targets)[pixels.chosen])
    passes, pixels.image = np.repeat(list(by_passes), len(pixels.image)), np.tile(pixels.image, len(by_passes))
    return pd.concat([pixels.summed(name, np.concatenate(parts), passes) for name, parts in columns.items()])


def _class_nll(predicted: PixelPrediction, targets: np.ndarray) -> np.ndarray:
    return -np.log(predicted.probability_of(targets.clip(min=0).astype(int)).clip(min=_LEAST_PROBABILITY))


def _class_sums(
    pixels: _Pixels, predicted: PixelPrediction, targets: np.ndarray, kinds: dict[str, np.ndarray]
) -> Iterator[pd.DataFrame]:
    truth, classes = targets[pixels.chosen].astype(int), predicted.prediction[pixels.chosen]
    confidence, right = predicted.probability_of(predicted.prediction)[pixels.chosen], truth == classes
    yield pixels.summed("nll", _class_nll(predicted, targets)[pixels.chosen])
    yield pixels.summed("truth", cell=truth)
    yield pixels.summed("predicted", cell=classes)
    yield pixels.summed("right", right, truth)
    band = _bin(confidence, CONFIDENCE_BINS)
    yield pixels.summed("band_pixels", cell=band)
    yield pixels.summed("band_confidence", confidence, band)
    yield pixels.summed("band_right", right, band)
    yield from _ranked(pixels, kinds | {"doubt": 1 - confidence}, (~right).astype(float))


def _depth_sums(
    pixels: _Pixels, predicted: PixelPrediction, targets: np.ndarray, kinds: dict[str, np.ndarray]
) -> Iterator[pd.DataFrame]:
    truth, depth = targets[pixels.chosen], predicted.prediction[pixels.chosen]
    residual, log_ratio, std = truth - depth, np.abs(np.log10(depth / truth)), np.sqrt(sum(kinds.values()))
    yield pixels.summed("relative_error", np.abs(residual) / truth)
    yield pixels.summed("squared_error", residual**2)
    yield pixels.summed("log10_error", log_ratio)
    for power in (1, 2, 3):
        yield pixels.summed(f"delta{power}", log_ratio < power * np.log10(DELTA))
    yield pixels.summed("nll", Laplace().nll(residual, std))
    # The level of the narrowest central Laplace interval that holds the truth.
    yield pixels.summed("level_pixels", cell=_bin(-np.expm1(-np.sqrt(2) * np.abs(residual) / std), COVERAGE_BINS))
    yield from _ranked(pixels, kinds, residual**2)


def _ranked(pixels: _Pixels, kinds: dict[str, np.ndarray], error: np.ndarray) -> Iterator[pd.DataFrame]:
    for kind, values in (kinds | {"oracle": error}).items():
        doublings = np.log2(values.clip(min=2.0**_LOWEST)) - _LOWEST
        rank = _bin(doublings / (_HIGHEST - _LOWEST), RANK_BINS)
        yield pixels.summed(f"{kind}_rank_pixels", cell=rank)
        yield pixels.summed(f"{kind}_rank_error", error, rank)


def _bin(shares: np.ndarray, bins: int) -> np.ndarray:
    return (shares * bins).astype(int).clip(0, bins - 1)
