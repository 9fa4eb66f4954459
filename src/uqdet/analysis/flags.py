"""Signs that a result comes from how a model was trained or run, and not from its method."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.estimate import Estimate
from uqdet.stats.findings import Findings

LEAST_AP = 0.05
"""With a `weighted_ap` below this, a model has learned nothing."""
OFTEN_FULL = 0.05
"""The limit on detections binds if more than this share of a split's frames reach it."""
_METRICS = ("final_fall", "base_seed", "other_base", "weighted_ap", "share_at_limit")
_ROUND = 50
"""Other tools' limits, such as 100, 300 and 1,000, are multiples of this."""
STILL_FALLING = 0.01
"""A `final_fall` above this marks a model as under-trained."""
_EARLIER = 0.75


class Flags:
    """Tells from the tidy tables which models are under-trained, learned nothing, or reach the limit on detections.

    A `group` such as `fraction:0.25` stands for the model's ablation on less data.
    """

    def __init__(self, tables: Mapping[str, pd.DataFrame]) -> None:
        self._values: dict[tuple[str, str, str, str], list[float]] = defaultdict(list)
        for table in tables.values():
            for row in table[table["metric"].isin(_METRICS) & table["value"].notna()].itertuples():
                self._values[row.variant, row.split, row.metric, row.group].append(row.value)

    def still_learning(self, names: Iterable[str], group: str = "") -> bool:
        return any(fall > STILL_FALLING for fall in self._of(names, ["train"], "final_fall", group))

    def learned_nothing(self, names: Iterable[str], group: str = "") -> bool:
        return any(ap < LEAST_AP for ap in self._of(names, ["test", "known_test"], "weighted_ap", group))

    def share_at_limit(self, names: Iterable[str], splits: Collection[str]) -> float:
        return max(self._of(names, splits, "share_at_limit"), default=0.0)

    def share_a_base(self, names: Iterable[str], group: str = "") -> bool:
        """Whether two of the models were fine-tuned from one base. False where that is not known, as in `evaluate`."""
        seeds = self._of(names, ["train"], "base_seed", group)
        return len(set(seeds)) < len(seeds)

    def compare_two_bases(self, names: Collection[str], group: str) -> bool:
        """Whether the ablations have another base than their full models, and the replicates did not vary both."""
        is_other = any(self._of(names, ["train"], "other_base", group))
        return is_other and (self.share_a_base(names) or self.share_a_base(names, group))

    def _of(self, names: Iterable[str], splits: Collection[str], metric: str, group: str = "") -> list[float]:
        return [
            value for name in names for split in splits for value in self._values.get((name, split, metric, group), ())
        ]


def add_limit(findings: Findings, split: MatchedDetections) -> None:
    """Add the share of frames that reach the limit on detections, and the score at which they were cut."""
    scores = pd.Series(split.score).groupby(split.frame)
    made = split.detections.provenance
    stated = made.selection.get("max_detections")
    if made.has_own_cut and len(split.score):
        findings.add(split.name, "lowest_score", _lowest_of_a_pass(split))
        stated = _apparent_limit(scores.size()) or stated
    if (limit := stated or _apparent_limit(scores.size())) is None or split.images.empty:
        return
    lowest = scores.min()[scores.size() >= limit]
    note = "" if stated else f"the file states no limit, but its fullest frames have exactly {limit} detections"
    findings.add(split.name, "share_at_limit", Estimate(len(lowest) / len(split.images), note=note))
    if len(lowest):
        findings.add(split.name, "lowest_score_at_limit", float(lowest.median()))


def _lowest_of_a_pass(split: MatchedDetections) -> float:
    """About the lowest score that a single pass gave.

    A merged score is a mean with a 0 for each pass that missed, which hides a cut. E[s²] / E[s] leaves the zeros out.
    """
    passes, score = split.detections.provenance.passes, split.score
    if passes < 2 or (sample_variance := split.column("score_var")) is None:
        return float(score.min())
    variance = np.nan_to_num(sample_variance) * (passes - 1) / passes
    return float((score + variance / score.clip(min=1e-12)).min())


def _apparent_limit(counts: pd.Series) -> int | None:
    return int(counts.max()) if (counts == counts.max()).sum() > 1 and counts.max() % _ROUND == 0 else None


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
