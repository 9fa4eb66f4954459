"""Scores as probabilities, and as a ranking."""

import numpy as np
import pandas as pd

from uqdet.metrics.calibration_error import NO_DETECTIONS
from uqdet.report.blocks import NothingToShow, Plot, Table
from uqdet.report.panels import DASHED, GUIDE, SOLID, Look, diagonal, lines, panels, split_panels
from uqdet.report.results import Results
from uqdet.report.tabular import per_slice, per_variant
from uqdet.report.wording import sides, spread

NO_VARIANCE = "no detector gives a variance of its scores"
_PER_POINT, _PER_VARIANCE_BIN = 60, 3


def score_variance(results: Results) -> Plot:
    points = results.curve("score_variance", NO_VARIANCE)
    points = points[points["detections"] >= _PER_VARIANCE_BIN]
    if points.empty:
        raise NothingToShow(f"no score bin has {_PER_VARIANCE_BIN} detections")
    parts = dict(list(points.groupby("variant", sort=False)))
    figure, axes = panels([results.title(name) for name in parts], "score", "variance of the score", {}, height=1.8)
    top = 1.05 * (points["variance"] + points["variance_std"]).max() or 1
    for panel, (name, own) in zip(axes, parts.items(), strict=True):
        low, high = own["variance"] - own["variance_std"], own["variance"] + own["variance_std"]
        panel.fill_between(own["score"], low.clip(lower=0), high, color=results.colour(name), alpha=0.25, linewidth=0)
        lines(panel, results, own, "score", "variance")
        panel.set(xlim=(0, 1), ylim=(0, top))
    caption = (
        f"Mean and ±1 SD in each score bin with at least {_PER_VARIANCE_BIN} detections, on {results.names.test}. "
        "The narrower the band against the line's own rise and fall, the more the variance only repeats the score."
    )
    return Plot(figure, caption)


def merge_thin_bins(points: pd.DataFrame, minimum: int = _PER_POINT) -> pd.DataFrame:
    """One reliability curve, its neighbouring bins pooled from the highest score down until each has `minimum`."""
    pool, pools, held = 0, [], 0
    for count in points["detections"].to_numpy()[::-1]:
        if held >= minimum:
            pool, held = pool + 1, 0
        pools.append(pool)
        held += count
    index = np.minimum(pools, pool - (held < minimum and pool > 0))[::-1]
    sums = points[["score", "precision"]].mul(points["detections"], axis=0).groupby(-index).sum()
    means = sums.div(points["detections"].groupby(-index).sum(), axis=0)
    return means.assign(variant=points["variant"].iloc[0])


def reliability(results: Results) -> Plot:
    figure, parts = split_panels(
        results, results.curve("reliability", NO_DETECTIONS), "score", "precision", {"perfect": GUIDE}
    )
    for panel, points in parts:
        diagonal(panel)
        for _, own in points.groupby("variant", sort=False):
            lines(panel, results, merge_thin_bins(own), "score", "precision", marker="o", markersize=2.5)
    caption = (
        "Below the diagonal a score is overconfident, and above it underconfident. For drawing, thin bins are pooled "
        f"to {_PER_POINT} detections."
        + spread(f"D-ECE on {results.names.test}", results.across("calibration", "test", "d_ece"))
    )
    return Plot(figure, caption)


def calibration_errors(results: Results) -> Table:
    columns = {"D-ECE": "d_ece", "D-ECE if perfect": "d_ece_perfect", "D-ECE minus baseline": "d_ece_minus_baseline"}
    columns |= high_score_metrics(results, "calibration") | {"LaECE": "laece", "LaECE if perfect": "laece_perfect"}
    columns |= {"Brier": "brier", "Brier per object": "brier_per_object"}
    columns["that minus baseline"] = "brier_per_object_minus_baseline"
    caption = (
        'Lower is better. On finite data even perfect scores show an error, which "if perfect" gives; the intervals '
        "allow for that bias. D-ECE and the Brier score mostly measure the many low scores, so D-ECE is also given "
        "for the high ones. Brier per object counts missed objects too, and does not fall when unlikely boxes are "
        "added. LaECE compares the score with the IoU."
    )
    return per_variant(results, "calibration", columns, caption)


def high_score_metrics(results: Results, analysis: str) -> dict[str, str]:
    """The heading and the metric of D-ECE on the high scores, and of its value if they were perfect."""
    headings: dict[str, str] = {}
    for metric in results.distinct(analysis, "metric", r"d_ece_from[\d.]+"):
        name = f"D-ECE from {float(metric.removeprefix('d_ece_from')) / 100:g}"
        headings |= {name: metric, f"{name} if perfect": metric.replace("_from", "_perfect_from")}
    return headings


def score_bands(results: Results) -> Table:
    bands = results.distinct("calibration", "group", "overconfidence")
    columns = {f"score minus precision, {band.removeprefix('score:')}": ("overconfidence", band) for band in bands}
    columns["SD of the score, 0.4-0.6"] = "mid_score_std", ""
    caption = (
        "Above 0, the scores of that range are overconfident, and below 0 they are underconfident. The SD is that of a "
        "score over passes, where there are several."
    )
    return per_variant(results, "calibration", columns, caption, "no score lies near 0.4")


def score_looks(results: Results) -> dict[str, Look]:
    """The lines of the scores that rank detections. The study's own get two dots or more: the oracle has one."""
    added = {each.name: {"dashes": (5, 1.5, *(1, 1.5) * count)} for count, each in enumerate(results.scores, start=2)}
    return {"score": SOLID, "variance": DASHED, **added}


def risk_coverage(results: Results) -> Plot:
    points = results.curve("risk_coverage", NO_DETECTIONS)
    titles = results.score_titles("ranking")
    looks = {name: look for name, look in score_looks(results).items() if name in set(points["group"])}
    key = {f"by {titles[name]}": look for name, look in looks.items()}
    figure, parts = split_panels(results, points, "share of detections kept, most certain first", "share wrong", key)
    for panel, own in parts:
        for name, look in looks.items():
            lines(panel, results, own[own["group"] == name], "coverage", "risk", **look)
        panel.set(xlim=(0, 1), ylim=(-0.02, 1.02))
    return Plot(
        figure, "The most certain have the highest score, or the lowest uncertainty. A lower line is a better ranking."
    )


def error_ranking(results: Results) -> Table:
    metrics = {"AUROC": "auroc", "AURC": "aurc", "minimum uncertainty error": "min_uncertainty_error"}
    scores = results.score_titles("ranking").items()
    columns = {f"{name}: {title}": (metric, by) for name, metric in metrics.items() for by, title in scores}
    caption = (
        "A low score or a high uncertainty is taken to mean wrong. AUROC: higher is better, and 0.5 is chance. "
        "The area under the risk-coverage curve (AURC) and the minimum uncertainty error: lower is better."
    )
    return per_variant(results, "calibration", columns, caption)


def beyond_score(results: Results) -> Table:
    columns = {
        f"{name}: {heading}": (metric, by)
        for by, name in results.score_titles("gain").items()
        for metric, heading in {"log_loss_gain": "fall in log loss", "auroc_gain": "gain in AUROC"}.items()
    }
    caption = (
        "A small model of correctness is fitted on other frames, with and without the uncertainty; above 0, it helps."
    )
    gains = results.across("calibration", "test", "log_loss_gain", "variance")
    return per_variant(
        results, "calibration", columns, caption + sides(f"On {results.names.test}, the fall from variance", gains)
    )


def calibration_slices(results: Results) -> Table:
    groups = results.distinct("calibration", "group", "d_ece", ".+")
    caption = 'A small slice has a large error even when calibrated: compare each with its "if perfect".'
    return per_slice(results, "calibration", {"D-ECE": "d_ece", "if perfect": "d_ece_perfect"}, groups, caption)
