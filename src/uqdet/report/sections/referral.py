"""Handing detections to a person: who corrects them, or, as in the thesis, takes them out of the count."""

import pandas as pd
from matplotlib.axes import Axes

from uqdet.analysis.referral import main_budget
from uqdet.report.blocks import Plot, Row, Table
from uqdet.report.panels import DASHED, GREY, GUIDE, SOLID, Look, lines, panels, split_panels, variant_key
from uqdet.report.results import Results
from uqdet.report.sections.calibration import score_looks
from uqdet.report.tabular import trimmed
from uqdet.report.wording import plain, sides

_LIMITS: dict[str, Look] = {"random": GUIDE, "oracle": {"color": GREY, "linestyle": "-.", "linewidth": 1.1}}


def _gain_metric(results: Results) -> str:
    """At 10% referred, or else at the first share that is reported."""
    metrics = results.distinct("referral", "metric", r"f1_gain[\d.]+")
    return metrics[0] if metrics and "f1_gain10" not in metrics else "f1_gain10"


def corrections(results: Results) -> Plot:
    reason = results.cell("referral", results.baseline, "test", _correction_metric(results), "score").note
    points = results.curve("referral_corrected", reason or "there are no candidates")
    points = points.assign(gain=points["f1"] - points.groupby(["variant", "split", "group"])["f1"].transform("first"))
    key = _key(results, points)
    figure, parts = split_panels(results, points, "referrals per frame", "gain in F1", key)
    for panel, own in parts:
        _gain_lines(panel, results, own, "per_image")
    what = f"On {results.names.test} at {budget(results)} a frame, a variant's gain by variance minus by score"
    caption = (
        "The reviewer removes a false detection and accepts a true one. The score refers what lies nearest in rank to "
        "the threshold with the best F1 on other frames. Random and oracle are the baseline's. Compare the lines of "
        "one colour: a variant with more mistakes has more to gain."
    )
    cells = results.across("referral", "test", f"{_correction_metric(results)}_minus_score", "variance")
    return Plot(figure, caption + sides(what, cells))


def correction_gains(results: Results) -> Table:
    before = {"threshold": ("val", "threshold"), "F1 before": ("", "f1_at_threshold")}
    caption = "An object that was never detected stays missed. The oracle refers the mistakes first."
    return _gains(results, "corrected_gain", "per frame", "", before, caption)


def _gains(
    results: Results, prefix: str, heading: str, unit: str, before: dict[str, tuple[str, str]], caption: str
) -> Table:
    """A row for each split, amount referred and variant. `before` has a split (or "" for the row's) and a metric."""
    criteria = results.score_titles("referral") | {name: name for name in _LIMITS}
    rows: list[Row] = [
        [name, metric.removeprefix(prefix) + unit, results.title(variant)]
        + [results.cell("referral", variant, own or split, each) for own, each in before.values()]
        + [results.cell("referral", variant, split, metric, criterion) for criterion in criteria]
        for split, name in results.splits.items()
        for metric in results.distinct("referral", "metric", rf"{prefix}[\d.]+")
        for variant in results.variants
    ]
    return trimmed(["split", heading, "variant", *before, *criteria.values()], rows, caption)


def budget(results: Results) -> str:
    """The referrals per frame at which the criteria are compared."""
    return main_budget(results.metrics.get("referral", pd.DataFrame(columns=["metric"])))


def _correction_metric(results: Results) -> str:
    return f"corrected_gain{budget(results)}"


def referral(results: Results) -> Plot:
    points = results.curve("referral", "there are no candidates", split="test")
    points = points.assign(gain=points["f1"] - points.groupby(["variant", "group"])["f1"].transform("first"))
    key = variant_key(results, points["variant"]) | _key(results, points)
    figure, (left, right) = panels([results.names.test] * 2, "recall", "precision", key, height=3.3)
    _against_baseline(left, results, points, "variance")
    _gain_lines(right, results, points, "referred")
    right.set(xlabel="share of candidates referred", ylabel="gain in F1")
    caption = (
        "Left: from the square, each dot refers one more step of candidates, by the baseline's score or another's "
        "variance. Right: every variant's own score too; random and oracle are the baseline's. A variant with more "
        "mistakes has more to gain. A fall in F1 comes from removing true positives, which a reviewer would keep."
    )
    return Plot(figure, caption + _finding(results, "variance"))


def referral_all_classes(results: Results) -> Plot:
    criteria = ["mean_variance", "mean_std"]
    having = results.curve("referral", "no detector gives a variance for every class", split="test", group=criteria)
    points = results.curve("referral", "there are no candidates", split="test")
    key = variant_key(results, [results.baseline, *having["variant"]]) | {
        "by score": SOLID,
        "by variance or SD": DASHED,
    }
    titles = [f"{results.names.test}: {plain(name)} over classes" for name in criteria]
    figure, axes = panels(titles, "recall", "precision", key, height=3.3)
    for panel, criterion in zip(axes, criteria, strict=True):
        _against_baseline(panel, results, points, criterion)
    caption = "From the square, each dot refers one more step of candidates; up and to the right is better."
    return Plot(figure, caption + _finding(results, "mean_std"))


def referral_gains(results: Results) -> Table:
    before = {"candidates per frame": ("", "candidates_per_image"), "F1 before": ("", "f1")}
    caption = (
        "The thesis's protocol: a fixed score accepts, and a referred candidate leaves the count with its object. That "
        "can lower F1, above all for an underconfident detector, whose true positives lie near that score. So neither "
        "the advice nor claim 4 reads this table."
    )
    return _gains(results, "f1_gain", "referred", "%", before, caption)


def _key(results: Results, points: pd.DataFrame) -> dict[str, Look]:
    titles, present = results.score_titles("referral"), set(points["group"])
    return {f"by {titles[name]}": look for name, look in score_looks(results).items() if name in present} | _LIMITS


def _gain_lines(panel: Axes, results: Results, points: pd.DataFrame, x: str) -> None:
    for criterion, look in (score_looks(results) | _LIMITS).items():
        own = points[points["group"] == criterion]
        lines(
            panel, results, own[own["variant"] == results.baseline] if criterion in _LIMITS else own, x, "gain", **look
        )


def _against_baseline(panel: Axes, results: Results, points: pd.DataFrame, criterion: str) -> None:
    rivals = points[points["group"] == criterion]
    scores = points[(points["group"] == "score") & ((points["variant"] == results.baseline) | rivals.empty)]
    for own, look in ((rivals, DASHED), (scores, SOLID)):
        lines(panel, results, own, "recall", "precision", marker="o", markersize=2.5, **look)
        lines(panel, results, own[own["referred"] == 0], "recall", "precision", marker="s", markersize=6)


def _finding(results: Results, criterion: str) -> str:
    metric = _gain_metric(results)
    what = f"At {metric.removeprefix('f1_gain')}%, the F1 gain by {plain(criterion)} minus that by the baseline's score"
    compared = sides(what, results.across("referral", "test", f"{metric}_minus_baseline", criterion))
    return compared and compared + sides("That gain itself", results.across("referral", "test", metric, criterion))
