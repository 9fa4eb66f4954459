"""The values that are about to become params.yaml, and which of them the user chose."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from uqdet.core.errors import UqdetError
from uqdet.core.params import validate

T = TypeVar("T")


@dataclass
class Draft:
    values: dict[str, Any]
    given: set[str] = field(default_factory=set)
    """The dotted keys that the user's pairs set."""
    notes: list[str] = field(default_factory=list)
    """Lines for the user, on what was decided for them."""

    def section(self, name: str, schema: type[T]) -> T:
        return validate(self.values.get(name, {}), schema, name)

    def give(self, key: str, value: Any) -> None:
        """Set a value of the user's, which `suggest` then leaves alone."""
        section, leaf = parent(self.values, key)
        section[leaf] = value
        self.given.update(_keys_within(key, value))

    def suggest(self, key: str, value: Any) -> bool:
        """Set a value unless the user gave one. Returns whether that changed anything."""
        section, leaf = parent(self.values, key)
        if key in self.given or (leaf in section and section[leaf] == value):
            return False
        section[leaf] = value
        return True


def parent(values: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    """The mapping that holds a dotted key, made where it is missing, and the key's last part."""
    *sections, leaf = key.split(".")
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise UqdetError(f"{key}: no such key. {section} holds a value, not more keys.")
    return values, leaf


def _keys_within(key: str, value: Any) -> Iterator[str]:
    """`names={test: A}` sets names.test too."""
    yield key
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _keys_within(f"{key}.{name}", inner)
