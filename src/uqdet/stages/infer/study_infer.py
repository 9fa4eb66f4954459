"""Cache a study's predictions; the novelty study's hold the subnets' features too."""

from uqdet.core.labels import load_labels
from uqdet.core.params import Params
from uqdet.inference.params import Features, Inference
from uqdet.stages.shared.paths import STUDIES, split_file
from uqdet.stages.shared.switches import is_on, mark_off


def run(params: Params, name: str) -> None:
    out = STUDIES / name / "predictions"
    if not is_on(params, name):
        return mark_off(out)

    from uqdet.inference.retinanet.features import feature_columns
    from uqdet.stages.infer.caching import cache_split, open_predictor
    from uqdet.stages.shared.context import run_context

    settings = params.get("inference", Inference)
    is_novelty = params.get(f"studies.{name}.switch", str) == "novelty.enabled"
    limits = dict(params.get("features", Features)) if is_novelty else settings.frames.model_dump(exclude={"val"})
    with run_context(params, "study_infer", name) as context:
        val = load_labels(split_file("known_val" if is_novelty else "val"))
        predictor = open_predictor(context, STUDIES / name / "model" / "model.safetensors", settings, val, out)
        for split, limit in limits.items():
            labels = load_labels(split_file(split)).sample(limit, settings.seed, "inference")
            extra = feature_columns if is_novelty else None
            cache_split(context, predictor, labels, out / f"{split}.parquet", extra_columns=extra)
