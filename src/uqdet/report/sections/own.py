"""The study's own scores and analyses. The scores are also in the figures and tables of uqdet's."""

from functools import partial

from uqdet.analysis.own_analysis import WHOLE, FrameAnalysis
from uqdet.analysis.scores import Score
from uqdet.report.blocks import Plot, Table
from uqdet.report.held_out import on_a_part
from uqdet.report.page import Item
from uqdet.report.panels import dot_figure
from uqdet.report.results import Results
from uqdet.report.sections.referral import budget
from uqdet.report.tabular import per_group
from uqdet.report.wording import sides


def own_items(results: Results) -> list[Item]:
    items = [
        Item(partial(_gains, own), f"What {own.title} adds", own_name=f"score_{own.name}") for own in results.scores
    ]
    for analysis in results.analyses:
        name, heading = analysis.name, analysis.heading
        items.append(Item(partial(_figure, analysis), heading, own_name=f"analysis_{name}"))
        items.append(Item(partial(_table, analysis), f"{heading} in figures", own_name=f"figures_{name}"))
    return items


def _gains(score: Score, results: Results) -> Plot:
    referred = f"corrected_gain{budget(results)}_minus_score"
    cells = {
        "fall in log loss": results.across("calibration", "test", "log_loss_gain", score.name),
        "F1 gain from corrections": results.across("referral", "test", referred, score.name),
    }
    for split, name in results.shifts.items():
        cells[f"KS to {name}"] = results.across("shift", split, "ks_minus_score", score.name)
    caption = (
        f"Each variant with {score.title}, against the same variant with its score alone, on {results.names.test}. "
        "Right of the dotted line it helps. Its own figures are under Calibration, Referral and Shift."
    ) + on_a_part(results, "The log loss and F1")
    return Plot(dot_figure(results, cells, "gain over the score", differences=cells), caption)


def _figure(analysis: FrameAnalysis, results: Results) -> Plot:
    difference = f"minus {results.title(results.baseline)}, on {results.names.test}"
    cells = {name: results.across(analysis.table, split, analysis.name) for split, name in results.splits.items()}
    cells[difference] = results.across(analysis.table, "test", f"{analysis.name}_minus_baseline")
    caption = f"{analysis.better.capitalize()} is better." if analysis.better else "Neither way is better."
    caption += sides("The paired difference from the baseline", cells[difference])
    return Plot(dot_figure(results, cells, analysis.title, differences=[difference]), caption)


def _table(analysis: FrameAnalysis, results: Results) -> Table:
    parts = {part: part for part in results.distinct(analysis.table, "group", analysis.name) if part != WHOLE}
    columns = {"value": analysis.name, "minus baseline": f"{analysis.name}_minus_baseline"}
    caption = f"From methods/{analysis.name}.py. The differences are paired."
    if parts:
        caption += " A part's value is the mean of that key."
    return per_group(results, analysis.table, columns, "part", {WHOLE: WHOLE} | parts, caption, "nothing has a value")
