"""The calibrator and its rivals, on frames that they were not fitted on: scores, boxes and the alarm."""

from uqdet.metrics.box_scores import NO_MATCHES
from uqdet.metrics.calibration_error import NO_DETECTIONS
from uqdet.monitoring.reference import STATISTICS
from uqdet.report.blocks import NothingToShow, Plot, Row, Table
from uqdet.report.panels import (
    GUIDE,
    Look,
    diagonal,
    dot_panels,
    dots,
    lines,
    logarithmic,
    panels,
    split_looks,
    split_panels,
)
from uqdet.report.results import Results
from uqdet.report.sections.calibration import high_score_metrics, merge_thin_bins
from uqdet.report.sections.regression import box_coverage, coverages
from uqdet.report.tabular import per_group, per_slice, per_variant, trimmed
from uqdet.report.wording import plain, sides, spread

_METHODS: dict[str, Look] = {
    "raw": {"marker": "o", "linestyle": "-", "linewidth": 4, "alpha": 0.3},
    "calibrated": {"marker": "D", "linestyle": "-"},
    "Platt": {"marker": "s", "linestyle": "-.", "linewidth": 0.9, "alpha": 0.6},
    "isotonic": {"marker": "^", "linestyle": "--", "linewidth": 0.9, "alpha": 0.6},
}
_BOX_GROUPS = {"raw": "raw", "calibrated": "calibrated", "one factor": "scaled", "by size": "size_baseline"}
_CALIBRATED = "“Calibrated” is what the calibration file gives."
CHOICES = {
    "score_map": {"learned": "a learned model", "platt": "Platt scaling", "isotonic": "isotonic regression"},
    "box_std": {"learned": "a learned model", "scaled": "one factor on its own SDs", "size_baseline": "box size"},
}
"""The words for what a calibrator may choose, for its scores and for its box SDs."""


def calibrators(results: Results) -> Table:
    _require_calibrators(results)
    rows: list[Row] = [
        [
            results.title(name),
            results.cell("repairs", name, "val", "frames"),
            *(words.get(results.chosen(name, part), "") for part, words in CHOICES.items()),
            results.cell("repairs", name, "val", "box_scale"),
            results.calibration_file(name),
        ]
        for name in results.variants
    ]
    frames = "those of the split val" if results.is_study else "named in the .frames.txt file beside the calibration"
    caption = (
        f"The frames are {frames}. Each choice was made by cross-validation on them, and the figures below are from "
        "other frames. A learned model reads a detection's score, box and class, and how stronger ones overlap it. "
        "A factor above 1 means that the detector's own SDs are too small."
    )
    return trimmed(["variant", "frames", "scores from", "box SDs from", "one factor", "file"], rows, caption)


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
        for offset, (name, look) in zip((-0.3, -0.1, 0.1, 0.3), _METHODS.items(), strict=True):
            dots(panel, results, results.across("repairs", split, "d_ece", name.lower()), offset, look["marker"])
        panel.set_xlim(left=0)
    caption = f"Lower is better. {_CALIBRATED}"
    for split in splits:
        cells = results.across("repairs", split, "brier_minus_raw", "calibrated")
        caption += sides(f"On {results.splits[split]}, the change in Brier score from calibration", cells)
    return Plot(figure, caption)


def reliability_repaired(results: Results) -> Plot:
    _require_calibrators(results)
    points = results.curve("reliability_repaired", NO_DETECTIONS, variant=results.baseline)
    figure, parts = split_panels(results, points, "score", "precision", _METHODS | {"perfect": GUIDE})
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
    groups = {name: name.lower() for name in _METHODS}
    return per_group(results, "repairs", metrics, "scores", groups, f"Lower is better. {_CALIBRATED}", NO_DETECTIONS)


def box_scale(results: Results) -> Table:
    metrics = {"NLL": "nll", **coverages(results, "repairs"), **box_coverage(results, "repairs")}
    caption = (
        f"Lower NLL is better. {_CALIBRATED} Its rivals are one factor on the detector's own SDs, and a fixed share "
        "of the box's size."
    )
    cells = results.across("repairs", "test", "nll_minus_size_baseline", "calibrated")
    caption += sides(f"On {results.names.test}, the calibrated NLL minus that by size", cells)
    return per_group(results, "repairs", metrics, "SDs", _BOX_GROUPS, caption, NO_MATCHES)


def conformal(results: Results) -> Table:
    columns: dict[str, str | tuple[str, str]] = {"coverage": "conformal_coverage", "width, px": "conformal_width"}
    columns |= {"width / box": "conformal_relative_width", "recall": ("recall", "all_objects")}
    for name, group in {"by size": "size_baseline", "by own SD": "scaled"}.items():
        columns[f"{name}: coverage"] = "conformal_coverage", group
        columns[f"{name}: width, px"] = "conformal_width", group
    caption = (
        f"The share of matched objects with all four sides between the inner and the outer box; the aim is "
        f"{results.repairs.conformal_level:g}. The first columns are the calibration file's. Its rivals scale the gap "
        "by box size, or by the detector's own SD. "
        "The guarantee is marginal and for matched objects: it does not cover missed objects, a slice or shifted "
        "frames."
    )
    return per_variant(results, "repairs", columns, caption)


def conformal_slices(results: Results) -> Table:
    metrics = {"coverage": "conformal_coverage", "width, px": "conformal_width", "recall": "recall"}
    caption = "Nothing guarantees the coverage of a slice. Recall says how many of its objects get a box at all."
    return per_slice(results, "repairs", metrics, results.distinct("repairs", "group", "recall"), caption)


def alarm(results: Results) -> Plot:
    longest = f"alarm_rate_{max(results.repairs.windows, default=1)}"
    first = results.cell("repairs", results.baseline, "test", longest, "score")
    points = results.curve("alarm", first.note or "repairs.windows is empty")
    parts = {name: own for name in STATISTICS if len(own := points[points["group"] == name])}
    looks, key = split_looks(results, points["variant"])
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
    caption = f"Windows of {results.names.test} should fire at the chosen rate, shifted ones always."
    return Plot(figure, caption + spread(f"By score, on {window}-frame windows, the false-alarm rate", cells))


def alarm_rates(results: Results) -> Table:
    windows = {f"{window}": f"alarm_rate_{window}" for window in sorted(set(results.repairs.windows))}
    rows: list[Row] = [
        [plain(statistic), results.title(variant)]
        + [cell for split in results.splits for cell in results.cells("repairs", variant, split, windows, statistic)]
        for statistic in results.distinct("repairs", "group", "alarm_rate_.*")
        for variant in results.variants
    ]
    header = ["statistic", "variant", *(f"{name}: {n}" for name in results.splits.values() for n in windows)]
    caption = f"By split and frames in a window, at a false-alarm rate of {results.repairs.false_alarms:g}."
    return trimmed(header, rows, caption)
