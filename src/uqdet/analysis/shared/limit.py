"""Where the limit on detections, and not `min_score`, decides what the analyses see."""

import pandas as pd

from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.stats.estimate import Estimate
from uqdet.stats.findings import Findings

_ROUND = 50
"""Other tools' limits, such as 100, 300 and 1,000, are multiples of this."""


def add_limit(findings: Findings, split: MatchedDetections) -> None:
    """The share of frames that are full, and the score at which they were cut."""
    scores = split.detections.rows.groupby("image")["score"]
    stated = split.detections.provenance.selection.get("max_detections")
    if (limit := stated or _apparent_limit(scores.size())) is None or split.images.empty:
        return
    lowest = scores.min()[scores.size() >= limit]
    note = "" if stated else f"the file states no limit, but its fullest frames have exactly {limit} detections"
    findings.add(split.name, "share_at_limit", Estimate(len(lowest) / len(split.images), note=note))
    if len(lowest):
        findings.add(split.name, "lowest_score_at_limit", float(lowest.median()))


def _apparent_limit(counts: pd.Series) -> int | None:
    return int(counts.max()) if (counts == counts.max()).sum() > 1 and counts.max() % _ROUND == 0 else None
