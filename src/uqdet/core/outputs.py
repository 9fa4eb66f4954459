"""The one rule for outputs: each may replace an earlier output of its kind, and anything else takes `--force`."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from uqdet.core.errors import UqdetError
from uqdet.core.files import remove_abandoned, require_writable

FORCE_ADVICE = "add --force (force=True in Python) to replace it"


@dataclass(frozen=True)
class OutputKind:
    name: str
    """For messages, as in "a calibration file"."""
    recognises: Callable[[Path], bool]
    """Whether uqdet wrote this file as this kind. It goes by content, so a file stays known when it is moved."""


def output_file(out: str | Path, kind: OutputKind, *inputs: object, force: bool = False) -> Path:
    """Check that `out` may be written, and return its path. Call it before the work, so that a refusal costs no time.

    A path among `inputs` is never replaced, not even with `force`.
    """
    path = Path(out).expanduser()
    if is_input(path, inputs):
        raise UqdetError(f"{path} is one of the inputs, and would be overwritten. Give another name.")
    require_replaceable(path, kind, force)
    require_writable(path.parent)
    remove_abandoned(path)
    return path


def require_replaceable(path: Path, kind: OutputKind, force: bool) -> None:
    """Refuse to replace a file that uqdet did not write as this kind, unless it is empty or `force` is set."""
    if not path.exists():
        return
    if not path.is_file():
        raise UqdetError(f"{path} is a {'folder' if path.is_dir() else 'device or pipe'}. Give the name of a file.")
    if not force and path.stat().st_size and not kind.recognises(path):
        raise UqdetError(
            f"{path} exists, and is not {kind.name} that uqdet wrote. Give another name, or {FORCE_ADVICE}."
        )


def is_input(path: Path, inputs: Iterable[object]) -> bool:
    """Whether this file is one of the inputs, under any name. Inputs in memory are passed over."""
    given = (Path(each).expanduser() for each in inputs if isinstance(each, str | os.PathLike))
    return path.is_file() and any(each.exists() and path.samefile(each) for each in given)


def head(path: Path) -> bytes:
    """The file's start, which shows its kind without a large file being read."""
    with path.open("rb") as file:
        return file.read(1 << 16)
