import shutil

import pytest

from tests.pipeline.study import REPOSITORY


@pytest.fixture
def params(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DVC_ROOT", raising=False)
    return shutil.copy(REPOSITORY / "params.yaml", tmp_path / "params.yaml")
