"""The KEY=VALUE pairs that follow a profile's name."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from uqdet.core.errors import UqdetError


def parse_pair(pair: str, locations: Collection[str]) -> tuple[str, Any]:
    """The value is YAML. For a key in `locations` it is plain text, unless it is null or a list that is no path."""
    key, equals, text = pair.partition("=")
    if not equals or not key:
        raise UqdetError(f"{pair} is not KEY=VALUE, as in dropout.p=0.1.")
    is_list = text.startswith("[") and text.endswith("]") and not Path(text).exists()
    if key in locations and text != "null" and not is_list:
        return key, text
    try:
        return key, YAML(typ="safe").load(text)
    except YAMLError:
        raise UqdetError(f"{key}: {text} is not a YAML value.") from None


def absolute_location(key: str, location: str) -> str:
    """Local paths are stored whole, because `dvc exp run --temp` runs in another folder."""
    if "://" in location:
        return location
    path = Path(location).expanduser()
    if not path.exists():
        raise UqdetError(f"{key}: {location} does not exist. Give a URL, a zip or a folder.")
    return str(path.resolve())
