"""A study of segmentation under DVC, made from the wheel by the examples of docs/pixels.md."""

import json
import shutil

import pandas as pd
import pytest

from tests.pipeline.study import Study
from tests.pipeline.test_docs import PAGES, run_commands, run_python
from tests.pixels.files import image, save, write_folders


def stand_in(words):
    """The tiny profile and two variants stand in for a long run."""
    if words[:3] != ["uqdet", "profile", "laptop"]:
        return words
    variants = "variants={baseline: {rate: dropout.none}, combined: {rate: dropout.p, aleatoric: true}}"
    return ["uqdet", "profile", "tiny", *words[3:], "train.steps=5", variants]


def test_the_pages_examples_run_and_a_new_rate_reruns_only_dropout(finished, tmp_path, capsys, drawn_once):
    home = Study(tmp_path / "home", package=finished.environment["PYTHONPATH"])
    folders = write_folders(
        tmp_path / "set", "{split}", "{split}annot", target=lambda number: image(number)[..., 0] % 12
    )
    shutil.make_archive(home.folder / "CamVid", "zip", folders)
    write_folders(home.folder / "my-data")
    save(home.folder / "photos/street.jpg", image(0))
    study, ran = home.folder / "streets", []
    for kind, code in PAGES["pixels.md"]:
        if kind == "sh":
            ran += run_commands(home, code, stand_in)
        elif kind == "python":
            run_python(home, code)

    assert ran[ran.index("code", 1) :] == ["code", "download", "train@combined", "infer@combined", "analyse", "report"]
    assert 0 < json.loads((study / "metrics/summary/combined.json").read_text())["miou"] < 1
    assert "miou" in capsys.readouterr().out
    miou = pd.read_csv(study / "compared/differences.csv").query("metric == 'miou'").set_index("variant")["value"]
    before = json.loads(home.run("git", "show", "HEAD:./metrics/summary/combined.json").stdout)["miou"]
    after = json.loads((study / "metrics/summary/combined.json").read_text())["miou"]
    assert miou.to_dict() == {"baseline": 0, "combined": pytest.approx(after - before, abs=2e-4)}
    assert "[3/9] prepare" in home.run("dvc", "repro", "--force", "--single-item", "prepare").stdout
    for name in ("report/index.html", "dvc_plots/index.html", "maps/street.npz", "pictures/street.png"):
        assert (study / name).is_file()
