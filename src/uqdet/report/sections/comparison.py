"""Every method side by side: what it gives, what it costs, and the reasons behind the advice."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle

from uqdet.report.advice import MOST_MAP_LOST, choices
from uqdet.report.blocks import NothingToShow, Plot, Row, Table
from uqdet.report.panels import GUIDE, Look, logarithmic, panels, whiskers
from uqdet.report.results import Results
from uqdet.report.tabular import trimmed
from uqdet.report.wording import listed
from uqdet.stats.estimate import Measured
from uqdet.tables.provenance import Provenance

_COLUMNS = {
    "mAP ↑": ("accuracy", "map"),
    "oLRP ↓": ("literature", "olrp"),
    "D-ECE ↓": ("calibration", "d_ece"),
    "LaECE0 ↓": ("literature", "laece0"),
    "box NLL ↓": ("regression", "nll"),
    "PDQ ↑": ("literature", "pdq"),
}
_COVERAGE = "sides within their 90% intervals"
_PANELS = {
    "accuracy: mAP, higher is better": ("accuracy", "map"),
    "score error: D-ECE, lower is better": ("calibration", "d_ece"),
    _COVERAGE: ("regression", "coverage90"),
}
_OTHER_FRAMES = "not scored on the same test frames as the baseline"
_MARKERS = "osD^v<>PXph"
_REPEATED = {"backbone": "whole network", "subnets": "subnets", "decoder": "decoder", "inserted": "whole network"}


def comparison(results: Results) -> Table:
    rows: list[Row] = []
    for name, members in results.methods.items():
        model, cost = results.variants[members[0]], Measured(results.relative_cost(name))
        cells = [results.of_method(analysis, name, metric) for analysis, metric in _COLUMNS.values()]
        notes = [f"the mean of {len(members)} replicates"] if len(members) > 1 else []
        notes += [_OTHER_FRAMES] if results.saw_other_frames(members[0]) else []
        cells = [replace(cell, note="; ".join(notes) if cell.known else "") for cell in cells]
        rows.append([results.method_title(name), *cells, cost, *_cost(model)])
    header = ["method", *_COLUMNS, "compute", "models trained", "passes", "a pass repeats"]
    has_bayesod = any(model.fusion == "bayesod" for model in results.variants.values())
    caption = (
        f"On {results.names.test}. An arrow points the better way. Box NLL is per side, on the objects that each "
        "method finds, and of the standard deviations as it states them. "
        + ("Those of BayesOD hold a scale fitted on val, which favours it. " if has_bayesod else "")
        + "The later sections have the notes on each figure."
    )
    return trimmed(header, rows, caption)


def quality_against_cost(results: Results) -> Plot:
    costs = {name: results.relative_cost(name) for name in results.methods}
    # A pass of another detector is no measure of its cost.
    unknown = [name for name in costs if results.is_study and results.methods[name][0] not in results.costs]
    unknown = [name for name in unknown if results.variants[results.methods[name][0]].outside]
    costs = {name: cost for name, cost in costs.items() if name not in unknown}
    unit = f"compute, as a multiple of {results.method_title(results.baseline_method)}"
    if any(map(math.isnan, costs.values())):
        costs, unit = {name: results.variants[results.methods[name][0]].passes for name in costs}, "passes"
    if len(set(costs.values())) < 2:
        raise NothingToShow("no method is known to cost more than another")
    cells = {title: {name: results.of_method(key[0], name, key[1]) for name in costs} for title, key in _PANELS.items()}
    cells = {title: own for title, own in cells.items() if any(cell.known for cell in own.values())}
    if not cells:
        raise NothingToShow("nothing has a value")
    looks: dict[str, Look] = {
        name: {"color": results.colour(members[0]), "marker": marker, "markersize": 6.5, "linestyle": ""}
        for (name, members), marker in zip(results.methods.items(), cycle(_MARKERS))
        if name in costs
    }
    key = {results.method_title(name): look for name, look in looks.items()}
    figure, axes = panels(list(cells), unit, "", key, height=2.3, left=0.55, across=0.6)
    for panel, (title, own) in zip(axes, cells.items(), strict=True):
        for name, cell in own.items():
            whiskers(panel, [costs[name]], [cell], looks[name]["color"], **looks[name])
        if title == _COVERAGE:
            panel.axhline(0.9, **GUIDE)
        else:
            panel.set_ylim(bottom=0 if "D-ECE" in title else None)
        logarithmic(panel, panel.xaxis)
    caption = (
        f"On {results.names.test}; a vertical line is an interval. Further left is cheaper. A method is worth its cost "
        "only if it is better in some panel than those to its left."
    )
    if _COVERAGE in cells:
        caption += " The dotted line marks the share that 90% intervals should cover."
    if unknown:
        caption += f" Left out, as their cost is unknown: {listed([results.method_title(name) for name in unknown])}."
    return Plot(figure, caption + _on_other_frames(results, costs, "not comparable"))


def _on_other_frames(results: Results, methods: Iterable[str], effect: str) -> str:
    """A sentence that names those of the methods whose test frames are not the baseline's, or nothing."""
    titles = [results.method_title(name) for name in methods if results.saw_other_frames(results.methods[name][0])]
    return f" {listed(titles)}: {_OTHER_FRAMES}, and so {effect}." if titles else ""


def _cost(model: Provenance) -> Row:
    """The models trained, the passes, and what a pass repeats. Of another tool only the merged passes are known."""
    if model.outside and model.method is not None:
        return [Measured(), *_cost(model.model_copy(update={"outside": False}))[1:]]
    if model.method is None:
        return [Measured(), Measured(model.passes) if model.passes > 1 else Measured(), ""]
    if model.networks > 1 or model.views > 1:
        repeated = "whole network"
    elif model.method == "moments":
        repeated = "nothing: closed form"
    else:
        repeated = _REPEATED.get(model.dropout, "learned heads" if model.members > 1 else "")
    return [Measured(model.networks), Measured(model.passes), repeated]


def recommendation(results: Results) -> Table:
    rows: list[Row] = []
    for task, choice in choices(results):
        gain = "default" if choice.why_default else choice.option.gain
        why = f"{choice.reason} For the baseline, {task.remark}." if task.remark else choice.reason
        rows.append([task.name, choice.option.estimate, task.measure, gain, Measured(task.least_gain), why])
    if not rows:
        raise NothingToShow("no two estimates could be compared with an interval")
    caption = (
        "Each task's plainest estimate is its default. A rival replaces it if three things hold: the interval of its "
        "gain lies above 0, the gain is large enough to matter, and its mAP is at most "
        f"{MOST_MAP_LOST:g} below the baseline's. "
        + ("It must not be worse in any class. " if results.breakdowns else "")
        + "Of the rivals that are about as good as the best, the cheapest is "
        "chosen. The intervals are widened for the number of rivals. The choice is made on the scored frames, so its "
        "gain is optimistic." + _on_other_frames(results, results.methods, "not advised")
    )
    return Table(["task", "use", "measure", "gain", "least that matters", "why"], rows, caption)
