"""Where the limit on detections, and not `min_score`, decides what the analyses see."""

from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.stats.findings import Findings


def add_limit(findings: Findings, split: MatchedDetections) -> None:
    """The share of frames that are full, and the score at which they were cut. Other tools state no limit."""
    if (limit := split.detections.provenance.selection.get("max_detections")) is None or split.images.empty:
        return
    scores = split.detections.rows.groupby("image")["score"]
    lowest = scores.min()[scores.size() >= limit]
    findings.add(split.name, "share_at_limit", len(lowest) / len(split.images))
    if len(lowest):
        findings.add(split.name, "lowest_score_at_limit", float(lowest.median()))
