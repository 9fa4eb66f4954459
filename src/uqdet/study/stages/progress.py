"""Where a stage stands in the whole run."""

from pathlib import Path

from uqdet.core.params import Params, read_yaml


def heading(params: Params, stage: str, key: str | None = None) -> str:
    """As in `[7/45] train@bb10: Train one variant from the base`. DVC runs the stages in the order of dvc.yaml."""
    values, stages = params.values, read_yaml(Path("dvc.yaml"))["stages"]
    descriptions: dict[str, str | None] = {}
    for name, entry in stages.items():
        body = entry.get("do", entry)
        if "src/stage.py" not in str(body["cmd"]):
            continue  # a stage of the user's own, which prints no heading
        if "foreach" in entry:
            descriptions |= {f"{name}@{each}": body.get("desc") for each in values[entry["foreach"].strip("${}")]}
        else:
            descriptions[name] = body.get("desc")
    own = stage if key is None else f"{stage}@{key}"
    return ": ".join(
        filter(None, [f"[{list(descriptions).index(own) + 1}/{len(descriptions)}] {own}", descriptions[own]])
    )
