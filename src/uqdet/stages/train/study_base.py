"""Give a study a base that saw nothing the study withholds: the shared one if it will do, or else its own."""

from uqdet.core.files import write_bytes
from uqdet.core.params import Params
from uqdet.core.variants import Study
from uqdet.stages.shared.paths import BASE, STUDIES
from uqdet.stages.shared.switches import is_on, mark_off
from uqdet.stages.train.frames import study_base_data
from uqdet.training.params import Base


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

    from uqdet.stages.shared.context import run_context
    from uqdet.stages.train.fitting import fit_base

    with run_context(params, "study_base", name) as context:
        fit_base(context, params, *data, out)
