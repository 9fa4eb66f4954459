"""All of a study's params.yaml, checked together."""

from uqdet.analysis.params import Statistics
from uqdet.core.errors import UqdetError
from uqdet.core.params import Params
from uqdet.core.variants import Rate
from uqdet.models.params import Runtime
from uqdet.pixels.data.params import Data, LabelCoding, Splits
from uqdet.pixels.models.params import Dense, Inference, LeNet, Train, Variants
from uqdet.pixels.studies import Task, task_of

_SCHEMAS: dict[str, type] = {
    "data": Data,
    "labels": LabelCoding,
    "splits": Splits,
    "dropout": dict[str, Rate],
    "train": Train,
    "inference": Inference,
    "statistics": Statistics,
    "runtime": Runtime,
}


def schemas_for(task: Task) -> dict[str, type]:
    """By section of params.yaml."""
    return _SCHEMAS | {"model": LeNet if task == "classification" else Dense, "variants": Variants}


def validate_params(params: Params) -> None:
    """Check every section that uqdet reads. Sections for the user's own stages are left alone."""
    task = task_of(params)
    for section, schema in schemas_for(task).items():
        params.get(section, schema)
    variants, rates = params.get("variants", Variants), params.get("dropout", dict)
    for name, variant in variants.items():
        if variant.rate.removeprefix("dropout.") not in rates:
            raise UqdetError(f"variants.{name}.rate: params.yaml has no {variant.rate}. Add it to the section dropout.")
        if variant.sites != "all" and task != "classification":
            raise UqdetError(f"variants.{name}.sites: only LeNet has a choice of sites. Remove the key.")
    _require_true_replicates(variants)
    if "sequences" in params.get("statistics", Statistics).model_fields_set:
        raise UqdetError("statistics.sequences: in a study, this key is splits.sequences. Move it there.")
    if (baseline := params.get("statistics.baseline", str)) not in variants:
        raise UqdetError(f"statistics.baseline: there is no variant {baseline}. Choose from {', '.join(variants)}.")
    if task == "segmentation" and len(params.get("labels", LabelCoding).classes) < 2:
        raise UqdetError("labels.classes: name two classes or more, in the order of their ids.")
    runtime = params.get("runtime", Runtime)
    if runtime.processes * runtime.machines > params.get("train.batch", int):
        raise UqdetError("train.batch is smaller than the number of processes. Raise it, or lower runtime.processes.")


def _require_true_replicates(variants: Variants) -> None:
    """Refuse replicates that differ in more than their seed, since their spread counts as the chance of training."""
    seen: dict[tuple[str, int], str] = {}
    for name, variant in variants.items():
        group = variant.group or name
        if group not in variants or variants[group].group not in (None, group):
            raise UqdetError(f"variants.{name}.group: there is no original {group}. Name one, or remove this variant.")
        own, original = (each.model_dump(exclude={"seed"}) for each in (variant, variants[group]))
        if changed := [key for key in own if own[key] != original[key]]:
            raise UqdetError(
                f"variants.{name}: it is a replicate of {group}, but differs in {changed[0]}. "
                "Make them agree, or run `uqdet replicates N` again."
            )
        if (first := seen.setdefault((group, variant.seed), name)) != name:
            raise UqdetError(f"variants.{name}.seed: {first} has the seed {variant.seed} too. Give another.")
