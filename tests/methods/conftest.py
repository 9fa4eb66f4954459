import shutil
from pathlib import Path
from textwrap import dedent

import pytest

from tests.pipeline.study import REPOSITORY


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Stands in a study that has not run. It writes a file of `methods/`."""
    monkeypatch.chdir(tmp_path)
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(REPOSITORY / name, name)

    def write(name, text):
        path = Path("methods", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip())

    return write
