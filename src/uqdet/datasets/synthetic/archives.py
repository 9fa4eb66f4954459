"""Scenes and their noisy labels, packed as BDD100K packs its own."""

import io
import json
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np
from PIL import Image

from uqdet.core.files import atomic_path
from uqdet.core.progress import counted
from uqdet.core.seeds import stable_seed
from uqdet.datasets.params import Synthetic
from uqdet.datasets.synthetic.paint import hidden_shares, paint
from uqdet.datasets.synthetic.scene import CLUTTER, Camera, Thing, place_things

NOT_IN_PRETRAIN = ("bus", "truck")
"""So that one base can serve the novelty study too."""
_FRAMES_PER_TASK = 100
_OCCLUDED_FROM = 0.05
_WEATHER = {"clear": 0.6, "overcast": 0.25, "rainy": 0.15}


def write_archives(settings: Synthetic, images: Path, labels: Path) -> None:
    plan = list(_plan(settings))
    with (
        ProcessPoolExecutor(min(os.cpu_count() or 1, -(-len(plan) // _FRAMES_PER_TASK))) as pool,
        atomic_path(images) as partial_images,
        atomic_path(labels) as partial_labels,
        ZipFile(partial_images, "w") as image_archive,
        ZipFile(partial_labels, "w") as label_archive,
    ):
        frames = pool.map(partial(_encoded_frame, settings), plan, chunksize=_FRAMES_PER_TASK)
        for path, image, record in counted(frames, "painting scenes", "frame", len(plan)):
            # A bare ZipInfo has a fixed date, which keeps the bytes the same.
            image_archive.writestr(ZipInfo(f"{path}.jpg"), image)
            label_archive.writestr(ZipInfo(f"{path}.json"), record)


def _encoded_frame(settings: Synthetic, planned: tuple[str, str, bool]) -> tuple[str, bytes, str]:
    """Make a frame. Returns its path within the archives, its JPEG and its labels' JSON."""
    part, name, night = planned
    image, record = make_frame(settings, name, night, NOT_IN_PRETRAIN if part == "pretrain" else ())
    image.save(encoded := io.BytesIO(), "JPEG", quality=90)
    return f"100k/{part}/{name}", encoded.getvalue(), json.dumps(record)


def make_frame(
    settings: Synthetic, name: str, night: bool, without: tuple[str, ...] = ()
) -> tuple[Image.Image, dict[str, Any]]:
    """A frame and its label record. Both depend on the name and the settings alone."""
    rng = np.random.default_rng(stable_seed(settings.seed, name))
    width, height = settings.width, settings.height
    camera = Camera(width, height, horizon=rng.uniform(0.32, 0.4) * height, centre=rng.uniform(0.44, 0.56) * width)
    things = place_things(rng, camera, settings, without)
    weather = str(rng.choice(list(_WEATHER), p=list(_WEATHER.values())))
    image = paint(rng, camera, things, night, weather)
    objects = [
        _label(rng, settings, thing, hidden) | {"id": index}
        for index, (thing, hidden) in enumerate(zip(things, hidden_shares(camera, things), strict=True))
        if thing.kind not in CLUTTER
    ]
    attributes = {"weather": weather, "scene": "synthetic", "timeofday": "night" if night else "daytime"}
    return image, {"name": name, "frames": [{"timestamp": 10000, "objects": objects}], "attributes": attributes}


def _plan(settings: Synthetic) -> Iterator[tuple[str, str, bool]]:
    for part, frames in (("pretrain", settings.pretrain), ("train", settings.train), ("val", settings.val)):
        yield from ((part, f"synthetic-{part}-{index:05}", False) for index in range(frames))
    yield from (("val", f"synthetic-night-{index:05}", True) for index in range(settings.night))


def _label(rng: np.random.Generator, settings: Synthetic, thing: Thing, hidden: float) -> dict[str, Any]:
    """Label a thing. Each side is off by Laplace noise, whose scale grows with the box and with its hidden share."""
    limits = [settings.width, settings.height] * 2
    true = np.clip(thing.box, 0, limits)
    size = true[2:] - true[:2]
    scale = np.sqrt(size.prod()) * (settings.label_noise + settings.occlusion_noise * hidden)
    noise, correlation = rng.laplace(0, scale, size=4), settings.noise_correlation
    noise[2:] = correlation * noise[:2] + np.sqrt(1 - correlation**2) * noise[2:]  # between opposite sides
    # The bound keeps a box from turning inside out.
    noise = noise.clip(-0.4 * np.tile(size, 2), 0.4 * np.tile(size, 2))
    inclusive = np.clip(true + noise, 0, limits) - (0, 0, 1, 1)
    return {
        "category": thing.kind,
        "attributes": {
            "occluded": bool(hidden >= _OCCLUDED_FROM),
            "truncated": bool((true != thing.box).any()),
            "labelNoise": round(float(scale), 4),
        },
        "box2d": dict(zip(("x1", "y1", "x2", "y2"), inclusive.round(3).tolist(), strict=True)),
    }
