"""Speed, agreement and memory of the inference methods. Run it in a study whose `laptop` profile has finished."""

import argparse
import multiprocessing
import resource
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from inference_agreement import audited_on, report_kept, report_moments
from inference_speed import report_speed
from measure import hardware

from uqdet.core.allocator import reuse_freed_memory
from uqdet.core.params import Params, read_yaml
from uqdet.inference.params import Inference
from uqdet.inference.retinanet.predictor import ROUNDS, RetinaNetPredictor
from uqdet.models.devices import pick_device
from uqdet.models.file import read_model
from uqdet.study.stages.frames import frame_reader
from uqdet.study.stages.paths import MODELS, split_file
from uqdet.tables.labels import load_labels

PARTS = ("agreement", "moments", "memory", "speed")


def frames_of(split: str, count: int) -> list[np.ndarray]:
    reader = frame_reader(Params(read_yaml(Path("params.yaml"))))
    labels = load_labels(split_file(split))
    chosen = (labels.half("fit") if split == "val" else labels).sample(count, "benchmark").frames
    return [reader.read(source, file) for source, file in zip(chosen["source"], chosen["file"], strict=True)]


def open_model(variant: str, device: str, **settings: object) -> RetinaNetPredictor:
    model = read_model(MODELS / f"{variant}.safetensors").place_on(pick_device(device))
    return RetinaNetPredictor(model, Inference.model_validate({"method": "sparse"} | settings))


def peak_memory(variant: str, device: str, method: str, passes: int) -> int:
    """Of a new process: bytes on a GPU, or else the resident size as the system counts it."""
    predictor = open_model(variant, device, method=method, passes=passes)
    with predictor.encode(predictor.frame("", frames_of("test", 1)[0])) as image:
        predictor.detect(image)
    if predictor.model.device.type == "cuda":
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def report_memory(variant: str, device: str) -> None:
    print("\n## Peak memory, trained model\n")
    for method in ("dense", "sparse"):
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            few, many = (pool.apply(peak_memory, (variant, device, method, passes)) for passes in (10, 100))
        print(f"{method}: T = 100 against T = 10: {many / few:.3f}x ({many:,} against {few:,})")


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variant", default="sn", help="a variant with element-wise subnet dropout")
    parser.add_argument("--frames", type=int, default=8, help="of test and of shifted, for the agreement")
    parser.add_argument("--rates", type=float, nargs="+", default=[0.1, 0.2, 0.5], help="of the agreement")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args(words)
    reuse_freed_memory()
    trained = open_model(arguments.variant, arguments.device)
    print(f"{hardware(trained.model.device)}; {trained.model.spec.title}, T = {trained.passes}")
    if "memory" in arguments.only:
        report_memory(arguments.variant, arguments.device)
    settings = trained.settings
    scale = trained.fit_scale(trained.frame("", pixels) for pixels in frames_of("val", settings.moments_frames))
    trained = replace(trained, scale=scale)
    print(f"\nscale of moments, fitted on val: {scale}")
    for_audit = ROUNDS * settings.audit_frames
    drawn = {split: frames_of(split, for_audit + arguments.frames) for split in ("test", "shifted")}
    audited = {split: images[:for_audit] for split, images in drawn.items()}
    frames = {split: images[for_audit:] for split, images in drawn.items()}
    if "agreement" in arguments.only:
        report_kept(trained, frames, audited, arguments.rates)
    if "moments" in arguments.only:
        report_moments(trained, frames)
    if "speed" in arguments.only:
        chosen = [audited_on(trained, images) for images in audited.values()]
        screened = trained.with_settings(screen=min(each.settings.screen for each in chosen))
        by_turns = [pixels for pair in zip(*frames.values(), strict=True) for pixels in pair]
        report_speed(screened, by_turns[:8], by_turns[:5])


if __name__ == "__main__":
    main()
