"""A figure laid out for a phone: its panels in one column, with text of the same size."""

import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from matplotlib.artist import Artist, getp
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter

from uqdet.report.panels import LETTER, ROWS, add_key, key_layout

# Inches.
WIDTH = 3.8
_LEFT, _RIGHT, _TALLEST, _LINE, _BELOW = 0.9, 0.2, 2.3, 0.16, 0.45
_LONGEST_NAME = 20
"""Letters in one line of a row's name."""


@contextmanager
def stacked(figure: Figure) -> Iterator[None]:
    """Lay the figure out for a phone, and restore it on leaving."""
    with ExitStack() as undo:
        key = {
            text.get_text(): handle
            for legend in figure.legends
            for text, handle in zip(legend.texts, legend.legend_handles, strict=True)
        }
        key = {textwrap.fill(name, int((WIDTH - 0.8) / LETTER)): handle for name, handle in key.items()}
        for legend in figure.legends:
            _change(undo, legend, visible=False)
        top, boxes = 0.2, []
        for panel in reversed(figure.axes):
            left, height = _LEFT, panel.get_position().height * figure.get_figheight()
            left, height = _wrap_rows(undo, panel) if panel.get_label() == ROWS else (left, min(height, _TALLEST))
            # Insets, such as marginal densities, may reach beyond their panel.
            across, up = _reach(panel)
            width = (WIDTH - left - _RIGHT) / across
            top += _BELOW - _LINE + _wrap(undo, panel.xaxis.label, width + _RIGHT)
            _wrap(undo, panel.yaxis.label, height + _BELOW)
            boxes.append((panel, left, top, width, height))
            top += height * up + 0.2 + _wrap(undo, panel.title, width + _RIGHT)
        # The legend comes first, since the column may be several screens long.
        below_key, top = top - 0.1, top + (0.05 + key_layout(key, WIDTH)[1] if key else 0)
        _change(undo, figure, size_inches=(WIDTH, top))
        for panel, left, bottom, width, height in boxes:
            _change(undo, panel, position=(left / WIDTH, bottom / top, width / WIDTH, height / top))
        if key:
            undo.callback(add_key(figure, key, below_key).remove)
        yield


def _change(undo: ExitStack, artist: Artist, **values: Any) -> None:
    undo.callback(artist.set, **{name: getp(artist, name) for name in values})
    artist.set(**values)


def _wrap(undo: ExitStack, text: Text, inches: float) -> float:
    """Break the text into lines of that length, and return their height."""
    lines = textwrap.wrap(text.get_text(), int(inches / LETTER))
    _change(undo, text, text="\n".join(lines))
    return _LINE * len(lines)


def _wrap_rows(undo: ExitStack, panel: Axes) -> tuple[float, float]:
    """Give the panel its rows' names, which it shared with its neighbours. Returns its left margin and its height."""
    axis = panel.yaxis
    formatter = axis.get_major_formatter()
    names = [textwrap.wrap(name, _LONGEST_NAME) or [""] for name in formatter.format_ticks(list(axis.get_ticklocs()))]
    undo.callback(axis.set_major_formatter, formatter)
    undo.callback(axis.set_tick_params, label1On=axis.majorTicks[0].label1.get_visible())
    axis.set_major_formatter(FixedFormatter(["\n".join(lines) for lines in names]))
    axis.set_tick_params(label1On=True)
    height = panel.get_position().height * panel.figure.bbox.height / panel.figure.dpi
    longest = max(len(line) for lines in names for line in lines)
    return 0.35 + LETTER * longest, max(height, len(names) * (_LINE * max(map(len, names)) + 0.05))


def _reach(panel: Axes) -> tuple[float, float]:
    """How far the panel and its insets reach to the right and up, as multiples of the panel's size."""
    insets = [inset.bbox.transformed(panel.transAxes.inverted()) for inset in panel.child_axes]
    return max([1.0, *(box.xmax for box in insets)]), max([1.0, *(box.ymax for box in insets)])
