"""The error rate of an audit, split over the looks at its result, so that it may be extended after any of them."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

RISK = 0.05
"""The chance that the interval of any look misses."""
_FIRST, _NEXT = 0.9, 0.6
"""The part of the remaining risk that the first look spends, and each later one. Most audits end at the first."""
_CELLS = 400


def risk_of_look(looks: Sequence[int]) -> float:
    """The risk of the last look's interval. `looks` are the rising numbers of frames at each look so far.

    A look spends only the chance that its interval is the first to miss (Lan and DeMets's error spending). Since it
    shares frames with the earlier ones, that is less than its own risk.
    """
    risk, left = _FIRST * RISK, (1 - _FIRST) * RISK
    edges = np.linspace(ndtri(risk / 2), -ndtri(risk / 2), _CELLS + 1)
    mass = np.diff(ndtr(edges))  # of the standardised error, where no interval has missed
    for before, after in pairwise(looks):
        mean, spread = math.sqrt(before / after) * (edges[1:] + edges[:-1]) / 2, math.sqrt(1 - before / after)
        limit = brentq(_overspent, 0, 40, (mass, mean, spread, _NEXT * left))
        risk, left, edges = 2 * ndtr(-limit), (1 - _NEXT) * left, np.linspace(-limit, limit, _CELLS + 1)
        mass = np.diff(ndtr((edges[:, None] - mean) / spread) @ mass)
    return float(risk)


def _overspent(limit: float, mass: np.ndarray, mean: np.ndarray, spread: float, allowed: float) -> float:
    return float(2 * ndtr((mean - limit) / spread) @ mass - allowed)
