"""The study's own scores and analyses. The scores are also in the figures and tables of uqdet's."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from uqdet.analysis.own_analysis import WHOLE, FrameAnalysis
from uqdet.analysis.scores import Score
from uqdet.report.blocks import Block, NothingToShow, Plot, Table
from uqdet.report.held_out import on_a_part
from uqdet.report.page import Item
from uqdet.report.panels import GUIDE, dot_panels, dots
from uqdet.report.results import Results
from uqdet.report.sections.referral import budget
from uqdet.report.tabular import per_group
from uqdet.report.wording import sides
from uqdet.stats.estimate import Measured


def own_items(results: Results) -> list[Item]:
    items = [_item(f"score_{each.name}", f"What {each.title} adds", _gains, each) for each in results.scores]
    for each in results.analyses:
        items.append(_item(f"analysis_{each.name}", each.heading, _figure, each))
        items.append(_item(f"figures_{each.name}", f"{each.heading} in figures", _table, each))
    return items


def _item(name: str, title: str, make: Callable[[Any, Results], Block], method: object) -> Item:
    bound: Any = partial(make, method)
    bound.__name__ = name
    return Item(bound, title)


def _gains(score: Score, results: Results) -> Plot:
    referred = f"corrected_gain{budget(results)}_minus_score"
    cells = {
        "fall in log loss": results.across("calibration", "test", "log_loss_gain", score.name),
        "F1 gain from corrections": results.across("referral", "test", referred, score.name),
    }
    for split, name in results.splits.items():
        if split != "test":
            cells[f"KS to {name}"] = results.across("shift", split, "ks_minus_score", score.name)
    caption = (
        f"Each variant with {score.title}, against the same variant with its score alone, on {results.names.test}. "
        "Right of the dotted line it helps. Its own figures are under Calibration, Referral and Shift."
    ) + on_a_part(results, "The log loss and F1")
    return _dots(results, cells, "gain over the score", caption, set(cells))


def _figure(analysis: FrameAnalysis, results: Results) -> Plot:
    difference = f"minus {results.title(results.baseline)}, on {results.names.test}"
    cells = {name: results.across(analysis.table, split, analysis.name) for split, name in results.splits.items()}
    cells[difference] = results.across(analysis.table, "test", f"{analysis.name}_minus_baseline")
    caption = f"{analysis.better.capitalize()} is better." if analysis.better else "Neither way is better."
    caption += sides("The paired difference from the baseline", cells[difference])
    return _dots(results, cells, analysis.title, caption, {difference})


def _dots(
    results: Results, cells: Mapping[str, Mapping[str, Measured]], x: str, caption: str, differences: set[str]
) -> Plot:
    shown = {title: own for title, own in cells.items() if any(cell.known for cell in own.values())}
    if not shown:
        notes = (cell.note for own in cells.values() for cell in own.values() if cell.note)
        raise NothingToShow(next(notes, "nothing has a value"))
    figure, axes = dot_panels(results, list(shown), x, {})
    for index, (panel, (title, own)) in enumerate(zip(axes, shown.items(), strict=True)):
        panel.tick_params(labelleft=index % 3 == 0)
        dots(panel, results, own)
        if title in differences:
            panel.axvline(0, **GUIDE)
    return Plot(figure, caption)


def _table(analysis: FrameAnalysis, results: Results) -> Table:
    parts = {part: part for part in results.distinct(analysis.table, "group", analysis.name) if part != WHOLE}
    columns = {"value": analysis.name, "minus baseline": f"{analysis.name}_minus_baseline"}
    caption = f"From methods/{analysis.name}.py. The differences are paired."
    if parts:
        caption += " A part's value is the mean of that key."
    return per_group(results, analysis.table, columns, "part", {WHOLE: WHOLE} | parts, caption, "nothing has a value")
