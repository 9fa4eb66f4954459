"""The settings of one evaluation: the analyses' keys of params.yaml, at their defaults unless the caller sets them."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from uqdet.analysis.analyses import ANALYSES
from uqdet.analysis.params import ANALYSIS_SECTIONS, Report
from uqdet.core.errors import UqdetError
from uqdet.core.params import Section, flattened, validate
from uqdet.core.yaml import load_yaml

Settings = dict[str, dict[str, Any]]
"""By section and key."""

_RUNNABLE = [name for name, analysis in ANALYSES.items() if not analysis.needs_study]
_SECTIONS: dict[str, type[Section]] = {
    name: schema for name, schema in ANALYSIS_SECTIONS.items() if name in _RUNNABLE or name not in ANALYSES
} | {"report": Report}
_NAMES = {"test": "test", "shifted": "shifted"}


def resolve_settings(
    given: Mapping[str, Any] | None = None, iou: float | None = None, intervals: bool = True, sequences: str = "auto"
) -> Settings:
    """Every key, validated. `given` has dotted keys, as in {"calibration.bins": 15}, or a dict for a section."""
    if given and not isinstance(given, Mapping):
        raise UqdetError('settings must be a dict, as in {"calibration.bins": 15}.')
    flat = flattened(given or {})
    shorthands = {
        "statistics.iou": iou,
        "statistics.resamples": None if intervals else 0,
        "statistics.sequences": None if sequences == "auto" else sequences,
    }
    for key, value in shorthands.items():
        if value is not None and flat.setdefault(key, value) != value:
            raise UqdetError(f"{key} is set twice, to {value} and to {flat[key]}. Give it once.")
    values: Settings = {section: {} for section in _SECTIONS} | {"names": dict(_NAMES)}
    for key, value in flat.items():
        section, _, name = key.partition(".")
        if section not in _SECTIONS or not name:
            known = [f"{section}.{name}" for section, schema in _SECTIONS.items() for name in schema.model_fields]
            similar = [each for each in known if each.endswith(f".{key}")] or difflib.get_close_matches(key, known, 1)
            advice = f"Did you mean {' or '.join(similar)}?" if similar else f"The sections are {', '.join(_SECTIONS)}."
            raise UqdetError(f"{key}: evaluate has no such key. {advice}")
        if key == "statistics.baseline":
            raise UqdetError(f"{key}: the first predictions are the baseline. Put that detector first.")
        values[section][name] = value
    resolved = {
        name: validate(values[name], schema, name).model_dump(mode="json") for name, schema in _SECTIONS.items()
    }
    resolved["statistics"]["sequences"] = values["statistics"].get("sequences", "auto")
    return resolved


def changed_settings(settings: Settings) -> dict[str, Any]:
    """The settings that are not at their default, by dotted key."""
    defaults = flattened(resolve_settings())
    return {key: value for key, value in flattened(settings).items() if value != defaults[key]}


def chosen_analyses(given: str | Iterable[str] | None) -> list[str]:
    names = _RUNNABLE if given is None else [given] if isinstance(given, str) else list(given)
    if not names or not set(names) <= set(_RUNNABLE):
        wrong = next((name for name in names if name not in _RUNNABLE), "none")
        raise UqdetError(f"analyses: evaluate cannot run {wrong}. Choose from {', '.join(_RUNNABLE)}.")
    return [name for name in _RUNNABLE if name in names]


def parse_pairs(pairs: Iterable[str]) -> dict[str, Any]:
    """Parse KEY=VALUE pairs. A value is read as YAML, except a split's name, which stays text."""
    values = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals or not key:
            raise UqdetError(f"--set {pair}: this is not KEY=VALUE, as in calibration.bins=15.")
        values[key] = text if key.startswith("names.") else load_yaml(text, f"--set {key}: the value")
    return values
