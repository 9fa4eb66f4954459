"""Copying the pipeline and its source to a new folder, under git and DVC."""

import shutil
import subprocess
from pathlib import Path

from uqdet.core.errors import UqdetError
from uqdet.core.stray import files_within

_PACKAGE = Path(__file__).parents[2]
_BUNDLED = _PACKAGE / "api" / "scaffold" / "files"
"""Where a wheel carries the repository's own pipeline files; see `force-include` in pyproject.toml."""

PIPELINE = (
    ".dvc/.gitignore",
    ".dvc/config",
    ".dvcignore",
    ".gitattributes",
    ".gitignore",
    "data/README.md",
    "dvc.yaml",
    "params.yaml",
    "plots/dvc.yaml",
    "plots/templates",
    "src/recover_lock.py",
    "src/stage.py",
)


def create_study(folder: Path) -> None:
    """Nothing is written if any file is in the way."""
    if shutil.which("git") is None:
        raise UqdetError("git is not installed, and DVC's experiments need it.")
    files = _files()
    for name in files:
        if (folder / name).exists() or (folder / name).is_symlink():
            raise UqdetError(f"{folder / name} exists, and init overwrites nothing. Give a new or empty folder.")
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
    _git(folder, "init", "--quiet")
    _git(folder, "add", "--", *files)
    has_identity = (
        subprocess.run(["git", "var", "GIT_COMMITTER_IDENT"], cwd=folder, capture_output=True).returncode == 0
    )
    identity = [] if has_identity else ["-c", "user.name=uqdet", "-c", "user.email=uqdet@localhost"]
    _git(folder, *identity, "commit", "--quiet", "--message", "Start a uqdet study", "--", *files)


def _files() -> dict[str, Path]:
    """By their name in the study."""
    root = _BUNDLED if _BUNDLED.is_dir() else _PACKAGE.parents[1]
    files = {path.relative_to(root).as_posix(): path for name in PIPELINE for path in files_within(root / name)}
    source = (path for path in files_within(_PACKAGE) if not path.is_relative_to(_BUNDLED))
    return files | {f"src/uqdet/{path.relative_to(_PACKAGE).as_posix()}": path for path in source}


def _git(folder: Path, *arguments: str) -> None:
    result = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise UqdetError(f"{folder}: the files are in place, but git failed: {result.stderr.strip()}")
