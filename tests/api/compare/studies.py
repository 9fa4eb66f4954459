"""A study's git history and DVC cache, written from simulated predictions. tests/pipeline has those of DVC itself."""

import hashlib
import json
import shutil
import subprocess

from tests.analysis.simulate import simulate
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
    """`variants` holds each one's arguments for `simulate`. JSON is YAML too."""
    outs = []
    for name, options in variants.items():
        labels, found = simulate(**{"frames": 40, "per_frame": 8, "name": name} | of_all | options)
        save_labels(edit_labels(labels), root / "data/splits/test.parquet")
        save_detections(found, root / f"data/predictions/{name}/test.parquet")
    for folder in ("data/splits", *(f"data/predictions/{name}" for name in variants)):
        listing = [{"md5": cached(root, (root / folder / "test.parquet").read_bytes()), "relpath": "test.parquet"}]
        outs.append({"path": folder, "md5": cached(root, json.dumps(listing).encode(), ".dir")})
    shutil.rmtree(root / "data")
    params = {
        "dropout": {"p": rate},
        "variants": {name: {"group": options.get("group")} for name, options in variants.items()},
        "splits": {"sequences": "auto"},
        "statistics": {"resamples": 200},
    }
    stage = {"outs": outs, "params": {"params.yaml": {"dropout.p": rate}}}
    (root / "params.yaml").write_text(json.dumps(params | (settings or {})))
    (root / "dvc.lock").write_text(json.dumps({"stages": {"infer": stage}}))
    git("init")
    git("checkout", "-b", branch)
    git("add", "params.yaml", "dvc.lock")
    git("commit", "--allow-empty", "--message", branch)
