"""dvc.yaml tells the truth about what each stage depends on."""

import shutil

import pytest

from tests.pipeline.study import REPOSITORY, declared_params
from uqdet.analysis.analyses import ANALYSES
from uqdet.core.errors import UqdetError
from uqdet.core.params import read_yaml
from uqdet.study.stages.code import stage_module
from uqdet.study.stages.entry import main

STAGES = {name: entry.get("do", entry) for name, entry in read_yaml(REPOSITORY / "dvc.yaml")["stages"].items()}
OWN_STAGES = """
  export:
    foreach: [sn, bb]
    do: {cmd: "echo ${item}"}
  sweep:
    matrix: {size: [1, 2]}
    cmd: [echo one, echo two]
"""


def test_a_users_own_stages_change_no_heading_and_an_unknown_stage_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uqdet.study.stages.entry.run_stage", lambda *_: None)
    shutil.copy(REPOSITORY / "tests/released_params.yaml", "params.yaml")
    (tmp_path / "dvc.yaml").write_text((REPOSITORY / "dvc.yaml").read_text() + OWN_STAGES)
    main("train", "bb10")
    assert capsys.readouterr().out == "[8/51] train@bb10: Train one variant from the base\n"
    for wrong in (["train"], ["train", "nobody"], ["split", "sn"], ["sweep"]):
        with pytest.raises(UqdetError, match=f"no stage {'@'.join(wrong)} "):
            main(*wrong)


def test_a_stage_cannot_read_a_key_that_it_does_not_declare(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    params = declared_params("train", "nodrop")
    assert params.get("dropout.none", float) == 0
    for key in ("dropout.p", "inference", "variants.sn"):
        with pytest.raises(UqdetError, match=f"reads {key}"):
            params.get(key, object)


def test_each_analysis_of_the_list_has_its_stage_and_its_files():
    declared = {
        name: {path for output in entry["plots"] for path in output}
        for name, entry in STAGES.items()
        if stage_module(name, {}).endswith(".analysis")
    }
    assert declared == {
        name: {f"metrics/{name}.csv", *(f"plots/{curve}.csv" for curve in analysis.curves)}
        for name, analysis in ANALYSES.items()
    }
