"""The model file of a variant that the study does not train. It holds the entry of params.yaml, and no weights."""

import json
from pathlib import Path
from typing import TypeVar

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from uqdet.core.files import write_bytes
from uqdet.core.params import Section
from uqdet.core.stored import Format
from uqdet.core.variants import MergePoint, MethodName, Name, Variant
from uqdet.tables.conventions import DataKind

FORMAT = Format("a uqdet model", 1, "Restore it with `dvc checkout`.")


class Recipe(Section):
    """The model file of a variant that is made of others."""

    name: str
    group: str | None
    of: tuple[Name, ...]
    merge: MergePoint
    fusion: MethodName | None
    """None follows `inference.fusion`."""

    def files(self, own: Path) -> list[Path]:
        """The members' model files, which lie beside this variant's `own`."""
        return [own.with_name(f"{name}.safetensors") for name in self.of]


class Outside(Section):
    """The model file of a variant whose detector was trained elsewhere."""

    name: str
    variant: Variant
    rate: float
    """The value that `variant.rate` names."""
    classes: tuple[str, ...] = ()
    """The study's classes. This field and those below are set only for a `detector`."""
    class_map: dict[str, str | None] = {}
    data_kind: DataKind = "custom"
    weights_sha256: str | None = None
    digest: str | None = None
    """The hash of the detector's code in `methods/`."""
    noise_digest: str | None = None
    """The same for a noise of the study's own."""


_METADATA_KEYS: dict[type, str] = {Recipe: "uqdet.derived", Outside: "uqdet.outside"}
Entry = TypeVar("Entry", Recipe, Outside)


def write_recipe(recipe: Recipe | Outside, path: Path) -> None:
    description = FORMAT.stamped(recipe.model_dump(mode="json"))
    write_bytes(path, save({}, {_METADATA_KEYS[type(recipe)]: json.dumps(description)}))


def read_recipe(path: Path) -> Recipe | None:
    return _read(path, Recipe)


def read_outside(path: Path) -> Outside | None:
    return _read(path, Outside)


def _read(path: Path, kind: type[Entry]) -> Entry | None:
    """Read an entry of this kind. Return None for any other file, which `read_model` then opens or explains."""
    try:
        with safe_open(path, framework="numpy") as file:
            stored = (file.metadata() or {}).get(_METADATA_KEYS[kind])
    except (OSError, SafetensorError):
        return None
    if stored is None:
        return None
    with FORMAT.opened(path, stored) as description:
        return kind.model_validate(description)
