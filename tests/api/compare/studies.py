"""A study's git history and DVC cache, written from simulated predictions. tests/pipeline has those of DVC itself."""

import hashlib
import json
import shutil
import subprocess

import numpy as np

from tests.analysis.simulate import simulate
from uqdet.core.files import write_json
from uqdet.pixels.prediction import PixelPrediction
from uqdet.pixels.sums import sums_of
from uqdet.tables.detections_file import save_detections
from uqdet.tables.labels import save_labels


def git(*words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return subprocess.run(["git", *identity, *words], check=True, capture_output=True, text=True).stdout.strip()


def cached(root, content, suffix=""):
    md5 = hashlib.md5(content).hexdigest() + suffix
    (path := root / ".dvc/cache/files/md5" / md5[:2] / md5[2:]).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return md5


def commit_study(root, branch, variants, rate=0.2, settings=None, edit_labels=lambda labels: labels, **of_all):
    """`variants` holds each one's arguments for `simulate`."""
    for name, options in variants.items():
        labels, found = simulate(**{"frames": 40, "per_frame": 8, "name": name} | of_all | options)
        save_labels(edit_labels(labels), root / "data/splits/test.parquet")
        save_detections(found, root / f"data/predictions/{name}/test.parquet")
    params = {"variants": {name: {"group": options.get("group")} for name, options in variants.items()}}
    commit(root, branch, ["splits", *(f"predictions/{name}" for name in variants)], params | (settings or {}), rate)


def commit_pixels(root, branch, names, truth, maps, classes=()):
    """`truth`, and each variant's `maps`, are `(images, height, width)` depths, or indices of `classes`."""
    write_json(root / "data/prepared/test/about.json", {"names": names, "classes": classes, "data_kind": "synthetic"})
    np.save(root / "data/prepared/test/targets.npy", truth)
    for name, own in maps.items():
        (folder := root / "data/predictions" / name).mkdir(parents=True)
        chances = np.moveaxis(0.9 * np.eye(len(classes))[own] + 0.1 / len(classes), -1, 1) if classes else None
        sums_of(PixelPrediction(own, np.ones(own.shape), None, chances), truth, 0).to_parquet(folder / "test.parquet")
    params = {"study": "camvid" if classes else "nyu-depth", "variants": {name: {} for name in maps}}
    commit(root, branch, ["prepared", *(f"predictions/{name}" for name in maps)], params)


def commit(root, branch, outputs, params, rate=0.2):
    """Move these folders of data/ into the cache. JSON is YAML too."""
    outs = []
    for name in outputs:
        files = {path.relative_to(root / "data" / name): path for path in (root / "data" / name).rglob("*.*")}
        listing = [{"md5": cached(root, path.read_bytes()), "relpath": own.as_posix()} for own, path in files.items()]
        outs.append({"path": f"data/{name}", "md5": cached(root, json.dumps(listing).encode(), ".dir")})
    shutil.rmtree(root / "data")
    common = {"dropout": {"p": rate}, "splits": {"sequences": "auto"}, "statistics": {"resamples": 200}}
    write_json(root / "params.yaml", common | params)
    write_json(root / "dvc.lock", {"stages": {"infer": {"outs": outs, "params": {"params.yaml": {"dropout.p": rate}}}}})
    git("init")
    git("checkout", "-b", branch)
    git("add", "params.yaml", "dvc.lock")
    git("commit", "--allow-empty", "--message", branch)
