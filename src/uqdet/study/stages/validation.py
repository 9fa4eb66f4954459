"""The whole of params.yaml, validated at once, so that a mistake shows before any training starts."""

import difflib
from pathlib import Path
from typing import Any

from uqdet.analysis.params import ANALYSIS_SECTIONS, Names, Report, Statistics
from uqdet.core.errors import UqdetError
from uqdet.core.families import require_consistent
from uqdet.core.methods import method_file
from uqdet.core.params import Entries, Params, validate
from uqdet.core.variants import LIBRARY_DETECTORS, Ablations, Rate, Variants
from uqdet.datasets.params import Data, Splits, Synthetic
from uqdet.datasets.shifts import Shifts, named_shifts
from uqdet.fusion.fusions import fusion
from uqdet.inference.params import Features, Inference
from uqdet.io.text import under_key
from uqdet.models.box_losses import box_loss
from uqdet.models.heads import box_head, family_of
from uqdet.models.noise import factors, noise
from uqdet.models.params import Model, Runtime
from uqdet.models.weights import weights_path
from uqdet.novelty.params import Autoencoder
from uqdet.study.stages.models import trains_any
from uqdet.training.params import Base, Train

SCHEMAS: dict[str, Any] = {
    "dropout": dict[str, Rate],
    "variants": Variants,
    "studies": Ablations,
    "data": Data,
    "shifts": Shifts,
    "splits": Splits,
    "synthetic": Synthetic,
    "model": Model,
    "base": Base,
    "train": Train,
    "inference": Inference,
    "features": Features,
    "autoencoder": Autoencoder,
    "scores": Entries,
    "analyses": Entries,
    "report": Report,
    "runtime": Runtime,
    **ANALYSIS_SECTIONS,
}
"""By section of params.yaml. Each lies beside the code that it configures, and none imports torch."""


class MissingInput(UqdetError):
    """The data or the initial weights cannot be had. `dvc pull` does not bring those."""


def architectures() -> list[str]:
    return sorted(path.parent.name for path in (Path(__file__).parents[2] / "models").glob("*/detector.py"))


def schema_of(section: str) -> Any:
    if section not in SCHEMAS:
        raise UqdetError(f"{section}: no such section of params.yaml. Check its spelling.")
    return SCHEMAS[section]


def validate_params(params: Params) -> None:
    validate_values(params)
    for obstacle in obstacles(params):
        raise UqdetError(obstacle)
    if params.values.get("scores") or params.values.get("analyses"):
        _validate_own(params)


def _validate_own(params: Params) -> None:
    # The analyses are slow to import. uqdet's own are needed to tell which names are taken.
    import uqdet.analysis.analyses  # noqa: F401
    from uqdet.analysis.own_analysis import named_analyses
    from uqdet.analysis.scores import named_scores

    named_scores(params.values)
    named_analyses(params.values)


def obstacles(params: Params) -> list[str]:
    """A line for each variant and ablation that the architecture cannot run."""
    architecture = params.get("model", Model).architecture
    return [
        f"{section}.{name}: the architecture {architecture} cannot run `{key}`. Change that, or remove the entry."
        for section in ("variants", "studies")
        for name, model in params.get(section, SCHEMAS[section]).items()
        if (key := model.obstacle(architecture))
    ]


def validate_values(params: Params) -> None:
    for section in params.values:
        params.get(section, schema_of(section))
    if "sequences" in params.get("statistics", Statistics).model_fields_set:
        raise UqdetError("statistics.sequences: in a study, this key is splits.sequences. Move it there.")
    _validate_rates(params)
    _validate_methods(params)
    _validate_members(params)
    _validate_detectors(params)
    _validate_shifts(params)
    if trains_any(params):
        _validate_base(params)
        _validate_batches(params)


def _validate_rates(params: Params) -> None:
    rates = params.get("dropout", dict[str, float])
    if rates.get("none") != 0:
        raise UqdetError(f"dropout.none: must be 0, not {rates.get('none')}. It is the rate of models without dropout.")
    if not params.get("variants", Variants):
        raise UqdetError("variants: there must be at least one.")
    for section in ("variants", "studies"):
        for name, model in params.get(section, SCHEMAS[section]).items():
            if model.rate.removeprefix("dropout.") not in rates:
                similar = difflib.get_close_matches(model.rate, [f"dropout.{key}" for key in rates], n=1, cutoff=0)
                raise UqdetError(f"{section}.{name}.rate: there is no {model.rate}. Did you mean {similar[0]}?")


def _validate_methods(params: Params) -> None:
    """Load and check the methods that the models name. The study's other methods are not loaded."""
    with under_key("inference.fusion"):
        fusion[params.get("inference", Inference).fusion]
    for section in ("variants", "studies"):
        for name, model in params.get(section, SCHEMAS[section]).items():
            with under_key(f"{section}.{name}"):
                box_loss[model.loss]
                fusion[model.fusion or "nms"]
                if (method := noise[model.noise]).digest:
                    factors(method, params.get(model.rate, float))
                if "@" in (family_of(box_head[model.head]) or ""):
                    require_consistent(model.head)


def _validate_members(params: Params) -> None:
    variants = params.get("variants", Variants)
    for name, variant in variants.items():
        where, members = f"variants.{name}.of", [variants[key] for key in variant.of if key in variants]
        for key in variant.of:
            if key not in variants and not variant.optional:
                raise UqdetError(f"{where}: there is no variant {key}. Correct the name, or remove {name} too.")
            if key in variants and variants[key].of:
                raise UqdetError(f"{where}: {key} is itself made of others. Name those.")
            if key in variants and variants[key].results:
                raise UqdetError(f"{where}: {key} is a file of results. To merge several, list them under `results`.")
        if any(member.detector for member in members):
            if not all(member.detector for member in members):
                raise UqdetError(f"{where}: either all members have a `detector`, or the study trains all.")
            if len(members) == 1 == len(variant.of) or variant.merge == "before_nms":
                raise UqdetError(f"{where}: a `detector` runs its own NMS. Name several, and set `merge: after_nms`.")
            if len({member.model_dump_json(exclude={"group", "trained_on"}) for member in members}) < len(members):
                raise UqdetError(f"{where}: two members are the same detector. Give each its own weights.")
        if len({(member.head, member.chance, member.augment) for member in members}) > 1:
            raise UqdetError(f"{where}: the members of an ensemble need the same head, chance and augment.")
        if len(members) > 1 and members[0].augment and variant.merge == "before_nms":
            raise UqdetError(f"{where}: the views of augmented variants share no anchors. Set `merge: after_nms`.")
        if len({member.model_dump_json(exclude={"group"}) for member in members}) < len(members):
            raise UqdetError(f"{where}: two members are trained alike, so they would be equal. Give each its own seed.")
        if variant.fusion == "bayesod" and len(variant.of) == len(members) == 1:
            (member,) = members
            if member.head == "smooth_l1" and member.dropout == "none" and member.members == 1:
                raise UqdetError(f"{where}: BayesOD weighs boxes by their variance, and {variant.of[0]} has none.")
    if all(variant.of for variant in variants.values()):
        raise UqdetError("variants: at least one must be trained, or be a detector of your own.")


def _validate_shifts(params: Params) -> None:
    titles, data = set(params.get("names", Names).model_dump().values()), params.get("data", Data)
    for name, shift in named_shifts(params.values).items():
        if (title := shift.title_as(name)) in titles:
            raise UqdetError(f"shifts.{name}: {title} is already what the report calls a split. Give another `title`.")
        titles.add(title)
        validate({"classes": data.classes, "class_map": shift.class_map}, Data, f"shifts.{name}")


def _validate_detectors(params: Params) -> None:
    """Check that each detector's files exist. A library would take a missing file's name for one to download."""
    for name, variant in params.get("variants", Variants).items():
        if variant.detector not in (None, *LIBRARY_DETECTORS) and not method_file(str(variant.detector)).is_file():
            raise UqdetError(
                f"variants.{name}.detector: there is no {variant.detector}. Write "
                f"{method_file(str(variant.detector)).as_posix()}, which git must track for an experiment, or choose "
                f"from {', '.join(LIBRARY_DETECTORS)}."
            )
        if (weights := weights_path(variant)) and not weights.exists():
            raise MissingInput(f"variants.{name}.weights: {variant.weights} does not exist. Give a file on this disk.")


def _validate_base(params: Params) -> None:
    base, architecture = params.get("base", Base), params.get("model", Model).architecture
    if architecture not in architectures():
        raise UqdetError(f"model.architecture: there is no {architecture}. Choose from {', '.join(architectures())}.")
    if architecture == "pretrained":
        if not (base.weights.startswith("hf:") or (base.weights_file and base.weights_file.is_dir())):
            raise MissingInput(
                f"base.weights: {base.weights} is no pretrained detector. Give hf:OWNER/NAME, or a model's folder."
            )
    elif base.weights_file is not None and not base.weights_file.is_file():
        raise MissingInput(
            f"base.weights: {base.weights} is not a file. Give scratch, coco, hf:OWNER/NAME or a .safetensors file."
        )
    if base.split == "pretrain" and params.get("data.source", str) != "synthetic":
        raise UqdetError("base.split: only synthetic data has a pretrain split. Use train, or `uqdet profile laptop`.")


def _validate_batches(params: Params) -> None:
    runtime = params.get("runtime", Runtime)
    processes = runtime.processes * runtime.machines
    for name, settings in (("base", params.get("base", Base)), ("train", params.get("train", Train))):
        if settings.steps and settings.batch % processes:
            raise UqdetError(
                f"{name}.batch: a total of {settings.batch} cannot be shared among {processes} processes. "
                "Change it, or runtime.processes."
            )
