"""Where a stage keeps unfinished work. The folder is named by all its inputs, so stale state is never resumed."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from uqdet.core.files import sha256_of, study_root
from uqdet.params.section import Params
from uqdet.stages.shared.declared import declared_inputs

_FINISHED = "finished"


def scratch_folder(params: Params, stage: str, key: str | None = None) -> Path:
    keys, deps = declared_inputs(stage, key)
    files = sorted(path for dep in deps for path in (dep, *dep.rglob("*")) if _is_input(path))
    inputs = {
        "params": {name: params.get(name, object) for name in keys},
        "files": {path.as_posix(): sha256_of(path) for path in files},
    }
    digest = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]
    return study_root() / ".scratch" / f"{_prefix(stage, key)}-{digest}"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the folder against another experiment with the same inputs, and mark it once the work has succeeded."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        folder.mkdir(exist_ok=True)
        (folder / _FINISHED).unlink(missing_ok=True)
        yield
        (folder / _FINISHED).touch()


def clear_finished(stage: str, key: str | None = None) -> None:
    """Remove the work of other stages that succeeded.

    DVC records a stage only after its process has ended, and runs it again if it is killed in between. That another
    stage starts is the sign that it was recorded, unless that stage is `download`, which always runs.
    """
    if stage == "download":
        return
    for mark in list(study_root().glob(f".scratch/*/{_FINISHED}")):
        folder = mark.parent
        if folder.name.rpartition("-")[0] != _prefix(stage, key):
            with suppress(Timeout), FileLock(folder.with_suffix(".lock"), timeout=0):
                if mark.exists():
                    shutil.rmtree(folder)


def _prefix(stage: str, key: str | None) -> str:
    return f"{stage}-{key}" if key else stage


def _is_input(path: Path) -> bool:
    return path.is_file() and "__pycache__" not in path.parts and path.suffix != ".partial"
