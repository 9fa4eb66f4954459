import gc
import os
import socket
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from ruamel.yaml import YAML

from tests.quick_yaml import load_once, scan_once
from uqdet.cli.main import main
from uqdet.core.collector import collector_paused

# Lines of progress would make what a command prints depend on the machine's speed.
os.environ["UQDET_PROGRESS"] = "0"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def shortcuts():
    """No test cuts the power, so none waits for the disk. A text is parsed as YAML only once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        patch.setattr(YAML, "load", load_once)
        patch.setattr(YAML, "scan", scan_once)
        yield


@pytest.fixture
def undrawn(monkeypatch):
    """A page's charts are made and not drawn, which is most of its time. For data of a kind that another test draws."""
    from uqdet.report import page

    monkeypatch.setattr(page, "_plot", lambda *_: (b"", [page._Image("")]))


@pytest.fixture
def drawn_once(monkeypatch):
    """A page's charts are drawn for the screen, and not again for phones and as PDF."""
    from uqdet.report import page

    monkeypatch.setattr(page, "_plot", lambda plot, _: (b"", [page._Image(page._svg_url(plot.figure))]))


@pytest.fixture(scope="session")
def shared_data():
    """Real frames and labels, which their licences keep out of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real sample data is not at ../shared/data")
    return folder


@pytest.fixture
def loopback_only(monkeypatch):
    """Keep gloo's traffic on the loopback interface, and give a free port there."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `uqdet ...`, and gives its status, output and errors."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["uqdet", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import stays for good, so no collection of garbage need visit it."""
    with collector_paused():
        result = yield
        gc.freeze()
    return result


def pytest_collection_modifyitems(items):
    """The pipeline's tests go first, so that other processes run the rest while their study is made."""
    items.sort(key=lambda item: "finished" not in item.fixturenames)
