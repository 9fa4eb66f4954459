"""Test against shifted detections."""

from uqdet.analysis.claims.papers import thesis_row
from uqdet.report.blocks import NothingToShow, Plot, Row, Table
from uqdet.report.panels import DASHED, SOLID, lines, logarithmic, panels, variant_key
from uqdet.report.results import Results
from uqdet.report.tabular import trimmed
from uqdet.report.wording import sides, spread
from uqdet.stats.estimate import Measured


def shift_subnets(results: Results) -> Plot:
    return _cumulative(results, {"subnets"}, "no variant has dropout in its subnets")


def shift_backbone(results: Results) -> Plot:
    return _cumulative(results, {"backbone"}, "no variant has dropout in its backbone")


def shift_others(results: Results) -> Plot:
    return _cumulative(results, {"none", "decoder", "unstated"}, "every variant has subnet or backbone dropout")


def _cumulative(results: Results, places: set[str], reason: str) -> Plot:
    variants = [name for name, model in results.variants.items() if model.dropout in places]
    if not variants:
        raise NothingToShow(reason)
    points = results.curve("shift", results.cell("shift", variants[0], "shifted", "ks", "score").note, variant=variants)
    parts = dict(list(points.groupby("group", sort=False)))
    key = {**variant_key(results, points["variant"]), results.names.test: SOLID, results.names.shifted: DASHED}
    figure, axes = panels([""] * len(parts), "", "cumulative share of detections", key)
    for panel, (quantity, own) in zip(axes, parts.items(), strict=True):
        for split, look in (("test", SOLID), ("shifted", DASHED)):
            lines(panel, results, own[own["split"] == split], "value", "cumulative", **look)
        panel.set(xlabel=results.score_titles("shift")[quantity], ylim=(0, 1))
        if quantity != "adjusted_variance" and (own["value"] > 0).all():
            logarithmic(panel, panel.xaxis)

    def of_these(metric: str, group: str) -> dict[str, Measured]:
        return {results.title(name): results.cell("shift", name, "shifted", metric, group) for name in variants}

    finding = sides("KS of adjusted variance minus KS of the score", of_these("ks_minus_score", "adjusted_variance"))
    caption = "The largest vertical gap between a variant's two lines is its KS statistic."
    return Plot(figure, caption + (finding or spread("KS of the score", of_these("ks", "score"))))


def ks(results: Results) -> Table:
    rows: list[Row] = []
    titles = results.score_titles("shift")
    for name, model in results.variants.items():
        thesis = thesis_row(model)
        row: list[str | Measured] = [results.title(name)]
        printed = {"score": thesis.ks_score, "variance": thesis.ks_variance, "adjusted_variance": thesis.ks_adjusted}
        for quantity in titles:
            ours = results.cell("shift", name, "shifted", "ks", quantity)
            is_printed = ours.known and results.is_study and quantity in printed
            row += [ours, Measured(printed[quantity]) if is_printed else Measured()]
        rows.append(row)
    header = ["variant", *(heading for title in titles.values() for heading in (title, "thesis"))]
    caption = (
        f"Between {results.names.test} and {results.names.shifted}, from the raw values; higher shows the shift "
        "better. Adjusted variance is the variance standardised within its score bin. The intervals allow for KS's "
        "upward bias."
    )
    return trimmed(header, rows, caption)


def ks_floors(results: Results) -> Table:
    metrics = results.distinct("shift", "metric", r"ks(_from[\d.]+)?")
    rows: list[Row] = [
        [results.title(name), title, *(results.cell("shift", name, "shifted", m, quantity) for m in metrics)]
        for name in results.variants
        for quantity, title in results.score_titles("shift").items()
    ]
    floors = ["all" if name == "ks" else f"from {float(name.removeprefix('ks_from')) / 100:g}" for name in metrics]
    caption = (
        "Most detections score low, so KS can hang on where they are cut off. Trust a lead of one quantity only if it "
        "lasts through all the columns."
    )
    return trimmed(["variant", "quantity", *floors], rows, caption, "there are no shifted detections")


def ks_checks(results: Results) -> Table:
    metrics = {"by chance": "ks_by_chance", "p": "ks_p_value", "binned": "ks_binned"}
    scores = results.score_titles("shift").items()
    columns = {f"{title}: {text}": (metric, name) for name, title in scores for text, metric in metrics.items()}
    rows: list[Row] = [[results.title(n), *results.cells("shift", n, "shifted", columns)] for n in results.variants]
    caption = (
        '"By chance" and p come from permuting whole frames between the two sides. "Binned" is KS from histograms over '
        "[0, 1], which can put nearly all variances into one bin, and so hide a shift."
    )
    return trimmed(["variant", *columns], rows, caption, "there are no shifted detections")
