"""Stages `base` and `study_base`: the model that variants start from."""

from uqdet.core.files import write_bytes
from uqdet.core.params import Params
from uqdet.study.stages.models import PipelineModel, mark_off
from uqdet.study.stages.train.frames import base_frames, needs_own_base

_SHARED = PipelineModel("base")


def run(params: Params, model: PipelineModel = _SHARED) -> None:
    """A study gets the shared base if that saw nothing the study withholds, and else one of its own."""
    if not model.is_on(params):
        return mark_off(model.base_file.parent)
    if model.is_study and not needs_own_base(params, model):
        return write_bytes(model.base_file, _SHARED.base_file.read_bytes())

    from uqdet.study.stages.context import run_context
    from uqdet.study.stages.train.fitting import fit_base

    with run_context(params, *model.stage("base")) as context:
        fit_base(context, params, *base_frames(params, model), model.base_file)
