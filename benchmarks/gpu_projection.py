"""The hours that `thesis` would take, from a brief training and a few frames at its size. Run it in a study."""

import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch
from inference import frames_of
from measure import damp, seconds
from PIL import Image

from uqdet.core.params import Params, read_yaml
from uqdet.core.variants import Ablations, Variants
from uqdet.inference.params import Inference
from uqdet.inference.retinanet.predictor import RetinaNetPredictor
from uqdet.models.distributed import Distributed
from uqdet.models.params import RetinaNetParams, Runtime
from uqdet.models.retinanet.detector import RetinaNet
from uqdet.models.retinanet.network import RetinaNetSpec
from uqdet.study.stages.frames import frame_reader
from uqdet.study.stages.paths import split_file
from uqdet.tables.labels import load_labels
from uqdet.training.loop import fit
from uqdet.training.params import Train
from uqdet.training.samples import SampleSource
from uqdet.training.trainer import Trainer

FRAMES = 5_258 + 1_000
"""BDD100K's validation frames by day, which become `val` and `test`, and the shifted ones."""
_SHIPPED = Params(read_yaml(Path(__file__).parents[1] / "params.yaml"))
_WARM_UP, _STEPS = 10, 40


def report_projection(network: RetinaNetParams, device: torch.device) -> None:
    print(f"\n## `thesis`, projected from ResNet-{network.depth} on generated frames of {network.longer_side} pixels\n")
    variants = [each for each in _SHIPPED.get("variants", Variants).values() if not each.of]
    places = [each.dropout for each in (*variants, *_SHIPPED.get("studies", Ablations).values())]
    steps, hours = Train().steps, np.zeros(2)
    for place in dict.fromkeys(places):
        step, frame = _times(network, place, device)
        hours += places.count(place) * np.array([step * steps, frame * FRAMES]) / 3600
        print(f"dropout {place}, {places.count(place)} models: {step:.3f} s a step, {frame:.3f} s a frame", flush=True)
    print(f"training: at most {hours[0]:.1f} hours, for {steps:,} steps a model, without validation or early stops")
    print(f"inference: about {hours[1]:.1f} hours, for {FRAMES:,} frames a model, without NMS or derived variants")
    if device.type == "cuda":
        print(f"peak memory: {torch.cuda.max_memory_allocated(device) / 2**30:.1f} GiB")


def _times(network: RetinaNetParams, place: str, device: torch.device) -> tuple[float, float]:
    """Of a step of the training loop, with its loading, and of dense inference on a frame."""
    labels, reader = load_labels(split_file("train")), frame_reader(Params(read_yaml(Path("params.yaml"))))
    spec = RetinaNetSpec(name=place, model=network, classes=labels.classes, dropout=place, rate=0.2, head="laplace")
    trainer = Trainer(RetinaNet(spec), Train(steps=_WARM_UP + _STEPS), Distributed(device, writes=False))
    damp(trainer.model)
    # BDD100K's frames are 16:9.
    size = network.longer_side, round(network.longer_side * 9 / 16)
    source = SampleSource(labels, reader, trainer.model)
    source.resize = lambda pixels: torch.tensor(np.asarray(Image.fromarray(pixels).resize(size)))
    ends, step = [], trainer.step
    trainer.step = lambda *arguments: (step(*arguments), ends.append(time.perf_counter()))[0]
    with tempfile.TemporaryDirectory() as folder:
        fit(trainer, source, [], 0, Path(folder, "checkpoint"), Runtime())

    predictor = RetinaNetPredictor(trainer.model, Inference(min_score=0.9))
    frame = predictor.frame("", np.asarray(Image.fromarray(frames_of("test", 1)[0]).resize(size)))
    times = [seconds(lambda: predictor.run(frame), device) for _ in range(4)]
    return (ends[-1] - ends[_WARM_UP - 1]) / _STEPS, median(times[1:])
