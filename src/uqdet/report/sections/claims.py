"""The verdicts."""

import pandas as pd

from uqdet.report.blocks import Cell, NothingToShow, Row, Table, number
from uqdet.report.results import Results


def claims(results: Results) -> Table:
    table = results.claims
    if table is None or table.empty:
        raise NothingToShow("the claims compare dropout with a plain uqdet model, and the baseline is not one")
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
            rows.append(
                [*claim, results.title(row.variant), row.verdict, cell, "" if pd.isna(paper) else number(paper)]
            )
    counts = tested["verdict"].value_counts()
    reading = (
        "A claim holds if its whole interval lies on the claimed side, and does not hold if it lies on the other; the "
        f"intervals are widened for the rows of each claim. Of {len(tested)} tested rows: holds "
        f"{counts.get('holds', 0)}, does not hold {counts.get('does not hold', 0)}, inconclusive "
        f"{counts.get('inconclusive', 0)}. The papers' figures for 9 and 10b are from depth regression and "
        "segmentation, so only their direction carries over."
    )
    return Table(["#", "claim", "it holds if", "variant", "verdict", "ours", "paper"], rows, reading)
