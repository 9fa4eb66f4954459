"""Where a stage keeps unfinished work. The folder is named by all its inputs, so stale state is never resumed."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from uqdet.core.files import files_within, sha256_of, study_root, write_bytes
from uqdet.core.params import Params
from uqdet.study.stages.declared import declared

_FINISHED = "finished"
"""A file that names the workspace whose stage succeeded: the study, or an experiment's temporary copy."""


def scratch_root() -> Path:
    return study_root() / ".scratch"


def scratch_folder(params: Params, stage: str, key: str | None = None) -> Path:
    own = declared(params.values, stage, key)
    digest = digest_of(params, own.params, own.deps)
    return scratch_root() / "-".join(filter(None, (stage, key, digest)))


def digest_of(params: Params, keys: list[str], deps: list[Path]) -> str:
    files = [path for dep in deps for path in files_within(dep) if path.is_file()]
    inputs = {
        "params": {name: params.get(name, object) for name in keys},
        "files": {path.as_posix(): sha256_of(path) for path in files},
    }
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the folder against another experiment with the same inputs, and mark it once the work has succeeded."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        folder.mkdir(exist_ok=True)
        (folder / _FINISHED).unlink(missing_ok=True)
        yield
        write_bytes(folder / _FINISHED, os.fsencode(Path.cwd()))


def clear_finished() -> None:
    """Remove the work that DVC has recorded, which it does only some seconds after a stage has ended.

    If this workspace's last run was killed in between, DVC runs that stage again, so its work counts as unfinished.
    """
    for mark in list(scratch_root().glob(f"*/{_FINISHED}")):
        folder = mark.parent
        with suppress(Timeout, FileNotFoundError), FileLock(folder.with_suffix(".lock"), timeout=0):
            workspace = Path(os.fsdecode(mark.read_bytes()))
            record = workspace / "dvc.lock"
            if not record.exists() or record.stat().st_mtime_ns >= mark.stat().st_mtime_ns:
                shutil.rmtree(folder)
            elif workspace == Path.cwd():
                mark.unlink()
