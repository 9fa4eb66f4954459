"""Where a stage keeps unfinished work. The folder is named by all its inputs, so stale state is never resumed."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from uqdet.core.files import sha256_of, study_root
from uqdet.params.section import Params
from uqdet.stages.declared import declared_inputs


def scratch_folder(params: Params, stage: str, key: str | None = None) -> Path:
    keys, deps = declared_inputs(stage, key)
    files = sorted(path for dep in deps for path in (dep, *dep.rglob("*")) if _is_input(path))
    inputs = {
        "params": {name: params.get(name, object) for name in keys},
        "files": {path.as_posix(): sha256_of(path) for path in files},
    }
    digest = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]
    return study_root() / ".scratch" / "-".join(filter(None, (stage, key, digest)))


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the folder against another experiment with the same inputs, and remove it once the work has succeeded."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        folder.mkdir(exist_ok=True)
        yield
        shutil.rmtree(folder)


def _is_input(path: Path) -> bool:
    return path.is_file() and "__pycache__" not in path.parts and path.suffix != ".partial"
