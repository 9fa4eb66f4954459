"""A study of segmentation under DVC, made from the wheel by the examples of docs/pixels.md."""

import json
import shutil

from tests.pipeline.study import Study
from tests.pipeline.test_docs import PAGES
from tests.pixels.files import image, save, write_folders

SHELL = """
set -e
export GIT_{AUTHOR,COMMITTER}_NAME=test GIT_{AUTHOR,COMMITTER}_EMAIL=test@localhost
# The tiny profile and two variants stand in for a long run.
uqdet() {
  case "$*" in
    "profile laptop"*) command uqdet profile tiny "${@:3}" train.steps=5 \\
      "variants={baseline: {rate: dropout.none}, combined: {rate: dropout.p, aleatoric: true}}" ;;
    *) command uqdet "$@" ;;
  esac
}
"""


def test_the_pages_examples_run_and_a_new_rate_reruns_only_dropout(finished, tmp_path):
    home = Study(tmp_path / "home", package=finished.environment["PYTHONPATH"])
    folders = write_folders(
        tmp_path / "set", "{split}", "{split}annot", target=lambda number: image(number)[..., 0] % 12
    )
    shutil.make_archive(home.folder / "CamVid", "zip", folders)
    write_folders(home.folder / "my-data")
    save(home.folder / "photos/street.jpg", image(0))
    blocks = PAGES["pixels.md"]
    script = "\n".join(code if kind == "sh" else f"python - <<'END'\n{code}END" for kind, code in blocks)
    output = home.run("bash", "-c", SHELL + script).stdout

    study = home.folder / "streets"
    ran = [line.split("'")[1] for line in output.splitlines() if line.startswith("Running stage")]
    assert ran[ran.index("code", 1) :] == ["code", "download", "train@combined", "infer@combined", "analyse", "report"]
    assert 0 < json.loads((study / "metrics/summary/combined.json").read_text())["miou"] < 1
    assert "miou" in output
    for name in ("report/index.html", "dvc_plots/index.html", "maps/street.npz", "pictures/street.png"):
        assert (study / name).is_file()
