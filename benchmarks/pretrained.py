"""Dropout passes of a pretrained detector against one plain pass, from decoded pixels to detections."""

import argparse
from functools import partial
from pathlib import Path
from statistics import median

import torch
from measure import hardware, seconds
from PIL import Image
from transformers import pipeline

import uqdet
from uqdet.models.devices import pick_device
from uqdet.models.pretrained.checkpoint import open_checkpoint


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("--model", default="hf:facebook/detr-resnet-50")
    parser.add_argument("--passes", type=int, default=30)
    parser.add_argument(
        "--repeats", type=int, default=5, help="timed runs of each, taken by turns after one to warm up"
    )
    options = parser.parse_args()
    device, image = pick_device(), Image.open(options.image).convert("RGB")
    detector = uqdet.load_model(options.model)
    theirs = pipeline("object-detection", str(open_checkpoint(options.model).folder), device=device)
    theirs.model.to(memory_format=torch.channels_last)
    work = {
        "one plain pass": partial(detector.predict, image),
        f"{options.passes} dropout passes": partial(detector.predict, image, passes=options.passes),
        "the pipeline of transformers": partial(theirs, image, threshold=0.05),
    }
    runs = [[seconds(each, device) for each in work.values()] for _ in range(options.repeats + 1)]
    times = [median(column) for column in zip(*runs[1:], strict=True)]
    print(f"{hardware(device)}; {options.model} on {image.width}x{image.height}, median of {options.repeats}")
    for name, time in zip(work, times, strict=True):
        print(f"{name:30} {time:7.3f} s {time / times[0]:6.2f}x")


if __name__ == "__main__":
    main()
