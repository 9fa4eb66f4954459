"""For a paper: one LaTeX table with intervals, and figures at a column's width. Each names its revisions."""

import warnings
from pathlib import Path
from textwrap import fill

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uqdet.analysis.compare.differences import Comparison
from uqdet.analysis.compare.sweeps import sweeps
from uqdet.core.files import write_bytes, write_text
from uqdet.core.installation import __version__
from uqdet.report.blocks import Row, Table
from uqdet.report.compare.page import colours, draw_sweep, swept_cells
from uqdet.report.compare.words import heading
from uqdet.report.page import pdf_of, to_latex
from uqdet.report.panels import GREY, STYLE

COLUMN_WIDTH = 3.25
"""Inches: a column of the two-column styles of computer vision's conferences."""
_METRICS_IN_A_COLUMN = 2
"""More, with their intervals, would be shrunk until they cannot be read."""
_SMALL = {"font.size": 8, "axes.titlesize": 8, "legend.fontsize": 7}


def write_paper(comparison: Comparison, folder: Path) -> None:
    made = f"uqdet {__version__}, from {', '.join(map(str, comparison.sides))}; {comparison.data_kind} data"
    variants, sides = list(dict.fromkeys(each.variant for each in comparison.headlines)), comparison.sides
    places = [(variant, side) for variant in variants for side in sides]
    names = [variant if len(sides) == 1 else f"{variant}, {side.name}" for variant, side in places]
    cells = {
        metric: [comparison.value(side, variant, metric) for variant, side in places] for metric in comparison.metrics
    }
    cells = {metric: own for metric, own in cells.items() if any(cell.known for cell in own)}
    rows: list[Row] = [[name, *(own[row] for own in cells.values())] for row, name in enumerate(names)]
    table = Table(["variant", *(heading(comparison.metrics[metric]) for metric in cells)], rows, "")
    caption = f"On the test frames, with {comparison.level:.0%} intervals. Made by {made}."
    caption = " ".join([caption, *comparison.cautions])
    write_text(folder / "table.tex", to_latex(table, "uqdet", caption, is_wide=len(cells) > _METRICS_IN_A_COLUMN))
    looks = colours(comparison)
    with matplotlib.style.context(["default", STYLE, _SMALL]):
        for metric, own in cells.items():
            title, shades = heading(comparison.metrics[metric]), [looks[variant] for variant, _ in places]
            panel = _panel(0.75 + 0.17 * len(names), title)
            panel.hlines(range(len(own)), [cell.low for cell in own], [cell.high for cell in own], shades)
            panel.scatter([cell.value for cell in own], range(len(own)), 14, shades, zorder=3)
            panel.set_yticks(range(len(names)), names)
            panel.set_ylim(len(names) - 0.5, -0.5)
            _save(panel, folder / f"{metric}.pdf", made)
            for number, (key, swept) in enumerate(sweeps(sides).items(), start=1):
                if lines := swept_cells(comparison, swept, metric):
                    panel = _panel(2.5, key, title)
                    draw_sweep(panel, [side.params[key] for side in swept], lines, looks)
                    panel.figure.legend(panel.lines, list(lines), loc="outside upper center", ncols=3)
                    _save(panel, folder / f"{metric}_sweep_{number}.pdf", made)


def _panel(height: float, x: str, y: str = "") -> Axes:
    panel = Figure((COLUMN_WIDTH, height), layout="constrained").add_subplot(xlabel=x, ylabel=y)
    panel.locator_params(nbins=4)
    return panel


def _save(panel: Axes, path: Path, made: str) -> None:
    figure = panel.figure
    assert isinstance(figure, Figure)
    figure.supxlabel(fill(made, 85), color=GREY, size=4.5)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.draw_without_rendering()
    write_bytes(path, pdf_of(figure))
