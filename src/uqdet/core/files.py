"""Files that are either whole or absent, and the same bytes on every platform."""

import glob
import hashlib
import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from uqdet.core.errors import UqdetError

_STRAY = (".*", "__pycache__", "*~", "#*#", "*.sw[a-p]", "*.bak", "*.orig", "*.rej", "Thumbs.db", "desktop.ini")
_DAY = 86_400


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block succeeds.

    Each writer has a partial file of its own, so of several at once the last to finish wins, with a whole file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{_partial_prefix(path)}{os.urandom(6).hex()}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_abandoned(path: Path) -> None:
    """Remove the partial files of writers of `path` that were killed. A recent one may still have its writer."""
    for partial in path.parent.glob(f"{glob.escape(_partial_prefix(path))}*.partial"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > _DAY:
                partial.unlink()


def _partial_prefix(path: Path) -> str:
    return f".{path.name[:50]}."  # the whole name may already be as long as the file system allows


def require_writable(folder: Path) -> None:
    """Refuse a folder that cannot be written to, before a command starts its work. It creates nothing."""
    present = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not present.is_dir():
        raise UqdetError(f"{present} is a file. Give a folder for the results.")
    try:
        with tempfile.TemporaryFile(dir=present, buffering=0) as probe:
            probe.write(b"0")
    except OSError as error:
        raise UqdetError(f"{folder} cannot be written to ({error.strerror}). Give another place.") from None


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: object) -> None:
    """Write strict JSON: a NaN is a bug in the caller, which should pass None."""
    write_text(path, json.dumps(value, indent=2, allow_nan=False, ensure_ascii=False) + "\n")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def study_root() -> Path:
    """The main workspace, also while DVC runs an experiment in a temporary copy."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def files_within(path: Path) -> list[Path]:
    """The file itself, or the files below a folder without those that Python, editors and file browsers leave."""
    if not path.is_dir():
        return [path]
    kept = (child for child in sorted(path.iterdir()) if not any(map(child.match, _STRAY)))
    return [file for child in kept for file in files_within(child)]
