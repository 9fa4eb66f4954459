"""What dvc.yaml declares for each stage. Holding a stage to it keeps DVC's reruns right."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from uqdet.core.errors import UqdetError
from uqdet.core.params import DETECTION_LOCATIONS, PIXEL_LOCATIONS, Params, read_yaml, validate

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


class _Body(BaseModel):
    desc: str | None = None
    params: list[str] = []
    deps: list[str] = []
    always_changed: bool = False


def stage_entries(pipeline: Mapping[str, Any]) -> dict[Any, dict[Any, Any]]:
    """The stages of a dvc.yaml, by name."""
    return validate(pipeline.get("stages", {}), dict[Any, dict], "dvc.yaml: stages")


def stage_body(entry: dict[Any, Any]) -> dict[Any, Any]:
    """The mapping with a stage's keys, which is under `do` in a stage with `foreach`."""
    return entry["do"] if isinstance(entry.get("do"), dict) else entry


def address(stage: str, key: str | None = None) -> str:
    """The name that DVC gives a stage, such as `split` or `train@sn`."""
    return stage if key is None else f"{stage}@{key}"


def declared_stages(values: Mapping[str, Any]) -> dict[str, Declared]:
    """uqdet's stages by their address, in the order that DVC runs them. `values` are those of params.yaml."""
    stages = {}
    for name, entry in stage_entries(read_yaml(Path("dvc.yaml"))).items():
        if not OUR_COMMAND.search(str(stage_body(entry).get("cmd"))):
            continue  # a stage of the user's own
        body = validate(stage_body(entry), _Body, f"dvc.yaml: stages.{name}")
        items: Mapping[Any, dict] = {None: {}}
        if "foreach" in entry:  # dvc.yaml has the same default
            items = Params({"analyses": {}, **values}).get(str(entry["foreach"]).strip("${}"), dict[Any, dict])
        for key, item in items.items():
            fields = {"key": key} | {f"item.{field}": value for field, value in item.items()}
            params, deps = ([_fill(text, fields) for text in texts] for texts in (body.params, body.deps))
            stages[address(name, key)] = Declared(body.desc, params, list(map(Path, deps)), body.always_changed)
    return stages


def declared(values: Mapping[str, Any], stage: str, key: str | None = None) -> Declared:
    return find_stage(declared_stages(values), stage, key)


def find_stage(stages: Mapping[str, Declared], stage: str, key: str | None) -> Declared:
    if (name := address(stage, key)) not in stages:
        raise UqdetError(f"dvc.yaml has no stage {name} that uqdet runs. `dvc stage list` names the stages.")
    return stages[name]


def _fill(text: str, fields: Mapping[str, object]) -> str:
    """Fill in `${key}` and `${item.*}` as DVC does."""
    return re.sub(r"\$\{(.+?)\}", lambda match: str(fields.get(match[1], match[0])), text)
