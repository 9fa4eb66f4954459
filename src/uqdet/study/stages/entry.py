"""What `uqdet stage` runs. Only that stage's module is imported, since most need no torch.

No stage's list of code holds this file, so it must never affect an output.
"""

import gc
import importlib
import os
from pathlib import Path

from uqdet.core.params import Params, read_yaml
from uqdet.study.stages.code import refresh_code, stage_module
from uqdet.study.stages.declared import address, declared_stages, find_stage
from uqdet.study.stages.scratch import clear_finished


def main(stage: str, key: str | None = None) -> None:
    # Full collections while torch is imported would cost each stage seconds and free nothing.
    gc.set_threshold(2_000, 10, 100)
    values = read_yaml(Path("params.yaml"))
    stages = declared_stages(values)
    own, name = find_stage(stages, stage, key), address(stage, key)
    if "LOCAL_RANK" not in os.environ:  # the process that started torchrun has done this
        heading = f"[{list(stages).index(name) + 1}/{len(stages)}] {name}"
        print(": ".join(filter(None, [heading, own.description])), flush=True)
        refresh_code(own.deps, values)
    clear_finished()
    run_stage(stage, own.limit(values), key)


def run_stage(stage: str, params: Params, key: str | None = None) -> None:
    """Run a stage. `key` names the variant or the ablation, in a stage that runs once for each."""
    module = stage_module(stage, params.values)
    run = importlib.import_module(module).run
    if module.removeprefix("uqdet.study.stages.") in ("train", "infer"):
        run(params, stage, key)
    elif module == "uqdet.study.stages.analysis":
        run(params, stage)
    else:
        run(params, *filter(None, [key]))
