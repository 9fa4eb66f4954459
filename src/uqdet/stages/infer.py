"""Cache one variant's predictions."""

from uqdet.core.labels import load_labels
from uqdet.inference.predictor import PLAIN, Predictor
from uqdet.params.inference import Inference
from uqdet.params.section import Params
from uqdet.stages.caching import cache_split, open_predictor
from uqdet.stages.job import start_job
from uqdet.stages.shared.paths import MODELS, PREDICTIONS, predictions_file, split_file


def run(params: Params, name: str) -> None:
    settings = params.get("inference", Inference)
    with start_job(params, "infer", name) as job:
        val = load_labels(split_file("val"))
        predictor = open_predictor(job, MODELS / f"{name}.safetensors", settings, val, PREDICTIONS / name)
        for split, limit in settings.frames:
            labels = load_labels(split_file(split)).sample(limit, settings.seed, "inference")
            counts = _prefixes(predictor, params.get("epistemic.passes", list[int])) if split == "test" else []
            prefixes = {count: PREDICTIONS / name / "passes" / f"{count}.parquet" for count in counts}
            cache_split(job, predictor, labels, predictions_file(name, split), prefixes)


def _prefixes(predictor: Predictor, asked: list[int]) -> list[int]:
    if not asked or predictor.method == "plain":
        return []
    return [PLAIN, *(count for count in asked if count <= predictor.passes and predictor.method != "moments")]
