"""Train one variant from the base."""

from uqdet.core.params import Params
from uqdet.core.variants import Variant
from uqdet.stages.shared.context import run_context
from uqdet.stages.shared.paths import BASE, MODELS
from uqdet.stages.train.fitting import fit_variant
from uqdet.stages.train.frames import variant_data


def run(params: Params, name: str) -> None:
    variant = params.get(f"variants.{name}", Variant)
    with run_context(params, "train", name) as context:
        fit_variant(
            context, params, name, variant, BASE / "model.safetensors", *variant_data(), MODELS / f"{name}.safetensors"
        )
