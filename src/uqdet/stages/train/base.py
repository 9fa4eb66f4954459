"""Make the model that all variants start from."""

from uqdet.core.params import Params
from uqdet.stages.shared.context import run_context
from uqdet.stages.shared.paths import BASE
from uqdet.stages.train.fitting import fit_base
from uqdet.stages.train.frames import base_data
from uqdet.training.params import Base


def run(params: Params) -> None:
    with run_context(params, "base") as context:
        fit_base(context, params, *base_data(params.get("base", Base), withheld=[]), BASE / "model.safetensors")
