"""Cache one variant's predictions."""

from uqdet.core.labels import load_labels
from uqdet.core.params import Params
from uqdet.inference.params import Inference
from uqdet.inference.predictor import PLAIN, Predictor
from uqdet.stages.infer.caching import cache_split, open_predictor
from uqdet.stages.shared.context import run_context
from uqdet.stages.shared.paths import MODELS, PREDICTIONS, predictions_file, split_file


def run(params: Params, name: str) -> None:
    settings = params.get("inference", Inference)
    with run_context(params, "infer", name) as context:
        val = load_labels(split_file("val"))
        predictor = open_predictor(context, MODELS / f"{name}.safetensors", settings, val, PREDICTIONS / name)
        for split, limit in settings.frames:
            labels = load_labels(split_file(split)).sample(limit, settings.seed, "inference")
            counts = _pass_counts(predictor, params.get("epistemic.passes", list[int])) if split == "test" else []
            pass_counts = {count: PREDICTIONS / name / "passes" / f"{count}.parquet" for count in counts}
            cache_split(context, predictor, labels, predictions_file(name, split), pass_counts)


def _pass_counts(predictor: Predictor, asked: list[int]) -> list[int]:
    if not asked or predictor.method == "plain":
        return []
    return [PLAIN, *(count for count in asked if count <= predictor.passes and predictor.method != "moments")]
