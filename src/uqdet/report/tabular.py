"""The shapes that most tables have."""

from collections.abc import Mapping, Sequence

from uqdet.report.blocks import NothingToShow, Row, Table
from uqdet.report.lookup import Columns
from uqdet.report.results import Results
from uqdet.stats.estimate import Measured


def trimmed(
    header: Sequence[str], rows: Sequence[Row], caption: str, reason: str = "nothing has a value", pinned: int = 0
) -> Table:
    """A table without the rows and columns that hold only nulls or no text. The CSV files give those nulls' reasons."""

    def says_something(cells: Sequence[str | Measured]) -> bool:
        numbers = [cell for cell in cells if isinstance(cell, Measured)]
        return any(cell.known for cell in numbers) if numbers else any(cells)

    kept = [row for row in rows if any(isinstance(cell, Measured) and cell.known for cell in row)]
    if not kept:
        raise NothingToShow("; ".join(list(Table(header, rows, caption).notes)[:3]) or reason)
    columns = [index for index in range(len(header)) if says_something([row[index] for row in kept])]
    shown = [[row[index] for index in columns] for row in kept]
    return Table([header[index] for index in columns], shown, caption, sum(row in kept for row in rows[:pinned]))


def per_variant(
    results: Results, analysis: str, columns: Columns, caption: str, reason: str = "no variant has these figures"
) -> Table:
    """One row per split and variant."""
    return per_group(results, analysis, columns, "", {"": ""}, caption, reason)


def per_group(
    results: Results,
    analysis: str,
    columns: Columns,
    heading: str,
    groups: Mapping[str, str],
    caption: str,
    reason: str,
) -> Table:
    """One row per split, variant and group. `groups` goes from the words in the column `heading` to the group."""
    rows: list[Row] = [
        [name, results.title(variant), words, *results.cells(analysis, variant, split, columns, group)]
        for split, name in results.splits.items()
        for variant in results.variants
        for words, group in groups.items()
    ]
    return trimmed(["split", "variant", heading, *columns], rows, caption, reason)


def per_slice(
    results: Results, analysis: str, metrics: Mapping[str, str], groups: Sequence[str], caption: str
) -> Table:
    """One row per split, slice and metric (by heading), and one column per variant.

    A lone variant has a column per metric instead.
    """
    if len(results.variants) == 1:
        own: list[Row] = [
            [name, group, *results.cells(analysis, results.baseline, split, metrics, group)]
            for split, name in results.splits.items()
            for group in groups
        ]
        return trimmed(["split", "slice", *metrics], own, caption, "no slice has a value")
    rows: list[Row] = [
        [name, group, heading, *results.across(analysis, split, metric, group).values()]
        for split, name in results.splits.items()
        for group in groups
        for heading, metric in metrics.items()
    ]
    header = ["split", "slice", "metric", *map(results.title, results.variants)]
    return trimmed(header, rows, caption, "no slice has a value")
