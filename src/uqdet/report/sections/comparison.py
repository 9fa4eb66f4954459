"""Every method side by side: what it gives, and what it costs."""

from dataclasses import replace

from uqdet.data.detections.table import Provenance
from uqdet.report.blocks import Cell, Row, Table
from uqdet.report.results import Results
from uqdet.report.tabular import trimmed

_COLUMNS = {
    "mAP ↑": ("accuracy", "map"),
    "oLRP ↓": ("literature", "olrp"),
    "D-ECE ↓": ("calibration", "d_ece"),
    "LaECE0 ↓": ("literature", "laece0"),
    "box NLL ↓": ("regression", "nll"),
    "PDQ ↑": ("literature", "pdq"),
}
_REPEATED = {"backbone": "whole network", "subnets": "subnets", "decoder": "decoder"}


def comparison(results: Results) -> Table:
    rows: list[Row] = []
    for name, members in results.methods.items():
        model, suffix = results.variants[members[0]], "_replicate_mean" * (len(members) > 1)
        cells = [results.cell(analysis, name, "test", metric + suffix) for analysis, metric in _COLUMNS.values()]
        note = f"the mean of {len(members)} replicates" * (len(members) > 1)
        cells = [replace(cell, note=note * cell.known) for cell in cells]
        rows.append([results.method_title(name), *cells, *_cost(model)])
    header = ["method", *_COLUMNS, "models trained", "passes", "a pass repeats"]
    if not any(row[-1] for row in rows):
        header, rows = header[:-1], [row[:-1] for row in rows]
    has_bayesod = any(model.fusion == "bayesod" for model in results.variants.values())
    reading = (
        f"On {results.names.test}. An arrow points the better way. Box NLL is per side, on the objects that each "
        "method finds, and of the standard deviations as it states them. "
        + "Those of BayesOD hold a scale fitted on val, which favours it. " * has_bayesod
        + "The sections below have the notes on each figure."
    )
    return trimmed(header, rows, reading)


def _cost(model: Provenance) -> Row:
    """Another tool's file says at most how many passes were merged."""
    if model.method is None:
        return [Cell(), Cell(model.passes) if model.passes > 1 else Cell(), ""]
    if model.networks > 1 or model.views > 1:
        repeated = "whole network"
    elif model.method == "moments":
        repeated = "nothing: closed form"
    else:
        repeated = _REPEATED.get(model.dropout, "learned heads" * (model.members > 1))
    return [Cell(model.networks), Cell(model.passes), repeated]
