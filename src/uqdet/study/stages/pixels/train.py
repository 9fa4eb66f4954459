"""Train one variant."""

import json
import math

from uqdet.core.files import write_json
from uqdet.core.params import Params
from uqdet.core.progress import counted
from uqdet.core.seeds import random_rows
from uqdet.models.pretrained.network import read_weights
from uqdet.models.trainable import Samples
from uqdet.pixels.models.base import PixelModel
from uqdet.pixels.models.dense import DenseModel
from uqdet.pixels.models.file import build_model, write_model
from uqdet.pixels.models.params import Dense, LeNet, Spec, Train, Variant
from uqdet.pixels.models.published import open_encoder
from uqdet.pixels.models.samples import DenseSamples, ImageSamples, class_shares, relative_scale, typical_depth
from uqdet.pixels.split import Split
from uqdet.pixels.studies import task_of
from uqdet.study.stages.context import RunContext, run_context
from uqdet.study.stages.paths import ENCODER, HISTORIES, PREPARED, model_file
from uqdet.training.loop import fit
from uqdet.training.trainer import Trainer


def run(params: Params, name: str) -> None:
    variant, settings = params.get(f"variants.{name}", Variant), params.get("train", Train)
    own = {"steps": round(settings.steps * variant.length)} | ({} if variant.augment else {"flip": False, "shift": 0})
    settings = settings.model_copy(update=own)
    train, val = Split.open(PREPARED / "train"), Split.open(PREPARED / "val")
    rows = random_rows(len(train), max(1, round(variant.fraction * len(train))), "fraction", variant.seed)
    with run_context(params, "train", name) as context:
        model = _new_model(params, name, variant, settings, train, rows)
        if isinstance(model, DenseModel) and settings.encoder == "trained":
            context.require_gpu_for(settings.steps * settings.batch * math.prod(model.network.input_size))
        trainer = Trainer(model, settings, context.distributed)
        checked = random_rows(len(val), settings.check_frames or len(val), "checks")
        samples = _samples(context, model, train, rows, settings), _samples(context, model, val, checked, None)
        # The last weights are kept, so that a model that overfits can be seen to.
        progress = fit(
            trainer, *samples, variant.seed, context.scratch / "checkpoint", context.runtime, keep_best=False
        )
        if context.distributed.writes:
            history = {"images": len(rows), "steps": progress.step, **progress.curves()}
            if model.spec.task == "depth":
                scale = relative_scale(model, val)
                history["scale_factor"] = scale / model.spec.relative_scale if variant.aleatoric else None
                model.spec = model.spec.model_copy(update={"relative_scale": scale})
            write_model(model, model_file(name))
            write_json(HISTORIES / f"{name}.json", history)


def _new_model(
    params: Params, name: str, variant: Variant, settings: Train, train: Split, rows: list[int]
) -> PixelModel:
    task, source = task_of(params), json.loads(ENCODER.read_bytes()).get("source")
    checkpoint = open_encoder(source) if source else None
    spec = Spec(
        name=name,
        task=task,
        classes=train.classes,
        data_kind=train.data_kind,
        image_shape=train.images.shape[1:],
        variant=variant,
        rate=params.get(variant.rate, float),
        network=params.get("model", LeNet) if task == "classification" else params.get("model", Dense),
        encoder_config=checkpoint.config if checkpoint else None,
        encoder_is_trained=settings.encoder == "trained",
        logit_samples=settings.logit_samples,
        class_shares=() if task == "depth" else class_shares(train, rows),
        typical_depth=typical_depth(train, rows) if task == "depth" else 1.0,
    )
    return build_model(spec, read_weights(checkpoint) if checkpoint else {})


def _samples(context: RunContext, model: PixelModel, split: Split, rows: list[int], settings: Train | None) -> Samples:
    """The samples to train on. Without `settings` the images are whole and unchanged, for validation."""
    if not isinstance(model, DenseModel):
        return ImageSamples(split, rows, settings.shift if settings else 0)
    samples = DenseSamples(split, rows, model, settings.crop if settings else None, context.runtime.memory_gb * 2**30)
    if model.is_frozen:
        model.cache = context.frozen_cache()
        # Ahead of the first epoch, whose progress would otherwise promise hours.
        views = [(index, 0, flip) for index in range(len(rows)) for flip in {False, bool(settings and settings.flip)}]
        for view in counted(views, "encoding", "image"):
            samples.load(*view)
    return samples
