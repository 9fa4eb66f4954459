"""The data stages at BDD100K's real size.

Each measurement runs the stage in a process of its own, in a study that is generated in a temporary folder.
"""

import io
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from PIL import Image
from ruamel.yaml import YAML

from uqdet.datasets.download import SETTLED_NS
from uqdet.datasets.params import Data

FRAMES = 80_000
IMAGES = 100_000
BOXES_PER_FRAME = 19
LANES_PER_FRAME = 9

_REPOSITORY = Path(__file__).resolve().parents[1]
_CLASSES = ["car"] * 9 + ["person", "truck", "bus", "bike", "rider", "motor", "train"]
# A child's peak memory starts at its parent's, so the stage gets a small parent.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def prepare_cost(packing: Literal["zip", "json"], frames: int = FRAMES) -> dict[str, float]:
    """`prepare` on per-image files in a zip, or on one JSON file with lanes. Every box is of a class in use.

    The images are 64x36, so the time leaves out most of the decoding.
    """
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder)
        labels = study / f"labels.{packing}"
        (_write_per_image if packing == "zip" else _write_combined)(labels, frames)
        with zipfile.ZipFile(study / "images.zip", "w") as archive:
            for name, content in _images(frames):
                archive.writestr(name, content)
        _set_up(study, "images.zip", labels.name)
        run_stage(study, "download")
        cost = run_stage(study, "prepare")
        size = labels.stat().st_size / 1e6
        return {"frames": frames, "boxes": frames * BOXES_PER_FRAME, "labels_mb": size, **cost._asdict()}


def write_loose_data(folder: Path, images: int) -> tuple[Path, Path]:
    """That many files in `folder/images`, and a few frames' labels. Returns one image and the label file."""
    for name, content in _images(images):
        image = folder / "images" / name
        image.parent.mkdir(parents=True, exist_ok=True)
        image.write_bytes(content)
    _write_combined(folder / "labels.json", 10)
    time.sleep(SETTLED_NS / 1e9)
    return image, folder / "labels.json"


def _set_up(study: Path, images: str, labels: str) -> None:
    shutil.copy(_REPOSITORY / "dvc.yaml", study)
    yaml = YAML(typ="safe")
    params = yaml.load(_REPOSITORY / "params.yaml")
    params["data"] = Data(images=images, labels=labels).model_dump(mode="json")
    params["base"]["split"] = "train"  # the demo's `pretrain` is only in synthetic data
    yaml.dump(params, study / "params.yaml")


def run_stage(study: Path, *stage: str) -> Cost:
    start = time.perf_counter()
    command = [sys.executable, "-c", _MEASURE, sys.executable, str(_REPOSITORY / "src/stage.py"), *stage]
    cpu_seconds, peak = map(float, subprocess.check_output(command, cwd=study).split())
    return Cost(time.perf_counter() - start, cpu_seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)


def _path(number: int) -> str:
    return f"100k/{'val' if number % 8 == 7 else 'train'}/{number:08x}-0a1b2c3d"


def _images(count: int) -> Iterator[tuple[str, bytes]]:
    """A number after the end of each JPEG keeps them from being copies of one another."""
    jpeg = io.BytesIO()
    Image.new("RGB", (64, 36)).save(jpeg, "JPEG")
    return ((f"{_path(number)}.jpg", jpeg.getvalue() + number.to_bytes(4)) for number in range(count))


def _frames(count: int) -> Iterator[tuple[str, dict[str, str], list[dict[str, Any]]]]:
    rng = random.Random(0)
    flags = {"occluded": False, "truncated": False, "trafficLightColor": "none"}
    manual = {"manualShape": True, "manualAttributes": True}
    lane = {"category": "lane", "attributes": {"laneDirection": "parallel", "laneStyle": "solid"}, **manual}
    for number in range(count):
        objects: list[dict[str, Any]] = []
        for index in range(BOXES_PER_FRAME):
            x, y = round(rng.uniform(0, 50), 6), round(rng.uniform(0, 25), 6)
            box = {"x1": x, "y1": y, "x2": round(x + 9, 6), "y2": round(y + 7, 6)}
            objects.append({"category": rng.choice(_CLASSES), "attributes": flags, **manual, "box2d": box, "id": index})
        for _ in range(LANES_PER_FRAME):
            vertices = [[round(rng.uniform(0, 1280), 6), round(rng.uniform(0, 720), 6)] for _ in range(4)]
            objects.append(lane | {"poly2d": [{"vertices": vertices, "types": "LCCC", "closed": False}]})
        attributes = {"weather": "clear", "scene": "highway", "timeofday": rng.choice(["daytime", "night"])}
        yield _path(number), attributes, objects


def _write_per_image(path: Path, frames: int) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, attributes, objects in _frames(frames):
            content = {"name": Path(name).name, "frames": [{"objects": objects}], "attributes": attributes}
            archive.writestr(f"{name}.json", json.dumps(content))


def _write_combined(path: Path, frames: int) -> None:
    """Indented, as the real file is."""
    with path.open("w") as file:
        for number, (name, attributes, objects) in enumerate(_frames(frames)):
            frame = {"name": f"{Path(name).name}.jpg", "attributes": attributes, "labels": objects}
            file.write(("," if number else "[") + json.dumps(frame, separators=(",\n" + " " * 16, ": ")))
        file.write("]")


def report() -> None:
    for packing, title in (("zip", "per-image files in a zip"), ("json", "one JSON file")):
        figures = ", ".join(f"{key} {round(value, 1):,}" for key, value in prepare_cost(packing).items())
        print(f"prepare, {title}: {figures}", flush=True)
