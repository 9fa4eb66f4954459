"""Stage `derive`: cache the predictions of the variants that are made of others.

A stage for each cannot name its members' files in dvc.yaml. So one stage depends on all models, and keeps each
variant's predictions for as long as all that they came from is unchanged.
"""

import os
import shutil
from dataclasses import replace

from uqdet.core.files import sha256_of, write_text
from uqdet.core.params import Params
from uqdet.core.seeds import stable_seed
from uqdet.inference.params import Inference
from uqdet.study.stages.declared import declared
from uqdet.study.stages.infer import splits_of
from uqdet.study.stages.models import PipelineModel, compared_variants
from uqdet.study.stages.paths import DERIVED, MODELS, split_file
from uqdet.study.stages.scratch import digest_of
from uqdet.tables.labels import load_labels

_STAMP = "inputs.txt"


def run(params: Params) -> None:
    own = declared(params.values, "derive")
    keys, deps = [key for key in own.params if key != "variants"], [dep for dep in own.deps if dep != MODELS]
    shared = digest_of(params, keys, deps)
    stamps = {model: _stamp(params, model, shared) for model in compared_variants(params) if model.is_derived}
    stale = [model for model, stamp in stamps.items() if not _is_intact(model, stamp)]
    if stale:
        _predict(params, {model: stamps[model] for model in stale})
    if os.environ.get("LOCAL_RANK", "0") != "0":
        return
    write_text(DERIVED / "variants.txt", "".join(f"{model.name}\n" for model in stamps))
    for folder in {path for path in DERIVED.iterdir() if path.is_dir()} - {model.predictions for model in stamps}:
        shutil.rmtree(folder, ignore_errors=True)


def _stamp(params: Params, model: PipelineModel, shared: str) -> str:
    """Its model file holds its entry in `variants`."""
    files = [model.model_file, *(PipelineModel(name).model_file for name in model.variant(params).of)]
    return f"{stable_seed(shared, *map(sha256_of, files)):x}\n"


def _with_outputs(model: PipelineModel, stamp: str) -> str:
    """DVC reruns the stage if a file was deleted or edited, and would then record what is left."""
    files = sorted(path for path in model.predictions.iterdir() if path.is_file() and path.name != _STAMP)
    return stamp + "".join(f"{sha256_of(path)} {path.name}\n" for path in files)


def _is_intact(model: PipelineModel, stamp: str) -> bool:
    path = model.predictions / _STAMP
    return path.exists() and path.read_text() == _with_outputs(model, stamp)


def _predict(params: Params, stamps: dict[PipelineModel, str]) -> None:
    from uqdet.study.stages.caching import cache_predictions
    from uqdet.study.stages.context import run_context
    from uqdet.study.stages.predictor import open_derived

    settings, val = params.get("inference", Inference), load_labels(split_file("val"))
    with run_context(params, "derive") as context:
        # No process may write before all have seen what is stale.
        context.distributed.gather(None)
        for model, stamp in stamps.items():
            own = replace(context, scratch=context.scratch / model.name)
            if context.distributed.writes:
                shutil.rmtree(model.predictions, ignore_errors=True)
            cache_predictions(own, model, open_derived(own, model, settings, val), splits_of(params, model), [], False)
            if context.distributed.writes:
                write_text(model.predictions / _STAMP, _with_outputs(model, stamp))
