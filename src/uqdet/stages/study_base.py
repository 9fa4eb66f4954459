"""Give a study a base that saw nothing the study withholds: the shared one if it will do, or else its own."""

from uqdet.core.files import write_bytes
from uqdet.params.base import Base
from uqdet.params.section import Params
from uqdet.params.studies import Study
from uqdet.stages.shared.paths import BASE, STUDIES
from uqdet.stages.switches import is_on, mark_off
from uqdet.stages.training_data import study_base_data


def run(params: Params, name: str) -> None:
    out = STUDIES / name / "base" / "model.safetensors"
    if not is_on(params, name):
        return mark_off(out.parent)
    # Only the keys that choose the data are read, so a new dropout rate never retrains a base.
    data_keys = {key: params.get(f"studies.{name}.{key}", object) for key in ("switch", "fraction")}
    study = Study.model_validate(data_keys | {"rate": "dropout.none"})
    data = study_base_data(study, params.get("base", Base), params.get("novelty.withheld", list[str]))
    if data is None:
        return write_bytes(out, (BASE / "model.safetensors").read_bytes())

    from uqdet.stages.fitting import fit_base
    from uqdet.stages.job import start_job

    with start_job(params, "study_base", name) as job:
        fit_base(job, params, *data, out)
