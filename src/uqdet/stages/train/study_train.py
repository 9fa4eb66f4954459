"""Train a study's model."""

from uqdet.core.params import Params
from uqdet.core.variants import Study
from uqdet.stages.shared.paths import STUDIES
from uqdet.stages.shared.switches import is_on, mark_off
from uqdet.stages.train.frames import study_data


def run(params: Params, name: str) -> None:
    out = STUDIES / name / "model" / "model.safetensors"
    if not is_on(params, name):
        return mark_off(out.parent)

    from uqdet.stages.shared.context import run_context
    from uqdet.stages.train.fitting import fit_variant

    study = params.get(f"studies.{name}", Study)
    with run_context(params, "study_train", name) as context:
        data = study_data(study, params.get("novelty.withheld", list[str]))
        fit_variant(context, params, name, study, STUDIES / name / "base" / "model.safetensors", *data, out)
