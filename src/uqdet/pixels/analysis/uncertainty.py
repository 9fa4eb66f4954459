"""How large each kind of uncertainty is, and how well it ranks the errors."""

from collections.abc import Mapping

import numpy as np

from uqdet.metrics.sparsification import REMOVED, Sparsification
from uqdet.pixels.analysis.totals import Totals
from uqdet.pixels.sums import RANK_BINS
from uqdet.stats.estimate import POSITIVE, divide
from uqdet.stats.findings import Findings
from uqdet.stats.resampling import leading_totals

KINDS = ("aleatoric", "epistemic")
RANKINGS = (*KINDS, "doubt")
"""`doubt` is 1 minus the probability of the predicted class."""


def add_uncertainty(found: Findings, totals: Mapping[str, Totals]) -> None:
    """The other data set has no labels, so it is held against all test pixels, void ones too."""
    test, other = totals["test"], totals.get("other")
    for kind in KINDS:
        if test.has(kind):
            found.add("test", kind, test.mean(kind, POSITIVE))
        if other and test.has(kind):
            theirs, own = (each.mean(f"{kind}_anywhere", POSITIVE, over="pixels_anywhere") for each in (other, test))
            found.add("other", kind, theirs)
            found.add("other", f"{kind}_over_test", theirs / own)


def add_sparsification(found: Findings, totals: Totals, is_depth: bool) -> None:
    """The error is the share of wrong pixels, or the pooled RMS in metres."""

    def curve(ranking: str) -> Sparsification:
        sums = np.stack([totals.by_cell(f"{ranking}_rank_{part}", RANK_BINS) for part in ("pixels", "error")])
        pixels, error = leading_totals(sums, 1 - REMOVED)
        mean = divide(error, pixels).clip(min=0)
        found.curve("sparsification", "test", group=ranking, removed=REMOVED, error=mean[:, 0] ** power)
        return Sparsification(mean**power, totals.frames)

    power = 0.5 if is_depth else 1
    curves = {ranking: curve(ranking) for ranking in RANKINGS if totals.has(f"{ranking}_rank_pixels")}
    oracle = curve("oracle")
    for ranking, own in curves.items():
        found.add("test", "drop_at_half", own.drop_at_half(), ranking)
        found.add("test", "ause", own.ause(oracle), ranking)
