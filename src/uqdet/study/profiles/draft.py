"""The values that are about to become params.yaml, and the KEY=VALUE pairs with which the user chose some."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from uqdet.core.errors import UqdetError
from uqdet.core.params import validate
from uqdet.core.yaml import load_yaml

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

    def keep(self, current: dict[str, Any], keys: Collection[str]) -> None:
        """Take these dotted keys over from the file as it is now."""
        for key in keys:
            (source, leaf), (target, _) = parent(current, key), parent(self.values, key)
            if leaf in source:
                target[leaf] = source[leaf]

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
    """The dotted keys that a pair sets: `names={test: A}` sets names.test too."""
    yield key
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _keys_within(f"{key}.{name}", inner)


def parse_pair(pair: str, locations: Collection[str]) -> tuple[str, Any]:
    """Split KEY=VALUE, and parse the value as YAML.

    For a key in `locations` it is plain text, unless it is null or a list that is no path.
    """
    key, equals, text = pair.partition("=")
    if not equals or not key:
        raise UqdetError(f"{pair} is not KEY=VALUE, as in dropout.p=0.1.")
    is_list = text.startswith("[") and text.endswith("]") and not Path(text).exists()
    if key in locations and text != "null" and not is_list:
        return key, text
    return key, load_yaml(text, f"{key}: the value")


def absolute_location(key: str, location: str) -> str:
    """Make a local path absolute, because `dvc exp run --temp` runs in another folder."""
    if "://" in location:
        return location
    path = Path(location).expanduser()
    if not path.exists():
        raise UqdetError(f"{key}: {location} does not exist. Give a URL, a zip or a folder.")
    return str(path.resolve())
