"""Training a base or a variant, from labels to files."""

import json
from pathlib import Path

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_json
from uqdet.core.params import Params
from uqdet.core.seeds import stable_seed
from uqdet.core.variants import MODEL_KEYS
from uqdet.models.detector import TrainableDetector, architecture_named
from uqdet.models.file import read_model, write_model
from uqdet.models.params import InitialWeights, Model
from uqdet.models.spec import ModelSpec
from uqdet.study.stages.context import RunContext
from uqdet.study.stages.models import PipelineModel
from uqdet.study.stages.paths import WEIGHTS
from uqdet.study.stages.scratch import scratch_folder
from uqdet.tables.labels import Labels
from uqdet.training.loop import Progress, fit
from uqdet.training.params import Base, Train
from uqdet.training.samples import SampleSource
from uqdet.training.trainer import Trainer


def fit_base(context: RunContext, params: Params, train: Labels, val: Labels, out: Path, replicate: int = 0) -> None:
    """Train a base and write it to `out`. `replicate` is added to `base.seed`."""
    base = params.get("base", Base)
    seed = base.seed + replicate
    recorded = json.loads(WEIGHTS.read_bytes())
    weights = InitialWeights(source=recorded.get("source", base.source), own_outputs=recorded.get("own_outputs", {}))
    # A class without objects would be trained to silence, which is a worse start for it than none.
    seen = set(train.boxes["label"])
    spec = ModelSpec(
        name="base",
        classes=tuple(name for name in train.classes if name in seen or base.steps == 0),
        data_kind=train.kind,
        initial_weights=base.weights_file.name if base.weights_file else base.weights,
        corrected_by_default=True,
    )
    _require_objects(spec.name, train)
    settings = params.get("model", Model)
    architecture = architecture_named(settings.architecture)
    assert architecture is not None, "the stage download has validated it"
    # A replicate's base is trained in its variant's stage, and so in the same scratch folder.
    checkpoint = context.scratch / ("base-checkpoint" if replicate else "checkpoint")
    _require_gpu(context, params, base)
    _fit_and_save(context, architecture.initial(spec, settings, weights, seed), base, seed, train, val, out, checkpoint)


def further_base(context: RunContext, params: Params, train: Labels, val: Labels, seed: int = 0) -> Path:
    """The base of an ablation, or of a replicate with `own_base`. Models with the same frames and seed share it.

    The first model that needs it trains it. The file is named by all its inputs, so it cannot go stale.
    """
    # The inputs of `base` hold every training frame's labels. But `known_val` may have frames that `val` lacks.
    val_tables = (table.to_csv(index=False) for table in (val.frames, val.boxes))
    seen = stable_seed(*train.classes, *train.frames["image"], *val_tables)
    inputs = scratch_folder(params, "base")
    path = inputs.with_name("bases") / f"{inputs.name}-{seen:x}-seed{seed}.safetensors"
    if not all(context.distributed.gather(path.exists())):
        fit_base(context, params, train, val, path, seed)
        context.distributed.gather(None)  # wait until it is written
    return path


def fit_variant(
    context: RunContext, params: Params, planned: PipelineModel, base_file: Path, train: Labels, val: Labels
) -> None:
    """Train a variant from a base, whose architecture it takes."""
    _require_objects(planned.name, train)
    variant, base = planned.variant(params), read_model(base_file)
    own = {key: getattr(variant, key) for key in (*MODEL_KEYS, "group")}
    own |= {"name": planned.name, "classes": train.classes, "rate": params.get(variant.rate, float)}
    model = base.build(base.spec.model_copy(update=own).with_methods_recorded(), variant.seed)
    model.inherit(base)
    settings, checkpoint = params.get("train", Train), context.scratch / "checkpoint"
    _require_gpu(context, params, settings)
    base_seed = 0 if base_file == planned.base_file else variant.seed
    _fit_and_save(context, model, settings, variant.seed, train, val, planned.model_file, checkpoint, base_seed)


def _require_gpu(context: RunContext, params: Params, settings: Train) -> None:
    """Refuse a long training on a CPU. A pretrained detector is exempt, since its frozen layers are cached."""
    if (model := params.get("model", Model)).architecture == "retinanet":
        context.require_gpu_for(settings.steps * settings.batch * model.shorter_side * model.longer_side)


def _require_objects(name: str, train: Labels) -> None:
    if train.boxes["ignore"].all():
        raise UqdetError(
            f"{name}: its {len(train.frames)} training frames hold no object. Check data.classes and the splits."
        )


def _fit_and_save(
    context: RunContext,
    model: TrainableDetector,
    settings: Train,
    seed: int,
    train: Labels,
    val: Labels,
    out: Path,
    checkpoint: Path,
    base_seed: int = 0,
) -> None:
    model.use_cache(context.frozen_cache())
    trainer = Trainer(model, settings, context.distributed)
    train_samples = SampleSource(train, context.reader, model)
    val_samples = SampleSource(val.sample(settings.check_frames, "checks"), context.reader, model)
    progress = fit(trainer, train_samples, val_samples, seed, checkpoint, context.runtime)
    if not context.distributed.writes:
        return
    write_model(model, out)
    write_json(out.with_suffix(".history.json"), _history(model.spec, progress) | {"base_seed": base_seed})
    if progress.objects:
        share = progress.uncovered / progress.objects
        reach = f"no {model.candidate} reaches IoU {settings.positive_iou}"
        print(f"{model.spec.name}: {reach} for {share:.1%} of the objects")


def _history(spec: ModelSpec, progress: Progress) -> dict[str, object]:
    return {
        "title": "base" if spec.name == "base" else spec.title,
        "data": spec.data_kind,
        "steps": progress.step,
        "best_step": progress.best_step,
        "uncovered_share": progress.uncovered / progress.objects if progress.objects else None,
        "losses": progress.curves(),
    }
