"""Make the model that all variants start from."""

from uqdet.params.base import Base
from uqdet.params.section import Params
from uqdet.stages.fitting import fit_base
from uqdet.stages.job import start_job
from uqdet.stages.shared.paths import BASE
from uqdet.stages.training_data import base_data


def run(params: Params) -> None:
    with start_job(params, "base") as job:
        fit_base(job, params, *base_data(params.get("base", Base), withheld=[]), BASE / "model.safetensors")
