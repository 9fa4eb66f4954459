"""Is this GPU right, and how long would `thesis` take on it? It needs no DVC, and no data.

It trains the demo's models, pretrained detectors and pixel models on the device, holds every head and method against
the CPU, runs the speed benchmarks, and times training and inference at the thesis's size.
"""

import argparse
import contextlib
import io
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import inference
import torch
import training
import transformers
from gpu_agreement import Gap, detector_gaps, pixel_gaps
from gpu_projection import report_projection
from measure import hardware

from uqdet.core.errors import exit_on_bad_input
from uqdet.core.params import read_yaml
from uqdet.models.devices import pick_device, why_no_gpu
from uqdet.models.params import RetinaNetParams
from uqdet.pixels.models.published import open_encoder
from uqdet.pixels.studies import Study
from uqdet.study.init import create_study
from uqdet.study.profiles.detection import apply_profile
from uqdet.study.stages.declared import declared
from uqdet.study.stages.entry import run_stage

sys.path.append(str(Path(__file__).parents[1]))
from tests.pixels.files import save_dinov2
from tests.pretrained.published import KINDS, save_detector

VARIANTS = {
    "nodrop": "{dropout: none, rate: dropout.none, head: smooth_l1}",
    "bb": "{dropout: backbone, rate: dropout.p, head: gaussian}",
    "sn": "{dropout: subnets, rate: dropout.p, head: smooth_l1}",
    "sn2d": "{dropout: subnets, whole_channels: true, rate: dropout.p, head: laplace, logit_noise: true}",
    "full": "{dropout: subnets, rate: dropout.p, head: full_gaussian, loss: energy}",
}
"""Between them they have every place of dropout, every head and both losses."""
PRETRAINED_VARIANTS = {
    "combined": "{dropout: decoder, rate: dropout.p, head: laplace}",
    "ensemble": "{rate: dropout.none, head: gaussian, chance: true, members: 2}",
}


def run_stages(*stages: str) -> None:
    """As `dvc repro` would, in this process and without its progress bars."""
    for stage, _, key in (name.partition("@") for name in stages):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            values = read_yaml(Path("params.yaml"))
            run_stage(stage, declared(values, stage, key or None).limit(values), key or None)


@contextlib.contextmanager
def new_study(study: Study | None, profile: str, *pairs: str) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        create_study(Path.cwd(), study)
        apply_profile(Path("params.yaml"), profile, pairs)
        yield


def show(gaps: Iterator[Gap]) -> int:
    """Returns how many are too large."""
    failures = 0
    for gap in gaps:
        failures += not gap.passes
        print(f"{'ok' if gap.passes else 'FAILED':6} {gap.what}: {gap.size:.1e} (limit {gap.limit:g})", flush=True)
    return failures


def as_variants(entries: dict[str, str]) -> str:
    return "variants={" + ", ".join(f"{name}: {entry}" for name, entry in entries.items()) + "}"


def check_pixel_models(encoder: str, device: torch.device, *pairs: str) -> int:
    """`encoder` is a DINOv2, which one study freezes and one trains."""
    side = open_encoder(encoder).config["patch_size"]
    dino = f"model.encoder={encoder}", "model.layers=[1,2]", f"model.input_size=[{6 * side},{8 * side}]"
    studies: dict[str, tuple[Study, str, tuple[str, ...]]] = {
        "camvid, trained DINOv2": ("camvid", "combined", (*dino, "train.encoder=trained")),
        "nyu-depth, frozen DINOv2": ("nyu-depth", "combined", dino),
        "mnist": ("mnist", "all", ()),
    }
    failures = 0
    for title, (study, variant, own) in studies.items():
        with new_study(study, "tiny", *pairs, *own):
            run_stages("download", "prepare", f"train@{variant}", f"infer@{variant}")
            failures += show(pixel_gaps(title, variant, device))
    return failures


def check_pretrained(title: str, source: str, device: torch.device, *pairs: str) -> int:
    own = "model.architecture=pretrained", f"base.weights={source}", "base.tune=decoder", "train.tune=decoder"
    brief = "base.steps=4", "inference.frames={val: 2, test: 2, shifted: 2}", "inference.min_score=0.001"
    # A random detector finds no object at the usual IoU, and then its heads would learn nothing to compare.
    lenient = "train.positive_iou=0.02", "train.negative_iou=0.01"
    variants = as_variants({"nodrop": VARIANTS["nodrop"]} | PRETRAINED_VARIANTS)
    with new_study(None, "tiny", *pairs, *own, *brief, *lenient, variants):
        run_stages("synthetic", "download", "prepare", "split", "base")
        failures = 0
        for name in PRETRAINED_VARIANTS:
            run_stages(f"train@{name}", f"infer@{name}")
            failures += show(detector_gaps(f"{title}, {name}", name, device))
    return failures


def check_published(options: argparse.Namespace, device: torch.device, on_device: str) -> int:
    """Of the networks that come from transformers. Unless real ones are named, they are small and random."""
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        encoder = options.encoder or str(save_dinov2(Path(folder, "dinov2")))
        failures = check_pixel_models(encoder, device, on_device, *(["train.steps=10"] if options.small else []))
        if options.detector:
            return failures + check_pretrained(options.detector, options.detector, device, on_device)
        for kind in ["detr"] if options.small else KINDS:
            save_detector(Path(folder, kind), kind)
            failures += check_pretrained(kind, str(Path(folder, kind)), device, on_device)
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, mps, or cpu to try the script itself")
    parser.add_argument("--small", action="store_true", help="tiny networks throughout, and no speed benchmarks")
    parser.add_argument("--detector", help="hf:OWNER/NAME, in place of a small random detector of each family")
    parser.add_argument("--encoder", help="hf:OWNER/NAME, in place of a small random DINOv2")
    options = parser.parse_args()
    started, device = time.monotonic(), pick_device(options.device)
    print(hardware(device) + (f"; {why_no_gpu()}" if device.type == "cpu" else ""), flush=True)

    print("\n## The device against the CPU, as the error's share of each quantity's norm\n")
    on_device = f"runtime.device={options.device}"
    failures = check_published(options, device, on_device)
    sized = ["inference.frames={val: 8, test: 8, shifted: 8}"]
    if options.small:
        sized = ["inference.frames={val: 2, test: 2, shifted: 2}", "inference.min_score=0.001"]
    with new_study(None, "tiny" if options.small else "demo", on_device, as_variants(VARIANTS), *sized):
        run_stages("synthetic", "download", "prepare", "split", "base")
        for name in VARIANTS:
            run_stages(f"train@{name}", f"infer@{name}")
            failures += show(detector_gaps(name, name, device))
        network = RetinaNetParams()
        if options.small:
            network = RetinaNetParams(**{key: read_yaml(Path("params.yaml"))["model"][key] for key in vars(network)})
        else:
            inference.main(["--only", "speed", "--frames", "4", "--device", options.device])
            print("\n## A training step\n")
            training.main(["--steps", "20", "--device", options.device])
        report_projection(network, device)

    print(f"\n{failures} checks failed, in {(time.monotonic() - started) / 60:.1f} minutes")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    with exit_on_bad_input():
        main()
