import sys

import pytest

import uqdet
from tests.api.deploy.scenes import scenes
from uqdet.cli.main import main


@pytest.fixture(scope="session")
def calibration():
    return uqdet.calibrate(*scenes(150), precision=0.8)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `uqdet ...`, and gives its status, output and errors."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["uqdet", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run
