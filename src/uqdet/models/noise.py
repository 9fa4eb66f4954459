"""Kinds of multiplicative noise. Each maps uniform numbers in (0, 1) and the dropout rate to factors with mean 1."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
import scipy

from uqdet.core.errors import UqdetError
from uqdet.core.methods import Kind, Method, method_file

Noise = Callable[[np.ndarray, float], np.ndarray]
LEVELS = 2**16
"""A mask's draw has 16 bits."""

noise: Kind[Noise] = Kind("kind of noise", arguments=["draws", "rate"])


@noise("bernoulli", title="")
def bernoulli(uniform: np.ndarray, rate: float) -> np.ndarray:
    """Dropout. `Masks` has a faster way to the same factors."""
    return (uniform > rate) / (1 - rate)


@noise("gaussian", title="GaussNoise")
def gaussian(uniform: np.ndarray, rate: float) -> np.ndarray:
    """Gaussian dropout (Srivastava et al., 2014), with the variance of Bernoulli dropout at that rate."""
    return 1 + math.sqrt(rate / (1 - rate)) * scipy.special.ndtri(uniform)


@cache
def factors(method: Method[Noise], rate: float) -> np.ndarray:
    """`(LEVELS,)` the factor for each draw."""
    table, again = (np.asarray(method.value((np.arange(LEVELS) + 0.5) / LEVELS, rate), float) for _ in range(2))
    if not np.array_equal(table, again, equal_nan=True):
        raise UqdetError(
            f"{method_file(method.name)}: the noise draws numbers of its own, so no run could be repeated. "
            "Compute the factors from the uniform numbers that it is given."
        )
    # The pass with dropout off, and the method moments, both take the mean to be 1.
    if table.shape != (LEVELS,) or not abs(table.mean() - 1) < 2e-3:
        raise UqdetError(
            f"{method_file(method.name)}: the noise must give a factor for each uniform number, with mean 1. At the "
            f"rate {rate:g} it gives {table.size:,} for {LEVELS:,}, with mean {table.mean():.4g}."
        )
    return table
