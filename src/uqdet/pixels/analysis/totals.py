"""One variant's sums on one split, added up over each resample of the images."""

import numpy as np
import pandas as pd

from uqdet.stats.estimate import ANY, Bounds, Estimate, divide
from uqdet.stats.resampling import Resamples, count_frames

NO_PIXELS = "every pixel is void"


class Totals:
    """The last axis of every result is `(1 + resamples,)`, and starts with the data as it is."""

    def __init__(self, sums: pd.DataFrame, resamples: Resamples) -> None:
        self.resamples, self._rows = resamples, dict(list(sums.groupby("quantity", observed=True)))
        self._none = sums.iloc[:0]
        self.frames = count_frames(self._of("pixels" if self.has("pixels") else "pixels_anywhere")[0])

    def has(self, quantity: str) -> bool:
        return quantity in self._rows

    def cells(self, quantity: str) -> list[int]:
        return np.unique(self._of(quantity)[1]).tolist()

    def frames_with(self, quantity: str, cell: int) -> int:
        return int((self._of(quantity)[1] == cell).sum())

    def by_cell(self, quantity: str, cells: int) -> np.ndarray:
        image, cell, values = self._of(quantity)
        return self.resamples.totals(image, cell, cells, values)

    def by_image(self, quantity: str) -> np.ndarray:
        """`(images,)`, of the data as it is."""
        image, _, values = self._of(quantity)
        return np.bincount(image, values, len(self.resamples.weights))

    def total(self, quantity: str) -> np.ndarray:
        return self.by_image(quantity) @ self.resamples.weights

    def estimate(self, values: np.ndarray, bounds: Bounds = ANY) -> Estimate:
        return Estimate.of(values, self.frames, NO_PIXELS, bounds)

    def mean(self, quantity: str, bounds: Bounds = ANY, over: str = "pixels") -> Estimate:
        """Over the pixels of all images together."""
        return self.estimate(divide(self.total(quantity), self.total(over)), bounds)

    def _of(self, quantity: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = self._rows.get(quantity, self._none)
        return rows["image"].to_numpy(int), rows["cell"].to_numpy(int), rows["sum"].to_numpy(float)
