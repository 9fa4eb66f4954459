"""Rewriting the params.yaml of a detection study to a profile, with its comments kept."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uqdet.core.errors import UqdetError
from uqdet.core.params import DETECTION_LOCATIONS, Params, read_yaml, validate
from uqdet.core.variants import DEFAULT_RATES
from uqdet.datasets.params import Data
from uqdet.study.profiles.draft import Draft, absolute_location, parse_pair
from uqdet.study.profiles.own_data import choose_source, fit_to_labels, survey_source
from uqdet.study.profiles.pixels import apply_pixel_profile
from uqdet.study.replicates import original_of
from uqdet.study.stages.validation import obstacles, schema_of, validate_values
from uqdet.study.yaml_edit import write_params
from uqdet.training.params import Base

_DEFAULT = "retinanet"
PROFILES = ("tiny", "demo", "laptop", "pretrained", "thesis")
_KEPT = ("variants", "runtime", "data.checksums", *DETECTION_LOCATIONS)


def _architecture_of(values: dict[str, Any]) -> str:
    model = values.get("model")
    return str(model.get("architecture", _DEFAULT)) if isinstance(model, dict) else _DEFAULT


def shipped(architecture: str, section: str) -> dict[str, Any]:
    """The `variants` or `studies` that come with an architecture. One of the user's own gets RetinaNet's."""
    models = read_yaml(Path(__file__).with_name("models.yaml"))
    return models.get(architecture, models[_DEFAULT])[section]


def _swap_variants(variants: dict[str, Any], before: str, after: str) -> dict[str, Any]:
    """Replace one architecture's shipped variants, and their replicates, with another's.

    A shipped variant that was edited counts as the user's. It stays, and so do its members.
    """
    old, new = shipped(before, "variants"), shipped(after, "variants")
    if old == new:
        return variants
    gone = {name for name, entry in variants.items() if old.get(name) == entry}
    kept = {name for name in variants if (original_of(name, variants) or name) not in gone}
    kept |= {member for name in kept for member in variants[name].get("of", ()) if member not in new}
    return new | {name: entry for name, entry in variants.items() if name in kept}


def apply_profile(path: Path, name: str, pairs: Sequence[str] = ()) -> list[str]:
    """Rewrite the file, and return lines for the user on what was decided for them.

    The result depends on `name`, `pairs` and the labels alone, but for variants, shifts, runtime and data's location.
    """
    if path.is_file() and "study" in read_yaml(path):
        return apply_pixel_profile(path, name, pairs)
    if name not in PROFILES:
        raise UqdetError(f"there is no profile {name}. Choose from {', '.join(PROFILES)}.")
    current, given = read_yaml(path), [parse_pair(pair, DETECTION_LOCATIONS) for pair in pairs]
    overrides = read_yaml(Path(__file__).with_name(f"{name}.yaml"))
    before = _architecture_of(current)
    architecture = str(dict(given).get("model.architecture", _architecture_of(overrides)))
    draft = Draft(_profile_values(overrides, current, architecture))
    draft.keep(current, _KEPT)
    validate(draft.values["variants"], dict[Any, dict], "variants")
    if (variants := _swap_variants(draft.values["variants"], before, architecture)) != draft.values["variants"]:
        draft.values["variants"] = variants
        draft.notes.append(f"variants: {', '.join(variants)}, for the architecture {architecture}.")
    rates = set(draft.values["dropout"])
    for key, value in given:
        draft.give(key, _absolute(key, value))
    choose_source(draft)
    # Mistakes show before labels are fetched. The class map must wait: its targets may be classes of the labels.
    early = Params(draft.values | {"data": draft.values["data"] | {"class_map": {}}})
    validate_values(early)
    _check_new_rates(draft.values, set(draft.values["dropout"]) - rates)
    data = early.get("data", Data)
    if data.source == "files" and (survey := survey_source(draft, data)):
        fit_to_labels(draft, survey)
    validate_values(Params(draft.values))
    draft.notes += [f"warning: {line} Until then `dvc repro` stops." for line in obstacles(Params(draft.values))]
    write_params(path, draft.values)
    return draft.notes


def _profile_values(overrides: dict[str, Any], current: dict[str, Any], architecture: str) -> dict[str, Any]:
    # A rate of the user's own stays, because a variant of theirs may name it.
    values: dict[str, Any] = {
        "dropout": validate(current.get("dropout", {}), dict, "dropout") | DEFAULT_RATES,
        "studies": shipped(architecture, "studies"),
        "variants": {},
        "shifts": overrides.get("shifts", {}) | _own_shifts(current),
        **{section: current[section] for section in ("scores", "analyses") if section in current},
    }
    for section in current | overrides:
        if section not in values:
            values[section] = validate(overrides.get(section, {}), schema_of(section), section).model_dump(mode="json")
    return values


def _own_shifts(current: dict[str, Any]) -> dict[str, Any]:
    """The shifts that a new profile keeps: all but the demo's, unless that was edited."""
    of_demo = read_yaml(Path(__file__).with_name("demo.yaml"))["shifts"]
    shifts = validate(current.get("shifts") or {}, dict, "shifts")
    return {name: entry for name, entry in shifts.items() if of_demo.get(name) != entry}


def _check_new_rates(values: dict[str, Any], new: set[str]) -> None:
    used = {model["rate"] for section in ("variants", "studies") for model in values[section].values()}
    for name in sorted(new):
        if f"dropout.{name}" not in used:
            raise UqdetError(f"dropout.{name}: no variant has this rate. Theirs are {', '.join(sorted(used))}.")


def _absolute(key: str, value: Any) -> Any:
    if key == "base.weights" and isinstance(value, str) and (file := Base(weights=value).weights_file):
        return str(file.resolve())
    return absolute_location(key, value) if key in DETECTION_LOCATIONS and isinstance(value, str) else value
