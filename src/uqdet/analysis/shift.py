"""Do the detections alone, without labels, show that the data changed?"""

from collections.abc import Iterable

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
        splits = run.held_out if quantity == "adjusted_variance" else run.splits
        if reason := _obstacle(splits, quantity, bins, settings):
            findings.skip({"shifted": reason}, "ks", group=quantity)
            if quantity != "score":
                findings.skip({"shifted": reason}, "ks_minus_score", group=quantity)
            continue
        test, shifted = (_sample(splits[name], quantity, bins, settings) for name in ("test", "shifted"))
        ks = ks_statistic(test, shifted)
        findings.headline("shifted", "ks", ks, quantity, rival="score")
        for floor in sorted({floor for floor in settings.floors if floor > settings.min_score}):
            _add_floor(findings, splits, quantity, bins, settings.model_copy(update={"min_score": floor}))
        p_value, by_chance = ks_permutation_test(test, shifted, settings.permutations, run.fit.statistics.seed)
        findings.add("shifted", "ks_p_value", p_value, quantity)
        findings.add("shifted", "ks_by_chance", by_chance, quantity)
        if quantity != "score":
            findings.pooled("shifted", "ks_minus_score", ks - _ks(splits, "score", bins, settings), quantity)
        if quantity != "adjusted_variance":
            findings.add("shifted", "ks_binned", _binned_ks(test.values, shifted.values, settings.bins), quantity)
        for name, sample in (("test", test), ("shifted", shifted)):
            findings.curve(
                "shift", name, group=quantity, value=np.quantile(sample.values, _QUANTILES), cumulative=_QUANTILES
            )
    return findings


def _add_floor(
    findings: Findings, splits: dict[str, MatchedDetections], quantity: str, bins: VarianceBins | None, settings: Shift
) -> None:
    """KS from a higher floor on the score. Most detections score low, so KS may depend on where they are cut."""
    suffix = f"from{percent(settings.min_score)}"
    if reason := _obstacle(splits, quantity, bins, settings):
        ks = score = Estimate.missing(f"{reason} from a score of {settings.min_score:g}")
    else:
        ks = _ks(splits, quantity, bins, settings)
        score = ks if quantity == "score" else _ks(splits, "score", bins, settings)
    findings.add("shifted", f"ks_{suffix}", ks, quantity)
    if quantity != "score":
        findings.pooled("shifted", f"ks_minus_score_{suffix}", ks - score, quantity)


def _ks(splits: dict[str, MatchedDetections], quantity: str, bins: VarianceBins | None, settings: Shift) -> Estimate:
    test, shifted = (_sample(splits[name], quantity, bins, settings) for name in ("test", "shifted"))
    return ks_statistic(test, shifted)


def _obstacle(
    splits: dict[str, MatchedDetections], quantity: str, bins: VarianceBins | None, settings: Shift
) -> str | None:
    for name in ("test", "shifted"):
        if name not in splits or splits[name].images.empty:
            return f"there are no {name} frames"
        if not (splits[name].score >= settings.min_score).any():
            return f"the {name} frames have no detections"
        if quantity != "score" and not splits[name].detections.has("score_var"):
            return "the detector gives no variance"
    if quantity == "adjusted_variance" and bins is None:
        return f"the fit frames have fewer than {settings.min_bin_count} detections whose variance varies"
    return None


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
