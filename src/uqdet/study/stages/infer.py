"""Stages `infer` and `study_infer`: cache one model's predictions."""

from uqdet.core.files import write_text
from uqdet.core.params import Params
from uqdet.inference.params import Features, Inference
from uqdet.models.recipe import read_outside, read_recipe
from uqdet.study.stages.models import PipelineModel, mark_off
from uqdet.study.stages.paths import DERIVED, RESULTS, split_file
from uqdet.tables.labels import Labels, load_labels


def run(params: Params, stage: str, key: str) -> None:
    model = PipelineModel(key, is_ablation=stage == "study_infer")
    if not model.is_on(params):
        return mark_off(model.predictions)
    if read_recipe(model.model_file):
        where = f"It is made of other variants. The stage derive writes its predictions to {DERIVED.as_posix()}.\n"
        return write_text(model.predictions / "derived.txt", where)
    if (outside := read_outside(model.model_file)) and outside.variant.results:
        where = f"It is another tool's results. The stage results reads them into {RESULTS.as_posix()}.\n"
        return write_text(model.predictions / "results.txt", where)

    from uqdet.study.stages.caching import cache_predictions
    from uqdet.study.stages.context import run_context
    from uqdet.study.stages.predictor import open_predictor

    settings, for_novelty = params.get("inference", Inference), model.withholds_classes(params)
    with run_context(params, stage, key) as context:
        predictor = open_predictor(
            context, model, settings, load_labels(split_file("known_val" if for_novelty else "val"))
        )
        pass_counts = [] if model.is_ablation else params.get("epistemic.passes", list[int])
        cache_predictions(context, model, predictor, splits_of(params, model), pass_counts, features=for_novelty)


def splits_of(params: Params, model: PipelineModel) -> dict[str, Labels]:
    """The frames to predict on. Nothing is fitted for an ablation with less data, so it needs no val."""
    settings = params.get("inference", Inference)
    if model.withholds_classes(params):
        limits = params.get("features", Features).model_dump()
    else:
        limits = settings.frames.model_dump(exclude={"val"} if model.is_ablation else None)
    return {
        name: load_labels(split_file(name)).sample(limit, settings.seed, "inference") for name, limit in limits.items()
    }
