"""Why numbers are missing."""

from uqdet.report.blocks import Row, Table
from uqdet.report.lookup import Lookup

_NAMED = 5


def nulls(results: Lookup) -> Table:
    """One row per analysis and reason."""
    rows: list[Row] = []
    for analysis, table in results.metrics.items():
        if "note" not in table:
            continue
        for reason, own in table[table["value"].isna()].groupby("note", sort=False):
            variants = [results.title(name) for name in own["variant"].unique()]
            everyone = len(variants) > 1 and set(own["variant"]) == set(results.titles)
            metrics = [f"{row.metric} ({row.group})" if row.group else row.metric for row in own.itertuples()]
            rows.append([analysis, reason or "not defined", "all" if everyone else ", ".join(variants), _some(metrics)])
    return Table(
        ["analysis", "reason", "variants", "metrics"], rows, "The CSV files in metrics/ give each null's reason."
    )


def _some(names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_NAMED]) + (f" and {len(distinct) - _NAMED} more" if len(distinct) > _NAMED else "")
