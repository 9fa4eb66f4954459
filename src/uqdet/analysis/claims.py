"""The verdict on each claim, from the tidy tables of the analyses."""

import math
import re
from collections.abc import Mapping, Sequence

import pandas as pd

from uqdet.analysis.claim_list import CLAIMS, Claim
from uqdet.analysis.papers import ThesisRow, thesis_row
from uqdet.data.detections.table import Provenance
from uqdet.stats.tables import METRIC_COLUMNS
from uqdet.stats.verdict import adjust, distance

COLUMNS = [
    "claim",
    "variant",
    "verdict",
    "value",
    "low",
    "high",
    "paper",
    "claimed",
    "data",
    "note",
    "text",
    "statistic",
]
SOURCES = tuple(dict.fromkeys(claim.source[0] for claim in CLAIMS))


def claims(
    tables: Mapping[str, pd.DataFrame], models: Sequence[Provenance], level: float, baseline: str | None = None
) -> pd.DataFrame:
    """One row per claim and variant that it names. `tables` holds those of SOURCES that were run.

    A claim that could not be tested is inconclusive, with no value and a note that starts "not tested".
    So is one that needs a baseline without dropout, if `baseline` names a model that has it.
    """
    by_name = {model.name: model for model in models}
    result = []
    for claim in CLAIMS:
        rows = _rows(claim, tables.get(claim.source[0], pd.DataFrame(columns=METRIC_COLUMNS)), models)
        if claim.source[2].endswith("_minus_baseline") and baseline in by_name and by_name[baseline].has_dropout:
            rows = rows.assign(value=math.nan, low=math.nan, high=math.nan, note="the baseline has dropout itself")
        tested = max(int(rows["value"].notna().sum()), 1)
        for row in rows.itertuples():
            value, low, high = row.value, *adjust(row.value, row.low, row.high, level, tested, claim.ratio)
            if claim.negate:
                value, low, high = -value, -high, -low
            if claim.distance_from is not None:
                value, low, high = distance(value, low, high, claim.distance_from)
            paper = claim.paper(thesis_row(by_name[row.variant]) if row.variant in by_name else ThesisRow())
            note = (
                f"not tested: {row.note}" if math.isnan(value) else "; ".join(filter(None, [row.note, claim.caution]))
            )
            data = models[0].data_kind if models else ""
            verdict = claim.side.verdict(low, high)
            result.append(
                (
                    claim.name,
                    row.variant,
                    verdict,
                    value,
                    low,
                    high,
                    round(paper, 3),
                    str(claim.side),
                    data,
                    note,
                    claim.text,
                    claim.statistic,
                )
            )
    return pd.DataFrame(result, columns=COLUMNS)


def _rows(claim: Claim, table: pd.DataFrame, models: Sequence[Provenance]) -> pd.DataFrame:
    """`variant`, `value`, `low`, `high` and `note`; at least one row."""
    _, split, metric, group = claim.source
    plain = [model for model in models if not model.has_dropout and not model.goes_past_the_thesis]
    laplace = "|".join(re.escape(model.name) for model in plain if model.head == "laplace")
    rows = table[(table["split"] == split) & (table["metric"] == metric)]
    rows = rows[rows["group"].astype("str").str.fullmatch(group.replace("{laplace}", f"({laplace})"))]
    if claim.first_only:
        rows = rows.drop_duplicates("variant")
    names = (
        [model.name for model in models if claim.applies(model)] if claim.applies else list(rows["variant"].unique())
    )
    if claim.applies and not names:
        reason = "no variant is of this kind"
    elif "{laplace}" in group and not laplace:
        reason = "there is no Laplace model to compare with"
    else:
        reason = "the study that measures it is off or was not run"
    named = pd.DataFrame({"variant": names or [""]}, dtype="str").merge(rows.astype({"variant": "str"}), how="left")
    return named.astype({"value": float, "low": float, "high": float}).fillna({"note": reason})
