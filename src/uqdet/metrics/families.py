"""The distributions of a box side's error, on arrays. Each has mean 0 and is given by its standard deviation."""

import math
from typing import Protocol

import numpy as np
import scipy

from uqdet.core.variants import BoxFamily


class Family(Protocol):
    def nll(self, residual: np.ndarray, std: np.ndarray) -> np.ndarray:
        """The negative log-likelihood of each residual."""

    def half_width(self, level: float) -> float:
        """Of the central interval at that level, in standard deviations: the quantile at (1 + level) / 2."""

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Draws with variance 1."""

    def fit_std(self, residual: np.ndarray) -> float:
        """The maximum-likelihood standard deviation."""


class Laplace:
    """Its scale b is std / √2."""

    def nll(self, residual: np.ndarray, std: np.ndarray) -> np.ndarray:
        return math.sqrt(2) * np.abs(residual) / std + np.log(math.sqrt(2) * std)

    def half_width(self, level: float) -> float:
        return -math.log(1 - level) / math.sqrt(2)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.laplace(0, math.sqrt(0.5), shape)

    def fit_std(self, residual: np.ndarray) -> float:
        return float(math.sqrt(2) * np.abs(residual).mean())


class Gaussian:
    def nll(self, residual: np.ndarray, std: np.ndarray) -> np.ndarray:
        return (residual / std) ** 2 / 2 + np.log(math.sqrt(2 * math.pi) * std)

    def half_width(self, level: float) -> float:
        return float(scipy.special.ndtri((1 + level) / 2))

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.normal(size=shape)

    def fit_std(self, residual: np.ndarray) -> float:
        return math.sqrt(np.mean(residual**2))


FAMILIES: dict[BoxFamily, Family] = {"laplace": Laplace(), "gaussian": Gaussian()}
