"""Small data sets on disk, and a DINOv2 with random weights."""

import numpy as np
from PIL import Image

from uqdet.pixels.data.files import list_files
from uqdet.pixels.data.params import LabelCoding, Splits
from uqdet.pixels.data.prepare import read_dataset, write_splits
from uqdet.pixels.data.splits import with_all_splits
from uqdet.pixels.split import Split

SIZE = (12, 16)
THREE = LabelCoding(classes=["a", "b", "c"], void=[255])
SPLITS = Splits(val=0.2, test=0.2, other=5, seed=0)


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, values)
    else:
        Image.fromarray(values).save(path)
    return path


def image(number):
    return np.random.default_rng(number).integers(256, size=(*SIZE, 3), dtype=np.uint8)


def mask(number):
    return np.random.default_rng(number).choice(np.array([0, 1, 2, 255], np.uint8), SIZE)


def millimetres(number):
    return np.random.default_rng(number).integers(500, 6000, SIZE).astype(np.uint16)


def write_folders(root, images="{split}/images", targets="{split}/masks", target=mask, suffix=".png"):
    """Frames 0 to 5 train, 6 and 7 validate, 8 and 9 test."""
    for number, split in enumerate(["train"] * 6 + ["val"] * 2 + ["test"] * 2):
        save(root / images.format(split=split) / f"frame.{number}.png", image(number))
        save(root / targets.format(split=split) / f"frame.{number}{suffix}", target(number))
    return root


def prepared(out, locations, task="segmentation", labels=THREE, size=None):
    files = list_files(map(str, locations if isinstance(locations, list) else [locations]))
    write_splits(with_all_splits(read_dataset(files, task, labels), task, SPLITS), task, labels, size, "real", out)
    return {name: Split.open(out / name) for name in ("train", "val", "test")}


def save_dinov2(folder):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=3, num_attention_heads=2, patch_size=4, image_size=16
    )
    transformers.Dinov2Model(config).save_pretrained(folder)
    return folder
