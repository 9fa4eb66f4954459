"""Stage `derive`: cache the predictions of the variants that are made of others.

A stage for each cannot name its members' files in dvc.yaml. So one stage depends on all models, and keeps each
variant's predictions for as long as all that they came from is unchanged.
"""

import os
import shutil
from dataclasses import replace

from uqdet.core.files import write_text
from uqdet.core.params import Params
from uqdet.core.seeds import stable_seed
from uqdet.inference.params import Inference
from uqdet.study.stages.declared import declared
from uqdet.study.stages.infer import splits_of
from uqdet.study.stages.models import PipelineModel, compared_variants
from uqdet.study.stages.paths import DERIVED, MODELS, TRAINED_ON, split_file
from uqdet.study.stages.scratch import digest_of
from uqdet.study.stages.stamps import Stamped, remove_others
from uqdet.tables.labels import load_labels

_INDEX = DERIVED / "variants.txt"


def run(params: Params) -> None:
    own = declared(params.values, "derive")
    keys = [key for key in own.params if key != "variants"]
    shared = digest_of(params, keys, [dep for dep in own.deps if dep not in (MODELS, TRAINED_ON)])
    outputs = {model: _outputs(params, model, shared) for model in compared_variants(params) if model.is_derived}
    if "LOCAL_RANK" not in os.environ:  # the process that starts torchrun has done this
        write_text(_INDEX, "".join(f"{model.name}\n" for model in outputs))
        remove_others(DERIVED, _INDEX, outputs.values())
    if stale := {model: each for model, each in outputs.items() if not each.is_intact()}:
        _predict(params, stale)


def _outputs(params: Params, model: PipelineModel, shared: str) -> Stamped:
    # Its model file holds its entry in `variants`.
    inputs = stable_seed(shared, digest_of(params, [], model.input_files(params)))
    return Stamped([model.predictions], inputs, model.predictions / "inputs.txt")


def _predict(params: Params, stale: dict[PipelineModel, Stamped]) -> None:
    from uqdet.study.stages.caching import cache_predictions
    from uqdet.study.stages.context import run_context
    from uqdet.study.stages.predictor import open_derived

    settings, val = params.get("inference", Inference), load_labels(split_file("val"))
    with run_context(params, "derive") as context:
        # No process may write before all have seen what is stale.
        context.distributed.gather(None)
        for model, outputs in stale.items():
            own = replace(context, scratch=context.scratch / model.name)
            if context.distributed.writes:
                shutil.rmtree(model.predictions, ignore_errors=True)
            cache_predictions(own, model, open_derived(own, model, settings, val), splits_of(params, model), [], False)
            if context.distributed.writes:
                outputs.record()
