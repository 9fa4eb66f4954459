"""The base of a replicate with `own_base`. Models with one seed share it, so that their differences stay paired."""

from pathlib import Path

from uqdet.core.params import Params
from uqdet.core.seeds import stable_seed
from uqdet.study.stages.context import RunContext
from uqdet.study.stages.models import PipelineModel
from uqdet.study.stages.scratch import scratch_folder
from uqdet.study.stages.train.fitting import fit_base
from uqdet.study.stages.train.frames import base_frames
from uqdet.training.params import Base


def starting_base(context: RunContext, params: Params, model: PipelineModel) -> Path:
    """The first model that needs an own base trains it. The file is named by all its inputs, so it cannot go stale."""
    variant = model.variant(params)
    if not (variant.own_base and variant.seed and params.get("base", Base).steps):
        return model.base_file
    # A study may withhold frames and classes from its base.
    train, val = base_frames(params, model)
    seen = stable_seed(*train.classes, *train.frames["image"], "val", *val.frames["image"])
    inputs = scratch_folder(params, "base")
    path = inputs.with_name("bases") / f"{inputs.name}-{seen:x}-seed{variant.seed}.safetensors"
    if not all(context.distributed.gather(path.exists())):
        fit_base(context, params, train, val, path, variant.seed)
        context.distributed.gather(None)  # wait until it is written
    return path
