"""The model file of a variant that is made of others. It names them, and holds no weights."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from uqdet.core.files import write_bytes
from uqdet.core.params import Section
from uqdet.core.stored import Format
from uqdet.core.variants import FusionName, MergePoint, Name

FORMAT = Format("a uqdet model", 1, "Restore it with `dvc checkout`.")
_METADATA_KEY = "uqdet.derived"


class Recipe(Section):
    name: str
    group: str | None
    of: tuple[Name, ...]
    merge: MergePoint
    fusion: FusionName | None
    """None follows `inference.fusion`."""

    def files(self, own: Path) -> list[Path]:
        """The members' files lie beside its own."""
        return [own.with_name(f"{name}.safetensors") for name in self.of]


def write_recipe(recipe: Recipe, path: Path) -> None:
    description = FORMAT.stamped(recipe.model_dump(mode="json"))
    write_bytes(path, save({}, {_METADATA_KEY: json.dumps(description)}))


def read_recipe(path: Path) -> Recipe | None:
    """None for any other file, which `read_model` then opens or explains."""
    try:
        with safe_open(path, framework="numpy") as file:
            stored = (file.metadata() or {}).get(_METADATA_KEY)
    except (OSError, SafetensorError):
        return None
    if stored is None:
        return None
    with FORMAT.opened(path, stored) as description:
        return Recipe.model_validate(description)
