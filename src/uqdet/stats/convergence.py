"""Whether training had stopped gaining when it ended."""

import math
from collections.abc import Mapping

STILL_FALLING = 0.01
"""A `final_fall` above this marks a model as under-trained."""
_EARLIER = 0.75


def final_fall(losses: Mapping[int, float]) -> float:
    """By what share the last validation loss lies below the best of the first three quarters of the steps.

    It is 0 if the last loss is not the lowest, and NaN with fewer than two validations.
    """
    if len(losses) < 2:
        return math.nan
    *earlier, last = sorted(losses)
    if losses[last] >= min(losses[step] for step in earlier):
        return 0.0
    before = min(losses[step] for step in earlier if step <= max(_EARLIER * last, earlier[0]))
    # A likelihood's loss may be 0 or negative.
    return (before - losses[last]) / max(abs(before), abs(losses[last]))
