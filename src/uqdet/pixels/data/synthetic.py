"""Generated images with known noise, for tests and for a first run that needs no download."""

import numpy as np

from uqdet.pixels.data.files import Dataset, Example, in_memory
from uqdet.pixels.studies import VOID, Task

SIZE = (24, 32)
COLOURS = {"red": (200, 60, 50), "green": (60, 170, 70), "blue": (50, 80, 200), "grey": (130, 130, 130)}
DEPTH_NOISE = (0.02, 0.02, 0.08, 0.2)
"""By colour: the scale of the Laplace noise on the depth, as a share of the depth."""
DEPTHS = (1.5, 2.5, 4.0, 3.0)
"""By colour, in metres."""
RELABELLED = 0.3
"""The share of grey pixels that are labelled red."""
_BLOCK = 8
_STROKES = ("across", "down", "cross")


def generate(task: Task, count: int) -> Dataset:
    """`count` training images, half as many to test, and the same test images inverted as another data set."""
    rng = np.random.default_rng(0)

    def examples(split: str, number: int) -> list[Example]:
        pairs = (_strokes(rng) if task == "classification" else _blocks(rng, task) for _ in range(number))
        return [in_memory(f"{split}-{index:04}", *pair) for index, pair in enumerate(pairs)]

    splits = {"train": examples("train", count), "val": examples("val", count // 4)}
    splits["test"] = examples("test", count // 2)
    splits["other"] = [_inverted(example) for example in splits["test"]]
    return Dataset(splits, {"segmentation": tuple(COLOURS), "depth": (), "classification": _STROKES}[task])


def _blocks(rng: np.random.Generator, task: Task) -> tuple[np.ndarray, np.ndarray]:
    colour = rng.integers(len(COLOURS), size=np.array(SIZE) // _BLOCK).repeat(_BLOCK, 0).repeat(_BLOCK, 1)
    image = _noisy(np.array(list(COLOURS.values()))[colour], rng, 10)
    target: np.ndarray
    if task == "depth":
        noise = rng.laplace(0, np.array(DEPTH_NOISE)[colour]).clip(min=-0.95)
        target = (np.array(DEPTHS)[colour] * (1 + noise)).astype(np.float32)
    else:
        target = np.where((colour == 3) & (rng.random(SIZE) < RELABELLED), 0, colour).astype(np.int16)
    target[0] = VOID
    return image, target


def _strokes(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    kind, (row, column), image = rng.integers(len(_STROKES)), rng.integers(4, 11, size=2), np.full((16, 16, 1), 60)
    if _STROKES[kind] != "down":
        image[row : row + 2] = 200
    if _STROKES[kind] != "across":
        image[:, column : column + 2] = 200
    return _noisy(image, rng, 50), np.full((1, 1), kind, np.int16)


def _noisy(image: np.ndarray, rng: np.random.Generator, std: float) -> np.ndarray:
    return rng.normal(image, std).clip(0, 255).astype(np.uint8)


def _inverted(example: Example) -> Example:
    return Example(example.name.replace("test", "other"), lambda: 255 - example.image(), None)
