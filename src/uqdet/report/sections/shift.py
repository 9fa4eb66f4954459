"""Test against shifted detections."""

from matplotlib.figure import Figure

from uqdet.analysis.claims.papers import thesis_row
from uqdet.report.blocks import NothingToShow, Plot, Row, Table
from uqdet.report.panels import DASHED, SOLID, lines, logarithmic, panels, variant_key
from uqdet.report.results import Results
from uqdet.report.tabular import trimmed
from uqdet.report.wording import listed, sides, spread
from uqdet.stats.estimate import Measured

_APART = "KS compares a named shift with test frames that are neither among its own nor their originals."


def shift_subnets(results: Results) -> Plot:
    return _cumulative(results, {"subnets"}, "no variant has dropout in its subnets")


def shift_backbone(results: Results) -> Plot:
    return _cumulative(results, {"backbone"}, "no variant has dropout in its backbone")


def shift_others(results: Results) -> Plot:
    places = {str(model.dropout) for model in results.variants.values()} - {"subnets", "backbone"}
    return _cumulative(results, places, "every variant has subnet or backbone dropout")


def _cumulative(results: Results, places: set[str], reason: str) -> Plot:
    variants = [name for name, model in results.variants.items() if model.dropout in places]
    if not variants:
        raise NothingToShow(reason)
    results.curve(
        "shift", results.cell("shift", variants[0], "shifted", "ks", "score").note, variant=variants, split="shifted"
    )
    figure = _distributions(results, variants, ["shifted"])

    def of_these(metric: str, group: str) -> dict[str, Measured]:
        return {results.title(name): results.cell("shift", name, "shifted", metric, group) for name in variants}

    finding = sides("KS of adjusted variance minus KS of the score", of_these("ks_minus_score", "adjusted_variance"))
    caption = "The largest vertical gap between a variant's two lines is its KS statistic."
    return Plot(figure, caption + (finding or spread("KS of the score", of_these("ks", "score"))))


def shift_named(results: Results) -> Plot:
    points = results.curve("shift", "`shifts` names none that a variant was run on", split=results.named_shifts)
    figure = _distributions(results, list(points["variant"].unique()), list(points["split"].unique()))
    return Plot(figure, f"The solid lines are of all {results.names.test} frames. {_APART}")


def _distributions(results: Results, variants: list[str], shifts: list[str]) -> Figure:
    """A panel for each shift and quantity. Each has the variants that were run on that shift."""
    points = results.curve("shift", "", variant=variants, split=shifts)
    parts = [
        (shift, quantity, own)
        for shift in shifts
        for quantity, own in points[points["split"] == shift].groupby("group", sort=False)
    ]
    titles = [results.splits[shift] if len(shifts) > 1 else "" for shift, _, _ in parts]
    key = {**variant_key(results, points["variant"]), results.names.test: SOLID}
    key["the shift" if len(shifts) > 1 else results.splits[shifts[0]]] = DASHED
    figure, axes = panels(titles, "", "cumulative share of detections", key)
    for panel, (_, quantity, own) in zip(axes, parts, strict=True):
        test = results.curve("shift", "", split="test", group=str(quantity), variant=own["variant"])
        for drawn, look in ((test, SOLID), (own, DASHED)):
            lines(panel, results, drawn, "value", "cumulative", **look)
        panel.set(xlabel=results.score_titles("shift")[str(quantity)], ylim=(0, 1))
        if quantity != "adjusted_variance" and min(own["value"].min(), test["value"].min()) > 0:
            logarithmic(panel, panel.xaxis)
    return figure


def _rows(results: Results) -> list[tuple[str, str, list[str]]]:
    """Each shift and variant, and the cells that name them. A lone main shift goes without saying."""
    shifts = results.shifts if results.shifts.keys() - {"shifted"} else {"shifted": ""}
    return [(shift, name, [title, results.title(name)]) for shift, title in shifts.items() for name in results.variants]


def ks(results: Results) -> Table:
    rows: list[Row] = []
    titles = results.score_titles("shift")
    for shift, name, where in _rows(results):
        thesis = thesis_row(results.variants[name])
        row: list[str | Measured] = [*where]
        printed = {"score": thesis.ks_score, "variance": thesis.ks_variance, "adjusted_variance": thesis.ks_adjusted}
        for quantity in titles:
            ours = results.cell("shift", name, shift, "ks", quantity)
            is_printed = ours.known and results.is_study and shift == "shifted" and quantity in printed
            row += [ours, Measured(printed[quantity]) if is_printed else Measured()]
        rows.append(row)
    header = ["shift", "variant", *(heading for title in titles.values() for heading in (title, "thesis"))]
    shifts = listed(results.shifts.values() or [results.names.shifted])
    caption = (
        f"Between {results.names.test} and {shifts}, from the raw values; higher shows the "
        "shift better. Adjusted variance is the variance standardised within its score bin. The intervals allow for "
        "KS's upward bias."
    )
    if results.named_shifts:
        caption += f" {_APART}"
    return trimmed(header, rows, caption)


def ks_floors(results: Results) -> Table:
    metrics = results.distinct("shift", "metric", r"ks(_from[\d.]+)?")
    rows: list[Row] = [
        [*where, title, *(results.cell("shift", name, shift, m, quantity) for m in metrics)]
        for shift, name, where in _rows(results)
        for quantity, title in results.score_titles("shift").items()
    ]
    floors = ["all" if name == "ks" else f"from {float(name.removeprefix('ks_from')) / 100:g}" for name in metrics]
    caption = (
        "Most detections score low, so KS can hang on where they are cut off. Trust a lead of one quantity only if it "
        "lasts through all the columns."
    )
    return trimmed(["shift", "variant", "quantity", *floors], rows, caption, "there are no shifted detections")


def ks_checks(results: Results) -> Table:
    metrics = {"by chance": "ks_by_chance", "p": "ks_p_value", "binned": "ks_binned"}
    scores = results.score_titles("shift").items()
    columns = {f"{title}: {text}": (metric, name) for name, title in scores for text, metric in metrics.items()}
    rows: list[Row] = [[*where, *results.cells("shift", name, shift, columns)] for shift, name, where in _rows(results)]
    caption = (
        '"By chance" and p come from permuting whole frames between the two sides. "Binned" is KS from histograms over '
        "[0, 1], which can put nearly all variances into one bin, and so hide a shift."
    )
    return trimmed(["shift", "variant", *columns], rows, caption, "there are no shifted detections")
