import subprocess
import sys

import dvc  # noqa: F401 - it binds its log to stdout when imported, which must not be one test's own capture
import pytest
from filelock import FileLock

from tests.pipeline.study import REPOSITORY, Study

_VARIANTS = ("bb", "bb2d10", "sn2d", "laplace", "laplace_seed1", "laplace_seed2", "gauss", "combined", "ensemble")
LEFT_OUT = [*(f"variants.{name}" for name in (*_VARIANTS, "bayesod")), "studies.half"]
SCORE_FLOORS = [
    f"{section}.min_score" for section in ("inference", "calibration", "referral", "shift", "autoencoder.models.mse")
]
"""They go far below an untrained model's scores, so that there are detections whatever the models learn."""


def pytest_collection_modifyitems(items):
    for item in items:
        if {"finished", "fresh", "history"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def finished(tmp_path_factory, worker_id):
    """The tiny profile, run to the end in a study that the built wheel made. Tests must not change it."""
    own = tmp_path_factory.getbasetemp()
    root = (own if worker_id == "master" else own.parent) / "pipeline"
    study = Study(root / "study", package=root / "site")
    with FileLock(root.with_suffix(".lock")):
        if not root.exists():
            make_study(root, study)
            (root / "done").touch()
    assert (root / "done").exists(), "the study failed in another test process"
    return study


def make_study(root, study):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", root, REPOSITORY], check=True
    )
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", root / "site"]
    subprocess.run([*pip, *root.glob("*.whl")], check=True)
    study.run("uqdet", "init", ".")
    (root / "where.py").write_text("import uqdet; print(uqdet.__file__)")
    assert all(str(root) in run("python", root / "where.py").stdout for run in (study.run, study.forked))
    study.forked("uqdet", "profile", "tiny")
    study.set(dict.fromkeys(LEFT_OUT, ...))
    study.set(dict.fromkeys(SCORE_FLOORS, 0.001) | {"synthetic.val": 16, "synthetic.night": 6})
    (root / "repro.log").write_text(study.forked("dvc", "repro").stdout)
    study.commit()
    study.run("git", "gc", "--quiet")  # fewer files for each test to copy


@pytest.fixture
def study(finished, tmp_path):
    return finished.copy(tmp_path / "study")


@pytest.fixture
def checkout(study):
    return study.as_checkout()
