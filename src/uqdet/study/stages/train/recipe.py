"""The model file of a variant that is made of others. Nothing is trained."""

from uqdet.core.files import write_json
from uqdet.core.variants import Variant
from uqdet.models.recipe import Recipe, write_recipe
from uqdet.study.stages.models import PipelineModel


def write_derived(model: PipelineModel, variant: Variant) -> None:
    write_recipe(Recipe(name=model.name, **variant.model_dump(include=set(Recipe.model_fields))), model.model_file)
    write_json(model.model_file.with_suffix(".history.json"), {"of": variant.of})
