"""The distributions of a box side's error, on arrays. Each is symmetric about 0, and given by its standard deviation.

Files store a family by its name. A name of SciPy's, such as `t(4)`, describes the distribution in full, so it can be
scored anywhere. A study's own family is `NAME@DIGEST`, and is scored only by the same version of methods/NAME.py.
"""

import math
import re
from abc import ABC, abstractmethod
from functools import cache

import numpy as np
import scipy
from numpy.typing import ArrayLike

from uqdet.core.errors import UqdetError
from uqdet.core.methods import NAME, Kind, method_file
from uqdet.core.variants import BoxFamily

_SCIPY = {"t": (2.05, 1e6), "gennorm": (0.3, 20), "logistic": None, "hypsecant": None}
"""The range of each one's shape. A t distribution has a variance only above 2."""
CHOICES = "laplace, gaussian, logistic, hypsecant, t(DF) with DF from 2.05, or gennorm(BETA) with BETA from 0.3 to 20"
_EDGE = 1e-12


class Family(ABC):
    """A distribution of a box side's error that is symmetric about 0, and scaled by its standard deviation."""

    @abstractmethod
    def nll(self, residual: np.ndarray, std: np.ndarray) -> np.ndarray:
        """The negative log-likelihood of each residual."""

    @abstractmethod
    def quantile(self, chance: np.ndarray) -> np.ndarray:
        """The residual below which each `chance` of the errors lie, in standard deviations."""

    def half_width(self, level: float) -> float:
        """Half the width of the central interval at that level, in standard deviations."""
        return float(self.quantile(np.array([(1 + level) / 2]))[0])

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Draw errors with variance 1."""
        return self.quantile(rng.uniform(_EDGE, 1 - _EDGE, shape))

    def fit_std(self, residual: np.ndarray) -> float:
        """The maximum-likelihood standard deviation."""
        if not (rough := math.sqrt(np.mean(residual**2))):
            return 0.0

        def loss(log_factor: float) -> float:
            return float(self.nll(residual, np.full(residual.shape, rough * math.exp(log_factor))).mean())

        return rough * math.exp(scipy.optimize.minimize_scalar(loss, bounds=(-12, 4), method="bounded").x)


box_family: Kind[Family] = Kind("box family", Family)


@box_family("laplace")
class Laplace(Family):
    """The Laplace distribution, whose scale b is std / √2."""

    def nll(self, residual: np.ndarray, std: np.ndarray) -> np.ndarray:
        return math.sqrt(2) * np.abs(residual) / std + np.log(math.sqrt(2) * std)

    def quantile(self, chance: np.ndarray) -> np.ndarray:
        return -np.sign(chance - 0.5) * np.log1p(-np.abs(2 * chance - 1)) / math.sqrt(2)

    def half_width(self, level: float) -> float:
        return -math.log(1 - level) / math.sqrt(2)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.laplace(0, math.sqrt(0.5), shape)

    def fit_std(self, residual: np.ndarray) -> float:
        return float(math.sqrt(2) * np.abs(residual).mean())


@box_family("gaussian")
class Gaussian(Family):
    def nll(self, residual: np.ndarray, std: np.ndarray) -> np.ndarray:
        return (residual / std) ** 2 / 2 + np.log(math.sqrt(2 * math.pi) * std)

    def quantile(self, chance: np.ndarray) -> np.ndarray:
        return scipy.special.ndtri(chance)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.normal(size=shape)

    def fit_std(self, residual: np.ndarray) -> float:
        return math.sqrt(np.mean(residual**2))


class _OfScipy(Family):
    def __init__(self, name: str, *shape: float) -> None:
        law = getattr(scipy.stats, name)
        self._unit = law(*shape, scale=1 / law.std(*shape))

    def nll(self, residual: np.ndarray, std: np.ndarray) -> np.ndarray:
        return np.log(std) - self._unit.logpdf(residual / std)

    def quantile(self, chance: np.ndarray) -> np.ndarray:
        return self._unit.ppf(chance)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self._unit.rvs(shape, random_state=rng)


def spelled(text: str) -> BoxFamily | None:
    """The one spelling of a family's name, or None if there is no such family. It runs none of a study's code."""
    if text in box_family.own or re.fullmatch(rf"{NAME}@[0-9a-f]{{16}}", text):
        return text
    if (found := re.fullmatch(r"(\w+)(?:\((\d+\.?\d*)\))?", text)) and found[1] in _SCIPY:
        name, shape, limits = found[1], found[2], _SCIPY[found[1]]
        if not (shape or limits):
            return name
        if shape and limits and limits[0] <= float(shape) <= limits[1]:
            return f"{name}({float(shape):.15g})"
    return None


def family_named(name: BoxFamily) -> Family:
    if name in box_family.own:
        return box_family.own[name].value
    method, _, digest = name.partition("@")
    return box_family.stored(method, digest).value if digest else _of_scipy(name)


@cache
def _of_scipy(name: str) -> Family:
    if spelled(name) is None:
        raise UqdetError(f"the predictions have the box family {name:.40}, and it must be {CHOICES}.")
    law, *shape = name.removesuffix(")").split("(")
    return _OfScipy(law, *map(float, shape))


def require_consistent(name: str) -> None:
    """Refuse a study's family whose two functions are not those of one symmetric distribution with variance 1."""
    family, chance, step = box_family[name].value, np.array([0.02, 0.2, 0.4, 0.6, 0.8, 0.98]), 1e-5

    def density(residual: np.ndarray, std: float = 1.0) -> np.ndarray:
        return np.exp(-family.nll(residual, np.full(residual.shape, std)))

    at, slope = family.quantile(chance), (family.quantile(chance + step) - family.quantile(chance - step)) / (2 * step)
    far = np.geomspace(1e-6, 1e12, 20_000)
    with np.errstate(all="ignore"):
        variance = 2 * scipy.integrate.trapezoid(np.nan_to_num(far**2 * density(far)), far)
    faults: dict[str, tuple[ArrayLike, ArrayLike]] = {
        "it is not symmetric about 0": (at, -at[::-1]),
        "`nll` is not that of the distribution that `quantile` has": (density(at) * slope, 1),
        "`std` does not scale it": (3 * density(3 * at, 3), density(at)),
        f"its variance at std 1 is {variance:.3g}, and must be 1": (variance, 1),
    }
    for fault, (found, expected) in faults.items():
        if not np.allclose(found, expected, rtol=0.01):
            raise UqdetError(f"{method_file(name)}: the box family would give wrong scores: {fault}. Correct it.")
