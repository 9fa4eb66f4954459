"""What dvc.yaml declares for each stage. Holding a stage to it keeps DVC's reruns right."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uqdet.core.errors import UqdetError
from uqdet.core.params import DETECTION_LOCATIONS, PIXEL_LOCATIONS, Params, read_yaml

UNTRACKED = ("runtime", *DETECTION_LOCATIONS, *PIXEL_LOCATIONS)
"""Keys that any stage may read: they say where things are and run, not what comes out."""
OUR_COMMAND = re.compile(r"\$\{stage\}|uqdet stage|src/stage\.py")
"""Tells uqdet's stages from a user's own, in dvc.yaml and in dvc.lock."""


@dataclass(frozen=True)
class Declared:
    description: str | None
    params: list[str]
    deps: list[Path]
    always_runs: bool

    def limit(self, values: Mapping[str, Any]) -> Params:
        """The values of params.yaml, of which the stage can read only those that it declares."""
        return Params(values, allowed=None if self.always_runs else [*self.params, *UNTRACKED])


def address(stage: str, key: str | None = None) -> str:
    """As DVC names it: `split`, or `train@sn`."""
    return stage if key is None else f"{stage}@{key}"


def declared_stages(values: Mapping[str, Any]) -> dict[str, Declared]:
    """uqdet's stages by their address, in the order that DVC runs them. `values` are those of params.yaml."""
    stages = {}
    for name, entry in read_yaml(Path("dvc.yaml"))["stages"].items():
        body = entry.get("do", entry)
        if not OUR_COMMAND.search(str(body["cmd"])):
            continue  # a stage of the user's own
        items = values[entry["foreach"].strip("${}")] if "foreach" in entry else {None: {}}
        for key, item in items.items():
            fields = {"key": key} | {f"item.{field}": value for field, value in item.items()}
            params, deps = ([_fill(text, fields) for text in body.get(part, [])] for part in ("params", "deps"))
            always_runs = body.get("always_changed", False)
            stages[address(name, key)] = Declared(body.get("desc"), params, list(map(Path, deps)), always_runs)
    return stages


def declared(values: Mapping[str, Any], stage: str, key: str | None = None) -> Declared:
    return find_stage(declared_stages(values), stage, key)


def find_stage(stages: Mapping[str, Declared], stage: str, key: str | None) -> Declared:
    if (name := address(stage, key)) not in stages:
        raise UqdetError(f"dvc.yaml has no stage {name} that uqdet runs. `dvc stage list` names the stages.")
    return stages[name]


def _fill(text: str, fields: Mapping[str, object]) -> str:
    """With `${key}` and `${item.*}` filled in as DVC does."""
    return re.sub(r"\$\{(.+?)\}", lambda match: str(fields.get(match[1], match[0])), text)
