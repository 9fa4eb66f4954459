"""Which threshold? Each class's threshold with the best F1, and what it gives on frames that did not choose it."""

import math

from uqdet.analysis.best_f1 import FEW_RIGHT
from uqdet.report.blocks import NothingToShow, Plot, Row, Table
from uqdet.report.panels import Look, lines, panels, variant_key
from uqdet.report.results import Results

_FIGURES = {"precision": "precision_at_threshold", "recall": "recall_at_threshold", "F1": "f1_at_threshold"}
_LINES: dict[str, Look] = {
    "precision": {"linestyle": "--"},
    "recall": {"linestyle": ":"},
    "F1": {"linestyle": "-", "linewidth": 2.2},
}


def thresholds(results: Results) -> Table:
    table = thresholds_of(results, results.baseline)
    return Table(table.header, table.rows, f"For {results.title(results.baseline)}. {table.caption}", pinned=1)


def thresholds_of(results: Results, variant: str) -> Table:
    """A variant's table of thresholds: all classes together, and then each from the most frequent down."""
    objects = {
        name: results.cell("repairs", variant, "test", "objects", name)
        for name in results.distinct("repairs", "group", "threshold")
    }
    names = sorted((name for name in objects if objects[name].known), key=lambda name: -objects[name].value)
    if not names:
        raise NothingToShow(results.cell("repairs", variant, "test", "f1_at_threshold").note or FEW_RIGHT)
    limits = {name: _threshold(results, variant, name) for name in names}
    rows: list[Row] = [
        [name or "all classes", limit, *results.cells("repairs", variant, "test", {"": "objects"} | _FIGURES, name)]
        for name, limit in (limits if len(names) == 1 else {"": "as below"} | limits).items()
    ]
    caption = (
        f"Each threshold has the best F1 on {results.cell('repairs', variant, 'val', 'frames').text} frames, and rare "
        "classes share one. The figures are from other frames."
    )
    return Table(["class", "accept from score", "objects", *_FIGURES], rows, caption, pinned=len(rows) - len(names))


def _threshold(results: Results, variant: str, name: str) -> str:
    """A class's threshold as text. It is rounded down, so that it accepts the detection that set it."""
    score = results.cell("repairs", variant, "val", "threshold", name).value
    digits = max(3, 1 - math.floor(math.log10(min(score, 1 - score) or 1)))
    text = f"{math.floor(score * 10**digits + 1e-6) / 10**digits:.{digits}f}"
    is_shared = results.cell("repairs", variant, "val", "classes_at_threshold", name).value > 1
    return f"{text} (shared)" if is_shared else text


def threshold_curves(results: Results) -> Plot:
    points = results.curve("thresholds", FEW_RIGHT, variant=[results.baseline] if results.is_study else results.titles)
    key = variant_key(results, points["variant"]) if len(results.variants) > 1 else {}
    figure, (panel,) = panels([results.names.test], "threshold", "", key | _LINES)
    for name, look in _LINES.items():
        lines(panel, results, points[points["group"] == name.lower()], "threshold", "value", **look)
    panel.set(xlim=(0, 1), ylim=(0, 1.02))
    return Plot(figure, "With one threshold for all classes, on the frames that chose no threshold.")
