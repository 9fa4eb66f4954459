"""A colleague gets a study through git and a DVC remote, without its images."""

import re
import shlex
import shutil

from tests.pipeline.study import Study
from tests.pipeline.test_reruns import network_stages
from uqdet.analysis.analyses import ANALYSES


def test_a_colleague_without_the_images_is_told_how_to_rerun_the_analyses(study, tmp_path, undrawn):
    # The synthetic archives stand in for the user's files. Their labels still say that they are synthetic.
    files = shutil.copytree(study.folder / "data/synthetic", tmp_path / "files")
    study.set(
        {"data.source": "files", "data.images": str(files / "images.zip"), "data.labels": str(files / "labels.zip")}
    )
    study.set({"base.split": "train"})
    study.stages_run("repro", "download")
    study.stages_run("commit", "--force")
    study.stages_run("remote", "add", "--default", "shared", str(tmp_path / "remote"))
    study.stages_run("push")
    study.commit()
    shutil.rmtree(files)

    colleague = Study(tmp_path / "colleague")
    colleague.run("git", "clone", "--quiet", str(study.folder), ".")
    colleague.stages_run("pull")
    manifests = colleague.bytes_of("data/raw/*")
    error = colleague.forked("dvc", "repro", status=255).stderr
    assert colleague.bytes_of("data/raw/*") == manifests

    colleague.set({"statistics.seed": 1, "autoencoder.code": 2, "variants.bb10": ...})
    program, *arguments = shlex.split(re.search(r"error: data.labels: .* does not exist.*`(.+)`", error)[1])
    ran = colleague.stages_run(*arguments)
    assert program == "dvc" and not network_stages(ran)
    assert {"autoencoder", "losses", *ANALYSES, "summary", "claims", "report"} == ran
    assert "the images were not at hand" in (colleague.folder / "report/index.html").read_text()
