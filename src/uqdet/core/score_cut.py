"""What a set of scores shows of a score cut, which removes every detection under some score."""

import math
from typing import Literal, NamedTuple, Self

import numpy as np

_FEWEST, _MOST = 15, 100
"""How many of the lowest scores show the edge. They are at most half of all."""
_SPACINGS = 7
"""The lowest score lies further above the cut than so many mean spacings once in e⁷, or 1,100, times."""
_ROUNDING = 1e-6
_ROUND = 0.05
"""People mostly cut at a multiple of this."""


class ScoreCut(NamedTuple):
    """If the scores were cut, it was at a score from `at_least` to `lowest`.

    A cut leaves a sharp `edge`. The scores of a detector that is merely sure thin out, and few scores show neither.
    """

    at_least: float
    lowest: float
    edge: Literal["sharp", "thin", "few"]

    @property
    def is_round(self) -> bool:
        """Whether the cut may be at a round score."""
        return math.floor((self.lowest + _ROUNDING) / _ROUND) * _ROUND >= self.at_least

    @classmethod
    def at(cls, score: float) -> Self:
        """A cut that is known."""
        return cls(score - _ROUNDING, score, "sharp")

    @classmethod
    def of_range(cls, lowest: float, higher: float, count: float) -> Self:
        """The cut of scores of which `count` lie from the `lowest` to a `higher` one. Its edge is taken to be sharp."""
        return cls(lowest - _SPACINGS * (higher - lowest) / max(count, 1) - _ROUNDING, lowest, "sharp")

    @classmethod
    def of(cls, scores: np.ndarray) -> Self:
        """The cut that these scores suggest. Without any score, it is at 0."""
        count = min(len(scores) // 2, _MOST)
        if not count:
            return cls(0, float(scores[0]) if len(scores) else 0, "few")
        low = np.sort(np.partition(scores, count)[: count + 1])
        cut = cls.of_range(float(low[0]), float(low[-1]), count)
        if count < _FEWEST:
            return cut._replace(edge="few")
        # Scores crowd towards 0 and 1. As log odds, those above a cut fill both halves of their range about evenly.
        low = low.clip(_ROUNDING, 1 - _ROUNDING)
        odds = np.log(low / (1 - low))
        in_lower_half = (odds <= (odds[0] + odds[-1]) / 2).sum()
        is_thin = in_lower_half < min(count / 4, count / 2 - 1.5 * math.sqrt(count))
        return cut._replace(edge="thin") if is_thin else cut
