"""Train a study's model."""

from uqdet.params.section import Params
from uqdet.params.studies import Study
from uqdet.stages.shared.paths import STUDIES
from uqdet.stages.switches import is_on, mark_off
from uqdet.stages.training_data import study_data


def run(params: Params, name: str) -> None:
    out = STUDIES / name / "model" / "model.safetensors"
    if not is_on(params, name):
        return mark_off(out.parent)

    from uqdet.stages.fitting import fit_variant
    from uqdet.stages.job import start_job

    study = params.get(f"studies.{name}", Study)
    with start_job(params, "study_train", name) as job:
        data = study_data(study, params.get("novelty.withheld", list[str]))
        fit_variant(job, params, name, study, STUDIES / name / "base" / "model.safetensors", *data, out)
