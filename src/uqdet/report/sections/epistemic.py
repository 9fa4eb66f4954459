"""Aleatoric against epistemic uncertainty."""

from uqdet.report.blocks import NothingToShow, Plot, Row, Table
from uqdet.report.panels import (
    DASHED,
    GREY,
    GUIDE,
    SOLID,
    Look,
    lines,
    logarithmic,
    panels,
    split_looks,
    variant_key,
    whiskers,
)
from uqdet.report.results import Results
from uqdet.report.tabular import per_variant, trimmed
from uqdet.report.wording import plain, sides, spread
from uqdet.stats.estimate import Measured

_NO_FRACTIONS = "no model was trained on a part of the data"
_BOX_PARTS = {"aleatoric box variance": "aleatoric_variance", "epistemic box variance": "epistemic_variance"}
_ORACLE: Look = {"color": "black", "linestyle": "-", "linewidth": 0.8}
_BOX_LOOKS: dict[str, Look] = {
    "total": SOLID,
    "aleatoric": DASHED,
    "epistemic": {"linestyle": "-."},
    "score": {"color": GREY, "linestyle": "--", "linewidth": 1},
    "size": GUIDE,
    "oracle": _ORACLE,
}
_SCORE_LOOKS: dict[str, Look] = {
    "entropy": SOLID,
    "expected_entropy": DASHED,
    "mutual_information": {"linestyle": "-."},
    "oracle": _ORACLE,
}


def uncertainty_kinds(results: Results) -> Table:
    names = ("entropy", "expected_entropy", "mutual_information", "logit_variance")
    columns = _BOX_PARTS | {plain(name): name for name in names}
    caption = (
        "Means over matched detections. Box variances are relative to the squared box size. Entropy, in nats, is "
        "expected entropy (aleatoric) plus mutual information (epistemic)."
    )
    cells = results.across("epistemic", "shifted", "epistemic_variance_over_test")
    caption += sides(f"Epistemic box variance on {results.names.shifted} over {results.names.test}", cells, 1)
    return per_variant(results, "epistemic", columns, caption, "no detection matches an object")


def _fractions(results: Results) -> tuple[list[str], dict[str, float]]:
    """The models that were also trained on less data, and each group's share of it."""
    groups = results.distinct("epistemic", "group", "map", "fraction:.*")
    if not groups:
        raise NothingToShow(_NO_FRACTIONS)
    shares = sorted(((group, float(group.split(":")[1])) for group in groups), key=lambda item: item[1])
    return results.distinct("epistemic", "variant", "map", "fraction:.*"), dict(shares)


def fractions(results: Results) -> Plot:
    variants, shares = _fractions(results)
    present = results.distinct("epistemic", "metric", group="fraction:.*")
    metrics = {text: metric for text, metric in (_BOX_PARTS | {"mAP": "map"}).items() if metric in present}
    looks, key = split_looks(results, variants)
    figure, axes = panels(list(metrics), "share of the training frames", "", key, height=2.3, left=0.95, across=1.05)
    for panel, metric in zip(axes, metrics.values(), strict=True):
        for variant in variants:
            for index, (split, look) in enumerate(looks.items()):
                cells = [results.cell("epistemic", variant, split, metric, group) for group in shares]
                places = [share + 0.015 * index for share in shares.values()]
                whiskers(panel, places, cells, results.colour(variant), **look)
        unit = "mAP" if metric == "map" else "variance / squared box size"
        panel.set(xticks=sorted(set(shares.values())), ylabel=unit, ylim=(0, None))
    smallest, share = next(iter(shares.items()))
    caption = "Kendall and Gal expect the epistemic part to fall with more data, and the aleatoric part to stay level."
    for text, metric in _BOX_PARTS.items():
        ratios = {
            results.title(name): results.cell("epistemic", name, "test", f"{metric}_over_full", smallest)
            for name in variants
        }
        caption += sides(f"The ratio of {text}, {share:g} of the data to all,", ratios, 1)
    return Plot(figure, caption)


def fraction_table(results: Results) -> Table:
    variants, shares = _fractions(results)
    columns = {"mAP": "map", **_BOX_PARTS, "mutual information": "mutual_information"}
    columns |= {f"{text.split()[0]} over all data": f"{metric}_over_full" for text, metric in _BOX_PARTS.items()}
    rows: list[Row] = [
        [name, results.title(variant), Measured(share), *results.cells("epistemic", variant, split, columns, group)]
        for split, name in results.splits.items()
        for variant in variants
        for group, share in shares.items()
    ]
    caption = "Means over each model's matched detections. The ratios are on the objects that both models match."
    return trimmed(["split", "variant", "share of data", *columns], rows, caption)


def passes(results: Results) -> Plot:
    points = results.curve("passes", "it takes a pipeline with a dropout variant, and epistemic.passes")
    counts = sorted(set(points["passes"]) - {0})
    # A logarithmic axis has no 0, so the pass with dropout off stands to the left of 1.
    off = 0.5
    key = variant_key(results, points["variant"]) | {"one pass, dropout off": {"marker": "D", "linestyle": ""}}
    figure, axes = panels([results.names.test] * 3, "passes", "", key, across=0.95)
    metrics = {"map": "mAP", "d_ece": "D-ECE", "brier": "Brier score"}
    for panel, (metric, text) in zip(axes, metrics.items(), strict=True):
        own = points[points["group"] == metric]
        lines(panel, results, own[own["passes"] > 0], "passes", "value", marker="o")
        lines(panel, results, own[own["passes"] == 0].assign(passes=off), "passes", "value", marker="D", markersize=4.5)
        logarithmic(panel, panel.xaxis, [off, *counts])
        panel.set(ylabel=text, xticklabels=["off", *(f"{count:g}" for count in counts)])
    cells = results.across("epistemic", "test", "map_minus_plain")
    finding = sides("mAP of all passes minus that with dropout off", cells)
    return Plot(figure, "Each point thresholds and suppresses anew on the first passes of one run." + finding)


def box_sparsification(results: Results) -> Plot:
    cells = results.across("epistemic", "test", "box_error_drop", "total")
    finding = sides("The fall from removing half by total variance", cells)
    return _sparsification(results, "box", _BOX_LOOKS, "total", "side error / box size", finding)


def score_sparsification(results: Results) -> Plot:
    finding = spread("The area by entropy", results.across("epistemic", "test", "score_ause", "entropy"))
    return _sparsification(results, "score", _SCORE_LOOKS, "mutual_information", "Brier score", finding)


def _sparsification(results: Results, task: str, looks: dict[str, Look], needed: str, error: str, finding: str) -> Plot:
    reason = f"no detector gives {'box SDs' if task == 'box' else plain(needed)}, or epistemic.sparsification is off"
    variants = list(results.curve("sparsification", reason, group=f"{task}:{needed}")["variant"].unique())
    points = results.curve("sparsification", reason, variant=variants, group=[f"{task}:{name}" for name in looks])
    key = {plain(name): look for name, look in looks.items() if f"{task}:{name}" in set(points["group"])}
    titles = [results.title(name) for name in variants]
    figure, axes = panels(titles, "share removed", error, key, columns=4 if len(titles) > 6 else 3, height=1.8)
    for panel, variant in zip(axes, variants, strict=True):
        own = points[points["variant"] == variant]
        for name, look in looks.items():
            lines(panel, results, own[own["group"] == f"{task}:{name}"], "removed", "error", **look)
        panel.set(xlim=(0, 1), ylim=(0, 1.05 * points["error"].max() or 1))
    caption = f"The mean error that is left on {results.names.test}. The closer to the oracle, the better the ranking."
    return Plot(figure, caption + finding)


def ause(results: Results) -> Table:
    columns = {
        f"{task}: {plain(name)}": (f"{task}_ause", name)
        for task, looks in {"box": _BOX_LOOKS, "score": _SCORE_LOOKS}.items()
        for name in looks
    }
    caption = "The area between a curve and the oracle's, over the error of all detections; lower is better."
    return per_variant(results, "epistemic", columns, caption, "epistemic.sparsification is off")
