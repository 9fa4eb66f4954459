"""A trained model's results on a device against its results on the CPU. Run it in the model's study."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from inference import frames_of

from uqdet.core.params import Params, read_yaml
from uqdet.fusion.candidates import Candidates
from uqdet.inference.params import Inference, MomentsScale
from uqdet.inference.predictor import Predictor
from uqdet.inference.predictors import predictor_for
from uqdet.models.devices import running_on
from uqdet.models.distributed import Distributed
from uqdet.models.file import read_model
from uqdet.models.trainable import Samples, TrainableModel
from uqdet.pixels.models import file as pixel_file
from uqdet.pixels.models import params as pixel_params
from uqdet.pixels.models.dense import DenseModel
from uqdet.pixels.models.samples import DenseSamples, ImageSamples
from uqdet.pixels.models.sampling import sample
from uqdet.pixels.split import Split
from uqdet.study.stages.frames import frame_reader
from uqdet.study.stages.paths import MODELS, PREPARED, split_file
from uqdet.tables.labels import load_labels
from uqdet.training.params import Optimisation, Train
from uqdet.training.samples import SampleSource
from uqdet.training.trainer import Trainer

CPU = torch.device("cpu")
LIMITS = {"float32": 1e-3, "mixed": 5e-2}
"""float16 has three digits. A wrong kernel or mask is off by far more than either limit."""
_LEAST_SHARED = 0.9


class Gap(NamedTuple):
    what: str
    size: float
    limit: float

    @property
    def passes(self) -> bool:
        return self.size <= self.limit


def error(found: np.ndarray, expected: np.ndarray) -> float:
    """NaN, which fails, if there is nothing to compare."""
    norm = float(np.linalg.norm(expected))
    return float(np.linalg.norm(found - expected)) / norm if norm else math.nan


def detector_gaps(title: str, variant: str, device: torch.device) -> Iterator[Gap]:
    params, path = Params(read_yaml(Path("params.yaml"))), MODELS / f"{variant}.safetensors"
    source = partial(SampleSource, load_labels(split_file("train")), frame_reader(params))
    yield from _step_gaps(title, partial(read_model, path), source, params.get("train", Train), device)

    frames, settings = frames_of("test", 2), params.get("inference", Inference)
    on_cpu, on_device = (predictor_for(read_model(path).place_on(each), settings, "") for each in (CPU, device))
    methods = {on_cpu.with_settings(method=name).method: name for name in ("moments", "sparse", "dense")}
    scale = on_cpu.fit_scale(on_cpu.frame("", each) for each in frames) if "moments" in methods else None
    for method, asked in methods.items():
        expected = _candidates(on_cpu.with_settings(method=asked), scale, frames)
        for precision, limit in LIMITS.items():
            found = _candidates(on_device.with_settings(method=asked, precision=precision), scale, frames)
            name, size = max(_errors(found, expected).items(), key=lambda each: (math.isnan(each[1]), each[1]))
            yield Gap(f"{title}, {precision}, {method}, worst in {name}", size, limit)


def pixel_gaps(title: str, variant: str, device: torch.device) -> Iterator[Gap]:
    read, settings = partial(pixel_file.read_model, MODELS / f"{variant}.safetensors"), read_yaml(Path("params.yaml"))
    train, test, maps = Split.open(PREPARED / "train"), Split.open(PREPARED / "test"), []

    def source(model: TrainableModel) -> Samples:
        rows = range(len(train))
        return DenseSamples(train, rows, model, None, 0) if isinstance(model, DenseModel) else ImageSamples(train, rows)

    # A negative log-likelihood may lie near 0, where its relative error says nothing.
    yield from _step_gaps(title, read, source, pixel_params.Train(**settings["train"]), device, least_loss=1)
    for each in (device, CPU):
        with running_on(each):
            [(_, predicted)] = sample(read().place_on(each), test.images[:8], test.targets.shape[1:], [10], seed=0)
        maps.append(predicted.maps())
    for name in sorted(maps[0].keys() - ({"prediction"} if test.classes else set())):
        yield Gap(f"{title}, {name}", error(maps[0][name], maps[1][name]), LIMITS["float32"])


def _step_gaps(
    title: str,
    read: Callable[[], TrainableModel],
    source: Callable[[Any], Samples],
    settings: Optimisation,
    device: torch.device,
    least_loss: float = 0,
) -> Iterator[Gap]:
    """`source` gives a model's samples."""

    def step(device: torch.device, precision: str) -> tuple[float, np.ndarray]:
        own = settings.model_copy(update={"precision": precision, "clip_norm": None})
        with running_on(device):
            trainer = Trainer(read(), own, Distributed(device))
            return _step(trainer, source(trainer.model))

    loss, gradient = step(CPU, "float32")
    for precision, limit in LIMITS.items():
        own_loss, own_gradient = step(device, precision)
        yield Gap(f"{title}, {precision}, loss", abs(own_loss - loss) / max(abs(loss), least_loss), limit)
        # A gradient sums terms of both signs, and a rounded input can switch a ReLU.
        yield Gap(f"{title}, {precision}, gradient", error(own_gradient, gradient), 4 * limit)


def _step(trainer: Trainer, source: Samples) -> tuple[float, np.ndarray]:
    samples = [source.load(index, seed=index) for index in range(4)]
    # The first steps under mixed precision overflow, until the scaler has found its scale.
    for _ in range(20):
        loss = trainer.step(samples, learning_rate=0.0).loss
        gradient = torch.cat([each.grad.flatten() for each in trainer.trained if each.grad is not None]).cpu().numpy()
        if np.isfinite(gradient).all():
            break
    return loss, gradient


def _candidates(predictor: Predictor, scale: MomentsScale | None, frames: Sequence[np.ndarray]) -> Candidates:
    """Before NMS, where a tie could go either way."""
    predictor, parts = replace(predictor, scale=scale), []
    for number, pixels in enumerate(frames):
        with predictor.encode(predictor.frame("", pixels)) as image:
            is_plain = predictor.method == "plain"
            found = (
                predictor.plain_pass(image)
                if is_plain
                else predictor.sample(image, {predictor.passes})[predictor.passes]
            )
        parts.append(replace(found, origin=found.origin * len(frames) + number))
    return Candidates.joined(parts)


def _errors(found: Candidates, expected: Candidates) -> dict[str, float]:
    """On the anchors that reach the threshold in both."""
    shared, own, theirs = np.intersect1d(found.origin, expected.origin, return_indices=True)
    if len(shared) < _LEAST_SHARED * max(len(found.origin), len(expected.origin), 1):
        return {"which anchors reach the threshold": math.nan}
    parts = {name: values for name, values in vars(expected).items() if values is not None and name != "origin"}
    return {name: error(getattr(found, name)[own], values[theirs]) for name, values in parts.items()}
