"""A study runs its own copy of the source, which refuses keys that are newer than that copy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

FIRST_KEYS = frozenset(Path(__file__).with_name("first_keys.txt").read_text(encoding="utf-8").split())
"""The dotted keys of the first release, which every study knows. The list never grows."""


def without_unknown_keys(values: Mapping[str, Any], key: str, *sources: object) -> dict[str, Any]:
    """`values`, which lie at `key`, less the keys that are in neither the first release nor any of `sources`.

    The sources are the same mapping in the study's file and in the profile. What is left out is a mere default.
    """
    kept = {}
    for name, value in values.items():
        inner = [source[name] for source in sources if isinstance(source, Mapping) and name in source]
        if inner or f"{key}.{name}" in FIRST_KEYS:
            kept[name] = without_unknown_keys(value, f"{key}.{name}", *inner) if isinstance(value, dict) else value
    return kept
