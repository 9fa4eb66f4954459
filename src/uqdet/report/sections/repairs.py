"""Calibrators, conformal boxes and the alarm, on frames that they were not fitted on."""

from uqdet.metrics.calibration_error import NO_DETECTIONS
from uqdet.monitoring.alarm import STATISTICS
from uqdet.report.blocks import NothingToShow, Plot, Row, Table
from uqdet.report.panels import (
    DASHED,
    GUIDE,
    SOLID,
    Look,
    diagonal,
    dot_panels,
    dots,
    lines,
    logarithmic,
    panels,
    split_panels,
    variant_key,
)
from uqdet.report.results import Results
from uqdet.report.sections.calibration import high_score_metrics, merge_thin_bins
from uqdet.report.sections.regression import NO_BOX_STD, box_coverage, coverages
from uqdet.report.tabular import per_slice, per_variant, trimmed
from uqdet.report.wording import plain, sides, spread

_METHODS: dict[str, Look] = {
    "raw": {"marker": "o", "linestyle": "-", "linewidth": 4, "alpha": 0.3},
    "Platt": {"marker": "s", "linestyle": "-"},
    "isotonic": {"marker": "^", "linestyle": "--"},
}
_INDEPENDENT = "The alarm assumes independent frames, which video is not."


def _require_calibrators(results: Results) -> None:
    cells = results.across("repairs", "test", "d_ece", "platt").values()
    if not any(cell.known for cell in cells):
        raise NothingToShow(next(iter(cells)).note or NO_DETECTIONS)


def score_repairs(results: Results) -> Plot:
    _require_calibrators(results)
    splits = [
        split
        for split in results.splits
        if any(cell.known for cell in results.across("repairs", split, "d_ece", "raw").values())
    ]
    key = {name: {"marker": look["marker"], "linestyle": "", "markersize": 5} for name, look in _METHODS.items()}
    figure, axes = dot_panels(results, [results.splits[split] for split in splits], "D-ECE", key, len(_METHODS))
    for panel, split in zip(axes, splits, strict=True):
        for offset, (name, look) in zip((-0.27, 0, 0.27), _METHODS.items(), strict=True):
            dots(panel, results, results.across("repairs", split, "d_ece", name.lower()), offset, look["marker"])
        panel.set_xlim(left=0)
    caption = "Lower is better. The calibrators were fitted on other frames."
    for split in splits:
        cells = results.across("repairs", split, "brier_minus_raw", "platt")
        caption += sides(f"On {results.splits[split]}, the change in Brier score from Platt scaling", cells)
    return Plot(figure, caption)


def reliability_repaired(results: Results) -> Plot:
    _require_calibrators(results)
    points = results.curve("reliability_repaired", NO_DETECTIONS, variant=results.baseline)
    figure, parts = split_panels(results, points, "score", "precision", _METHODS | {"calibrated": GUIDE})
    for panel, own in parts:
        diagonal(panel)
        for name, look in _METHODS.items():
            if len(curve := own[own["group"] == name.lower()]):
                lines(panel, results, merge_thin_bins(curve, 20), "score", "precision", **look)
    return Plot(
        figure, f"Before and after, for {results.title(results.baseline)}: the closer to the diagonal, the better."
    )


def score_repair_errors(results: Results) -> Table:
    metrics = {"D-ECE": "d_ece", "D-ECE if perfect": "d_ece_perfect", **high_score_metrics(results, "repairs")}
    metrics |= {"LaECE": "laece", "Brier": "brier"}
    columns = {f"{text}: {name}": (metric, name.lower()) for text, metric in metrics.items() for name in _METHODS}
    return per_variant(results, "repairs", columns, "Lower is better. All are on frames that nothing was fitted on.")


def box_scale(results: Results) -> Table:
    metrics = {"NLL": "nll", **coverages(results, "repairs"), **box_coverage(results, "repairs")}
    columns = {f"{text}: {when}": (metric, when) for text, metric in metrics.items() for when in ("raw", "scaled")}
    rows: list[Row] = [
        [
            name,
            results.title(variant),
            results.cell("repairs", variant, "val", "box_scale"),
            *(results.cell("repairs", variant, split, *key) for key in columns.values()),
        ]
        for split, name in results.splits.items()
        for variant in results.variants
    ]
    caption = "One factor multiplies all of a variant's SDs. Above 1, they were too small."
    return trimmed(["split", "variant", "factor", *columns], rows, caption, NO_BOX_STD)


def conformal(results: Results) -> Table:
    columns = {
        "coverage": ("conformal_coverage", ""),
        "width, px": ("conformal_width", ""),
        "width / box": ("conformal_relative_width", ""),
        "recall": ("recall", "all_objects"),
        "by size: coverage": ("conformal_coverage", "size_baseline"),
        "by size: width, px": ("conformal_width", "size_baseline"),
    }
    caption = (
        f"The share of matched objects with all four sides between the inner and the outer box; the aim is "
        f"{results.repairs.conformal_level:g}. The gap is scaled by the predicted SD, or by box size without one. "
        "The guarantee is marginal and for matched objects: it does not cover missed objects, a slice or shifted "
        "frames."
    )
    return per_variant(results, "repairs", columns, caption)


def conformal_slices(results: Results) -> Table:
    metrics = {"coverage": "conformal_coverage", "width, px": "conformal_width", "recall": "recall"}
    caption = "Nothing guarantees the coverage of a slice. Recall says how many of its objects get a box at all."
    return per_slice(results, "repairs", metrics, results.distinct("repairs", "group", "recall"), caption)


def alarm(results: Results) -> Plot:
    first = results.cell(
        "repairs", results.baseline, "test", f"alarm_rate_{max(results.repairs.windows, default=1)}", "score"
    )
    points = results.curve("alarm", first.note or "repairs.windows is empty")
    parts = {name: own for name in STATISTICS if len(own := points[points["group"] == name])}
    looks = {split: SOLID if split == "test" else DASHED for split in results.splits}
    key = variant_key(results, points["variant"]) | {results.splits[split]: look for split, look in looks.items()}
    titles = [f"baseline: {name}" if name in ("detections", "brightness") else plain(name) for name in parts]
    figure, axes = panels(
        titles, "frames in a window", "share of windows that fire", key | {"chosen rate": GUIDE}, height=1.9
    )
    for panel, (name, own) in zip(axes, parts.items(), strict=True):
        panel.axhline(results.repairs.false_alarms, **GUIDE)
        # Brightness is the frame's, so it takes no variant's colour.
        dotted: Look = {"marker": "o", "markersize": 2.5} | ({"color": "black"} if name == "brightness" else {})
        for split, look in looks.items():
            lines(panel, results, own[own["split"] == split], "window", "fired", **dotted, **look)
        logarithmic(panel, panel.xaxis, sorted(points["window"].unique()))
        panel.set_ylim(-0.03, 1.03)
    window = int(points["window"].min())
    cells = results.across("repairs", "test", f"alarm_rate_{window}", "score")
    caption = f"Windows of {results.names.test} should fire at the chosen rate, shifted ones always. {_INDEPENDENT}"
    return Plot(figure, caption + spread(f"By score, on {window}-frame windows, the false-alarm rate", cells))


def alarm_rates(results: Results) -> Table:
    windows = sorted(set(results.repairs.windows))
    rows: list[Row] = [
        [plain(statistic), results.title(variant)]
        + [
            results.cell("repairs", variant, split, f"alarm_rate_{n}", statistic)
            for split in results.splits
            for n in windows
        ]
        for statistic in results.distinct("repairs", "group", "alarm_rate_.*")
        for variant in results.variants
    ]
    header = ["statistic", "variant", *(f"{name}: {n}" for name in results.splits.values() for n in windows)]
    caption = (
        f"By split and frames in a window, at a false-alarm rate of {results.repairs.false_alarms:g}. {_INDEPENDENT}"
    )
    return trimmed(header, rows, caption)
