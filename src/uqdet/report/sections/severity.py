"""Accuracy, calibration, coverage and the alarm against the severity of a corruption."""

import numpy as np

from uqdet.report.blocks import NothingToShow, Plot, Row, Table
from uqdet.report.panels import DASHED, GUIDE, SOLID, Look, panels, whiskers
from uqdet.report.results import Results
from uqdet.report.tabular import trimmed
from uqdet.report.wording import listed, plain
from uqdet.stats.estimate import Measured

_NO_CORRUPTION = "no entry under `shifts` is a corruption that a variant was run on"
_RAW: Look = {**DASHED, "marker": "o", "markerfacecolor": "white", "linewidth": 1.1}
_CALIBRATED: Look = {**SOLID, "marker": "o"}
_PANELS: dict[str, tuple[str, dict[str, Look]]] = {
    "Accuracy": ("mAP", {"map": {**SOLID, "marker": "s"}}),
    "Calibration": ("D-ECE", {"d_ece": _RAW, "d_ece_calibrated": _CALIBRATED}),
    "Coverage": ("share of box sides covered", {"coverage": _RAW, "coverage_calibrated": _CALIBRATED}),
    "Alarm": ("share of windows that fire", {"alarm_by_score": _CALIBRATED}),
}
"""By title: the label of the axis, and each metric's line."""
_SPREAD = 0.4
"""A severity's points stand side by side over this width, so that their intervals do not hide each other."""


def severity_curves(results: Results) -> Plot:
    shifts, methods = _curves(results)
    key: dict[str, Look] = {
        results.method_title(name): {"color": results.colour(results.methods[name][0]), "linewidth": 4}
        for name in methods
    }
    key |= {"the model's own": _RAW, "calibrated on clean frames": _CALIBRATED, "target": GUIDE}
    figure, axes = panels([*_PANELS] * len(shifts), "", "", key, len(_PANELS), height=2.1, left=0.7, across=0.7)
    targets = {"Coverage": results.repairs.conformal_level, "Alarm": results.repairs.false_alarms}
    for row, (shift, severities) in enumerate(shifts.items()):
        for panel, (title, (label, looks)) in zip(axes[row * len(_PANELS) :], _PANELS.items(), strict=False):
            drawn = [(name, metric) for name in methods for metric in looks]
            offsets = _SPREAD * ((np.arange(len(drawn)) + 0.5) / len(drawn) - 0.5)
            for (name, metric), offset in zip(drawn, offsets, strict=True):
                cells = [_cell(results, name, shift, metric, severity) for severity in severities]
                colour = results.colour(results.methods[name][0])
                whiskers(panel, [each + offset for each in severities], cells, colour, **looks[metric])
            panel.set(xlabel=f"severity of {plain(shift)}", ylabel=label, xticks=severities)
            panel.set_xlim(-_SPREAD, severities[-1] + _SPREAD)
            panel.grid(False, axis="x")
            if title in targets:
                panel.axhline(targets[title], **GUIDE)
                panel.set_ylim(top=1.03, bottom=-0.03 if title == "Alarm" else None)
            else:
                panel.set_ylim(bottom=0)
    frames, windows = (_counts(results, metric) for metric in ("frames", "alarm_window"))
    caption = (
        f"Severity 0 is the same {frames} test frames uncorrupted, and a bar is a "
        f"{100 * results.statistics.level:g}% interval over frames. The calibrator and the alarm were fitted on clean "
        f"validation frames. Coverage is that of {100 * results.repairs.conformal_level:g}% intervals, on the objects "
        f"that are still found. The alarm reads the scores of {windows} frames at a time."
    )
    return Plot(figure, caption)


def severity_table(results: Results) -> Table:
    shifts, methods = _curves(results)
    columns = {"mAP": "map", "its fall": "map_drop", "D-ECE": "d_ece", "D-ECE, calibrated": "d_ece_calibrated"}
    columns |= {"sides covered": "coverage", "sides covered, calibrated": "coverage_calibrated"}
    columns |= {"conformal boxes": "conformal_coverage", "alarms": "alarm_by_score"}
    rows: list[Row] = [
        [shift, results.method_title(name), str(severity)]
        + [_cell(results, name, shift, metric, severity) for metric in columns.values()]
        for shift, severities in shifts.items()
        for name in methods
        for severity in severities
    ]
    caption = (
        "The fall is from the same frames uncorrupted, and paired with them. A conformal box covers all four sides."
    )
    return trimmed(["corruption", "variant", "severity", *columns], rows, caption)


def _curves(results: Results) -> tuple[dict[str, list[int]], list[str]]:
    """Each corruption's severities, and the methods that were run on any."""
    table = results.metrics.get("severity")
    if table is None or table.empty:
        raise NothingToShow(_NO_CORRUPTION)
    rows = table[table["metric"] == "map"]
    shifts = {
        str(shift): sorted({int(group.removeprefix("severity:")) for group in own["group"]})
        for shift, own in rows.groupby("split", sort=False)
    }
    return shifts, [name for name, members in results.methods.items() if rows["variant"].isin(members).any()]


def _cell(results: Results, method: str, shift: str, metric: str, severity: int) -> Measured:
    """A method's figure at one severity. For replicates it is their mean, unless the shift names only one of them."""
    group, members = f"severity:{severity}", results.methods[method]
    cells = [results.cell("severity", method, shift, f"{metric}_replicate_mean", group)] if len(members) > 1 else []
    cells += [results.cell("severity", member, shift, metric, group) for member in members]
    return next((cell for cell in cells if cell.known or cell.note), Measured())


def _counts(results: Results, metric: str) -> str:
    table = results.metrics["severity"]
    return listed([f"{count:,.0f}" for count in table.loc[table["metric"] == metric, "value"].unique()])
