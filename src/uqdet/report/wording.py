"""Findings in words. Each is computed from the cells it is given, and is empty if they allow none."""

from collections.abc import Iterable, Mapping

from uqdet.report.blocks import Cell, number


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def plain(name: str) -> str:
    """The name of a metric or a criterion, as words."""
    return name.replace("_", " ").replace("std", "SD")


def spread(what: str, cells: Mapping[str, Cell]) -> str:
    values = {name: cell.value for name, cell in cells.items() if cell.known}
    if not values:
        return ""
    low, high = min(values, key=values.__getitem__), max(values, key=values.__getitem__)
    if values[low] == values[high]:
        return f" {what} is {number(values[low])}."
    return f" {what} runs from {number(values[low])} ({low}) to {number(values[high])} ({high})."


def sides(what: str, cells: Mapping[str, Cell], mark: float = 0) -> str:
    """Which intervals lie above `mark`, which below, and which include it."""
    groups: dict[str, list[str]] = {}
    for name, cell in cells.items():
        if cell.interval:
            side = "above" if cell.low > mark else "below" if cell.high < mark else "not told apart from"
            groups.setdefault(side, []).append(name)
    parts = []
    for side, names in sorted(groups.items()):
        who = f"all {len(names)} that have an interval" if len(groups) == 1 and len(names) > 3 else listed(names)
        parts.append(f"{side} {mark:g} for {who}")
    return f" {what} is {'; '.join(parts)}." if parts else ""
