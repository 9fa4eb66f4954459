import errno
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from uqdet.api.evaluate.output import open_output
from uqdet.api.outputs import OutputFolder
from uqdet.core.errors import UqdetError
from uqdet.core.files import write_text

OLD = {"summary.json": "old", "figures/a.pdf": "old", "matches/old/test.parquet": "old"}
NEW = {"summary.json": "new", "figures/b.pdf": "new"}
MINE = {"figures/training.pdf": "mine", "notes.txt": "mine"}


def put(folder, files):
    for name, text in files.items():
        write_text(folder / name, text)


def run(folder, files):
    with folder.replacing() as staging:
        put(staging, files)


def content(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in (".uqdet.json", ".uqdet.lock"))
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


@pytest.fixture
def folder(tmp_path):
    put(tmp_path, MINE)
    run(OutputFolder(tmp_path, "summary.json"), OLD)
    return OutputFolder(tmp_path, "summary.json")


def test_a_rerun_replaces_the_last_run_and_nothing_else(folder):
    run(folder, NEW)
    assert content(folder.path) == MINE | NEW
    assert not (folder.path / "matches").exists()


def test_a_file_that_the_user_wrote_or_edited_is_kept(folder):
    put(folder.path, {"figures/a.pdf": "edited"})
    for name in ("figures/a.pdf", "figures/training.pdf"):
        with pytest.raises(UqdetError, match=f"{name} would be overwritten"):
            run(folder, NEW | {name: "new"})
    assert content(folder.path) == MINE | OLD | {"figures/a.pdf": "edited"}
    run(folder, NEW)
    assert content(folder.path) == MINE | NEW | {"figures/a.pdf": "edited"}


def test_a_full_disk_leaves_the_old_run(folder):
    with pytest.raises(OSError, match="No space"), folder.replacing() as staging:
        put(staging, NEW)
        raise OSError(errno.ENOSPC, "No space left on device")
    assert content(folder.path) == MINE | OLD


@pytest.mark.parametrize("step", range(5))
def test_an_interrupt_during_the_exchange_leaves_the_old_run(folder, monkeypatch, step):
    steps, move = iter(range(99)), shutil.move

    def interrupted(source, target):
        runs = {text for name, text in content(folder.path).items() if not name.startswith(".")}
        assert not {"old", "new"} <= runs
        if next(steps) == step:
            raise KeyboardInterrupt
        move(source, target)

    monkeypatch.setattr(shutil, "move", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(folder, NEW)
    assert content(folder.path) == MINE | OLD
    run(folder, NEW)
    assert content(folder.path) == MINE | NEW


def test_two_runs_at_once_leave_one_of_them(tmp_path):
    runs = [{f"{name}/{number}.csv": name for number in range(20)} | {"summary.json": name} for name in "ab"]
    both = threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda files: (both.wait(), run(OutputFolder(tmp_path, "summary.json"), files)), runs))
    assert content(tmp_path) in runs


def test_a_place_that_cannot_take_the_results_is_found_at_once(tmp_path):
    put(tmp_path, {"paper/index.html": "mine", "other/metrics": "mine"})
    with pytest.raises(UqdetError, match=r"index\.html would be overwritten"):
        open_output(tmp_path / "paper")
    for path in ("other", "paper/index.html/below"):
        with pytest.raises(UqdetError, match="is a file"):
            open_output(tmp_path / path)
    open_output(tmp_path / "new" / "folder")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["index.html", "metrics", "other", "paper"]
