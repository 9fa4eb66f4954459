"""The page of `uqdet compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from uqdet.analysis.compare.differences import Change, Comparison, Side
from uqdet.analysis.compare.sweeps import sweeps
from uqdet.report.blocks import Answer, NothingToShow, Plot, Row, Table
from uqdet.report.compare.words import by_row, findings, heading, on_intervals, params_of
from uqdet.report.page import Item, Page, write_page
from uqdet.report.panels import GREY, GUIDE, logarithmic, name_rows, panels, whiskers
from uqdet.report.sections.breakdown import Reader, breakdown_items
from uqdet.report.tabular import trimmed
from uqdet.stats.estimate import Measured
from uqdet.stats.tables import legend

_VERDICT_COLOURS = {"better": "#0072B2", "worse": "#B84A00", "cannot be told": GREY}
_IDENTICAL = "all predictions are identical"
_WIDEST = 4
"""Times the usual interval. A wider one runs out of its panel."""
_LOGARITHMIC_FROM = 20
"""The ratio of a sweep's highest value to its lowest."""


def write_comparison(comparison: Comparison, folder: Path, read: Reader | None) -> None:
    said = []
    for side in comparison.sides[1:]:
        said += [(f"{side} against {comparison.sides[0]}.", params_of(comparison, side)), *findings(comparison, side)]
    is_synthetic = comparison.data_kind == "synthetic"
    page = Page(
        heading="Did this change help?",
        data_kind=comparison.data_kind,
        data=("The data is synthetic.", "These figures say nothing about real scenes.") if is_synthetic else None,
        cautions=[words] if (words := on_intervals(comparison)) else [],
        colours=colours(comparison),
        contents=_contents(comparison, read),
        nulls=None,
        credit="differences.csv, beside this page, holds every difference.",
        answer=Answer([*(("Note:", caution) for caution in comparison.cautions), *said], None, ()),
        grounds=comparison.grounds,
    )
    write_page(page, lambda item: item.make(comparison), folder)


def colours(comparison: Comparison) -> dict[str, str]:
    looks = legend({each.variant: each.variant for each in comparison.changes})
    return dict(zip(looks["variant"], looks["colour"], strict=True))


def _contents(comparison: Comparison, read: Reader | None) -> dict[str, list[Item]]:
    swept = sweeps(comparison.sides)
    return {
        "Sweeps": [
            Item(partial(_sweep, key, sides, is_paired), f"{title} against {key}", own_name=f"{name}_{number}")
            for number, (key, sides) in enumerate(swept.items(), start=1)
            for name, title, is_paired in (
                ("sweep", "Each metric", False),
                ("sweep_differences", "Each difference", True),
            )
        ],
        "Differences": [
            Item(difference_plot, "Each difference with its interval"),
            Item(differences, "The differences in figures", folded=True),
            Item(values, "Each revision's own figures", folded=True),
        ],
        "Where it changed": [*breakdown_items(comparison.breakdowns, read), Item(class_iou, "IoU by class")],
        "Params": [Item(params, "The params that differ")],
    }


def difference_plot(comparison: Comparison) -> Plot:
    rows = by_row(comparison.headlines)
    metrics = [
        name for name in comparison.metrics if any(name in own and own[name].shown.known for own in rows.values())
    ]
    if not metrics:
        raise NothingToShow(_IDENTICAL)
    names = [
        ", ".join([*([revision] if len(comparison.sides) > 2 else []), variant, *([] if split == "test" else [split])])
        for revision, variant, split in rows
    ]
    key = {verdict: {"color": colour, "marker": "o"} for verdict, colour in _VERDICT_COLOURS.items()}
    titles, left = [heading(comparison.metrics[name]) for name in metrics], min(0.35 + 0.072 * max(map(len, names)), 3)
    x = f"minus {comparison.sides[0].name}"
    figure, axes = panels(titles, x, "", key, height=max(0.7, 0.2 * len(rows)), left=left, across=0.4)
    for index, (panel, metric) in enumerate(zip(axes, metrics, strict=True)):
        shown = [(y, own[metric]) for y, own in enumerate(rows.values()) if metric in own]
        ys, cells = [y for y, _ in shown], [each.shown for _, each in shown]
        looks = [_VERDICT_COLOURS.get(each.verdict, GREY) for _, each in shown]
        panel.axvline(0, **GUIDE)
        # The interval of a few replicates may be so wide that it would leave the others no room.
        usual = np.median([cell.high - cell.low for cell in cells if cell.has_interval] or [0])
        if any(cell.high - cell.low > _WIDEST * usual > 0 for cell in cells):
            places = [0, *(cell.value for cell in cells if cell.known)]
            panel.set_xlim(min(places) - _WIDEST / 2 * usual, max(places) + _WIDEST / 2 * usual)
        panel.hlines(ys, [cell.low for cell in cells], [cell.high for cell in cells], looks)
        panel.scatter([cell.value for cell in cells], ys, 20, looks, zorder=3)
        name_rows(panel, names, is_shown=index % 3 == 0)
    return Plot(
        figure, "An arrow points the better way. A difference counts as better or worse if its line leaves out 0."
    )


def differences(comparison: Comparison) -> Table:
    rows: list[Row] = [
        [*where, *(_noted(own[name]) if name in own else Measured() for name in comparison.metrics)]
        for where, own in by_row(comparison.headlines).items()
    ]
    caption = f"Each later revision minus {comparison.sides[0]}. {on_intervals(comparison)}"
    if "box_nll" in comparison.metrics:
        caption += " Box NLL is compared on the objects that both find."
    return trimmed(
        ["revision", "variant", "split", *map(heading, comparison.metrics.values())], rows, caption, _IDENTICAL
    )


def _noted(change: Change) -> Measured:
    return replace(change.shown, note=change.verdict) if change.verdict in ("better", "worse") else change.shown


def values(comparison: Comparison) -> Table:
    rows: list[Row] = [
        [variant, split, side.name, *(comparison.value(side, variant, name, split) for name in comparison.metrics)]
        for variant, split in dict.fromkeys(where[1:] for where in by_row(comparison.headlines))
        for side in comparison.sides
    ]
    caption = "Two of these intervals may overlap and their difference still be clear, since the frames are the same."
    return trimmed(
        ["variant", "split", "revision", *map(heading, comparison.metrics.values())], rows, caption, _IDENTICAL
    )


def class_iou(comparison: Comparison) -> Table:
    own = [each for each in comparison.changes if each.metric == "iou"]
    rows: list[Row] = [[each.revision, each.variant, each.group, each.before, each.after, each.shown] for each in own]
    caption = "Each interval is the class's own, so among many a few exclude 0 by luck."
    return trimmed(["revision", "variant", "class", "first's IoU", "later's IoU", "difference"], rows, caption)


def params(comparison: Comparison) -> Table:
    sides = [side for side in comparison.sides if side.params]
    keys = dict.fromkeys(key for side in sides for key in comparison.changed_params(side))
    if not keys or not comparison.sides[0].params:
        raise NothingToShow("no param differs")
    rows = [[key, *(str(side.params.get(key, "unset")) for side in sides)] for key in keys]
    return Table(["key", *map(str, sides)], rows, "Of params.yaml, without the section runtime.")


def swept_cells(
    comparison: Comparison, sides: Sequence[Side], metric: str, is_paired: bool = False
) -> dict[str, list[Measured]]:
    """For each variant that the sweep changes, its figure on the test frames at each of `sides`."""
    rows, first = by_row([each for each in comparison.headlines if each.split == "test"]), comparison.sides[0]

    def cell(side: Side, variant: str) -> Measured:
        value = comparison.value(side, variant, metric)
        if not is_paired or not value.known:
            return value
        own = rows.get((side.name, variant, "test")) if side is not first else None
        return Measured(0.0) if own is None else own[metric].shown

    cells = {variant: [cell(side, variant) for side in sides] for _, variant, _ in rows}
    return {variant: own for variant, own in cells.items() if any(each.known for each in own)}


def _sweep(key: str, sides: Sequence[Side], is_paired: bool, comparison: Comparison) -> Plot:
    cells = {name: own for name in comparison.metrics if (own := swept_cells(comparison, sides, name, is_paired))}
    if not cells:
        raise NothingToShow(_IDENTICAL)
    x, looks = [side.params[key] for side in sides], colours(comparison)
    lines = {variant: {"color": looks[variant]} for own in cells.values() for variant in own}
    figure, axes = panels([heading(comparison.metrics[name]) for name in cells], key, "", lines, height=2.1)
    for panel, own in zip(axes, cells.values(), strict=True):
        draw_sweep(panel, x, own, looks)
        if is_paired:
            panel.axhline(0, **GUIDE)
    what = f"Each revision minus {comparison.sides[0]}, paired." if is_paired else "Each revision by itself."
    return Plot(figure, f"{what} On the test frames; a vertical line is an interval. Points are set a little apart.")


def draw_sweep(panel: Axes, x: Sequence[float], cells: Mapping[str, list[Measured]], looks: Mapping[str, str]) -> None:
    """Each variant's points are moved a little to the side, so that their intervals do not hide each other."""
    is_logarithmic = x[0] > 0 and x[-1] >= _LOGARITHMIC_FROM * x[0]
    for place, (variant, own) in enumerate(cells.items()):
        share = 0.012 * (place - (len(cells) - 1) / 2)
        moved = [at * (x[-1] / x[0]) ** share if is_logarithmic else at + share * (x[-1] - x[0]) for at in x]
        whiskers(panel, moved, own, looks[variant])
    if is_logarithmic:
        logarithmic(panel, panel.xaxis, x)
