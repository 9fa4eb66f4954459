"""Train one variant from the base."""

from uqdet.params.section import Params
from uqdet.params.variants import Variant
from uqdet.stages.fitting import fit_variant
from uqdet.stages.job import start_job
from uqdet.stages.shared.paths import BASE, MODELS
from uqdet.stages.training_data import variant_data


def run(params: Params, name: str) -> None:
    variant = params.get(f"variants.{name}", Variant)
    with start_job(params, "train", name) as job:
        fit_variant(
            job, params, name, variant, BASE / "model.safetensors", *variant_data(), MODELS / f"{name}.safetensors"
        )
