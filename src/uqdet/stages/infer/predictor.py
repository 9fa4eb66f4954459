"""A trained model made ready to predict on the frames of a split."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from uqdet.core.errors import UqdetError
from uqdet.core.files import sha256_of
from uqdet.core.labels import Labels
from uqdet.inference.params import Inference
from uqdet.inference.predictor import LoadFrames, Predictor
from uqdet.inference.predictors import predictor_for
from uqdet.inference.retinanet.moments import supports_moments
from uqdet.inference.retinanet.moments_scale import FILE_NAME, fit_scale, save_scale
from uqdet.inference.retinanet.predictor import RetinaNetPredictor
from uqdet.models.shared.file import read_model
from uqdet.models.shared.inputs import Frame
from uqdet.models.shared.threads import prefetched
from uqdet.stages.shared.context import RunContext
from uqdet.stages.shared.models import PipelineModel


def open_predictor(context: RunContext, model: PipelineModel, settings: Inference, val: Labels) -> Predictor:
    """Where the model allows `moments`, its scale is fitted on the `fit` half of `val`, and saved."""
    distributed = context.distributed
    network = read_model(model.model_file).place_on(distributed.device)
    network.use_cache(context.frozen_cache())
    predictor = predictor_for(network, settings, sha256_of(model.model_file), context.runtime.memory_gb)
    if settings.method == "moments" and predictor.method == "sparse":
        print(f"{model.name}: moments needs element-wise subnet dropout without logit noise, so it runs sparse")
    if not (isinstance(predictor, RetinaNetPredictor) and supports_moments(network.spec)):
        return predictor
    chosen = val.half("fit").sample(settings.moments_frames, settings.seed, "moments")
    frames = frame_loader(context, predictor, chosen)(list(chosen.frames["image"]))
    scale = distributed.first(fit_scale(predictor, frames) if distributed.rank == 0 else None)
    if scale is None and predictor.method == "moments":
        raise UqdetError(
            f"inference.method: {model.name} detects nothing on {len(chosen.frames)} val frames, so the scale of "
            "moments cannot be fitted. Use sparse, or raise inference.moments_frames."
        )
    if scale is not None and distributed.writes:
        save_scale(scale, predictor.model_hash, model.predictions / FILE_NAME)
    return replace(predictor, scale=scale)


def frame_loader(context: RunContext, predictor: Predictor, labels: Labels) -> LoadFrames:
    frames = labels.frames
    files = dict(zip(frames["image"], zip(frames["source"], frames["file"], strict=True), strict=True))

    def load(names: Sequence[str]) -> Iterator[Frame]:
        return prefetched(
            lambda name: predictor.frame(name, context.reader.read(*files[name])), names, context.runtime.workers
        )

    return load
