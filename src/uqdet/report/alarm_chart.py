"""The chart of `uqdet monitor`: each new frame's value, the windows that fired, and where a shift began."""

import io

import matplotlib
import numpy as np

from uqdet.monitoring.alarm import Watch
from uqdet.monitoring.spread import Series
from uqdet.report.panels import GREY, GUIDE, STYLE, Look, panels

_FRAME, _FIRED, _USUAL = "#0072B2", "#D55E00", "#DDDDDD"
_MOST_DOTS = 5000
"""More are drawn as one picture, which keeps an SVG or PDF small."""


def alarm_chart(
    reference: Series, stream: Series, result: Watch, statistic: str, title: str, kind: str, creator: str
) -> bytes:
    """A file of this `kind`: png, svg or pdf. Frames without detections are marked at the bottom."""
    values, starts = np.concatenate(stream), np.cumsum([0, *map(len, stream)])
    known, is_empty = np.concatenate(reference), np.isnan(values)
    looks: dict[str, Look] = {
        "a frame": {"color": _FRAME, "marker": ".", "linestyle": ""},
        "90% of the reference": {"color": _USUAL, "linewidth": 8},
        "a window that fired": {"color": _FIRED, "alpha": 0.25, "linewidth": 8},
        "no detections": {"color": GREY, "marker": "|", "markersize": 7, "linestyle": ""},
        "the shift begins": {"color": _FIRED},
        "a new sequence": GUIDE,
    }
    shown = [True, True, True, is_empty.any(), result.shift is not None, len(stream) > 1]
    key = {name: look for (name, look), is_shown in zip(looks.items(), shown, strict=True) if is_shown}
    with matplotlib.rc_context(STYLE):
        figure, (panel,) = panels([""], "new frames, in order", statistic.replace("_", " "), key, height=3.0)
        figure.set_figwidth(10)
        panel.set_title(title, loc="left", wrap=True)
        top_to_bottom = panel.get_xaxis_transform()
        if not np.isnan(known).all():
            panel.axhspan(*np.nanquantile(known, [0.05, 0.95]), color=_USUAL, linewidth=0)
        fired = [
            (starts[each.sequence] + each.start + 0.5, each.stop - each.start) for each in result.windows if each.fired
        ]
        panel.broken_barh(fired, (0, 1), transform=top_to_bottom, color=_FIRED, alpha=0.25, linewidth=0)
        place, dense = np.arange(1, len(values) + 1), len(values) > _MOST_DOTS
        panel.plot(place, values, **looks["a frame"], rasterized=dense)
        bottom = np.full(is_empty.sum(), 0.02)
        panel.plot(place[is_empty], bottom, **looks["no detections"], transform=top_to_bottom, rasterized=dense)
        panel.vlines(starts[1:-1] + 0.5, 0, 1, transform=top_to_bottom, **GUIDE)
        if result.shift is not None:
            panel.axvline(starts[result.shift.sequence] + result.shift.frame + 0.5, **looks["the shift begins"])
        panel.set_xlim(-0.01 * len(values), 1.01 * len(values) + 1)
        figure.savefig(file := io.BytesIO(), format=kind, dpi=150, metadata={"Creator": creator})
    return file.getvalue()
