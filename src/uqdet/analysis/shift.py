"""Do the detections alone, without labels, show that the data changed?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from uqdet.analysis.inputs import Analysis, Inputs, Result, analysis
from uqdet.analysis.matching.run import Run
from uqdet.analysis.params import Shift, Statistics
from uqdet.analysis.scores import PLAIN, Score, named_scores, scores_for
from uqdet.core.params import Params
from uqdet.metrics.calibration_error import score_bin
from uqdet.metrics.matched import MatchedDetections, findings_on
from uqdet.monitoring.reference import VarianceBins, fit_variance_bins
from uqdet.stats.estimate import Estimate
from uqdet.stats.findings import Findings
from uqdet.stats.ranks import ClusteredValues, ks_permutation_test, ks_statistic
from uqdet.stats.tables import Tables, percent, tabulate

CURVES = {"shift": ["group", "value", "cumulative"]}
_BINNED = (PLAIN, "variance")
"""The scores whose KS the thesis took from histograms."""
_SCORE = scores_for("shift")[0]
_QUANTILES = np.linspace(0.01, 0.99, 29)


def shift(runs: Iterable[Run], settings: Shift, statistics: Statistics, added: Sequence[Score] = ()) -> Tables:
    scores = scores_for("shift", added)
    return tabulate((_analyse(run, settings, scores) for run in runs), statistics, CURVES)


def _analyse(run: Run, settings: Shift, scores: list[Score]) -> Findings:
    findings = findings_on(*run.splits.values())
    bins = fit_variance_bins(run.fit.detections, settings)
    for quantity in scores:
        compared = []
        for name in run.shifts:
            pair = _Pair(name, run.two_samples(name, held_out=quantity.is_adjusted), bins)
            reason = run.uncovered.get("test") or run.uncovered.get(name) or pair.obstacle(quantity, settings)
            if reason is None:
                _add_distances(findings, pair, quantity, settings)
                compared.append(name)
                continue
            findings.skip({name: reason}, "ks", group=quantity.name)
            if quantity.name != PLAIN:
                findings.skip({name: reason}, "ks_minus_score", group=quantity.name)
        for name in ["test", *compared] if compared else []:
            values = _sample(
                (run.held_out if quantity.is_adjusted else run.splits)[name], quantity, bins, settings
            ).values
            findings.curve(
                "shift", name, group=quantity.name, value=np.quantile(values, _QUANTILES), cumulative=_QUANTILES
            )
    return findings


@dataclass(frozen=True)
class _Pair:
    """A shift, and the test frames that it is compared with."""

    name: str
    splits: dict[str, MatchedDetections]
    bins: VarianceBins | None

    def samples(self, quantity: Score, settings: Shift) -> list[ClusteredValues]:
        return [_sample(self.splits[name], quantity, self.bins, settings) for name in ("test", self.name)]

    def ks(self, quantity: Score, settings: Shift) -> Estimate:
        test, shifted = self.samples(quantity, settings)
        return ks_statistic(test, shifted)

    def obstacle(self, quantity: Score, settings: Shift) -> str | None:
        """Why the two cannot be compared by this score, or None."""
        for name in ("test", self.name):
            if name not in self.splits or self.splits[name].images.empty:
                return f"there are no {name} frames"
            if not (self.splits[name].score >= settings.min_score).any():
                return f"the {name} frames have no detections"
            if quantity.of(self.splits[name]) is None:
                return quantity.reason(self.splits[name])
        if quantity.is_adjusted and self.bins is None:
            return f"the fit frames have fewer than {settings.min_bin_count} detections whose variance varies"
        return None


def _add_distances(findings: Findings, pair: _Pair, quantity: Score, settings: Shift) -> None:
    name, (test, shifted) = pair.name, pair.samples(quantity, settings)
    ks = ks_statistic(test, shifted)
    findings.headline(name, "ks", ks, quantity.name, rival="score")
    for floor in sorted({floor for floor in settings.floors if floor > settings.min_score}):
        _add_floor(findings, pair, quantity, settings.model_copy(update={"min_score": floor}))
    p_value, by_chance = ks_permutation_test(test, shifted, settings.permutations, pair.splits[name].statistics.seed)
    findings.add(name, "ks_p_value", p_value, quantity.name)
    findings.add(name, "ks_by_chance", by_chance, quantity.name)
    if quantity.name != PLAIN:
        findings.pooled(name, "ks_minus_score", ks - pair.ks(_SCORE, settings), quantity.name)
    if quantity.name in _BINNED:
        findings.add(name, "ks_binned", _binned_ks(test.values, shifted.values, settings.bins), quantity.name)


def _add_floor(findings: Findings, pair: _Pair, quantity: Score, settings: Shift) -> None:
    """KS from a higher floor on the score. Most detections score low, so KS may depend on where they are cut."""
    suffix = f"from{percent(settings.min_score)}"
    if reason := pair.obstacle(quantity, settings):
        ks = score = Estimate.missing(f"{reason} from a score of {settings.min_score:g}")
    else:
        ks = pair.ks(quantity, settings)
        score = ks if quantity.name == PLAIN else pair.ks(_SCORE, settings)
    findings.add(pair.name, f"ks_{suffix}", ks, quantity.name)
    if quantity.name != PLAIN:
        findings.pooled(pair.name, f"ks_minus_score_{suffix}", ks - score, quantity.name)


def _sample(split: MatchedDetections, quantity: Score, bins: VarianceBins | None, settings: Shift) -> ClusteredValues:
    values = split.score if quantity.name == PLAIN else np.asarray(quantity.of(split))
    if quantity.is_adjusted and bins is not None:
        values = bins.adjust(split.score, values)
    rows = split.score >= settings.min_score
    return ClusteredValues(values[rows], split.frame[rows], split.resamples)


def _binned_ks(first: np.ndarray, second: np.ndarray, bins: int) -> Estimate:
    """KS from histograms over [0, 1], to compare with the thesis's figure. They lose a variance's detail."""
    a, b = (np.bincount(score_bin(values, bins), minlength=bins).cumsum() / len(values) for values in (first, second))
    return Estimate(float(np.abs(a - b).max()))


@analysis("shift")
class _Shift(Analysis):
    curves = CURVES

    def run(self, inputs: Inputs, params: Params) -> Result:
        settings, statistics = params.get("shift", Shift), params.get("statistics", Statistics)
        return Result(shift(inputs.runs(), settings, statistics, named_scores(params.values)))
