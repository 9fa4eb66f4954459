"""Why numbers are missing, and how to get more."""

from uqdet.report.blocks import Row, Table
from uqdet.report.lookup import Lookup
from uqdet.report.results import Results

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


def next_steps(results: Results) -> list[str]:
    """What the user of `evaluate` could give it, to be told more."""
    wanted = {
        "To see whether a variance helps, run the detector several times and join the results with “uqdet merge”.": (
            not results.has_spread
        ),
        "To test an alarm for other conditions, such as night, give results on such frames with --shifted.": (
            "shifted" not in results.splits
        ),
        "To see the most confident mistakes, give the images with --images.": results.read_frame is None,
        "To compare two detectors, give --predictions twice.": len(results.variants) == 1,
        "For a threshold with a promised precision or miss rate, run “uqdet calibrate”.": True,
        "Every number is in the CSV files under metrics/, with the reason for any that is missing.": True,
    }
    return [step for step, applies in wanted.items() if applies]
