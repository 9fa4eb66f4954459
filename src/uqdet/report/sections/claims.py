"""The verdicts."""

from collections.abc import Callable

import pandas as pd

from uqdet.analysis.claims import WITHHELD
from uqdet.report.blocks import Cell, NothingToShow, Row, Table, number
from uqdet.report.results import Results


def claims(results: Results) -> Table:
    table = results.claims
    if table is None or table.empty:
        raise NothingToShow("the claims compare dropout with a plain uqdet model, and the baseline is not one")
    remark = (
        "A verdict is withheld where the protocol may have decided it, and its note says how. The last column counts "
        "test frames (for claim 7, frames with a novel object), if the value stays as it is and shifted frames grow in "
        "proportion. The papers' figures for 9 and 10b are from depth regression and segmentation, so only their "
        "direction carries over."
    )
    return verdicts(table, results.method_title, remark)


def verdicts(table: pd.DataFrame, title_of: Callable[[str], str], remark: str) -> Table:
    tested = table[table["value"].notna()]
    if tested.empty:
        raise NothingToShow("none of them can be tested on these predictions")
    rows: list[Row] = []
    for name, own in table.groupby("claim", sort=False):
        # One row is enough to say that a claim was not tested.
        shown = own if own["value"].notna().any() else own.head(1).assign(variant="")
        for index, row in enumerate(shown.itertuples()):
            paper = pd.to_numeric(row.paper)
            claim = [str(name), row.text, f"{row.statistic} {row.claimed}"] if index == 0 else ["", "", ""]
            cell = Cell(row.value, row.low, row.high, row.note)
            verdict = "withheld" if row.note.startswith(WITHHELD) else row.verdict
            needed = "" if pd.isna(count := pd.to_numeric(row.frames_to_settle)) else f"about {number(count)}"
            theirs = "" if pd.isna(paper) else number(paper)
            rows.append([*claim, title_of(row.variant), verdict, row.scope, cell, theirs, needed])
    counts, withheld = tested["verdict"].value_counts(), int(tested["note"].str.startswith(WITHHELD).sum())
    reading = (
        "A claim holds if its whole interval lies on the claimed side, and does not hold if it lies on the other; the "
        f"intervals are widened for the rows of each claim. Of {len(tested)} tested rows: holds "
        f"{counts.get('holds', 0)}, does not hold {counts.get('does not hold', 0)}, inconclusive "
        f"{counts.get('inconclusive', 0) - withheld}, withheld {withheld}. {remark}"
    )
    header = ["#", "claim", "it holds if", "variant", "verdict", "for", "ours", "paper", "frames to settle"]
    return Table(header, rows, reading)
