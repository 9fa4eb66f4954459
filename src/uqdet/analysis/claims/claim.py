"""A published claim, and the verdict that an interval gives on it. Detection and the pixel studies share this."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

from uqdet.stats.estimate import MIN_SEEDS, Measured
from uqdet.stats.verdict import Side

COLUMNS = [
    *("claim", "variant", "verdict", "value", "low", "high", "paper", "claimed", "data", "note", "text", "statistic"),
    *("scope", "frames_to_settle", "withheld"),
]
_MOST_GROWTH = 1000


@dataclass(frozen=True)
class Claim:
    """It says that a statistic lies on one side of a margin."""

    name: str
    text: str
    statistic: str
    side: Side
    _: KW_ONLY
    ratio: bool = False
    positive: bool = False
    """Its statistic cannot lie below 0."""

    def describe(self, variant: str, paper: float, data_kind: str) -> dict[str, Any]:
        """The COLUMNS that say what was tested. `paper` is the statistic's published value."""
        return {
            "claim": self.name,
            "variant": variant,
            "paper": round(paper, 3),
            "claimed": str(self.side),
            "data": data_kind,
            "text": self.text,
            "statistic": self.statistic,
        }

    def judge(self, found: Measured, level: float, tested: int, frames: float) -> dict[str, Any]:
        """The COLUMNS that the interval decides, widened for `tested` rows. `found` was measured on `frames` frames."""
        if not found.known:
            return {"verdict": "inconclusive", "note": f"not tested: {found.note}", "scope": "", "withheld": ""}
        low, high = found.interval(level, tested, self.ratio)
        if self.ratio or self.positive:
            low = max(low, 0.0)
        verdict, needed, note = self.side.verdict(low, high), math.nan, ""
        if verdict == "inconclusive" and found.has_interval:
            growth = found.growth_to_settle(self.side, level, tested, self.ratio)
            needed, note = _frames_to_settle(growth, frames, found)
        return {
            "verdict": verdict,
            "value": found.value,
            "low": low,
            "high": high,
            "note": note,
            "frames_to_settle": needed,
            "withheld": "",
        }


def _frames_to_settle(growth: float, frames: float, found: Measured) -> tuple[float, str]:
    """`growth` times the frames, rounded up to two digits; or NaN, with a note that says why there is no number."""
    if growth > _MOST_GROWTH:
        is_seeds = math.isinf(growth) and found.seeds >= MIN_SEEDS
        return (
            math.nan,
            "more frames alone cannot settle it: add seeds" if is_seeds else "too near the margin to settle",
        )
    if math.isnan(frames):
        return math.nan, f"about {growth:.2g} times the frames would settle it"
    unit = 10 ** max(math.floor(math.log10(growth * frames)) - 1, 0)
    return math.ceil(growth * frames / unit) * unit, ""
