"""What dvc.yaml declares for a stage. Holding a stage to it keeps DVC's reruns right."""

import re
from pathlib import Path
from typing import Any

from uqdet.core.params import DETECTION_LOCATIONS, PIXEL_LOCATIONS, Params, read_yaml

_LOCATIONS = (*DETECTION_LOCATIONS, *PIXEL_LOCATIONS)
UNTRACKED = ("runtime", *_LOCATIONS)
"""Keys that any stage may read: they say where things are and run, not what comes out."""


def declared_params(stage: str, key: str | None = None) -> Params:
    values = read_yaml(Path("params.yaml"))
    entry = _entry(stage, key, values)
    return Params(values, allowed=None if entry.get("always_changed") else [*entry["params"], *UNTRACKED])


def declared_inputs(stage: str, key: str | None = None) -> tuple[list[str], list[Path]]:
    """The params keys and the paths that a stage depends on."""
    entry = _entry(stage, key, read_yaml(Path("params.yaml")))
    return entry["params"], [Path(dep) for dep in entry["deps"]]


def _entry(stage: str, key: str | None, values: dict[str, Any]) -> dict[str, Any]:
    """The stage's entry, with `${key}` and `${item.*}` filled in as DVC does."""
    entry = read_yaml(Path("dvc.yaml"))["stages"][stage]
    fields = {}
    if "foreach" in entry:
        item = values[entry["foreach"].strip("${}")][key]
        fields = {"key": key} | {f"item.{name}": value for name, value in item.items()}
        entry = entry["do"]

    def fill(text: str) -> str:
        return re.sub(r"\$\{(.+?)\}", lambda match: str(fields[match[1]]), text)

    return entry | {part: [fill(text) for text in entry.get(part, [])] for part in ("params", "deps")}
