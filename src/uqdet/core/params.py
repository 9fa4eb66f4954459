"""What all schemas share, and typed access to the values of params.yaml."""

import difflib
from collections.abc import Collection, Mapping
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

from uqdet.core.errors import UqdetError
from uqdet.core.yaml import load_yaml

T = TypeVar("T")
_LARGEST = 10**9
Share = Annotated[float, Field(ge=0, le=1)]
OpenShare = Annotated[float, Field(gt=0, lt=1)]


class Section(BaseModel):
    """The base of the schema of every section of params.yaml.

    It refuses unknown keys and numbers that are not finite.
    """

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _fits_an_array(cls, value: object, field: ValidationInfo) -> object:
        numbers = value if isinstance(value, list | tuple) else [value]
        if field.field_name != "seed" and any(isinstance(each, int) and abs(each) > _LARGEST for each in numbers):
            raise ValueError(f"the number is too large. Give at most {_LARGEST:,}.")
        return value


class Params:
    """The values of params.yaml. A stage is given one that answers only for the keys it declares."""

    def __init__(self, values: Mapping[str, Any], allowed: Collection[str] | None = None) -> None:
        self.values = values
        self.allowed = allowed

    def get(self, key: str, kind: type[T]) -> T:
        """The value at a dotted key, validated against and converted to `kind`."""
        if self.allowed is not None and not any(f"{key}.".startswith(f"{known}.") for known in self.allowed):
            raise UqdetError(f"dvc.yaml: this stage reads {key}. Add it to the stage's params.")
        try:
            value = reduce(lambda section, name: section[name], key.split("."), self.values)
        except (KeyError, TypeError):
            raise UqdetError(f"{key}: params.yaml has no such key.") from None
        return validate(value, kind, key)


def validate(value: object, kind: type[T], key: str = "") -> T:
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        # A misspelled key also leaves the right one missing; the misspelling is the cause.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise UqdetError(_describe(first, key, kind)) from None


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested values by dotted key: `{"a": {"b": 1}}` gives `{"a.b": 1}`."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


Entries = dict[str, dict[str, Any]]
"""`scores` and `analyses`: from the name of a file in the study's `methods/` to its options."""


def entries(values: Mapping[str, Any], section: str) -> Entries:
    """The validated section `scores` or `analyses` of params.yaml's `values`. Empty if they lack it."""
    return validate(values.get(section, {}), Entries, section)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a study's params.yaml or dvc.yaml."""
    try:
        values = load_yaml(path.read_bytes(), path)
    except FileNotFoundError:
        raise UqdetError(f"{path} is not here. Run this in a study's folder, or make one with `uqdet init`.") from None
    if not isinstance(values, dict):
        raise UqdetError(f"{path} should hold a mapping of sections.")
    return values


def _describe(problem: ErrorDetails, key: str, kind: type) -> str:
    where = ".".join(str(part) for part in (key, *problem["loc"]) if part != "")
    if problem["type"] == "extra_forbidden":
        schema = TypeAdapter(kind).json_schema()
        known = {name for model in (schema, *schema.get("$defs", {}).values()) for name in model.get("properties", ())}
        similar = difflib.get_close_matches(str(problem["loc"][-1]), known, n=1)
        return f"{where}: no such key." + (f" Did you mean {similar[0]}?" if similar else "")
    if problem["type"] == "value_error":
        return f"{where}: {problem['ctx']['error']}".removeprefix(": ")
    if problem["type"] == "missing":
        return f"{where}: this key is missing from params.yaml."
    return f"{where}: {problem['msg'].lower()}, not {problem['input']!r:.200}."


DETECTION_LOCATIONS = ("data.images", "data.labels", "data.shifted.images", "data.shifted.labels")
PIXEL_LOCATIONS = ("data.path", "data.other")
"""The keys that say where a study's data lies."""
