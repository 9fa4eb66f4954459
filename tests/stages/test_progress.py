from tests.pipeline.study import REPOSITORY
from uqdet.core.params import Params, read_yaml
from uqdet.study.stages.progress import heading

OWN_STAGES = """
  export:
    foreach: [sn, bb]
    do: {cmd: "echo ${item}"}
  sweep:
    matrix: {size: [1, 2]}
    cmd: [echo one, echo two]
"""


def test_a_users_own_stages_change_no_heading(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    params = Params(read_yaml(REPOSITORY / "tests/released_params.yaml"))
    (tmp_path / "dvc.yaml").write_text((REPOSITORY / "dvc.yaml").read_text() + OWN_STAGES)
    assert heading(params, "train", "bb10") == "[7/47] train@bb10: Train one variant from the base"
