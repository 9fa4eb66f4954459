"""The verdicts."""

from collections import Counter
from collections.abc import Callable

import pandas as pd

from uqdet.report.blocks import ClaimLine, Claims, NothingToShow, Row, Table
from uqdet.report.results import Results
from uqdet.stats.estimate import Measured, number

_HEADER = ["variant", "verdict", "here", "for", "paper", "frames to settle"]
_UNTESTED = "not tested"


def claims(results: Results) -> Claims:
    table = results.claims
    if table is None or table.empty:
        raise NothingToShow("the claims compare dropout with a plain uqdet model, and the baseline is not one")
    remark = (
        "A verdict is withheld where the protocol may have decided it, and its note says how. “Frames to settle” is "
        "the number of test frames that would give a verdict if the value stayed as it is."
    )
    if not results.is_study:
        return verdicts(table[table["value"].notna()].assign(paper=""), results.method_title, remark)
    remark += (
        " For claim 7 it counts frames with a novel object. The papers' figures for 9 and 10b are from depth "
        "regression and segmentation, so only their direction carries over."
    )
    return verdicts(table, results.method_title, remark)


def verdicts(table: pd.DataFrame, title_of: Callable[[str], str], remark: str) -> Claims:
    if table["value"].isna().all():
        raise NothingToShow("none of them can be tested on these predictions")
    lines = [_line(str(name), own, title_of) for name, own in table.groupby("claim", sort=False)]
    rows: list[Row] = [
        [*([line.name, line.text, line.variants.caption] if index == 0 else ["", "", ""]), *row]
        for line in lines
        for index, row in enumerate(line.variants.rows)
    ]
    caption = (
        "Each line counts the variants that got each verdict, and opens to their figures. A claim holds if its whole "
        "interval lies on the claimed side, and does not hold if it lies on the other. The intervals are widened for "
        f"the number of variants. {remark}"
    )
    return Claims(["#", "claim", "test", *_HEADER], rows, caption, lines=lines)


def _line(name: str, own: pd.DataFrame, title_of: Callable[[str], str]) -> ClaimLine:
    # One row is enough to say that a claim was not tested.
    shown = own if own["value"].notna().any() else own.head(1).assign(variant="")
    rows: list[Row] = []
    for row in shown.itertuples():
        cell, paper = Measured(row.value, row.low, row.high, row.note), pd.to_numeric(row.paper)
        verdict = "withheld" if row.withheld else row.verdict if cell.known else _UNTESTED
        needed = "" if pd.isna(count := pd.to_numeric(row.frames_to_settle)) else f"about {number(count)}"
        rows.append([title_of(row.variant), verdict, cell, row.scope, "" if pd.isna(paper) else number(paper), needed])
    first = own.iloc[0]
    test = f"It holds if this is {first['claimed']}: {first['statistic']}."
    return ClaimLine(name, first["text"], Counter(sorted(str(row[1]) for row in rows)), Table(_HEADER, rows, test))
