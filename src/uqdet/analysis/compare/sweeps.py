"""Which revisions differ in nothing but the value of one param."""

from collections import defaultdict
from collections.abc import Sequence

from uqdet.analysis.compare.differences import Side

_FEWEST_VALUES = 3


def sweeps(sides: Sequence[Side]) -> dict[str, list[Side]]:
    """For each swept key, the most revisions that agree in all other keys, by its rising value. A seed is no sweep."""
    found = {}
    for key in dict.fromkeys(key for side in sides for key in side.params):
        values = [side.params.get(key) for side in sides]
        if key.endswith("seed") or len(set(map(repr, values))) < _FEWEST_VALUES:
            continue
        lines: dict[str, dict[float, Side]] = defaultdict(dict)
        for side, value in zip(sides, values, strict=True):
            if isinstance(value, int | float):
                others = sorted((name, repr(own)) for name, own in side.params.items() if name != key)
                lines[repr(others)].setdefault(value, side)
        if len(longest := max(lines.values(), key=len, default={})) >= _FEWEST_VALUES:
            found[key] = [longest[value] for value in sorted(longest)]
    return found
