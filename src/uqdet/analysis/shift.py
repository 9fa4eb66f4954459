"""Do the detections alone, without labels, show that the data changed?"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from uqdet.analysis.inputs import Analysis, on_variants
from uqdet.analysis.matching.run import Run
from uqdet.analysis.params import Shift, Statistics
from uqdet.metrics.calibration_error import score_bin
from uqdet.metrics.matched import MatchedDetections, findings_on
from uqdet.monitoring.reference import VarianceBins, fit_variance_bins
from uqdet.stats.estimate import Estimate
from uqdet.stats.findings import Findings
from uqdet.stats.ranks import ClusteredValues, ks_permutation_test, ks_statistic
from uqdet.stats.tables import Tables, percent, tabulate

CURVES = {"shift": ["group", "value", "cumulative"]}
_QUANTILES = np.linspace(0.01, 0.99, 29)


def shift(runs: Iterable[Run], settings: Shift, statistics: Statistics) -> Tables:
    return tabulate((_analyse(run, settings) for run in runs), statistics, CURVES)


def _analyse(run: Run, settings: Shift) -> Findings:
    findings = findings_on(*run.splits.values())
    bins = fit_variance_bins(run.fit.detections, settings)
    for quantity in ("score", "variance", "adjusted_variance"):
        is_fitted = quantity == "adjusted_variance"
        compared = []
        for name in run.shifts:
            pair = _Pair(name, run.two_samples(name, held_out=is_fitted), bins)
            reason = run.uncovered.get("test") or run.uncovered.get(name) or pair.obstacle(quantity, settings)
            if reason is None:
                _add_distances(findings, pair, quantity, settings)
                compared.append(name)
                continue
            findings.skip({name: reason}, "ks", group=quantity)
            if quantity != "score":
                findings.skip({name: reason}, "ks_minus_score", group=quantity)
        for name in ["test", *compared] if compared else []:
            values = _sample((run.held_out if is_fitted else run.splits)[name], quantity, bins, settings).values
            findings.curve("shift", name, group=quantity, value=np.quantile(values, _QUANTILES), cumulative=_QUANTILES)
    return findings


@dataclass(frozen=True)
class _Pair:
    """A shift, and the test frames that it is compared with."""

    name: str
    splits: dict[str, MatchedDetections]
    bins: VarianceBins | None

    def samples(self, quantity: str, settings: Shift) -> list[ClusteredValues]:
        return [_sample(self.splits[name], quantity, self.bins, settings) for name in ("test", self.name)]

    def ks(self, quantity: str, settings: Shift) -> Estimate:
        return ks_statistic(*self.samples(quantity, settings))

    def obstacle(self, quantity: str, settings: Shift) -> str | None:
        for name in ("test", self.name):
            if name not in self.splits or self.splits[name].images.empty:
                return f"there are no {name} frames"
            if not (self.splits[name].score >= settings.min_score).any():
                return f"the {name} frames have no detections"
            if quantity != "score" and not self.splits[name].detections.has("score_var"):
                return "the detector gives no variance"
        if quantity == "adjusted_variance" and self.bins is None:
            return f"the fit frames have fewer than {settings.min_bin_count} detections whose variance varies"
        return None


def _add_distances(findings: Findings, pair: _Pair, quantity: str, settings: Shift) -> None:
    name, (test, shifted) = pair.name, pair.samples(quantity, settings)
    ks = ks_statistic(test, shifted)
    findings.headline(name, "ks", ks, quantity, rival="score")
    for floor in sorted({floor for floor in settings.floors if floor > settings.min_score}):
        _add_floor(findings, pair, quantity, settings.model_copy(update={"min_score": floor}))
    p_value, by_chance = ks_permutation_test(test, shifted, settings.permutations, pair.splits[name].statistics.seed)
    findings.add(name, "ks_p_value", p_value, quantity)
    findings.add(name, "ks_by_chance", by_chance, quantity)
    if quantity != "score":
        findings.pooled(name, "ks_minus_score", ks - pair.ks("score", settings), quantity)
    if quantity != "adjusted_variance":
        findings.add(name, "ks_binned", _binned_ks(test.values, shifted.values, settings.bins), quantity)


def _add_floor(findings: Findings, pair: _Pair, quantity: str, settings: Shift) -> None:
    """KS from a higher floor on the score. Most detections score low, so KS may depend on where they are cut."""
    suffix = f"from{percent(settings.min_score)}"
    if reason := pair.obstacle(quantity, settings):
        ks = score = Estimate.missing(f"{reason} from a score of {settings.min_score:g}")
    else:
        ks = pair.ks(quantity, settings)
        score = ks if quantity == "score" else pair.ks("score", settings)
    findings.add(pair.name, f"ks_{suffix}", ks, quantity)
    if quantity != "score":
        findings.pooled(pair.name, f"ks_minus_score_{suffix}", ks - score, quantity)


def _sample(split: MatchedDetections, quantity: str, bins: VarianceBins | None, settings: Shift) -> ClusteredValues:
    values = split.score if quantity == "score" else split.detections.rows["score_var"].to_numpy(float)
    if quantity == "adjusted_variance" and bins is not None:
        values = bins.adjust(split.score, values)
    rows = split.score >= settings.min_score
    return ClusteredValues(values[rows], split.frame[rows], split.resamples)


def _binned_ks(first: np.ndarray, second: np.ndarray, bins: int) -> Estimate:
    """From histograms over [0, 1], which lose a variance's detail. It is here to compare with the thesis's figure."""
    a, b = (np.bincount(score_bin(values, bins), minlength=bins).cumsum() / len(values) for values in (first, second))
    return Estimate(float(np.abs(a - b).max()))


ANALYSIS = Analysis(on_variants(shift, "shift", Shift), CURVES)
