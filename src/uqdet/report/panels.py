"""The figures' shared look. Margins are fixed, because a layout engine would triple the time to draw."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from uqdet.report.blocks import NothingToShow
from uqdet.report.lookup import Lookup
from uqdet.report.results import Results
from uqdet.stats.estimate import Measured

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#ECECEC",
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "text.parse_math": False,  # a class may have a dollar in its name
    "svg.fonttype": "none",
    "svg.hashsalt": "uqdet",
    "pdf.fonttype": 42,
}
GREY = "#777777"
Look = Mapping[str, Any]
"""Arguments of a line."""
SOLID: Look = {"linestyle": "-"}
DASHED: Look = {"linestyle": "--"}
GUIDE: Look = {"color": GREY, "linestyle": ":", "linewidth": 1.1}
_SHIFT_LOOKS: list[Look] = [
    DASHED,
    *({"linestyle": (0, each)} for each in [(5, 1.5, 1, 1.5), (1, 1), (9, 2), (2, 3.5)]),
]
ROWS = "rows"
"""The label of a panel whose vertical axis names its rows."""

# Inches.
_WIDTH, _PANEL_WIDTH, _ACROSS, _DOWN, LETTER = 10.0, 4.6, 0.85, 0.8, 0.072


def panels(
    titles: Sequence[str],
    x: str,
    y: str,
    key: Mapping[str, Look],
    columns: int = 3,
    height: float = 2.6,
    left: float = 0.8,
    across: float = _ACROSS,
) -> tuple[Figure, list[Axes]]:
    """One panel per title, with the legend `key` below them."""
    columns = min(columns, len(titles))
    rows = -(-len(titles) // columns)
    width = min(_WIDTH, left + 0.3 + columns * _PANEL_WIDTH + (columns - 1) * across)
    bottom = 0.8 + key_layout(key, width)[1]
    total = 0.35 + rows * height + (rows - 1) * _DOWN + bottom
    each = (width - left - 0.3 - (columns - 1) * across) / columns
    figure = Figure((width, total))
    axes = []
    for index, title in enumerate(titles):
        row, column = divmod(index, columns)
        corner = left + column * (each + across), bottom + (rows - 1 - row) * (height + _DOWN)
        panel = figure.add_axes((corner[0] / width, corner[1] / total, each / width, height / total))
        panel.set(title=title, xlabel=x, ylabel=y)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axes.append(panel)
    if key:
        add_key(figure, {name: Line2D([], [], **{"color": "black", **look}) for name, look in key.items()})
    return figure, axes


def key_layout(names: Collection[str], width: float) -> tuple[int, float]:
    """The columns of a legend that fit in this width, and its height."""
    lines = [line for name in names for line in name.splitlines()]
    columns = max(1, int(width / (0.75 + LETTER * max(map(len, lines), default=0))))
    return columns, 0.21 * -(-len(lines) // columns)


def add_key(figure: Figure, handles: Mapping[str, Any], bottom: float = 0.15) -> Legend:
    """Add the legend, with its lower edge `bottom` inches above the figure's."""
    columns, place = key_layout(handles, figure.get_figwidth())[0], (0.5, bottom / figure.get_figheight())
    return figure.legend(
        handles.values(), list(handles), loc="lower center", bbox_to_anchor=place, ncols=columns, handlelength=2.6
    )


def variant_key(results: Lookup, variants: Iterable[str]) -> dict[str, Look]:
    return {results.title(name): {"color": results.colour(name), "linewidth": 4} for name in dict.fromkeys(variants)}


def split_looks(results: Results, variants: Iterable[str]) -> tuple[dict[str, Look], dict[str, Look]]:
    """Each split's line, and the legend of the variants and the splits."""
    looks = {"test": SOLID} | dict(zip(results.shifts, cycle(_SHIFT_LOOKS)))
    return looks, variant_key(results, variants) | {results.splits[split]: look for split, look in looks.items()}


def lines(panel: Axes, results: Lookup, points: pd.DataFrame, x: str, y: str, **look: Any) -> None:
    """One line per variant, in its colour."""
    for variant, own in points.groupby("variant", sort=False):
        alone = {"marker": "o"} if len(own) == 1 else {}
        panel.plot(own[x].to_numpy(), own[y].to_numpy(), **{"color": results.colour(variant), **alone, **look})


def split_panels(
    results: Results, points: pd.DataFrame, x: str, y: str, key: Mapping[str, Look]
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """One panel for each split that has points. The legend names the variants, then `key`."""
    parts = dict(list(points.groupby("split", sort=False)))
    titles = [results.splits[split] for split in parts]
    figure, axes = panels(titles, x, y, {**variant_key(results, points["variant"]), **key}, height=3.1)
    return figure, list(zip(axes, parts.values(), strict=True))


def diagonal(panel: Axes) -> None:
    panel.plot([0, 1], [0, 1], **GUIDE)
    panel.set(xlim=(0, 1), ylim=(0, 1.02))


def whiskers(panel: Axes, x: Sequence[float], cells: Sequence[Measured], colour: str, **look: Any) -> None:
    """A line through the cells, with their intervals."""
    panel.plot(x, [cell.value for cell in cells], **{"color": colour, "marker": "o", **look})
    panel.vlines(x, [cell.low for cell in cells], [cell.high for cell in cells], colour, linewidth=0.9)


def dot_panels(
    results: Results, titles: Sequence[str], x: str, key: Mapping[str, Look], per_variant: int = 1
) -> tuple[Figure, list[Axes]]:
    """Panels with one row per variant, for `dots`."""
    names = [results.title(name) for name in results.variants]
    height = max(1.0, len(names) * (0.15 + 0.1 * per_variant))
    left = min(0.35 + LETTER * max(map(len, names)), 3)
    figure, axes = panels(titles, x, "", key, height=height, left=left, across=0.4)
    for index, panel in enumerate(axes):
        name_rows(panel, names, is_shown=index % 3 == 0)
    return figure, axes


def name_rows(panel: Axes, names: Sequence[str], is_shown: bool) -> None:
    """Label the panel's rows from the top down. Of panels side by side, only the first shows the names."""
    panel.set_yticks(range(len(names)), names)
    panel.tick_params(labelleft=is_shown)
    panel.set(ylim=(len(names) - 0.5, -0.5), label=ROWS)
    panel.grid(False, axis="y")


def dots(panel: Axes, results: Results, cells: Mapping[str, Measured], offset: float = 0, marker: str = "o") -> None:
    """Draw a dot with its interval in each variant's row. `cells` are those of `Results.across`."""
    y, colours = np.arange(len(cells)) + offset, [results.colour(name) for name in results.variants]
    panel.hlines(y, [cell.low for cell in cells.values()], [cell.high for cell in cells.values()], colours)
    panel.scatter([cell.value for cell in cells.values()], y, 24, colours, marker=marker, zorder=3)


def dot_figure(
    results: Results,
    cells: Mapping[str, Mapping[str, Measured]],
    x: str,
    differences: Collection[str],
    reason: str = "",
) -> Figure:
    """A panel of `dots` for each title in `cells` that has a value. Those in `differences` get a line at 0.

    Without any value there is nothing to show, for `reason` or else for the one that a cell gives.
    """
    shown = {title: own for title, own in cells.items() if any(cell.known for cell in own.values())}
    if not shown:
        notes = (cell.note for own in cells.values() for cell in own.values() if cell.note)
        raise NothingToShow(reason or next(notes, "nothing has a value"))
    figure, axes = dot_panels(results, list(shown), x, {})
    for panel, (title, own) in zip(axes, shown.items(), strict=True):
        if title in differences:
            panel.axvline(0, **GUIDE)
        dots(panel, results, own)
    return figure


def logarithmic(panel: Axes, axis: Axis, ticks: Sequence[float] | None = None) -> None:
    """Make an axis logarithmic, after drawing. Its labels are plain numbers, which spares the slow maths parser."""
    (panel.set_xscale if axis is panel.xaxis else panel.set_yscale)("log")
    panel.autoscale_view()
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if high < 60 * low else (1,), numticks=6 if high > 60 * low else 9)
    )
    if ticks is not None:
        axis.set_ticks(ticks)
    elif high < 8 * low:
        axis.set_major_locator(MaxNLocator(4))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())
