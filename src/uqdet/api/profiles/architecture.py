"""The variants and studies that go with an architecture."""

from pathlib import Path
from typing import Any

from uqdet.api.profiles.replicates import original_of
from uqdet.core.errors import UqdetError
from uqdet.core.params import read_yaml

_DEFAULT = "retinanet"


def architecture_of(values: dict[str, Any]) -> str:
    model = values.get("model")
    return str(model.get("architecture", _DEFAULT)) if isinstance(model, dict) else _DEFAULT


def shipped(architecture: str, section: str) -> dict[str, Any]:
    """An architecture of the user's own starts with RetinaNet's."""
    models = read_yaml(Path(__file__).with_name("models.yaml"))
    return models.get(architecture, models[_DEFAULT])[section]


def swap_variants(variants: dict[str, Any], before: str, after: str) -> dict[str, Any]:
    """A shipped variant that was edited counts as the user's, and stays. Replicates go with their original.

    A member of a variant that stays is kept too.
    """
    old, new = shipped(before, "variants"), shipped(after, "variants")
    if old == new:
        return variants
    gone = {name for name, entry in variants.items() if old.get(name) == entry}
    kept = {name for name in variants if (original_of(name, variants) or name) not in gone}
    kept |= {member for name in kept for member in variants[name].get("of", ()) if member not in new}
    return new | {name: entry for name, entry in variants.items() if name in kept}


def require_in_study(study: Path, architecture: str) -> None:
    """A study runs its own copy of the source."""
    models = study / "src/uqdet/models"
    if architecture == "pretrained" and (study / "src/uqdet").is_dir() and not (models / architecture).is_dir():
        raise UqdetError(
            "this study's copy of uqdet is too old for pretrained detectors. Make a new one: `uqdet init`."
        )
