"""What the base starts from, written down so that DVC notices a change: the weights, and the architecture's code."""

import hashlib
from pathlib import Path

from uqdet.core.errors import UqdetError
from uqdet.core.files import files_within, sha256_of, write_json
from uqdet.core.params import Params
from uqdet.datasets.params import Data
from uqdet.io.labels.classes import resolve
from uqdet.io.text import under_key
from uqdet.models.params import Model
from uqdet.models.pretrained.checkpoint import HUB_PREFIX, open_checkpoint
from uqdet.study.stages.paths import ARCHITECTURE, WEIGHTS
from uqdet.training.params import Base

_MODELS = Path(__file__).parents[3] / "models"
_SHOWN = 10


def architectures() -> list[str]:
    return sorted(path.parent.name for path in _MODELS.glob("*/detector.py"))


def write_starting_point(params: Params) -> None:
    architecture, base = params.get("model", Model).architecture, params.get("base", Base)
    # dvc.yaml cannot choose a dependency by a parameter. Through this file, an edit to another architecture is free.
    code = "".join(map(sha256_of, files_within(_MODELS / architecture)))
    write_json(ARCHITECTURE, {"name": architecture, "sha256": hashlib.sha256(code.encode()).hexdigest()})
    if architecture == "pretrained":
        write_json(WEIGHTS, _pretrained(base, params.get("data", Data)))
    else:
        write_json(WEIGHTS, {"sha256": base.weights_file and sha256_of(base.weights_file)})


def _pretrained(base: Base, data: Data) -> dict[str, object]:
    with under_key("base.weights"):
        checkpoint = open_checkpoint(base.weights)
    outputs: dict[str, list[int]] = {}
    for index, name in enumerate(checkpoint.labels):
        target = resolve(name, data.classes, data.class_map)
        if target.label is not None and not target.ignore:
            outputs.setdefault(target.label, []).append(index)
    if not outputs and not base.steps:
        raise UqdetError(
            f"data.classes: {base.weights} knows none of them. Its classes are {', '.join(checkpoint.labels[:_SHOWN])}"
            f"{' and more' if len(checkpoint.labels) > _SHOWN else ''}. Send those to yours with data.class_map, "
            "or set base.steps to teach it yours."
        )
    if unknown := [name for name in data.classes if name not in outputs]:
        print(
            f"{base.weights} has no class for {', '.join(unknown)}. Training teaches it, or data.class_map names one."
        )
    revision = {"source": checkpoint.name} if base.weights.startswith(HUB_PREFIX) else {}
    return {"sha256": checkpoint.sha256, **revision, "own_outputs": outputs}
