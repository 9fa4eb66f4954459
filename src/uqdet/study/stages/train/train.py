"""Stages `train` and `study_train`: train one model from its base."""

from uqdet.core.params import Params
from uqdet.study.stages.models import PipelineModel, mark_off
from uqdet.study.stages.train.frames import training_frames
from uqdet.study.stages.train.recipe import write_derived


def run(params: Params, model: PipelineModel) -> None:
    if not model.is_on(params):
        return mark_off(model.model_file.parent)
    if (variant := model.variant(params)).of:
        return write_derived(model, variant)

    from uqdet.study.stages.context import run_context
    from uqdet.study.stages.train.fitting import fit_variant
    from uqdet.study.stages.train.own_base import starting_base

    with run_context(params, *model.stage("train")) as context:
        fit_variant(context, params, model, starting_base(context, params, model), *training_frames(params, model))
