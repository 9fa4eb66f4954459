"""The pipeline at scale: inference over many frames, and `dvc repro` with nothing to do. Needs a finished demo."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
from scale_data import IMAGES, run_stage, write_loose_data

from uqdet.tables.labels import load_labels, save_labels

_STUDY = Path.cwd()


def report_inference_memory(few: int = 500, many: int = 5000) -> None:
    """`infer` on the demo's test frames, repeated under new names."""
    with _copy_of_the_study() as study:
        _run(study, "uqdet", "profile", "demo", "inference.frames={val: 1, test: null, shifted: 1}")
        path = study / "data/splits/test.parquet"
        labels = load_labels(path)
        for count in (few, many):
            frames = labels.frames.sample(count, replace=True, random_state=0, ignore_index=True)
            frames["image"] = pd.Series(range(count)).astype("str")
            save_labels(replace(labels, frames=frames, boxes=labels.boxes[:0]), path)
            print(f"infer on {count:,} frames: peak {run_stage(study, 'infer', 'nodrop').peak_mb:,.0f} MB", flush=True)


def report_idle_repro(images: int = IMAGES) -> None:
    """The stages after `download` keep the demo's outputs: DVC checks an output by its file's stat, not its size."""
    with _copy_of_the_study() as study:
        _repro(study)
        demo, _ = _repro(study)
        image, labels = write_loose_data(study.parent, images)
        data = [f"data.images={study.parent / 'images'}", f"data.labels={labels}"]
        _run(study, "uqdet", "profile", "demo", "data.source=files", "base.split=train", *data)
        run_stage(study, "download")
        _run(study, "dvc", "commit", "--force")
        large, output = _repro(study)
        if output.count("Running stage") != 2:  # `code` and `download` always run
            raise RuntimeError(f"dvc repro had something to do:\n{output}")
        print(f"dvc repro with nothing to do: demo {demo:.1f} s, {images:,} images {large:.1f} s: {large / demo:.2f}x")
        for kind, path in (("image", image), ("label file", labels)):
            path.write_bytes(path.read_bytes() + b" ")
            run_stage(study, "download")
            print(f"a changed {kind} is noticed: {'changed deps' in _run(study, 'dvc', 'status', 'prepare')}")
            _run(study, "dvc", "commit", "--force", "download", "prepare")


@contextmanager
def _copy_of_the_study() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        left_out = shutil.ignore_patterns(".venv", ".*_cache", ".downloads", ".scratch")
        yield Path(shutil.copytree(_STUDY, Path(folder) / "study", ignore=left_out))


def _repro(study: Path) -> tuple[float, str]:
    start = time.perf_counter()
    output = _run(study, "dvc", "repro")
    return time.perf_counter() - start, output


def _run(study: Path, *command: str) -> str:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.check_output(command, cwd=study, env=os.environ | {"PATH": path}, text=True)
